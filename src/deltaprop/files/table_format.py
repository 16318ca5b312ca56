"""A fitted table model, as JSON and tensors."""

import numpy as np

from deltaprop import checks
from deltaprop.files.container import Json, Tensors, tensor
from deltaprop.files.network_format import (
    restore_labels,
    restore_network,
    store_labels,
    store_network,
)
from deltaprop.tabular.census import CYCLES
from deltaprop.tabular.encoder import Encoder
from deltaprop.tabular.features import Category, Column, Number
from deltaprop.tabular.intervals import SHARES, Residuals
from deltaprop.tabular.judge import Curve
from deltaprop.tabular.model import Member, TableModel
from deltaprop.tabular.scores import Scores
from deltaprop.tabular.target import Classes, Quantities, Target

_MOMENTS = ("mean", "scale", "low", "high")


def store_table_model(model: TableModel, tensors: Tensors) -> Json:
    target = model.target
    if isinstance(target, Classes):
        tensors["target.shares"] = target.shares
    else:
        tensors |= {f"target.{name}": getattr(target, name) for name in _MOMENTS}
    for output, residuals in enumerate(model.residuals):
        tensors[f"residuals.{output}.centres"] = residuals.centres
        tensors[f"residuals.{output}.quantiles"] = residuals.quantiles
    tensors["importance"] = model.importance
    return {
        "columns": [
            _store_column(column, tensors, f"columns.{i}.")
            for i, column in enumerate(model.encoder.columns)
        ],
        "labels": store_labels(target.labels) if isinstance(target, Classes) else None,
        "never_negative": [i for i, each in enumerate(model.residuals) if each.never_negative],
        "members": [
            _store_member(member, tensors, f"members.{i}.")
            for i, member in enumerate(model.members)
        ],
        "temperature": model.temperature,
        "scores": model.scores._asdict(),
        "rows": model.rows,
    }


def restore_table_model(saved: Json, tensors: Tensors) -> TableModel:
    encoder = Encoder(
        tuple(
            _restore_column(column, tensors, f"columns.{i}.")
            for i, column in enumerate(saved["columns"])
        )
    )
    members = [
        _restore_member(member, tensors, f"members.{i}.")
        for i, member in enumerate(saved["members"])
    ]
    outputs, residuals = members[0].architecture.sizes[-1], []
    target: Target
    if saved["labels"] is None:
        target = Quantities(*(tensor(tensors, f"target.{name}", (outputs,)) for name in _MOMENTS))
        for output in range(outputs):
            centres = tensor(tensors, f"residuals.{output}.centres", (None,))
            residuals.append(
                Residuals(
                    centres,
                    tensor(tensors, f"residuals.{output}.quantiles", (len(centres), len(SHARES))),
                    output in saved["never_negative"],
                )
            )
    else:
        target = Classes(
            restore_labels(saved["labels"]), tensor(tensors, "target.shares", (outputs,))
        )
    for member in members:
        net = member.architecture
        bins = max(net.embedding.curves if net.embedding else (), default=2) - 1
        fitting = [encoder.embedding(bins, common) for common in (False, True)]
        if net.embedding not in fitting or net.sizes[-1] != target.outputs:
            raise ValueError("a network does not fit the columns or the target")
    figures = [float(saved["scores"][name]) for name in Scores._fields[:-1]]
    scores = Scores._make([*figures, checks.integer("rows", saved["scores"]["rows"])])
    temperature = checks.number("temperature", saved["temperature"], "[0.01, 100]")
    importance = tensor(tensors, "importance", (len(encoder.columns),))
    return TableModel(
        encoder,
        target,
        members,
        temperature,
        residuals,
        scores,
        importance,
        checks.integer("rows", saved["rows"]),
    )


def _store_column(column: Column, tensors: Tensors, prefix: str) -> Json:
    for i, number in enumerate(column.numbers):
        tensors[f"{prefix}{i}.edges"], tensors[f"{prefix}{i}.common"] = number.edges, number.common
    category = column.category
    return {
        "name": column.name,
        "kind": column.kind,
        "note": column.note,
        "numbers": [
            {"part": n.part, "median": n.median, "spread": n.spread, "has_gaps": n.has_gaps}
            for n in column.numbers
        ],
        "category": category and {"levels": category.levels, "tables": category.tables},
    }


def _restore_column(saved: Json, tensors: Tensors, prefix: str) -> Column:
    checks.choice("kind", saved["kind"], ("number", "date", "category", "empty"))
    numbers = tuple(
        Number(
            checks.choice("part", number["part"], ("value", *CYCLES)),
            checks.number("median", number["median"], "(-inf, inf)"),
            checks.number("spread", number["spread"], "(0, inf)"),
            tensor(tensors, f"{prefix}{i}.edges", (None,)),
            checks.flag("has_gaps", number["has_gaps"]),
            tensor(tensors, f"{prefix}{i}.common", (None,)),
        )
        for i, number in enumerate(saved["numbers"])
    )
    category = None
    if saved["category"] is not None:
        levels = tuple(
            None if level is None else str(level) for level in saved["category"]["levels"]
        )
        category = Category(
            levels, checks.integer("tables", saved["category"]["tables"], int(len(levels) > 2), 16)
        )
    if (numbers and saved["kind"] not in ("number", "date")) or (
        category and saved["kind"] != "category"
    ):
        raise ValueError("a column does not fit its kind")
    return Column(str(saved["name"]), saved["kind"], str(saved["note"]), numbers, category)


def _store_member(member: Member, tensors: Tensors, prefix: str) -> Json:
    curve = member.curve
    tensors[prefix + "curve"] = np.nan_to_num(
        np.array([curve.done, curve.training, curve.held_out], float)
    )
    network = store_network(member.architecture, member.parameters, tensors, prefix)
    return {"recipe": member.recipe, "share": member.share, "network": network}


def _restore_member(saved: Json, tensors: Tensors, prefix: str) -> Member:
    net, parameters = restore_network(saved["network"], tensors, prefix)
    if parameters.dtype != np.float32:
        raise ValueError("a network is not in float32")
    curve = Curve(*tensor(tensors, prefix + "curve", (3, None)).tolist())
    return Member(
        str(saved["recipe"]),
        checks.number("share", saved["share"], "[0, 1]"),
        net,
        parameters,
        curve,
    )
