"""What an engine does. Engines do arithmetic; every decision reaches them as numbers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from deltaprop.arrays import Array, Rows
from deltaprop.maths import curvature
from deltaprop.maths.layers import Architecture, Parameters
from deltaprop.maths.optimizers import Optimizer


class Samples(NamedTuple):
    """Finite training data in the parameters' dtype."""

    inputs: Rows
    targets: Array
    """(rows, outputs), or one int32 label a row in place of one-hot rows."""
    weights: Array | None = None
    """float64, if given."""

    @classmethod
    def joined(cls, parts: list["Samples"]) -> "Samples":
        """Of dense inputs."""
        weighted = any(part.weights is not None for part in parts)
        return cls(
            np.concatenate([part.inputs for part in parts]),
            np.concatenate([part.targets for part in parts]),
            np.concatenate([part.row_weights for part in parts]) if weighted else None,
        )

    @property
    def row_weights(self) -> Array:
        return np.ones(len(self.targets)) if self.weights is None else self.weights

    def take(self, rows: Array | slice) -> "Samples":
        weights = None if self.weights is None else self.weights[rows]
        return Samples(self.inputs[rows], self.targets[rows], weights)

    def astype(self, dtype: np.dtype[Any]) -> "Samples":
        """Copies only what has another dtype."""
        targets = self.targets if self.targets.ndim == 1 else np.asarray(self.targets, dtype)
        return Samples(self.inputs.astype(dtype, copy=False), targets, self.weights)

    def dense_targets(self, outputs: int) -> Array:
        if self.targets.ndim == 2:
            return self.targets
        return np.asarray(self.targets[:, None] == np.arange(outputs), self.inputs.dtype)


class Rates(NamedTuple):
    """Each is one number for all the steps of a run, or an array with one for each step."""

    rate: Array | float
    decay: Array | float = 0.0
    """Decoupled: before its update, a parameter is multiplied by 1 − decay."""
    input_dropout: Array | float = 0.0
    hidden_dropout: Array | float = 0.0

    def part(self, steps: slice) -> "Rates":
        return Rates(*(each[steps] if isinstance(each, np.ndarray) else each for each in self))


class Controls(NamedTuple):
    optimizer: Optimizer
    rates: Rates
    rate_factors: list[float]
    """The rate of each of `Parameters.arrays`, as a multiple of `rates.rate`."""
    decay_factors: list[float]
    l2: float = 0.0
    """A batch's penalty is l2 ΣW² / 2S, where S is its size or total weight."""
    seed: int = 0
    first_place: int = 0
    """Where the order starts within its epoch. With the seed, it fixes the dropout masks."""


def carry_on() -> None:
    """The poll that never interrupts."""


class NonFiniteInputError(ValueError):
    """From `Engine.predict`. The caller knows the column names, and so words the message."""


class Engine(ABC):
    """Keeps nothing between calls that affects a result.

    In training, the `bfloat16_layers` round both operands of their three products, as
    maths/bfloat16.py does. They must be dense hidden layers of a float32 network.
    """

    name: ClassVar[str]

    def __init__(self, architecture: Architecture, bfloat16_layers: tuple[int, ...] = ()) -> None:
        self.architecture, self.bfloat16_layers = architecture, bfloat16_layers

    def shuffle(self, order: Array, random: np.random.RandomState) -> None:
        """Every engine leaves `order` and `random` exactly as this does."""
        random.shuffle(order)

    def most_epochs(self, rows: int, batch_size: int) -> int:
        """How many epochs of this size one `run` may be given."""
        return 1

    def newton_step(self, gradient: Array, secants: list[curvature.Secant], scale: float) -> Array:
        """The direction of L-BFGS."""
        return curvature.newton_step(gradient, secants, scale)

    @abstractmethod
    def predict(self, parameters: Parameters, inputs: Rows) -> Array:
        """The output for each row. Many threads may call this at once."""

    @abstractmethod
    def loss_and_gradient(
        self, parameters: Parameters, samples: Samples, l2: float
    ) -> tuple[float, float, Parameters]:
        """With all the samples as one batch: the mean loss, the penalty, and their gradient."""

    def write_gradient(
        self, parameters: Parameters, samples: Samples, l2: float, out: Parameters
    ) -> tuple[float, float]:
        """The same, with the gradient in the caller's arrays."""
        loss, penalty, gradient = self.loss_and_gradient(parameters, samples, l2)
        out.assign(gradient)
        return loss, penalty

    @abstractmethod
    def run(
        self,
        parameters: Parameters,
        moments: list[Parameters],
        samples: Samples,
        order: Array,
        batch_size: int,
        controls: Controls,
        poll: Callable[[], None] = carry_on,
        done: list[Array] | None = None,
    ) -> Array | None:
        """Take a step for each batch of `order`, and update the parameters and moments in place.

        Where `most_epochs` allows it, `order` may have a row for each of several epochs. No batch
        spans two of them, and the rates' steps and the result's run on from one to the next.

        Returns two rows: each batch's mean loss and its penalty, before its update. If a number
        stops being finite it returns None, and if `poll` raises it passes that on; in both cases
        nothing has changed. Otherwise it also appends the result to `done`, so that a caller whom
        Ctrl-C robs of it can tell that the parameters have changed.
        """
