"""Watches one network on held-out rows: keeps its best moment, and then reports on it."""

from dataclasses import dataclass, field
from typing import final

import numpy as np

from deltaprop.arrays import Array
from deltaprop.engines.interface import Engine, Samples
from deltaprop.maths.layers import Architecture, Parameters
from deltaprop.tabular.target import row_losses

LOOKS = 32
MOST_WATCHED_ROWS = 10_000


@final
@dataclass
class Curve:
    """The training and held-out losses, at fractions of the way through training."""

    done: list[float] = field(default_factory=list)
    training: list[float] = field(default_factory=list)
    held_out: list[float] = field(default_factory=list)


@final
@dataclass(frozen=True)
class Verdict:
    architecture: Architecture
    parameters: Parameters
    outputs: Array
    """For each held-out row, from a moment that the row had no say in choosing."""
    importance: Array
    """How much the loss rises when each column is shuffled."""
    curve: Curve


def mean_loss(losses: Array, weights: Array | None) -> float:
    return float(np.average(losses, weights=weights))


@final
@dataclass
class Judge:
    """The held-out rows must be in random order.

    A score on the rows that chose the best moment would flatter it. So the even rows and the odd
    rows each also choose a moment, and are scored at the other's.
    """

    held: Samples
    places: list[list[int]]
    """The cells of each column."""
    best: list[Parameters]
    """By all the rows, the even ones and the odd ones."""
    least: Array = field(default_factory=lambda: np.full(3, np.inf))
    curve: Curve = field(default_factory=Curve)

    def is_due(self, done: float) -> bool:
        return int(done * LOOKS) > int(max(self.curve.done, default=0) * LOOKS)

    def look(
        self, engine: Engine, parameters: Parameters, done: float, training_loss: float
    ) -> None:
        watched = self.held.take(slice(MOST_WATCHED_ROWS))
        losses = row_losses(watched.targets, engine.predict(parameters, watched.inputs))
        weights = np.ones(len(losses)) if watched.weights is None else watched.weights
        halves = (slice(0, None, 2), slice(1, None, 2)) if len(losses) > 1 else (slice(1),) * 2
        means = np.array(
            [mean_loss(losses[rows], weights[rows]) for rows in (slice(None), *halves)]
        )
        if (better := np.flatnonzero(means < self.least)).size:
            copy = parameters.copy()
            for chooser in better:
                self.best[chooser], self.least[chooser] = copy, means[chooser]
        # The engine's squared error is halved, and summed over the outputs.
        scale = 1 if watched.targets.ndim == 1 else 2 / watched.targets.shape[1]
        self.curve.done.append(done)
        self.curve.training.append(training_loss * scale)
        self.curve.held_out.append(float(means[0]))

    def verdict_rows(self) -> int:
        """How many rows `verdict` predicts."""
        return len(self.held.targets) + self._shuffled_rows() * (len(self.places) + 1)

    def verdict(self, engine: Engine) -> Verdict:
        inputs = self.held.inputs
        outputs = np.empty((len(inputs), engine.architecture.sizes[-1]), np.float32)
        for half in range(min(2, len(inputs))):
            outputs[half::2] = engine.predict(self.best[2 - half], inputs[half::2])
        return Verdict(
            engine.architecture, self.best[0], outputs, self._importance(engine), self.curve
        )

    def _shuffled_rows(self) -> int:
        return min(len(self.held.targets), 500, max(16, 10_000 // (len(self.places) + 1)))

    def _importance(self, engine: Engine) -> Array:
        some = self.held.take(slice(self._shuffled_rows()))

        def loss(cells: list[int]) -> float:
            inputs = some.inputs.copy()
            inputs[:, cells] = np.roll(inputs[:, cells], 1, axis=0)
            return mean_loss(
                row_losses(some.targets, engine.predict(self.best[0], inputs)), some.weights
            )

        intact = loss([])
        return np.array([loss(cells) - intact for cells in self.places])
