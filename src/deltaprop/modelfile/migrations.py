"""Brings the body of a file from an earlier release up to the current format.

The types here say only as much of an old format as its migration needs. The current structs check
the result. Tensors keep their names, since the body refers to each by name.
"""

from typing import Any, TypedDict

import msgspec
import numpy as np

from deltaprop.arrays import Array
from deltaprop.errors import InputError
from deltaprop.modelfile.values import Json

OLDEST = 3
FORMAT_4_RARE_SHARE = 0.25
"""Format 4 scored the first of two classes if that had less than this share of the rows."""
_CYCLES_4 = ["time of day", "day of week", "day of year"]


class _Network(TypedDict):
    sizes: Any
    activations: list[Any]
    loss: Any
    embedding: Any


class _Number(TypedDict):
    part: Any
    median: Any
    spread: Any
    has_gaps: Any


class _Column(TypedDict):
    name: str
    kind: str
    note: Any
    numbers: list[_Number]
    category: Json | None


class _Member(TypedDict):
    recipe: Any
    share: Any
    network: Any


class _Model(TypedDict):
    columns: list[_Column]
    labels: Any
    members: list[_Member]
    temperature: Any
    scores: Any
    rows: Any


class _Reading(TypedDict):
    target: str | None
    names: Any
    header: Any
    encoding: Any
    missing: Any
    forms: dict[str, str]
    units: dict[str, str]
    delimiter: str
    sheet: Any


class _Table4(TypedDict):
    encoder: Json
    objective: Json
    members: list[Json]
    intervals: Json | None


class _Threshold4(TypedDict):
    classes: Json
    shares: str
    threshold: float


class _Trend4(TypedDict):
    slope: str
    networks: Any
    relative: bool


class _Later4(TypedDict):
    column: Any
    last: Any
    trend: _Trend4 | None
    drift: str | None


def migrated(body: Json, tensors: dict[str, Array], version: int) -> Json:
    if version <= 3:
        body = _from_format_3(body, tensors)
    if version <= 4 and "model" in body:
        model = _table_from_format_4(body["model"], tensors)
        body = _with_positive_class(body | {"model": model}, tensors)
    return body


def _with_positive_class(body: Json, tensors: dict[str, Array]) -> Json:
    """The threshold was the second class's, even if the scores were of a rare first class."""
    objective, settings = body["model"]["objective"], msgspec.convert(body.get("settings"), Json)
    if objective.get("threshold") is None:
        return body
    old = msgspec.convert(objective, _Threshold4)
    shares, labels = tensors.get(old["shares"]), old["classes"].get("values")
    if shares is None or shares.shape != (2,) or not isinstance(labels, list) or len(labels) != 2:
        raise InputError("a threshold needs two classes")
    positive = int(shares[0] >= FORMAT_4_RARE_SHARE)
    threshold = old["threshold"] if positive else 1 - old["threshold"]
    objective.update(positive_index=positive, threshold=threshold)
    if isinstance(settings.get("threshold"), float):
        settings["threshold"] = threshold
    return body | {"settings": settings | {"pos_label": labels[positive]}}


def _table_from_format_4(saved: Any, tensors: dict[str, Array]) -> Json:
    model, whole = msgspec.convert(saved, _Table4), msgspec.convert(saved, Json)
    encoder, objective = model["encoder"], _renamed(model["objective"], whole="is_count")
    columns = msgspec.convert(encoder.get("columns"), list[Json])
    exposure = next((each.get("name") for each in columns if each.get("kind") == "exposure"), None)
    objective["exposure"] = {"column": exposure, "mean": objective.get("exposure") or 1.0}
    intervals = model["intervals"]
    later = msgspec.convert(whole.get("later"), _Later4 | None)
    return _renamed(whole, newcomers="unseen_levels") | {
        "forecast": later and whole["later"] | _forecast(later, tensors),
        "encoder": _renamed(encoder, statistics="target_encodings"),
        "objective": _renamed(objective, factors="class_weights"),
        "members": [_renamed(each, recipe="hyperparameters") for each in model["members"]],
        "intervals": intervals and _renamed(intervals, for_newcomers="for_unseen_levels"),
    }


