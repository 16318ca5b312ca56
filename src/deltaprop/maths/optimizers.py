"""Update rules. Each moves an array of parameters p in place, given its gradient g and a rate ε."""

from dataclasses import dataclass
from typing import ClassVar, TypeAlias, final

import numpy as np

from deltaprop.arrays import Array


@final
@dataclass(frozen=True)
class SGD:
    """v ← μ v − ε g, then p ← p + v. With μ = 0 this is equation (6).

    Nesterov's version looks one step ahead: p ← p + μ v − ε g.

    >>> p = np.array([1.0])
    >>> SGD().update(p, g=np.array([2.0]), moments=[], rate=0.1)
    >>> p
    array([0.8])
    """

    momentum: float = 0.0
    nesterov: bool = False

    @property
    def moment_count(self) -> int:
        return 1 if self.momentum else 0

    def update(self, p: Array, g: Array, moments: list[Array], rate: float) -> None:
        if not self.momentum:
            p -= rate * g  # (6)
            return
        (v,) = moments
        v[...] = self.momentum * v - rate * g
        p += self.momentum * v - rate * g if self.nesterov else v

    def correction(self, done: int, steps: int) -> Array | float:
        return 1.0


@final
@dataclass(frozen=True)
class Adam:
    """Kingma and Ba (2015): running means m of g and v of g², then p ← p − ε m / (√v + epsilon).

    The means start at 0, which biases them. As at the end of the paper's section 2, and in
    scikit-learn, that is mended in the rate: multiply it by `correction`.

    >>> p, adam = np.array([1.0]), Adam()
    >>> adam.update(p, np.array([2.0]), [np.zeros(1), np.zeros(1)], 0.1 * adam.correction(0, 1)[0])
    >>> p.round(6)
    array([0.9])
    """

    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    moment_count: ClassVar[int] = 2

    def update(self, p: Array, g: Array, moments: list[Array], rate: float) -> None:
        m, v = moments
        m[...] = self.beta1 * m + (1 - self.beta1) * g
        v[...] = self.beta2 * v + (1 - self.beta2) * g * g
        p -= rate * m / (np.sqrt(v) + self.epsilon)

    def correction(self, done: int, steps: int) -> Array | float:
        """√(1 − β₂ᵗ) / (1 − β₁ᵗ) for each of the next steps."""
        if max(self.beta1, self.beta2) ** (done + 1) < 1e-17:
            return 1.0
        t = np.arange(done + 1.0, done + steps + 1.0)
        with np.errstate(under="ignore"):
            return np.asarray(np.sqrt(1 - self.beta2**t) / (1 - self.beta1**t))


Optimizer: TypeAlias = SGD | Adam
