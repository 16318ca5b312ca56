"""`deltaprop drift`."""

from typer import Context, Exit

from deltaprop.cli import console, flags


def drift(
    context: Context,
    model: flags.Model,
    data: flags.Data,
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
    """Check new rows for drift. The exit status is 3 if an important column has drifted."""
    from deltaprop import operations

    answer = operations.drift(model, data, flags.reading(context), console.say)
    console.answer(as_json, *answer)
    if answer.facts["drifted"]:
        raise Exit(3)
