"""A model described for people, and for JSON."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from deltaprop.tabular.forecast.forecast import Forecast
from deltaprop.tabular.model.table_model import TableModel
from deltaprop.tabular.objectives.scores import Scores
from deltaprop.text import padded, quoted


def facts_of(model: TableModel) -> dict[str, Any]:
    """Return what the summary says, for JSON."""
    labels, counts = (
        model.objective.labels,
        Counter(member.hyperparameters for member in model.members),
    )
    shares = {r: sum(m.share for m in model.members if m.hyperparameters == r) for r in counts}
    if labels is not None and labels.dtype.kind in "mM":  # JSON has no dates.
        labels = labels.astype(str)
    positive, threshold = model.objective.decision_rule or (None, None)
    return {
        "task": model.objective.task,
        "classes": None if labels is None else labels.tolist(),
        "rows": model.rows,
        "pos_label": None if labels is None or positive is None else labels.tolist()[positive],
        "threshold": threshold,
        "loss": model.objective.loss_name,
        "columns": [
            {"name": c.name, "kind": c.kind, "used": c.used, "note": c.note, "importance": share}
            for c, share in zip(model.encoder.columns, model.importance.tolist(), strict=True)
        ],
        "monotonic_cst": model.encoder.monotone,
        "networks": [
            {"recipe": recipe, "count": counts[recipe], "share": shares[recipe]}
            for recipe in sorted(counts, key=lambda recipe: -shares[recipe])
        ],
        "held_out": model.scores.facts(model.objective),
        "forward": model.forward and model.forward.facts(model.objective),
        "time": model.forecast and model.forecast.column,
        "series": model.forecast and list(model.forecast.keys.columns),
        "forward_baseline": model.backtest and model.backtest.baseline,
        "new": model.unseen_levels
        and {
            "column": model.unseen_levels.column,
            **model.unseen_levels.scores.facts(model.objective),
        },
        "notes": list(model.notes),
    }


def summary_of(model: TableModel) -> str:
    facts = facts_of(model)
    title, *names = padded(["column", *(column.name for column in model.encoder.columns)])
    lines = [f"{model.objective.title}, trained on {model.rows:,} rows", ""]
    width = max(8, *(len(column.kind) for column in model.encoder.columns))
    lines.append(f"{title}  {'kind':<{width}}  importance")
    for name, column in zip(names, facts["columns"], strict=True):
        share = f"{column['importance']:.1%}" if column["used"] else ""
        lines.append(f"{name}  {column['kind']:<{width}}  {share:>10}  {column['note']}")
    lines += ["", "networks  share"]
    lines += ["{count:>8}  {share:>5.0%}  {recipe}".format(**row) for row in facts["networks"]]
    return "\n".join([*lines, "", *score_lines(model, "held-out")])


def score_lines(model: TableModel, kind: str) -> list[str]:
    lines = []
    for title, scores, baseline in scored_rows(model, kind):
        lines += [f"{title}:", *scores.lines(model.objective, baseline)]
    return lines + remarks(model)


def scored_rows(model: TableModel, kind: str) -> Iterator[tuple[str, Scores, str | None]]:
    """Yield each set of scores with a title for its rows, and any baseline of its own."""
    forecast, new = model.forecast, model.unseen_levels
    kind = "validation" if model.validated else kind
    known = f", with a known {quoted(new.column)}" if new else ""
    same_period = bool(model.forward and not model.validated)
    period = ", from the same period as the training rows" * same_period
    yield f"On {model.scores.rows:,} {kind} rows{known}{period}", model.scores, None
    if new:
        yield f"For a new {quoted(new.column)}", new.scores, None
    if model.forward:
        by = f" by {quoted(forecast.column)}" if forecast else ""
        title = (
            f"For later rows, from networks that never saw the latest {model.forward.rows:,}{by}"
        )
        yield title, model.forward, model.backtest.baseline if model.backtest else None


def remarks(model: TableModel) -> list[str]:
    """Return the sentences that follow the scores."""
    lines, forecast = model.objective.summary_lines(), model.forecast
    if forecast and forecast.components:
        lines += _forecast_lines(forecast)
    return lines + list(model.notes)


def _forecast_lines(forecast: Forecast) -> list[str]:
    """Say which series are forecast, and what the fit has guessed about them."""
    keys, (time, *clocks) = forecast.keys, forecast.stopped
    which = "the whole table as one series, on its level and trend"
    if keys.columns:
        names = " and ".join(map(quoted, keys.columns))
        which = f"{len(keys.known):,} series by {names}, each on its own level and trend"
    lines = [f"Forecasts by {quoted(time.column)} follow {which}."]
    if clocks:
        names = ", ".join(quoted(each.column) for each in clocks)
        lines.append(
            f"These columns only keep pace with the time, so forecasts ignore them: {names}."
        )
    return lines
