"""Trains on a file: the task is inferred, and the target is one of its columns."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import joblib
import numpy as np
import pyarrow as pa

from deltaprop.arguments import argument, as_flags
from deltaprop.arrays import Array
from deltaprop.atomic import replacing
from deltaprop.columns.cells import Cells
from deltaprop.errors import InputError
from deltaprop.modelfile.envelope import Contents
from deltaprop.operations.common import Answer, Say, require_safe_outputs, table_suffix
from deltaprop.operations.using import check_report, describe_table, write_report
from deltaprop.readers.options import split_reading
from deltaprop.readers.source import closing_on_failure
from deltaprop.readers.writing import write_tables
from deltaprop.tabular.classifier import TabularClassifier
from deltaprop.tabular.data import validation
from deltaprop.tabular.data.file import TrainingFile
from deltaprop.tabular.data.roles import RoleArguments
from deltaprop.tabular.data.schema import Schema
from deltaprop.tabular.data.target import read_target
from deltaprop.tabular.fit import FitResult, fit
from deltaprop.tabular.model.evaluation import segments_of
from deltaprop.tabular.model.stored import StoredTable
from deltaprop.tabular.model.summary import facts_of, score_lines
from deltaprop.tabular.model.table_model import TableModel
from deltaprop.tabular.objectives.classification import check_threshold
from deltaprop.tabular.objectives.criterion import Criterion
from deltaprop.tabular.objectives.inference import inferred_loss, inferred_task
from deltaprop.tabular.objectives.objective import Predictions
from deltaprop.tabular.objectives.tasks import ClassificationTask, RegressionTask, Task
from deltaprop.tabular.regressor import TabularRegressor
from deltaprop.tabular.settings import Progress, Reporter, Settings
from deltaprop.text import padded, quoted

ProgressBar: TypeAlias = Callable[[float], AbstractContextManager[Progress]]
"""A function that is given the deadline, and opens a progress bar."""


@dataclass(frozen=True)
class Training:
    data: Path
    output: Path
    roles: dict[str, Any]
    """These are the flags that name columns, under the names of `RoleArguments`."""
    settings: dict[str, Any]
    """These are the parameters that both estimators have."""
    task: str | None
    of_task: dict[str, Any]
    """These are the parameters that only one of the estimators has."""
    reading: dict[str, Any]
    stream: bool
    checkpoint: Path | None
    scheduler: str | None
    validation: Path | None
    oof: Path | None
    report: Path | None
    by: str | None


@as_flags()
@closing_on_failure()
def train(job: Training, say: Say, progress_bar: ProgressBar) -> Answer:
    inputs = [path for path in (job.data, job.checkpoint, job.validation) if path]
    require_safe_outputs([job.output, job.report, job.oof], inputs)
    table_suffix(job.oof)
    check_report(job.report, job.by)
    started, (options, conventions) = time.time(), split_reading(**job.reading)
    shared = job.settings | conventions.parameters()
    settings = Settings.of(TabularClassifier(**shared), job.checkpoint)
    of_task, read_validation, held = dict(job.of_task), None, None
    check_threshold(of_task.get("threshold"))

    def warn(warnings: list[str]) -> None:
        say(*(f"Warning: {warning}" for warning in warnings))

    with _cluster(job.scheduler), progress_bar(settings.deadline) as progress:
        given, has_labels = (
            RoleArguments(**job.roles),
            job.task == "classification" or _implies_classes(of_task),
        )
        data = TrainingFile(job.data, given, options, conventions, has_labels, not job.stream)
        if job.validation:
            given = RoleArguments(data.target)
            held = TrainingFile(job.validation, given, options, conventions, in_memory=True)
            read_validation = partial(validation.from_file, held)
        by = None if job.by is None else (held or data).source.column(job.by, argument("by"))
        settings = replace(settings, parameters=shared | _kind_parameters(data) | of_task)
        choose_task = partial(_chosen_task, job.task, of_task, data, say)
        result = fit(data, choose_task, settings, Reporter(progress, warn, say), read_validation)
    warn(result.warnings)
    model = result.model
    if "pos_label" in of_task:  # It was given as text, which the labels may not be.
        of_task["pos_label"] = facts_of(model)["pos_label"]
    estimator = TabularRegressor if model.objective.units else TabularClassifier
    parameters = estimator(**settings.parameters | of_task).get_params()
    (stored := StoredTable.of(model, parameters, True, result.schema.origin)).write(job.output)
    say(f"Saved {job.output} after {time.time() - started:.1f} s.")
    if job.oof and result.out_of_fold is not None:
        _write_out_of_fold(job.oof, data, result, result.out_of_fold)
        say(f"Wrote {job.oof}.")
    if job.report:
        segments = None if by is None else _segments(held or data, by, result)[result.places]
        write_report(
            job.report, say, stored, result.held_out._replace(segments=segments), by, False
        )
    kind = "held-out" if job.stream else "out-of-fold"
    return Answer(describe_table(stored).facts, [*_main_columns(model), *score_lines(model, kind)])


def _implies_classes(of_task: dict[str, Any]) -> bool:
    return "threshold" in of_task or "pos_label" in of_task


def _kind_parameters(data: TrainingFile) -> dict[str, Any]:
    """Return the kinds and constraints as an estimator's parameters, by the columns' own names."""
    kinds = {
        name: kind for name, kind in data.roles.declared.items() if name in data.roles.features
    }
    parameters: dict[str, Any] = {
        parameter: sorted(name for name in kinds if kinds[name] == kind) or None
        for parameter, kind in (("categorical", "category"), ("text", "text"))
    }
    others = {name: kind for name, kind in kinds.items() if kind not in ("category", "text")}
    return parameters | {"kinds": others or None, "monotonic_cst": data.roles.monotone or None}


def _chosen_task(
    named: str | None, of_task: dict[str, Any], data: TrainingFile, say: Say, schema: Schema
) -> Task:
    """Infer what the user did not name, and say what was read. An inferred loss joins `of_task`."""
    say(*_what_was_read(data, schema))
    exposed, hint = data.roles.exposure is not None, ""
    implied = "classification" if _implies_classes(of_task) else "regression"
    flags = [*map(argument, of_task), *[argument("exposure")] * exposed]
    flags += [argument("series")] * (bool(data.roles.series) and not flags)
    if named or flags:
        name, why = (named, "as asked") if named else (implied, f"as {flags[-1]} implies")
    else:
        name, why = inferred_task(schema.target)
    task: Task = ClassificationTask(
        data.conventions, threshold=of_task.get("threshold"), pos_label=of_task.get("pos_label")
    )
    if name == "regression":
        if "loss" not in of_task and (exposed or not named):
            of_task["loss"] = loss = inferred_loss(schema.target, exposed)
            hint = f" The loss is {loss}; change it with --loss." * (loss != "squared_error")
        loss = of_task.get("loss", "squared_error")
        criterion = Criterion.checked(loss, of_task.get("quantile"), of_task.get("power"))
        task = RegressionTask(data.conventions, criterion, of_task.get("outliers", "auto"))
    task.objective(schema)  # This refuses a target that does not suit the task.
    if schema.target.moments and not (named or flags):
        other = "regression" if name == "classification" else "classification"
        hint += f" If that is wrong, give --task {other}."
    say(f"Task: {name} of {quoted(data.target)}, {why}.{hint}", *_columns(data, schema))
    Contents.of("columns", schema.encoder).require_room()
    return task


def _main_columns(model: TableModel) -> list[str]:
    main = [i for i in np.argsort(-model.importance)[:5] if model.importance[i] >= 0.01]
    named = (f"{quoted(model.encoder.columns[i].name)} {model.importance[i]:.0%}" for i in main)
    return [f"Main columns: {', '.join(named)}."] * bool(main)


def _has_target(data: TrainingFile, fit: FitResult) -> Array:
    targets = [piece.y(fit.schema.encoder.missing) for piece in data.loaded]
    read = [read_target(y, fit.schema.target_form) for y in targets if isinstance(y, Cells)]
    return np.concatenate([each.present for each in read])


def _segments(data: TrainingFile, by: str, fit: FitResult) -> Array:
    """Return the segment of each row that has a target. The fit may not have read the column."""
    data.source.wanted = {by}
    cells = (Cells(piece, by, fit.schema.encoder.missing) for piece in data.source.pieces())
    return np.concatenate([*map(segments_of, cells)])[_has_target(data, fit)]


def _write_out_of_fold(path: Path, data: TrainingFile, fit: FitResult, predictions: Array) -> None:
    """Write a row for each of the file's. It is blank if that has no target or was not held out."""
    present = _has_target(data, fit)
    rows = present.cumsum() - 1
    indices = pa.array(rows, mask=~present | np.isnan(predictions[rows, 0]))
    table = pa.table(fit.model.objective.columns(Predictions(predictions))).take(indices)
    with replacing(path) as file:
        write_tables([table], file, path.name)


def _what_was_read(data: TrainingFile, schema: Schema) -> list[str]:
    source, rows, messages = data.source, sum(schema.lengths), schema.messages
    size = f"{rows:,} rows and {len(source.names):,} columns"
    lines = [f"Read {size} from {source.name} ({source.description}).", *source.notes()]
    if absent := rows - schema.target.rows:
        lines.append(f"Rows with no {quoted(data.target)}, left out: {absent:,}.")
    return lines + messages.notes


def _columns(data: TrainingFile, schema: Schema) -> list[str]:
    rows = [(column.name, column.kind, column.note) for column in schema.encoder.columns]
    rows += [(name, "", "left out: --drop") for name in data.roles.dropped]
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
