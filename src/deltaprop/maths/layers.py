"""A network's frozen description, and the numbers that it learns."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import final

import numpy as np
from numpy.typing import DTypeLike

from deltaprop.arrays import Array
from deltaprop.maths.activations import Activation, named
from deltaprop.maths.blends import blended
from deltaprop.maths.embedding import Embedding
from deltaprop.maths.losses import Loss


@final
@dataclass(frozen=True)
class Architecture:
    sizes: tuple[int, ...]
    activations: tuple[Activation, ...]
    """One for each layer; the last is the output function f."""
    loss: Loss = field(default=Loss("squared_error"))
    embedding: Embedding | None = None
    """Makes it a network for tables, with blends.py's units. Its outputs are then `sizes[0]`."""
    directions: tuple[tuple[int, ...], tuple[int, ...]] | None = None
    """Those of a row's cells and of the outputs, if training must keep monotone.py's bounds."""

    def __hash__(self) -> int:
        return hash(self.sizes)  # Quick, for the cache that one-row predictions go through.

    @property
    def output(self) -> Activation:
        return self.activations[-1]

    @cached_property
    def weight_count(self) -> int:
        return sum(inputs * outputs for inputs, outputs in pairwise(self.sizes))

    def functions(self, parameters: "Parameters") -> list[Activation]:
        """Each layer's activation, with its learned blend if it has one."""
        learned = list(map(blended, self.activations, parameters.blends))
        return [*learned, *self.activations[len(learned) :]]

    def before_output(self) -> "Architecture":
        """The same network, stopping at zᴹ."""
        return replace(self, activations=(*self.activations[:-1], named("linear")))

    def without_floor(self) -> "Architecture":
        return replace(self, loss=replace(self.loss, floor=0.0))

    def hidden_part(self) -> "Architecture":
        return replace(self, sizes=self.sizes[:-1], activations=self.activations[:-1])


@final
@dataclass
class Parameters:
    """Weights and biases, first layer first; also the shape of their gradients and moments."""

    weights: list[Array]
    """Each is (outputs, inputs)."""
    biases: list[Array]
    blends: list[Array] = field(default_factory=list)
    embedding: list[Array] = field(default_factory=list)

    @property
    def arrays(self) -> list[Array]:
        return self.weights + self.biases + self.blends + self.embedding

    @property
    def dtype(self) -> np.dtype[np.floating]:
        return self.weights[0].dtype

    def __setstate__(self, state: dict[str, list[Array]]) -> None:
        # Arrays that come over a network may lie at any address.
        for name, arrays in state.items():
            setattr(self, name, [np.require(array, requirements="A") for array in arrays])

    def like(self, arrays: list[Array]) -> "Parameters":
        depth = len(self.weights)
        end = 2 * depth + len(self.blends)
        return Parameters(
            arrays[:depth], arrays[depth : 2 * depth], arrays[2 * depth : end], arrays[end:]
        )

    def copy(self, dtype: DTypeLike | None = None) -> "Parameters":
        return self.like([np.array(array, dtype) for array in self.arrays])

    def writable(self) -> "Parameters":
        """Arrays that joblib has memory-mapped are read-only."""
        return self.like([each if each.flags.writeable else each.copy("K") for each in self.arrays])

    def zeros(self) -> "Parameters":
        return self.like([np.zeros_like(array) for array in self.arrays])

    def assign(self, other: "Parameters") -> None:
        for mine, theirs in zip(self.arrays, other.arrays, strict=True):
            mine[...] = theirs

    def hidden_part(self) -> "Parameters":
        return replace(self, weights=self.weights[:-1], biases=self.biases[:-1])

    def flatten(self) -> Array:
        """All of it in one vector, with the weights that leave one unit side by side."""
        return np.concatenate([array.ravel(order="F") for array in self.arrays])

    def unflatten(self, vector: Array) -> "Parameters":
        """Views of a vector that is laid out as `flatten` does."""
        views, start = [], 0
        for array in self.arrays:
            views.append(vector[start : start + array.size].reshape(array.shape, order="F"))
            start += array.size
        return self.like(views)
