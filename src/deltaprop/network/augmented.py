"""Each layer's [b | W] as one matrix, through which a `Network`'s weights can be changed."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, final

import numpy as np
from numpy.typing import ArrayLike

from deltaprop import checks
from deltaprop.arrays import Array

if TYPE_CHECKING:
    from deltaprop.network.network import Network


@final
class AugmentedWeights(list[Array]):
    """A list of matrices of which the network's weights and biases are views.

    So an edit in place reaches the network by itself, and only assignment needs code.
    """

    def __init__(self, network: "Network") -> None:
        self._network = network
        self._catch_up()

    def __setitem__(self, place: Any, given: Any) -> None:
        self._catch_up()
        matrices: list[Any] = list(self)
        matrices[place] = given
        self.replace_all(matrices)

    def replace_all(self, matrices: Sequence[ArrayLike]) -> None:
        """Takes copies of the matrices that are new. If one is refused, nothing changes."""
        if len(matrices) != len(self):
            raise ValueError(
                f"Expected a list of {len(self)} matrices [b | W], one for each layer, "
                f"got {len(matrices)}."
            )
        accepted = []
        for layer, (given, present) in enumerate(zip(matrices, self, strict=True)):
            matrix = checks.numbers(f"augmented_weights[{layer}]", given)
            if matrix.shape != present.shape:
                raise ValueError(
                    f"Expected augmented_weights[{layer}] to be [b | W], of shape "
                    f"{present.shape}, got {matrix.shape}."
                )
            accepted.append(present if matrix is present else matrix.copy())
        self._hold(accepted)

    def _catch_up(self) -> None:
        """The user may have replaced any of the network's weights and biases."""
        parameters = self._network._parameters()
        self._hold([*map(_joined, parameters.biases, parameters.weights)])

    def _hold(self, matrices: list[Array]) -> None:
        super().__setitem__(slice(None), matrices)
        self._network.biases[:] = [matrix[:, 0] for matrix in matrices]
        self._network.weights[:] = [matrix[:, 1:] for matrix in matrices]


def _joined(b: Array, w: Array) -> Array:
    """The matrix of which b and W already are the columns, or else a new one."""
    matrix = w.base
    if isinstance(matrix, np.ndarray) and matrix.shape == (len(w), 1 + w.shape[1]):
        views = [each.__array_interface__ for each in (matrix[:, 0], matrix[:, 1:])]
        if views == [b.__array_interface__, w.__array_interface__]:
            return matrix
    return np.column_stack([b, w])