def _forecast(later: _Later4, tensors: dict[str, Array]) -> Json:
    """Express the one trend of format 4 as a table's only series, with no seasons of its own."""

    def for_each_series(*values: float) -> str:
        tensors[name := f"migrated.{len(tensors)}"] = np.array([values] * 2, np.float64).squeeze()
        return name

    trend, drifts = later["trend"], tensors.get(later["drift"] or "", np.zeros(0)).ravel()
    slopes = tensors.get(trend["slope"], np.zeros(0)).ravel() if trend else 0 * drifts
    zeros, ones = for_each_series(0), for_each_series(1)
    plain = {"relative": bool(trend and trend["relative"]), "level": zeros, "weight": ones}
    return {
        "stopped": [{"column": later["column"], "value": later["last"], "running": _CYCLES_4}],
        "components": [plain | {"slope": for_each_series(each)} for each in slopes],
        "uncertainty": [
            {"noise": ones, "drift": for_each_series(each), "turns": for_each_series(0, 0)}
            for each in drifts
        ],
        "networks": trend["networks"] if trend else [],
    }


def _renamed(fields: Json, **new_names: str) -> Json:
    return {new_names.get(name, name): value for name, value in fields.items()}


def _from_format_3(body: Json, tensors: dict[str, Array]) -> Json:
    if "network" in body:
        return body | {"network": _network(body["network"], "")}
    reading = msgspec.convert(body.get("reading"), _Reading)
    model = _model(msgspec.convert(body.get("model"), _Model), reading, tensors)
    origin = {**reading, "target_style": _style(reading["target"] or "", reading)}
    return body | {"model": model, "origin": origin}


def _network(saved: Any, prefix: str) -> Json:
    network = msgspec.convert(saved, _Network)
    depth, embedded = len(network["activations"]), network["embedding"] is not None
    counts = {"weights": depth, "biases": depth, "blends": (depth - 1) * embedded}
    names = {group: [f"{prefix}{group}.{l}" for l in range(n)] for group, n in counts.items()}
    embedding = [prefix + name for name in ("scales", "slopes", "rises", "levels")] * embedded
    return {**network, **names, "embedding_parameters": embedding}


def _style(name: str, reading: _Reading) -> Json:
    unit = reading["units"].get(name, "") if reading["delimiter"] else None
    return {"form": reading["forms"].get(name), "unit": unit}


def _column(column: _Column, prefix: str, reading: _Reading) -> Json:
    scales = [
        {**number, "has_missing": number["has_gaps"]}
        | {array: f"{prefix}{i}.{array}" for array in ("edges", "common")}
        for i, number in enumerate(column["numbers"])
    ]
    style = _style(column["name"], reading)
    return {**(column["category"] or {}), **column, "scales": scales, "style": style}


def _member(member: _Member, prefix: str, tensors: dict[str, Array]) -> Json:
    curve = tensors.get(prefix + "curve")
    if curve is None or curve.ndim != 2 or len(curve) != 3:
        raise InputError("a member has no curve")
    curves = dict(zip(("done", "training", "held_out"), curve.tolist(), strict=True))
    return {**member, "network": _network(member["network"], prefix), "curve": curves}


def _model(model: _Model, reading: _Reading, tensors: dict[str, Array]) -> Json:
    objective: Json
    intervals = None
    if model["labels"] is None:
        residuals = [
            {array: f"residuals.{i}.{array}" for array in ("centres", "quantiles")}
            for i in range(sum(name.endswith(".centres") for name in tensors))
        ]
        moments = {name: f"target.{name}" for name in ("mean", "scale", "low", "high")}
        objective = {"task": "regression", "moments": moments}
        intervals = {"residuals": residuals}
    else:
        objective = {"task": "classification", "classes": model["labels"]}
        objective |= {"shares": "target.shares", "temperature": model["temperature"]}
    columns = [_column(each, f"columns.{i}.", reading) for i, each in enumerate(model["columns"])]
    return {
        **model,
        "encoder": {**reading, "columns": columns},
        "objective": objective,
        "intervals": intervals,
        "members": [_member(m, f"members.{i}.", tensors) for i, m in enumerate(model["members"])],
        "importance": "importance",
    }
