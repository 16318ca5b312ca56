"""Uses a saved model: predicts a file, scores one, and describes the model."""

import sys
from pathlib import Path
from typing import Any

from deltaprop.arguments import as_flags
from deltaprop.atomic import replacing
from deltaprop.errors import InputError
from deltaprop.loading import load
from deltaprop.modelfile.envelope import opened
from deltaprop.operations.common import Answer, Say, require_safe_outputs, table_suffix
from deltaprop.readers.options import split_reading
from deltaprop.readers.source import closing_on_failure
from deltaprop.readers.writing import write_tables
from deltaprop.tabular.model.file_predictions import FilePredictions
from deltaprop.tabular.model.stored import ESTIMATORS, StoredTable
from deltaprop.tabular.model.summary import facts_of, summary_of
from deltaprop.text import for_console


@as_flags()
@closing_on_failure()
def predict(
    model: Path,
    data: Path,
    output: Path | None,
    keep: list[str],
    interval: float | None,
    quantiles: list[float],
    explain: bool,
    as_json: bool,
    reading: dict[str, Any],
    say: Say,
) -> None:
    """With no `output`, to standard output."""
    require_safe_outputs([output], [model, data])
    if (suffix := table_suffix(output)) not in ("", ".json") and as_json:
        raise InputError(f"{output} must end in .json, with --json.")
    file = _predictions(model, data, reading)
    tables = file.tables(keep, interval, quantiles, explain, suffix)
    name = ".json" if as_json and not suffix else output.name if output else ".csv"
    if output is None:
        write_tables(tables, sys.stdout.buffer, name, to_terminal=True)
    else:
        with replacing(output) as written:
            write_tables(tables, written, name, to_terminal=written.isatty())
        say(f"Wrote {file.rows:,} rows to {output}.")
    say(*file.messages.notes, *file.messages.warnings)


@as_flags()
@closing_on_failure()
def evaluate(
    model: Path, data: Path, target: str | None, reading: dict[str, Any], say: Say
) -> Answer:
    file = _predictions(model, data, reading)
    scores, objective = file.scores(target), file.objective
    say(*file.messages.notes, *file.messages.warnings)
    return Answer(scores.facts(objective), [f"On {scores.rows:,} rows:", *scores.lines(objective)])


def describe(path: Path) -> Answer:
    if stored := _stored_table(path):
        return describe_table(stored)
    model = load(path)
    facts: dict[str, Any] = {"kind": type(model).__name__}
    network = getattr(model, "network_", model)
    facts |= {name: getattr(network, name) for name in ("sizes", "hidden", "output", "loss")}
    if hasattr(model, "classes_"):
        facts["classes"] = model.classes_.tolist()
    return Answer(facts, [f"{name}: {value}" for name, value in facts.items()])


def describe_table(stored: StoredTable) -> Answer:
    target = stored.origin.target
    lines = [f"Target: {target}"] * bool(target) + for_console(summary_of(stored.model)).split("\n")
    return Answer({"kind": stored.kind, "target": target} | facts_of(stored.model), lines)


def _stored_table(path: Path) -> StoredTable | None:
    with opened(path) as contents:
        return StoredTable.read(contents) if contents.kind in ESTIMATORS.values() else None


def _predictions(model: Path, data: Path, reading: dict[str, Any]) -> FilePredictions:
    if not (stored := _stored_table(model)):
        raise InputError(
            f"{model} holds a model of the kind {type(load(model)).__name__}, which takes arrays. "
            "Use it from Python, with deltaprop.load."
        )
    options, said = split_reading(**reading)
    conventions, jobs = stored.conventions().updated(said), stored.settings.named.get("n_jobs")
    threads = min(jobs, 1024) if isinstance(jobs, int) and jobs > 0 else None
    return FilePredictions(
        stored.model, stored.origin, data, options, conventions, stored.engine, threads
    )
