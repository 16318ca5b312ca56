"""The numbers of a report, as plain dicts and lists. The page and the panels show only these."""

from typing import Any

import numpy as np

from deltaprop.arrays import Array
from deltaprop.columns.date import Date
from deltaprop.tabular.forecast.record import Stretches
from deltaprop.tabular.model.evaluation import Bins, Evaluation, ScoredRows, reported_outputs
from deltaprop.tabular.model.summary import facts_of, remarks, scored_rows
from deltaprop.tabular.model.table_model import TableModel
from deltaprop.tabular.objectives.objective import Objective
from deltaprop.tabular.objectives.scores import Scores

Numbers = dict[str, Any]

MAX_DRAWN_TIMES = 400
"""A panel cannot show more points in time than this."""


def overview(model: TableModel) -> Numbers:
    """Return what the model's summary says."""
    facts, objective = facts_of(model), model.objective
    shown = ("task", "classes", "pos_label", "threshold", "rows", "loss", "columns", "networks")
    return {name: facts[name] for name in shown} | {
        "title": objective.title,
        "scores": [t for each in scored_rows(model, "held-out") for t in _tables(objective, *each)],
        "notes": remarks(model),
        "warnings": list(model.review.warnings) if model.review else [],
    }


def contents(model: TableModel, rows: ScoredRows | None, by: str | None, are_new: bool) -> Numbers:
    """Without `rows`, the report is of the summaries that the model has kept."""
    numbers, objective, review = overview(model), model.objective, model.review
    scores, evaluation = model.scores, review and review.held_out
    if rows and are_new:
        scores, evaluation = Scores.of(objective, rows.outcomes), Evaluation.of(objective, rows)
        numbers["scores"][:0] = _tables(objective, f"On {scores.rows:,} new rows", scores)
    segments = rows.by_segment(objective) if rows and by is not None else {}
    numbers |= {
        "release": review and review.release,
        "evaluated_on": "new" if are_new else "validation" if model.validated else "held-out",
        "per_exposure": objective.exposure.column,
        "is_count": bool(objective.units and objective.units.is_count),
        "quantile": objective.units and objective.units.quantile,
        "by": by,
        "segments": [_tables(objective, name, each)[0] for name, each in segments.items()],
        "deciles": [_listed(bins) for bins in evaluation.deciles if bins] if evaluation else [],
        "effects": _effects(model),
        "forecast": _forecast(model, rows if are_new else None),
    }
    if (two := scores.at(objective).two_classes) and objective.labels is not None:
        thresholds, false, true = two.histogram.flagged(two.positive)
        numbers["confusion"] = {"labels": numbers["classes"], "rows": two.confusion.tolist()}
        if len(thresholds) and false[-1] and true[-1]:
            curves = {"threshold": thresholds, "false_positive_rate": false / false[-1]}
            curves |= {"recall": true / true[-1], "precision": true / (true + false)}
            numbers["curves"] = _listed(curves | {"flagged": (true + false) / (true + false)[-1]})
        for bins in numbers["deciles"] * (two.positive == 0):
            bins |= {name: values[::-1] for name, values in bins.items()}
            bins |= {name: [1 - each for each in bins[name]] for name in ("predicted", "actual")}
    elif evaluation and evaluation.confusion is not None:
        labels = [numbers["classes"][index] for index in reported_outputs(objective)]
        size = len(labels) + bool(
            evaluation.confusion[-1].any() or evaluation.confusion[:, -1].any()
        )
        counts = evaluation.confusion[:size, :size].tolist()
        numbers["confusion"] = {"labels": [*labels, "all others"][:size], "rows": counts}
    return numbers


def _tables(
    objective: Objective, title: str, scores: Scores, baseline: str | None = None
) -> list[Numbers]:
    """Return a table of the scores, and then one for each of several outputs."""
    errors = scores.standard_errors(objective)
    metrics = {
        metric.key: {
            "title": metric.title,
            "value": value,
            "standard_error": errors.get(metric.key),
            "baseline": trivial,
            "baseline_is": metric.baseline,
        }
        for metric, value, trivial in scores.figures(objective, baseline)
    }
    outputs = (
        _tables(objective, f"{title}, output {i}", s) for i, s in enumerate(scores.by_output)
    )
    return [{"title": title, "rows": scores.rows, "metrics": metrics}, *(t[0] for t in outputs)]


def _effects(model: TableModel) -> list[Numbers]:
    objective, effects = model.objective, []
    outputs = reported_outputs(objective).tolist()
    names = (
        [f"output {i}" for i in outputs] if objective.labels is None else objective.labels[outputs]
    )
    for name, bins in model.review.effects.items() if model.review else ():
        column, present = model.encoder[name], bins["missing"] == 0
        values = _in_units(model, name, bins["value"][present])
        if levels := [*filter(None, column.known_words)]:
            values = [levels[round(code) - 1] for code in values]
        lines = {
            str(line): {
                "change": change[present].tolist(),
                "if_missing": next(iter(change[~present].tolist()), None),
            }
            for output, line, change in zip(outputs, names, bins["change"].T, strict=True)
            if objective.positive in (None, output)
        }
        effects.append({"column": name, "levels": len(levels), "values": values, "outputs": lines})
    return effects


def _forecast(model: TableModel, rows: ScoredRows | None) -> Numbers | None:
    """Return the first output's means over stretches of time, from all the series."""
    if not (record := model.backtest) or not (forecast := model.forecast):
        return None
    parts = {"history": record.history, "backtest": record.forward}
    if rows and rows.times is not None and (timed := ~np.isnan(rows.times)).any():
        actual, predicted, weights, exposure = (np.asarray(each)[timed] for each in rows.outcomes)
        distinct, places = np.unique(rows.times[timed], return_inverse=True)
        places = places * min(MAX_DRAWN_TIMES, len(distinct)) // len(distinct)
        totals = np.bincount(places, weights * exposure[:, 0]).clip(min=1e-300)
        means = {
            name: (np.bincount(places, weights * values[:, 0]) / totals)[:, None]
            for name, values in (("actual", actual), ("forecast", predicted))
        }
        parts["new"] = Stretches(
            np.bincount(places, rows.times[timed]) / np.bincount(places), means
        )
    return {"column": forecast.column, "baseline_is": record.baseline} | {
        part: {"time": _in_units(model, forecast.column, each.times)}
        | _listed({name: values[:, 0] for name, values in each.means.items()})
        for part, each in parts.items()
    }


def _in_units(model: TableModel, name: str, values: Array) -> list[Any]:
    """Dates become text, as ISO 8601 has them."""
    if isinstance(model.encoder[name], Date):
        values = values.clip(-6e10, 2e11).astype("datetime64[s]").astype(str)
    return list(values.tolist())


def _listed(bins: Bins) -> dict[str, list[float]]:
    return {name: values.tolist() for name, values in bins.items()}
