"""`deltaprop evaluate`."""

from typing import Annotated

from typer import Option

from deltaprop.cli import console, flags


def evaluate(
    model: flags.Model,
    data: flags.Data,
    target: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The true values. By default, the training file's target."),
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
    """Score a model on rows whose target is known, beside the trivial baseline."""
    from deltaprop.cli.facts import score_facts
    from deltaprop.cli.predicting import Predictions
    from deltaprop.files.reading import Options

    estimator = flags.table_model(model)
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
    predictions = Predictions(estimator, data, options)
    scores, goal = predictions.scores(target), estimator._fitted().target
    console.say(*predictions.notes())
    console.answer(
        as_json, score_facts(scores, goal), [f"On {scores.rows:,} rows:", *scores.lines(goal)]
    )
