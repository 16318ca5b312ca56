"""`deltaprop predict`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from deltaprop.cli import console, flags


def predict(
    model: flags.Model,
    data: flags.Data,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            help="A .csv, .tsv, .xlsx, .parquet or .json file. By default, stdout.",
        ),
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="A,B", help="Columns to copy to the output.")
    ] = None,
    interval: Annotated[
        float | None, Option(metavar="0.9", help="Add limits that hold this share of true values.")
    ] = None,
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
    """Write a prediction for each row, in order."""
    from deltaprop.cli.predicting import Predictions
    from deltaprop.files.atomic import replacing
    from deltaprop.files.reading import Options
    from deltaprop.files.writing import write_tables

    output = None if str(output) == "-" else output
    flags.require_safe_outputs([output], [model, data])
    suffix = Path(output.name.lower().removesuffix(".gz")).suffix if output else ""
    if as_json and suffix not in ("", ".json"):
        raise ValueError(f"{output} must end in .json, with --json.")
    if suffix not in ("", ".csv", ".txt", ".tsv", ".xlsx", ".parquet", ".pq", ".json"):
        raise ValueError(f"{output} must end in .csv, .tsv, .xlsx, .parquet or .json.")
    options = Options(
        encoding,
        delimiter,
        header,
        skip,
        sheet,
        decimal,
        dates,
        tuple(missing or ()),
        skip_bad_rows,
    )
    predictions = Predictions(flags.table_model(model), data, options)
    tables = predictions.tables(keep or [], interval, uniform=suffix in (".parquet", ".pq"))
    if output is None:
        write_tables(tables, sys.stdout.buffer, ".json" if as_json else ".csv", to_terminal=True)
    else:
        with replacing(output) as file:
            write_tables(
                tables,
                file,
                ".json" if as_json and not suffix else output.name,
                to_terminal=file.isatty(),
            )
        console.say(f"Wrote {predictions.rows:,} rows to {output}.")
    console.say(*predictions.notes())
