"""Trains on a file: the task is inferred, and the target is one of its columns."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import joblib
import numpy as np
import pyarrow as pa

from deltaprop.arguments import as_flags
from deltaprop.arrays import Array
from deltaprop.atomic import replacing
from deltaprop.columns.category import Category
from deltaprop.columns.cells import Cells
from deltaprop.columns.text import Text
from deltaprop.errors import InputError
from deltaprop.modelfile.envelope import Contents
from deltaprop.operations.common import Answer, Say, require_safe_outputs, table_suffix
from deltaprop.operations.using import describe
from deltaprop.readers.options import split_reading
from deltaprop.readers.source import closing_on_failure
from deltaprop.readers.writing import write_tables
from deltaprop.tabular.classifier import TabularClassifier
from deltaprop.tabular.dataset import Schema
from deltaprop.tabular.estimator import BaseTabular
from deltaprop.tabular.files import TrainingFile
from deltaprop.tabular.in_memory import InMemory
from deltaprop.tabular.model import TableModel
from deltaprop.tabular.objective import Predictions
from deltaprop.tabular.outofcore.checkpoint import Checkpoint
from deltaprop.tabular.outofcore.stream import train_streamed
from deltaprop.tabular.regressor import TabularRegressor
from deltaprop.tabular.settings import Fit, Report, Settings
from deltaprop.tabular.summary import score_lines
from deltaprop.tabular.target import read_target
from deltaprop.tabular.task import inferred_loss, inferred_task
from deltaprop.text import padded, quoted

Progress: TypeAlias = Callable[[float], AbstractContextManager[Report]]
"""Is given the deadline."""


@dataclass(frozen=True)
class Training:
    data: Path
    target: str
    output: Path
    settings: dict[str, Any]
    reading: dict[str, Any]
    task: str | None
    drop: list[str]
    categorical: list[str]
    report: Path | None
    stream: bool
    checkpoint: Path | None
    scheduler: str | None
    groups: str | None = None
    weight: str | None = None
    time: str | None = None
    validation: Path | None = None
    oof: Path | None = None
    text: Sequence[str] = ()
    exposure: str | None = None
    of_task: dict[str, Any] = field(default_factory=dict)
    """The parameters that only one of the estimators has."""


@as_flags()
@closing_on_failure()
def train(job: Training, say: Say, progress: Progress) -> Answer:
    inputs = [path for path in (job.data, job.checkpoint, job.validation) if path]
    require_safe_outputs([job.output, job.report, job.oof], inputs)
    if job.oof:
        table_suffix(job.oof)
    started, settings = (
        time.time(),
        Settings.of(TabularClassifier(**job.settings, threshold=job.of_task.get("threshold"))),
    )
    with _cluster(job.scheduler):
        data = TrainingFile(
            job.data,
            job.target,
            *split_reading(**job.reading),
            job.drop,
            job.categorical,
            labelled=job.task == "classification",
            in_memory=not job.stream,
            weight=job.weight,
            groups=job.groups,
            text=job.text,
            exposure=job.exposure,
        )
        by = job.time and data.source.column(job.time, "--time")
        estimator, schema = _chosen_estimator(job, data, say)
        objective, validation = estimator._objective(schema), None
        if job.validation:
            held = TrainingFile(
                job.validation, data.target, *split_reading(**job.reading), in_memory=True
            )
            validation = held.as_validation(schema)
        Contents.of("columns", schema.encoder).require_room()
        checkpoint = Checkpoint(job.checkpoint, estimator, data, by) if job.checkpoint else None
        if checkpoint and checkpoint.seed is not None:
            say(f"Resuming from the checkpoint in {job.checkpoint}.")
        with progress(settings.deadline) as report:
            fit = Fit.of(schema, objective, settings, report, by)
            if job.stream:
                trained = train_streamed(fit, data.parts(), checkpoint)
            else:
                trained = InMemory(fit, data.loaded, validation).train()
    model = trained.model
    say(*(f"Warning: {warning}" for warning in trained.warnings))
    estimator._adopt(model, True, schema.origin).save(job.output)
    say(f"Saved {job.output} after {time.time() - started:.1f} s.")
    if job.oof and trained.out_of_fold is not None:
        _write_out_of_fold(
            job.oof, data, replace(fit, objective=model.objective), trained.out_of_fold
        )
        say(f"Wrote {job.oof}.")
    if job.report:
        from deltaprop.plot.report import save_report

        save_report(model, trained.held_out, data.target, job.report)
        say(f"Drew {job.report}.")
    kind = "held-out" if job.stream else "out-of-fold"
    return Answer(describe(estimator).facts, [*_main_columns(model), *score_lines(model, kind)])


def _chosen_estimator(job: Training, data: TrainingFile, say: Say) -> tuple[BaseTabular, Schema]:
    schema = data.schema()
    say(*_what_was_read(data, schema))
    task, why = (job.task, "as asked") if job.task else inferred_task(schema.target)
    declared = data.survey.declared.items()
    settings = job.settings | job.of_task
    for parameter, kind in (("categorical", Category), ("text", Text)):
        names = {name for name, each in declared if each is kind} - {data.target, *data.dropped}
        settings[parameter] = sorted(names) or None
    hint = ""
    if task == "regression" and "loss" not in settings and (job.exposure or not job.task):
        settings["loss"] = inferred_loss(schema.target, bool(job.exposure))
        if settings["loss"] != "squared_error":
            hint = f" The loss is {settings['loss']}; --loss names another."
    estimator = (TabularClassifier if task == "classification" else TabularRegressor)(**settings)
    estimator._objective(schema)  # Refuses a target that does not suit the task.
    if schema.target.moments and not job.task:
        other = "regression" if task == "classification" else "classification"
        hint += f" --task {other} chooses the other."
    say(f"Task: {task} of {quoted(data.target)}, {why}.{hint}", *_columns(data, schema))
    schema = estimator._screened(data, schema)
    say(*(f"Warning: {warning}" for warning in schema.messages.warnings))
    return estimator, schema


def _main_columns(model: TableModel) -> list[str]:
    main = [i for i in np.argsort(-model.importance)[:5] if model.importance[i] >= 0.01]
    named = (f"{quoted(model.encoder.columns[i].name)} {model.importance[i]:.0%}" for i in main)
    return [f"Main columns: {', '.join(named)}."] * bool(main)


def _write_out_of_fold(path: Path, data: TrainingFile, fit: Fit, predictions: Array) -> None:
    """A row for each of the file's. It is blank where that has no target, or was not held out."""
    schema, cells = fit.schema, (part.y(fit.schema.encoder.missing) for part in data.loaded)
    present = np.concatenate(
        [read_target(y, schema.target_form).present for y in cells if isinstance(y, Cells)]
    )
    places = pa.array(
        present.cumsum() - 1, mask=~present | np.isnan(predictions[present.cumsum() - 1, 0])
    )
    with replacing(path) as file:
        write_tables(
            [pa.table(fit.objective.columns(Predictions(predictions))).take(places)],
            file,
            path.name,
        )


def _what_was_read(data: TrainingFile, schema: Schema) -> list[str]:
    source, rows, messages = data.source, sum(schema.lengths), schema.messages
    size = f"{rows:,} rows and {len(source.names):,} columns"
    lines = [f"Read {size} from {source.name} ({source.description}).", *source.notes()]
    if absent := rows - schema.target.rows:
        lines.append(f"Rows with no {quoted(data.target)}, left out: {absent:,}.")
    return lines + messages.notes


def _columns(data: TrainingFile, schema: Schema) -> list[str]:
    rows = [(column.name, column.kind, column.note) for column in schema.encoder.columns]
    rows += [(name, "", "left out: --drop") for name in data.dropped]
    names = padded([name for name, _, _ in rows])
    return [
        f"  {name}  {kind:<8}  {note}" for name, (_, kind, note) in zip(names, rows, strict=True)
    ]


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
        raise InputError(
            f"No Dask scheduler answers at {quoted(address)}. "
            "An address looks like tcp://HOST:8786."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=60)
        except TimeoutError:
            raise InputError(f"The Dask scheduler at {quoted(address)} has no workers.") from None
        with joblib.parallel_config(backend="dask"):
            yield
