"""What `deltaprop train` does, and says."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pyarrow as pa

from deltaprop.cli import console
from deltaprop.cli.facts import table_facts
from deltaprop.estimators.tabular import BaseTabular
from deltaprop.estimators.tabular_classifier import TabularClassifier
from deltaprop.estimators.tabular_large import overview_of
from deltaprop.estimators.tabular_regressor import TabularRegressor
from deltaprop.files.datasets import TrainingFile
from deltaprop.files.reading import Options, quoted
from deltaprop.large.memory import largest_table
from deltaprop.large.overview import TargetCensus
from deltaprop.tabular.assembly import HeldOut
from deltaprop.tabular.encoder import Encoder
from deltaprop.tabular.target import whole_if_possible
from deltaprop.text import padded


@dataclass(frozen=True)
class Request:
    data: Path
    target: str
    output: Path
    settings: dict[str, Any]
    options: Options
    task: str | None
    drop: list[str]
    categorical: list[str]
    report: Path | None
    stream: bool
    checkpoint: Path | None
    scheduler: str | None
    as_json: bool


def train_on_file(request: Request) -> None:
    started, trial = time.time(), TabularRegressor(**request.settings)
    deadline = trial._deadline()
    trial._own_recipe()
    with _cluster(request.scheduler):
        limit = math.inf if request.stream else largest_table()
        data = TrainingFile(
            request.data,
            request.target,
            request.options,
            request.drop,
            request.categorical,
            limit,
            request.task == "classification",
        )
        console.say(
            f"Read {data.survey.rows:,} rows and {len(data.source.names):,} columns from "
            f"{data.source.name} ({data.source.description}).",
            *data.survey.notes,
        )
        estimator, held_out = (_streamed if request.stream else _in_memory)(request, data, deadline)
    estimator.save(request.output)
    console.say(f"Saved {request.output} after {time.time() - started:.1f} s.")
    model = estimator._fitted()
    if request.report:
        from deltaprop.plot.report import save_report

        save_report(model, held_out, data.target, request.report)
        console.say(f"Drew {request.report}.")
    heading = f"On {model.scores.rows:,} {'held-out' if request.stream else 'out-of-fold'} rows:"
    console.answer(
        request.as_json, table_facts(estimator), [heading, *model.scores.lines(model.target)]
    )


def _in_memory(
    request: Request, data: TrainingFile, deadline: float
) -> tuple[BaseTabular, HeldOut]:
    pieces = list(data.pieces())
    y = np.concatenate([values for _, values in pieces] or [np.empty(0)])
    estimator = _estimator(request, data, TargetCensus.of(y))
    table = pa.concat_tables([each for each, _ in pieces], promote_options="permissive")
    if isinstance(estimator, TabularClassifier) and (y := whole_if_possible(y)).dtype.kind == "f":
        y = y.astype(str)  # To scikit-learn, fractions are never labels.
    with console.progress(deadline) as progress:
        held_out = estimator._fit(
            table, y, progress, lambda encoder: _announce(encoder, data), deadline=deadline
        )
    estimator._reading = data.reading
    return estimator, held_out


def _streamed(request: Request, data: TrainingFile, deadline: float) -> tuple[BaseTabular, HeldOut]:
    overview = overview_of(data.pieces(), data.categorical)
    estimator = _estimator(request, data, overview.target)
    checkpoint = estimator._checkpoint(data, request.checkpoint)
    _announce(Encoder.from_census(overview.columns), data)
    if checkpoint and checkpoint.seed is not None:
        console.say(f"Resuming from the checkpoint in {request.checkpoint}.")
    with console.progress(deadline) as progress:
        return estimator, estimator._fit_file(data, overview, checkpoint, deadline, progress)


def _estimator(request: Request, data: TrainingFile, target: TargetCensus) -> BaseTabular:
    if absent := data.survey.rows - target.rows:
        console.say(f"Rows with no {quoted(data.target)}, left out: {absent:,}.")
    if target.rows < 2:
        raise ValueError(
            f"At least 2 rows with a {quoted(data.target)} are needed, but there are {target.rows}."
        )
    task, why = (request.task, "as asked") if request.task else inferred_task(target)
    kind = TabularClassifier if task == "classification" else TabularRegressor
    estimator = kind(
        **request.settings,
        categorical=sorted(data.categorical - {data.target, *data.dropped}) or None,
    )
    estimator._target_from(target)  # Refuses a target that does not suit the task.
    other = "" if request.task or not target.quantities else " --task chooses the other."
    console.say(f"Task: {task} of {quoted(data.target)}, {why}.{other}")
    return estimator


def inferred_task(target: TargetCensus) -> tuple[str, str]:
    values, counts = target.classes()
    if not target.quantities:
        if len(values) > max(20, target.rows / 2):
            raise ValueError(
                f"The target is text that differs in most rows, such as {quoted(values[0])}. "
                "If these are classes, give --task classification."
            )
        return "classification", f"since it has {len(values):,} labels"
    whole = bool((values % 1 == 0).all())
    span = values[-1].item() - values[0].item()  # In int64 it could overflow.
    if len(values) > 2 and (not whole or len(values) > min(20, target.rows / 3) or span > 100):
        return "regression", "since it holds quantities"
    rising, falling = np.split(np.diff(counts), [counts.argmax()])
    humped = len(rising) > 0 and len(falling) > 0 and (rising >= 0).all() and (falling <= 0).all()
    if len(values) > 4 and humped and max(counts[0], counts[-1]) < counts.max() / 4:
        return (
            "regression",
            f"since its {len(values)} whole numbers gather round the middle, as a scale's do",
        )
    return "classification", f"since it has only {len(values)} values"


def _announce(encoder: Encoder, data: TrainingFile) -> None:
    rows: list[tuple[str, str, str]] = [
        (column.name, column.kind, column.note) for column in encoder.columns
    ]
    rows += [(name, "", "left out: --drop") for name in data.dropped]
    names = padded([name for name, _, _ in rows])
    console.say(
        *(f"  {name}  {kind:<8}  {note}" for name, (_, kind, note) in zip(names, rows, strict=True))
    )
    if not encoder.cells:
        raise ValueError("No column is left to learn from.")


@contextmanager
def _cluster(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            "--scheduler needs the `dask` extra: pip install 'dask[distributed,dataframe]'"
        ) from None
    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError):
        raise ValueError(
            f"No Dask scheduler answers at {quoted(address)}. "
            "An address looks like tcp://HOST:8786."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=60)
        except TimeoutError:
            raise ValueError(f"The Dask scheduler at {quoted(address)} has no workers.") from None
        with joblib.parallel_config(backend="dask"):
            yield
