"""The one way in which a network trains, wherever its rows come from."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias, final

import numpy as np

from deltaprop.engines.interface import Engine
from deltaprop.maths.layers import Parameters
from deltaprop.tabular.members.early_stopping import Monitor
from deltaprop.training.loop import State

AVERAGING_SPAN = 0.08
"""The running average mostly covers this share of the schedule, as tuned on real tables."""

Span: TypeAlias = tuple[float, float]
"""A span is the fractions of the schedule at which a run starts and ends."""


@final
@dataclass
class Learner:
    """A network in training."""

    state: State
    monitor: Monitor
    average: Parameters | None = None
    """This running average of the weights errs less than they do, so it is what is kept."""

    def take(self, state: State, span: Span) -> Parameters:
        """Take in the state after that span of the schedule, and return the average."""
        self.state, share = state, -math.expm1((span[0] - span[1]) / AVERAGING_SPAN)
        if self.average is None:
            self.average = state.parameters.copy()
        for mean, new in zip(self.average.arrays, state.parameters.arrays, strict=True):
            mean += np.float32(share) * (new - mean)
        return self.average


class RowSource(ABC):
    """A fold in memory, buckets on disk, or buckets on a cluster."""

    runs: int
    """The schedule is cut into so many runs."""
    reserve: float = 1.0
    """The work after training takes as long as so many runs."""

    @abstractmethod
    def advance(self, states: list[State], run: int, span: Span) -> list[State]:
        """Return the states after the rows of this run, taken as that span of the schedule."""


def train(
    learners: list[Learner], source: RowSource, engine: Engine, deadline: float, first_run: int = 0
) -> Iterator[float]:
    """After each run, yield how much of the schedule is done. The monitors use `engine`."""
    for run, span in enumerate(spans(source.runs, deadline, source.reserve, first_run), first_run):
        states = source.advance([learner.state for learner in learners], run, span)
        for learner, state in zip(learners, states, strict=True):
            average = learner.take(state, span)
            learner.monitor.check(engine, average, span[1], state.history.loss[-1])
        yield span[1]


def spans(runs: int, deadline: float, reserve: float = 0, reached: float = 0) -> Iterator[Span]:
    """Cut a schedule into runs, and lengthen their strides if the deadline would be missed.

    A network that has gone through its whole schedule quickly beats one that was cut off. The time
    of `reserve` runs is left over at the end.
    """
    started, taken, stride = time.time(), 0, 1.0
    while reached < runs:
        start, reached = reached, min(reached + stride, runs)
        yield start / runs, reached / runs
        now, taken = time.time(), taken + 1
        affordable = (deadline - now) * taken / max(now - started, 1e-9) - reserve
        stride = max(1.0, (runs - reached) / max(min(affordable, runs) // 1, 1))
