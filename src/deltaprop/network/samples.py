"""Reads the inputs and targets given to a `Network`, which may be one sample or a batch."""

import math
from typing import Any

import numpy as np

from deltaprop import checks
from deltaprop.arrays import Array
from deltaprop.engines.interface import Samples
from deltaprop.maths.layers import Architecture


def read_inputs(architecture: Architecture, x: Any) -> tuple[Array, bool]:
    """Rows of inputs, and whether they came as a single sample."""
    array, width = checks.numbers("x", x), architecture.sizes[0]
    if array.ndim <= 1 and array.size == width:
        return array.reshape(1, width), True
    if array.ndim == 1 and width == 1:
        return array[:, None], False
    if array.ndim != 2 or array.shape[1] != width:
        raise ValueError(
            f"Expected x to have shape ({width},) for one sample or (samples, {width}) for a "
            f"batch, got {array.shape}."
        )
    return array, False


def read_samples(architecture: Architecture, x: Any, y: Any) -> tuple[Samples, bool]:
    inputs, single = read_inputs(architecture, x)
    targets = checks.numbers("y", y)
    rows, outputs = len(inputs), architecture.sizes[-1]
    takes_labels = outputs > 1 and str(architecture.output) in ("softmax", "sigmoid")
    if targets.shape == (rows, outputs) or (
        targets.ndim <= 1 and 1 in (rows, outputs) and targets.size == rows * outputs
    ):
        targets = targets.reshape(rows, outputs)
        _check_range(architecture.loss.name, targets)
    elif takes_labels and targets.size == rows and targets.shape in ((), (rows,), (rows, 1)):
        targets = _labels(targets.reshape(rows), outputs)
    else:
        shape = (outputs,) if single else (rows, outputs)
        labels = ", or one class label for each sample" if takes_labels else ""
        hint = _hint_for_labels(targets) if targets.size == rows and not takes_labels else ""
        raise ValueError(f"Expected y to have shape {shape}{labels}, got {targets.shape}.{hint}")
    return Samples(inputs, targets), single


def holds_classes(net: Architecture, y: Array) -> bool:
    """Whether the targets that `read_samples` gave are classes, and not quantities."""
    output = str(net.output)
    return output == "softmax" or (
        output == "sigmoid" and (y.ndim == 1 or bool(np.isin(y, (0, 1)).all()))
    )


def one_class_a_row(y: Array) -> bool:
    """Of targets that are classes. Otherwise a row may have several labels, or none."""
    return y.ndim == 1 or y.shape[1] == 1 or np.allclose(y.sum(axis=1), 1, atol=0.02)


def read_like_outputs(name: str, given: Any, outputs: Array) -> Array:
    array = checks.numbers(name, given)
    flat = array.ndim <= 1 and 1 in outputs.shape and array.size == outputs.size
    if array.shape != outputs.shape and not flat:
        raise ValueError(
            f"Expected {name} to have the shape of ŷ, {outputs.shape}, got {array.shape}."
        )
    return array.reshape(outputs.shape)


def _hint_for_labels(values: Array) -> str:
    if values.min() < 0 or (values % 1).any():
        return ""
    return (
        " If y holds class labels, make the network with output='softmax' and an output for each."
    )


def _labels(values: Array, classes: int) -> Array:
    expected = f"class labels that are whole numbers from 0 to {classes - 1}"
    checks.within("y", values, 0, classes - 1, expected)
    if (broken := np.flatnonzero(values % 1)).size:
        raise ValueError(
            f"Expected {expected}, but y has {values[broken[0]]:g} at position {broken[0]}."
        )
    return values.astype(np.int32)


def _check_range(loss: str, targets: Array) -> None:
    if loss == "poisson":
        checks.within("y", targets, 0, math.inf, "counts that are not negative")
    elif loss.endswith("cross_entropy"):
        hint = _hint_for_labels(targets) if targets.shape[1] == 1 else ""
        checks.within("y", targets, 0, 1, f"targets from 0 to 1 for {loss}", hint)
    if loss == "cross_entropy":
        totals = targets.sum(axis=1)
        if (broken := np.flatnonzero(np.abs(totals - 1) > 1e-6)).size:
            raise ValueError(
                f"Expected each row of y to add up to 1 for cross_entropy, but row {broken[0]} "
                f"adds up to {totals[broken[0]]:g}."
            )
