"""`deltaprop train`."""

import re
from pathlib import Path
from typing import Annotated, Literal

from typer import Context, Option

from deltaprop.cli import console, flags


def train(
    context: Context,
    data: flags.Data,
    target: Annotated[
        str, Option(metavar="COLUMN", help="What to predict: a name, or a position from 0.")
    ],
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="The model file. By default, the data's name with .model."),
    ] = None,
    task: Annotated[
        Literal["classification", "regression"] | None,
        Option(help="By default, inferred from the target."),
    ] = None,
    drop: Annotated[list[str] | None, Option(metavar="A,B", help="Columns to leave out.")] = None,
    kind: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN=KIND",
            help="How to read a column: number, date, time, category, quantity, text, identifier, "
            "vector or ignore. May be repeated.",
        ),
    ] = None,
    categorical: Annotated[
        list[str] | None, Option(metavar="A,B", help="Columns to read as categories.")
    ] = None,
    text: Annotated[
        list[str] | None, Option(metavar="A,B", help="Columns to read as text.")
    ] = None,
    increasing: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="Columns with which the prediction must never fall."),
    ] = None,
    decreasing: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="Columns with which the prediction must never rise."),
    ] = None,
    loss: Annotated[
        Literal["squared_error", "absolute_error", "quantile", "poisson", "gamma", "tweedie"]
        | None,
        Option(help="Of a regression. By default, poisson for counts."),
    ] = None,
    quantile: Annotated[
        float | None, Option(metavar="0.9", help="Predict this quantile, and not the mean.")
    ] = None,
    power: Annotated[float | None, Option(metavar="1.5", help="Of the loss tweedie.")] = None,
    exposure: Annotated[
        str | None, Option(metavar="COLUMN", help="What a count or an amount is proportional to.")
    ] = None,
    outliers: Annotated[
        Literal["auto", "keep", "drop"] | None,
        Option(help="What to do with targets far beyond all others. By default, drop up to four."),
    ] = None,
    threshold: flags.Threshold = None,
    positive: flags.Positive = None,
    groups: Annotated[
        str | None, Option(metavar="COLUMN", help="Keeps each group's rows within one fold.")
    ] = None,
    weight: Annotated[str | None, Option(metavar="COLUMN", help="Each row's weight.")] = None,
    time: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Orders the rows. By default, the one date column."),
    ] = None,
    series: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN",
            help="Names a row's series, to forecast each on its own. By default these columns are "
            "found, and '' means one series.",
        ),
    ] = None,
    validation: Annotated[
        Path | None, Option(metavar="FILE", help="Rows to score on, in place of cross-validation.")
    ] = None,
    oof: Annotated[
        Path | None, Option(metavar="FILE", help="Write each row's out-of-fold prediction.")
    ] = None,
    effort: Annotated[
        Literal["fast", "normal", "best"], Option(help="How hard to try.")
    ] = "normal",
    time_limit: Annotated[
        float | None, Option(metavar="SECONDS", help="Then keep the best model so far.")
    ] = None,
    seed: Annotated[
        int, Option(min=0, max=2**32 - 1, metavar="N", help="One seed gives one model.")
    ] = 0,
    hidden: Annotated[str | None, Option(metavar="64,32", help="Your own hidden layers.")] = None,
    activation: Annotated[
        str | None, Option(metavar="NAME", help="relu, leaky_relu, tanh, sigmoid, gelu or silu.")
    ] = None,
    epochs: Annotated[int | None, Option(min=1, metavar="N", help="Passes over the rows.")] = None,
    members: Annotated[
        int | None, Option(min=1, metavar="N", help="Networks in the ensemble.")
    ] = None,
    distil: Annotated[
        bool, Option("--distil", help="Ship one network that has learned from the ensemble.")
    ] = False,
    jobs: Annotated[
        int | None, Option(min=1, metavar="N", help="Networks that train at once.")
    ] = None,
    report: flags.Report = None,
    by: flags.By = None,
    stream: Annotated[
        bool, Option("--stream", help="Read in pieces, for data larger than memory.")
    ] = False,
    checkpoint: Annotated[
        Path | None, Option(metavar="DIR", help="Where a streamed run is saved, and resumed from.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Spread the networks over this Dask cluster.")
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
    """Train a model to predict one column from the others."""
    from deltaprop import operations

    if checkpoint and not stream:
        console.fail("--checkpoint is for streamed runs. Add --stream.")
    if scheduler and stream:
        console.fail(
            "--stream trains on this machine. "
            "For a cluster, leave it out, or fit a Dask DataFrame from Python."
        )
    in_memory = {"--groups": groups, "--weight": weight, "--validation": validation, "--oof": oof}
    in_memory["--by"] = by
    for flag in (flag for flag, given in in_memory.items() if given and stream):
        console.fail(f"{flag} needs the table in memory, so it cannot go with --stream.")
    if validation and (groups or oof):
        console.fail("--validation takes the place of the folds that --groups and --oof are for.")
    stem = re.sub(r"(\.[^.]*)?(\.(gz|bz2|xz|zst|zip))?$", "", data.resolve().name, count=1)
    output = output or Path(f"{'stdin' if str(data) == '-' else stem}.model")
    if str(output) == "-":
        console.fail(
            "The model must go to a file, since stdout carries the score. Name one with -o."
        )
    settings = {
        "effort": effort,
        "time_limit": time_limit,
        "random_state": seed,
        "hidden_layer_sizes": _widths(hidden),
        "activation": activation,
        "epochs": epochs,
        "n_members": members,
        "distil": distil,
        "n_jobs": jobs,
    }
    loss = loss or (
        "quantile" if quantile is not None else "tweedie" if power is not None else None
    )
    given = {"loss": loss, "quantile": quantile, "power": power, "outliers": outliers}
    given |= flags.decision(context)
    implied = {"regression"} if loss or exposure or outliers else set()
    implied |= {"classification"} if threshold or positive is not None else set()
    if len(implied | ({task} - {None})) > 1:
        console.fail(
            "--threshold and --positive are for classification; "
            "--loss, --exposure and --outliers are for regression."
        )
    roles = {"target": target, "weight": weight, "groups": groups, "time": time, "drop": drop}
    kinds = {"kinds": _kinds(kind or []), "categorical": categorical, "text": text}
    roles |= {"exposure": exposure, "series": series and [*filter(None, series)]}
    directions = {"increasing": increasing, "decreasing": decreasing}
    job = operations.Training(
        data=data,
        output=output,
        roles=roles | kinds | directions,
        settings=settings,
        task=task,
        of_task={name: value for name, value in given.items() if value is not None},
        reading=flags.reading(context),
        stream=stream,
        checkpoint=checkpoint,
        scheduler=scheduler,
        validation=validation,
        oof=oof,
        report=report,
        by=by,
    )
    console.answer(as_json, *operations.train(job, console.say, console.progress))


def _kinds(given: list[str]) -> dict[str, str]:
    """A column's name may hold an equals sign too, so the last one counts."""
    kinds: dict[str, str] = {}
    for column, _, kind in (each.rpartition("=") for each in given):
        if not column or kinds.setdefault(column, kind) != kind:
            console.fail(f"--kind takes each column once, as in age=number; got {given}.")
    return kinds


def _widths(hidden: str | None) -> tuple[int, ...] | None:
    if hidden is None:
        return None
    parts = hidden.replace(",", " ").split()
    if not all(part.isdecimal() and int(part) for part in parts):
        console.fail(f"--hidden must be layer widths such as 64,32; got {hidden!r}.")
    return tuple(map(int, parts))
