"""An estimator's parameters as JSON, for the model file."""

import math
from typing import Any

import numpy as np

from deltaprop.files.container import Json


def _stored(value: Any) -> Any:
    """Tags what JSON lacks. An object such as a scorer is code, and becomes None."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, dict):
        return {"dict": [[_stored(key), _stored(each)] for key, each in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": [*map(_stored, value)]}
    if isinstance(value, list | range):
        return [*map(_stored, value)]
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    return value if isinstance(value, str | int | float) else None


def _restored(saved: Any) -> Any:
    if isinstance(saved, list):
        return [*map(_restored, saved)]
    if not isinstance(saved, dict):
        return saved
    if "dict" in saved:
        return dict(map(_restored, saved["dict"]))
    return tuple(_restored(saved["tuple"])) if "tuple" in saved else float(saved["float"])


def store_values(values: dict[str, Any]) -> Json:
    return {name: _stored(value) for name, value in values.items()}


def restore_values(saved: Json) -> dict[str, Any]:
    return {name: _restored(value) for name, value in saved.items()}
