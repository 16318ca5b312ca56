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
        str,
        Option(
            metavar="COLUMN",
            help="The column to predict: its name, or its position counting from 0.",
        ),
    ],
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", help="The model file. By default it is the data's name with .model."
        ),
    ] = None,
    task: Annotated[
        Literal["classification", "regression"] | None,
        Option(help="Whether the target holds classes or numbers. By default this is inferred."),
    ] = None,
    drop: Annotated[list[str] | None, Option(metavar="A,B", help="Columns to leave out.")] = None,
    kind: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN=KIND",
            help="Read a column as this kind: number, date, time, category, quantity, text, "
            "identifier, vector or ignore. This flag may be repeated.",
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
        Option(
            metavar="A,B",
            help="Monotone constraints: the prediction never falls when these columns rise.",
        ),
    ] = None,
    decreasing: Annotated[
        list[str] | None,
        Option(
            metavar="A,B",
            help="Monotone constraints: the prediction never rises when these columns rise.",
        ),
    ] = None,
    loss: Annotated[
        Literal["squared_error", "absolute_error", "quantile", "poisson", "gamma", "tweedie"]
        | None,
        Option(
            help="The loss of a regression. By default it is poisson for counts, tweedie for "
            "amounts with an exposure, and otherwise squared_error."
        ),
    ] = None,
    quantile: Annotated[
        float | None,
        Option(metavar="0.9", help="Predict this quantile of the target instead of its mean."),
    ] = None,
    power: Annotated[
        float | None, Option(metavar="1.5", help="The power of the Tweedie loss.")
    ] = None,
    exposure: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The column that a count or an amount is proportional to."),
    ] = None,
    outliers: Annotated[
        Literal["auto", "keep", "drop"] | None,
        Option(
            help="What to do with rows whose target is an extreme outlier. By default, up to four "
            "are left out, and more are an error."
        ),
    ] = None,
    threshold: flags.Threshold = None,
    positive: flags.Positive = None,
    groups: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="Keep rows that have the same value in this column within one fold.",
        ),
    ] = None,
    weight: Annotated[
        str | None, Option(metavar="COLUMN", help="The column that holds each row's sample weight.")
    ] = None,
    time: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="The time column, for forecasts. By default it is the only date column.",
        ),
    ] = None,
    series: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN",
            help="A column that says which time series a row is in. It may be repeated, and '' "
            "means that there is only one series. By default they are detected.",
        ),
    ] = None,
    validation: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="A validation set to score the model on, instead of cross-validation.",
        ),
    ] = None,
    oof: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write each row's out-of-fold prediction to this file."),
    ] = None,
    effort: Annotated[
        Literal["fast", "normal", "best"],
        Option(
            help="A higher effort trains more networks, which takes longer and predicts better."
        ),
    ] = "normal",
    time_limit: Annotated[
        float | None,
        Option(
            metavar="SECONDS", help="Finish within about this time, with the best model so far."
        ),
    ] = None,
    seed: Annotated[
        int,
        Option(
            min=0,
            max=2**32 - 1,
            metavar="N",
            help="The random seed. The same seed gives the same model.",
        ),
    ] = 0,
    hidden: Annotated[
        str | None,
        Option(
            metavar="64,32",
            help="The widths of the hidden layers. By default they are chosen for you.",
        ),
    ] = None,
    activation: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="The hidden layers' activation: relu, leaky_relu, tanh, sigmoid, gelu or silu.",
        ),
    ] = None,
    epochs: Annotated[
        int | None,
        Option(
            min=1,
            metavar="N",
            help="Train each network for this many epochs, without early stopping.",
        ),
    ] = None,
    members: Annotated[
        int | None, Option(min=1, metavar="N", help="The number of networks in the ensemble.")
    ] = None,
    distil: Annotated[
        bool,
        Option("--distil", help="Distil the ensemble into one network, which predicts faster."),
    ] = False,
    jobs: Annotated[
        int | None,
        Option(
            min=1,
            metavar="N",
            help="The number of networks that train at once. By default it is one for each core.",
        ),
    ] = None,
    report: flags.Report = None,
    by: flags.By = None,
    stream: Annotated[
        bool,
        Option("--stream", help="Read the data in pieces. Use this if it does not fit in memory."),
    ] = False,
    checkpoint: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Save the progress of a streamed run in this folder, and resume from it.",
        ),
    ] = None,
    scheduler: Annotated[
        str | None,
        Option(
            metavar="ADDRESS",
            help="Train the networks on the Dask cluster whose scheduler has this address.",
        ),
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
        console.fail(
            "--validation replaces cross-validation, so it cannot go with --groups or --oof."
        )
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
