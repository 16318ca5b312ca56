"""`deltaprop evaluate`."""

from typing import Annotated

from typer import Context, Option

from deltaprop.cli import console, flags


def evaluate(
    context: Context,
    model: flags.Model,
    data: flags.Data,
    target: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="The column of true values. By default it has the name of the training target.",
        ),
    ] = None,
    threshold: flags.Threshold = None,
    positive: flags.Positive = None,
    report: flags.Report = None,
    by: flags.By = None,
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
    """Score a model on rows whose target is known, and compare it with a baseline."""
    from deltaprop import operations

    decision, reading = flags.decision(context), flags.reading(context)
    answer = operations.evaluate(model, data, target, decision, report, by, reading, console.say)
    console.answer(as_json, *answer)
