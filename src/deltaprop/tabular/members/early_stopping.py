"""Watches one network on held-out rows, keeps its best checkpoint, and then reports on it."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import final

import numpy as np

from deltaprop.arrays import Array
from deltaprop.engines.interface import Engine, Samples, carry_on
from deltaprop.maths.layers import Parameters
from deltaprop.modelfile.network import StoredNetwork
from deltaprop.tabular.objectives.objective import Objective
from deltaprop.training.stopping import BestMoment

CHECKS = 32
"""The held-out loss is measured so many times, which costs a small share of the training time."""
MAX_WATCHED_ROWS = 10_000
"""So many held-out rows are enough to tell checkpoints apart."""
MAX_SHUFFLES, MAX_ROWS_PER_SHUFFLE, MAX_SHUFFLED_ROWS = 200, 500, 10_000
"""These limits keep permutation importance cheaper than training, however wide the table is."""


@final
@dataclass
class Curve:
    """The training and held-out losses, at fractions of the way through training."""

    done: list[float] = field(default_factory=list)
    training: list[float] = field(default_factory=list)
    held_out: list[float] = field(default_factory=list)


@final
@dataclass(frozen=True)
class Candidate:
    """A trained network, which may become a member of the ensemble."""

    network: StoredNetwork
    outputs: Array
    """Each held-out row has its output from a checkpoint that it had no say in choosing."""
    importance: Array
    """This is how much the loss rises when each column is shuffled."""
    curve: Curve
    diverged: bool = False


@final
class Monitor:
    """The held-out rows must be in random order. `columns` lists each column's features.

    A score on the rows that chose the best checkpoint would flatter it. So the even rows and the
    odd rows each also choose a checkpoint, and each half is scored with the other's.
    """

    def __init__(
        self, objective: Objective, held: Samples, columns: list[list[int]], start: Parameters
    ) -> None:
        self._objective, self._held, self._columns = objective, held, columns
        self._shuffles = min(len(columns), MAX_SHUFFLES) + 1
        most = min(MAX_ROWS_PER_SHUFFLE, MAX_SHUFFLED_ROWS // self._shuffles)
        self._shuffled_rows = min(len(held.targets), most)
        self.best = [BestMoment(start) for _ in ("all rows", "even rows", "odd rows")]
        self.curve = Curve()

    def check(self, engine: Engine, parameters: Parameters, done: float, loss: float) -> None:
        """Measure the held-out loss, if a check is due. `loss` is the engine's training loss."""
        if int(done * CHECKS) <= int(max(self.curve.done, default=0) * CHECKS):
            return
        watched = self._held.take(slice(MAX_WATCHED_ROWS))
        outputs = engine.predict(parameters, watched.inputs)
        losses, weights = self._objective.row_losses(watched.targets, outputs), watched.row_weights
        halves = (slice(0, None, 2), slice(1, None, 2)) if len(losses) > 1 else (slice(1),) * 2
        means = [np.average(losses[rows], weights=weights[rows]) for rows in (slice(None), *halves)]
        for best, mean in zip(self.best, means, strict=True):
            best.offer(parameters, -float(mean))
        self.curve.done.append(done)
        self.curve.training.append(loss * self._objective.engine_loss_scale)
        self.curve.held_out.append(float(np.nan_to_num(means[0])))

    @property
    def candidate_rows(self) -> int:
        """This is the number of rows that `candidate` predicts."""
        return len(self._held.targets) + self._shuffled_rows * self._shuffles

    def candidate(self, engine: Engine, poll: Callable[[], None] = carry_on) -> Candidate:
        inputs, some = self._held.inputs, self._held.take(slice(self._shuffled_rows))
        best, by_even, by_odd = (each.parameters for each in self.best if each.parameters)
        outputs = np.empty((len(inputs), self._objective.outputs), np.float32)
        for half, parameters in enumerate((by_odd, by_even)[: len(inputs)]):
            outputs[half::2] = engine.predict(parameters, inputs[half::2])

        def loss(shuffled: list[int]) -> float:
            poll()
            rows = some.inputs.copy()
            rows[:, shuffled] = np.roll(rows[:, shuffled], 1, axis=0)
            losses = self._objective.row_losses(some.targets, engine.predict(best, rows))
            return float(np.average(losses, weights=some.weights))

        rises = permutation_importance(loss, self._columns)
        return Candidate(StoredNetwork.of(engine.architecture, best), outputs, rises, self.curve)


def permutation_importance(loss: Callable[[list[int]], float], columns: list[list[int]]) -> Array:
    """Return the rise in the loss when each column is shuffled.

    Shuffling one at a time takes time in the square of their number. So if there are many, they are
    shuffled in groups. The group that matters most is halved again and again, and the columns of
    any other group share its rise.
    """
    rises, usual, groups = np.zeros(len(columns)), loss([]), list[tuple[float, int, int]]()

    def measure(start: int, end: int) -> None:
        rise = loss([index for each in columns[start:end] for index in each]) - usual
        rises[start:end] = rise / (end - start)
        if end - start > 1:
            heapq.heappush(groups, (-rise, start, end))

    count = len(columns) if len(columns) <= MAX_SHUFFLES else MAX_SHUFFLES // 4
    for number in range(count):
        measure(number * len(columns) // count, (number + 1) * len(columns) // count)
    for _ in range((MAX_SHUFFLES - count) // 2 if groups else 0):
        _, start, end = heapq.heappop(groups)
        measure(start, middle := (start + end) // 2)
        measure(middle, end)
    return rises
