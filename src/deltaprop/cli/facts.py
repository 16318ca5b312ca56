"""What `--json` tells of a table model."""

from typing import Any

from deltaprop.estimators.tabular_model import FittedTabular
from deltaprop.tabular.scores import Scores
from deltaprop.tabular.target import Classes, Target


def score_facts(scores: Scores, target: Target) -> dict[str, Any]:
    named = scores.named(target)
    return {
        "rows": scores.rows,
        **{name: ours for name, (ours, _) in named.items()},
        "baseline": {name: trivial for name, (_, trivial) in named.items()},
    }


def table_facts(estimator: FittedTabular) -> dict[str, Any]:
    model = estimator._fitted()
    target = model.target
    return {
        "kind": type(estimator).__name__,
        "task": "classification" if isinstance(target, Classes) else "regression",
        "target": estimator._reading.target,
        "classes": target.labels.tolist() if isinstance(target, Classes) else None,
        "rows": model.rows,
        "columns": [
            {
                "name": column.name,
                "kind": column.kind,
                "used": column.used,
                "note": column.note,
                "importance": share,
            }
            for column, share in zip(model.encoder.columns, model.importance.tolist(), strict=True)
        ],
        "networks": [
            {"recipe": recipe, "count": count, "share": share}
            for recipe, count, share in model.recipes()
        ],
        "held_out": score_facts(model.scores, target),
    }
