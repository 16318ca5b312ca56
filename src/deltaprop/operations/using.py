"""Uses a saved model: predicts a file, scores one, and describes the model."""

import sys
from pathlib import Path
from typing import Any

from deltaprop.arguments import argument, as_flags
from deltaprop.atomic import replacing
from deltaprop.errors import InputError
from deltaprop.loading import load
from deltaprop.modelfile.envelope import opened
from deltaprop.operations.common import Answer, Say, require_safe_outputs, table_suffix
from deltaprop.readers.options import split_reading
from deltaprop.readers.source import closing_on_failure
from deltaprop.readers.writing import write_tables
from deltaprop.tabular.model.evaluation import ScoredRows
from deltaprop.tabular.model.file_predictions import FilePredictions
from deltaprop.tabular.model.stored import ESTIMATORS, StoredTable
from deltaprop.tabular.model.summary import facts_of, summary_of
from deltaprop.text import for_console, padded, quoted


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
    decision: dict[str, Any],
    reading: dict[str, Any],
    say: Say,
) -> None:
    """With no `output`, to standard output."""
    require_safe_outputs([output], [model, data])
    if (suffix := table_suffix(output)) not in ("", ".json") and as_json:
        raise InputError(f"With --json, {output} must end in .json.")
    file = _predictions(_table_model(model, decision), data, reading)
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
    model: Path,
    data: Path,
    target: str | None,
    decision: dict[str, Any],
    report: Path | None,
    by: str | None,
    reading: dict[str, Any],
    say: Say,
) -> Answer:
    check_report(report, by)
    require_safe_outputs([report], [model, data])
    file = _predictions(stored := _table_model(model, decision), data, reading)
    by = None if by is None else file.source.column(by, argument("by"))
    kept = list[ScoredRows]()
    scores, objective = file.scores(target, kept if report else None, by), file.objective
    say(*file.messages.notes, *file.messages.warnings)
    if report:
        write_report(report, say, stored, ScoredRows.joined(kept), by)
    return Answer(scores.facts(objective), [f"On {scores.rows:,} rows:", *scores.lines(objective)])


@as_flags()
@closing_on_failure()
def drift(model: Path, data: Path, reading: dict[str, Any], say: Say) -> Answer:
    file = _predictions(_table_model(model, {}), data, reading)
    rows = file.drift()
    say(*file.messages.notes, *file.messages.warnings)
    title, *names = padded(["column", *(row["column"] for row in rows)])
    lines = [f"{title}  drifted  change  importance  reason"]
    for name, row in zip(names, rows, strict=True):
        drifted = "yes" if row["drifted"] else "no"
        shares = f"{row['change']:>6.0%}  {row['importance']:>10.1%}"
        lines.append(f"{name}  {drifted:<7}  {shares}  {row['reason']}")
    main = [quoted(row["column"]) for row in rows if row["drifted"] and row["matters"]]
    lines.append(f"Columns that matter and have drifted: {', '.join(main) or 'none'}.")
    return Answer({"rows": file.rows, "drifted": bool(main), "columns": rows}, lines)


def check_report(path: Path | None, by: str | None) -> None:
    if path:
        from deltaprop.tabular.report.report import report_format  # Jinja is slow to import.

        report_format(path)
    elif by is not None:
        raise InputError("--by adds scores by segment to a report. Add --report FILE.")


def write_report(path: Path, say: Say, *subject: Any) -> None:
    from deltaprop.tabular.report.report import Report

    Report(*subject).save(path)
    say(f"Wrote {path}.")


@as_flags()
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


def _table_model(path: Path, decision: dict[str, Any]) -> StoredTable:
    """`decision` has any `threshold` and `pos_label` that take the place of the model's own."""
    if not (stored := _stored_table(path)):
        raise InputError(
            f"{path} holds a model of the kind {type(load(path)).__name__}, which takes arrays. "
            "Use it from Python, with deltaprop.load."
        )
    return stored.deciding(decision) if decision else stored


def _predictions(stored: StoredTable, data: Path, reading: dict[str, Any]) -> FilePredictions:
    options, said = split_reading(**reading)
    conventions, jobs = stored.conventions().updated(said), stored.settings.named.get("n_jobs")
    threads = min(jobs, 1024) if isinstance(jobs, int) and jobs > 0 else None
    return FilePredictions(
        stored.model, stored.origin, data, options, conventions, stored.engine, threads
    )
