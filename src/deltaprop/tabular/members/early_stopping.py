"""Watches one network on held-out rows, keeps a checkpoint, and then reports on it.

The checkpoint that is kept is the latest whose loss is not clearly above the best one's. Averaging
several networks removes much of the noise that they fit late, so an ensemble gains from that.
"""

import heapq
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import final

import numpy as np

from deltaprop.arrays import Array
from deltaprop.engines.interface import Engine, Samples, carry_on
from deltaprop.maths.layers import Parameters
from deltaprop.modelfile.network import StoredNetwork
from deltaprop.tabular.objectives.objective import Objective

CHECKS = 32
"""The held-out loss is measured so many times, which costs a small share of the training time."""
TOLERATED_ERRORS, PATIENCE = 1, 2
"""A loss within a standard error of the best may be as good. Two worse checks show overfitting."""
LOW_NOISE, LONG_PATIENCE = 0.15, 7
"""Under this share of the trivial loss, long steps raise the loss for a few checks."""
SLOW_OVERFITTING_ROWS = 20_000
"""So many rows take long to overfit, so a short rise in the loss is likelier to pass."""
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
    kept: int | None = None
    """This is the index of the checkpoint that was kept. Without it, that is the lowest."""


@final
@dataclass
class Choice:
    """The checkpoint that some of the held-out rows have chosen so far."""

    parameters: Parameters
    best_losses: Array = field(default_factory=lambda: np.zeros(0))
    """These are the rows' weighted losses at the checkpoint where their sum was least."""

    def offer(self, parameters: Parameters, losses: Array) -> bool:
        """Keep these parameters unless their losses are clearly worse, and return which it was."""
        if not np.isfinite(losses).all():
            return False
        if not len(self.best_losses) or losses.sum() <= self.best_losses.sum():
            self.best_losses = losses
        excess = losses - self.best_losses
        if kept := bool(excess.mean() <= TOLERATED_ERRORS * excess.std() / np.sqrt(len(excess))):
            self.parameters = parameters
        return kept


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
        self._watched, start = held.take(slice(MAX_WATCHED_ROWS)), start.copy()
        self.choices = [Choice(start) for _ in ("all rows", "even rows", "odd rows")]
        self.curve, self._trivial_loss = Curve(), 0.0

    def check(self, engine: Engine, parameters: Parameters, done: float, loss: float) -> None:
        """Measure the held-out loss, if a check is due. `loss` is the engine's training loss."""
        if int(done * CHECKS) <= int(max(self.curve.done, default=0) * CHECKS):
            return
        watched, parameters = self._watched, parameters.copy()
        outputs, weights = engine.predict(parameters, watched.inputs), watched.row_weights
        losses = self._objective.row_losses(watched.targets, outputs) * weights
        if not self.curve.done:
            constant = np.broadcast_to(outputs.mean(axis=0), outputs.shape)
            self._trivial_loss = float(self._objective.row_losses(watched.targets, constant).mean())
        halves = (losses[::2], losses[1::2]) if len(losses) > 1 else (losses, losses)
        for choice, own in zip(self.choices[1:], halves, strict=True):
            choice.offer(parameters, own)
        if self.choices[0].offer(parameters, losses):
            self.curve.kept = len(self.curve.done)
        self.curve.done.append(done)
        self.curve.training.append(loss * self._objective.engine_loss_scale)
        self.curve.held_out.append(float(np.nan_to_num(losses.sum() / weights.sum())))

    def is_overfitting(self, rows: int) -> bool:
        """The network trains on so many `rows`."""
        fits_closely = min(self.curve.training, default=0) < LOW_NOISE * self._trivial_loss
        patience = LONG_PATIENCE if fits_closely or rows >= SLOW_OVERFITTING_ROWS else PATIENCE
        return len(self.curve.done) - (self.curve.kept or 0) > patience

    @property
    def candidate_rows(self) -> int:
        """This is about the number of rows that `candidate` predicts."""
        shuffled = (len(self._columns) + 1) * min(len(self._held.targets), MAX_ROWS_PER_SHUFFLE)
        return len(self._held.targets) + min(shuffled, MAX_SHUFFLED_ROWS)

    def candidate(self, engine: Engine, poll: Callable[[], None] = carry_on) -> Candidate:
        chosen = [choice.parameters for choice in self.choices]
        found = report_on(engine, self._objective, self._held, self._columns, chosen, poll)
        return replace(found, curve=self.curve)


def report_on(
    engine: Engine,
    objective: Objective,
    held: Samples,
    columns: list[list[int]],
    chosen: list[Parameters],
    poll: Callable[[], None] = carry_on,
) -> Candidate:
    """The parameters were `chosen` by all the held-out rows, by the even and by the odd ones."""
    (best, by_even, by_odd), shuffles = chosen, min(len(columns), MAX_SHUFFLES) + 1
    some = held.take(slice(min(MAX_ROWS_PER_SHUFFLE, MAX_SHUFFLED_ROWS // shuffles)))
    outputs = np.empty((len(held.targets), objective.outputs), np.float32)
    for half, parameters in enumerate((by_odd, by_even)[: len(outputs)]):
        outputs[half::2] = engine.predict(parameters, held.inputs[half::2])
    rolled, shares = np.roll(some.inputs, 1, axis=0), some.row_weights / some.row_weights.sum()

    def loss(shuffled: list[int]) -> float:
        poll()
        rows = some.inputs.copy()
        rows[:, shuffled] = rolled[:, shuffled]
        return float(
            (objective.row_losses(some.targets, engine.predict(best, rows)) * shares).sum()
        )

    rises = permutation_importance(loss, columns)
    return Candidate(StoredNetwork.of(engine.architecture, best), outputs, rises, Curve())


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
