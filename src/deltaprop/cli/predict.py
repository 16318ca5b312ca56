"""`deltaprop predict`."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from deltaprop.cli import console, flags


def predict(
    context: Context,
    model: flags.Model,
    data: flags.Data,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            help="A .csv, .tsv, .xlsx, .parquet or .json file for the predictions. By default "
            "they go to standard output.",
        ),
    ] = None,
    keep: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="Columns to copy from the data to the output, such as an id."),
    ] = None,
    interval: Annotated[
        float | None,
        Option(metavar="0.9", help="Add the limits of a prediction interval with this coverage."),
    ] = None,
    quantiles: Annotated[
        str | None,
        Option(metavar="0.1,0.5,0.9", help="Add these predicted quantiles of the target."),
    ] = None,
    explain: Annotated[
        bool, Option("--explain", help="Add each column's contribution to the prediction.")
    ] = False,
    threshold: flags.Threshold = None,
    positive: flags.Positive = None,
    as_json: flags.Json = False,
    encoding: flags.Encoding = None,
    delimiter: flags.Delimiter = None,
    header: flags.Header = None,
    skip: flags.Skip = None,
    sheet: flags.Sheet = None,
    decimal: flags.Decimal = None,
    dates: flags.Dates = None,
    missing: flags.Missing = None,
    skip_bad_rows: flags.SkipBadRows = False,
) -> None:
    """Predict each row of the data, in the same order."""
    from deltaprop import operations

    output, reading = None if str(output) == "-" else output, flags.reading(context)
    decision = flags.decision(context)
    shares = [] if quantiles is None else _shares(quantiles)
    operations.predict(
        model,
        data,
        output,
        keep or [],
        interval,
        shares,
        explain,
        as_json,
        decision,
        reading,
        console.say,
    )


def _shares(quantiles: str) -> list[float]:
    try:
        return [float(part) for part in quantiles.split(",")]
    except ValueError:
        console.fail(f"--quantiles must be shares such as 0.1,0.5,0.9; got {quantiles!r}.")
