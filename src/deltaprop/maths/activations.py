"""Activations h, each with its slope h′ beside it. Both are functions of z."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import final

import numpy as np
from scipy import special

from deltaprop import checks
from deltaprop.arrays import Array


@dataclass(frozen=True)
class Activation:
    """An activation of your own. A network that has one runs on the NumPy engine.

    Parameters
    ----------
    value : callable
        It takes an array of z, and returns h(z) for each element.
    slope : callable
        It takes an array of z, and returns the derivative h′(z) for each element.

    Examples
    --------
    >>> sine = Activation(value=np.sin, slope=np.cos)
    """

    value: Callable[[Array], Array]
    slope: Callable[[Array], Array]

    def backward(self, z: Array, gradient: Array) -> Array:
        """Apply the chain rule, which turns ∂L/∂h into ∂L/∂z.

        Parameters
        ----------
        z : ndarray
            The inputs of the activation.
        gradient : ndarray
            The gradient ∂L/∂h at those inputs.
        """
        delta: Array = gradient * self.slope(z)
        return delta

    def __str__(self) -> str:
        return getattr(self.value, "__name__", "custom")


@final
@dataclass(frozen=True)
class BuiltIn(Activation):
    """An activation that both engines and the model file know by name."""

    name: str
    leak: float = 0.0

    def backward(self, z: Array, gradient: Array) -> Array:
        if self.name != "softmax":
            return super().backward(z, gradient)
        # Every output depends on every z, through the Jacobian diag(p) − p pᵀ.
        p = softmax(z)
        delta: Array = p * (gradient - (p * gradient).sum(axis=-1, keepdims=True))
        return delta

    def __str__(self) -> str:
        return self.name


def linear(z: Array) -> Array:
    return z


def linear_slope(z: Array) -> Array:
    return np.ones_like(z)


def relu(z: Array) -> Array:
    return np.maximum(z, 0)


def relu_slope(z: Array) -> Array:
    return (z > 0).astype(z.dtype)


def leaky_relu(z: Array, leak: float) -> Array:
    return np.where(z >= 0, z, leak * z)


def leaky_relu_slope(z: Array, leak: float) -> Array:
    return np.where(z >= 0, 1, leak).astype(z.dtype)


def sigmoid(z: Array) -> Array:
    """1 / (1 + e⁻ᶻ)"""
    return np.asarray(special.expit(z))


def sigmoid_slope(z: Array) -> Array:
    h = sigmoid(z)
    return np.asarray(h * (1 - h))


def tanh_slope(z: Array) -> Array:
    return np.asarray(1 - np.tanh(z) ** 2)


def gelu(z: Array) -> Array:
    """z Φ(z), where Φ is the standard normal distribution function."""
    return np.asarray(z * special.ndtr(z))


def gelu_slope(z: Array) -> Array:
    return np.asarray(special.ndtr(z) + z * np.exp(-z * z / 2) / (2 * np.pi) ** 0.5)


def silu(z: Array) -> Array:
    return np.asarray(z * sigmoid(z))


def silu_slope(z: Array) -> Array:
    return np.asarray(sigmoid(z) + z * sigmoid_slope(z))


def softmax(z: Array) -> Array:
    """eᶻ / Σ eᶻ along each row."""
    return np.asarray(special.softmax(z, axis=-1))


def softmax_slope(z: Array) -> Array:
    """Only the Jacobian's diagonal; `BuiltIn.backward` uses all of it."""
    p = softmax(z)
    return np.asarray(p * (1 - p))


FUNCTIONS: dict[str, tuple[Callable[..., Array], Callable[..., Array]]] = {
    "relu": (relu, relu_slope),
    "leaky_relu": (leaky_relu, leaky_relu_slope),
    "sigmoid": (sigmoid, sigmoid_slope),
    "tanh": (np.tanh, tanh_slope),
    "gelu": (gelu, gelu_slope),
    "silu": (silu, silu_slope),
    "linear": (linear, linear_slope),
    "softmax": (softmax, softmax_slope),
    "exp": (np.exp, np.exp),
}
ALIASES = {"logistic": "sigmoid", "identity": "linear"}
OUTPUT_NAMES = (*FUNCTIONS, *ALIASES)
HIDDEN_NAMES = tuple(name for name in OUTPUT_NAMES if name not in ("softmax", "exp"))


@lru_cache(maxsize=256)
def named(name: str, leak: float = 0.01) -> BuiltIn:
    name = ALIASES.get(name, name)
    value, slope = FUNCTIONS[name]
    if name == "leaky_relu":
        return BuiltIn(partial(value, leak=leak), partial(slope, leak=leak), name, leak)
    return BuiltIn(value, slope, name)


def _is_pair(given: object) -> bool:
    return isinstance(given, list | tuple) and len(given) == 2 and all(map(callable, given))


def resolve(
    parameter: str, given: object, leak: float, names: tuple[str, ...] = HIDDEN_NAMES
) -> Activation:
    """One activation, from a name, an `Activation` or a (value, slope) pair."""
    if isinstance(given, list | tuple) and _is_pair(given):
        given = Activation(*given)
    if callable(given):
        checks.refuse(
            parameter, "a name, or a function with its slope: Activation(value, slope)", given
        )
    if not isinstance(given, Activation):
        return named(checks.choice(parameter, given, names), leak)
    probe = np.array([[-1.0, 0.5, 2.0]])
    if np.shape(given.value(probe)) != probe.shape or np.shape(given.slope(probe)) != probe.shape:
        checks.refuse(parameter, "an activation whose value and slope have the shape of z", given)
    return given


def per_layer(parameter: str, given: object, layers: int, leak: float) -> tuple[Activation, ...]:
    """The hidden layers' activations, from one for them all or a list with one for each."""
    if not isinstance(given, list | tuple) or _is_pair(given):
        return (resolve(parameter, given, leak),) * layers
    if len(given) != layers:
        checks.refuse(
            parameter, f"one activation, or one for each of {layers} hidden layers", given
        )
    return tuple(resolve(parameter, each, leak) for each in given)
