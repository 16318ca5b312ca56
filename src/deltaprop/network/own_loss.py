"""A loss that the user writes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import final

import numpy as np

from deltaprop import checks
from deltaprop.arrays import Array
from deltaprop.maths import losses
from deltaprop.maths.activations import Activation


@final
@dataclass(frozen=True)
class Loss:
    """A loss of your own for a `Network`, which then runs on the NumPy engine.

    Parameters
    ----------
    value : callable
        It takes ŷ and y, each of shape (samples, outputs). It returns a loss for each sample, or
        one for each of a sample's outputs, which are then added.
    gradient : callable
        It takes ŷ and y too, and returns ∂L/∂ŷ in the shape of ŷ.

    Examples
    --------
    >>> log_cosh = Loss(lambda p, y: np.log(np.cosh(p - y)), lambda p, y: np.tanh(p - y))
    """

    value: Callable[[Array, Array], Array]
    gradient: Callable[[Array, Array], Array]

    def __post_init__(self) -> None:
        for name, function in (("value", self.value), ("gradient", self.gradient)):
            if not callable(function):
                checks.refuse(name, "a function of the prediction and the target", function)


@final
@dataclass(frozen=True, kw_only=True)
class OwnLoss(losses.Loss):
    """As the engines take it."""

    given: Loss

    def value(self, f: Activation, z: Array, y: Array) -> Array:
        terms = np.asarray(self.given.value(f.value(z), y), z.dtype)
        if terms.shape not in (z.shape, z.shape[:1]):
            raise ValueError(
                f"Expected the loss's value to have shape {z.shape} or {z.shape[:1]}, got "
                f"{terms.shape}. Give each sample's own loss; the network takes their mean."
            )
        return np.asarray(terms.reshape(len(z), -1).sum(axis=1))

    def delta(self, f: Activation, z: Array, y: Array) -> Array:
        slope = np.asarray(self.given.gradient(f.value(z), y), z.dtype)
        if slope.shape != z.shape:
            raise ValueError(
                f"Expected the loss's gradient to have ŷ's shape, {z.shape}, got {slope.shape}."
            )
        return f.backward(z, slope)  # (4b)
