"""Trains one member of an ensemble. This is the job that joblib hands to a thread or a worker."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, final

import numpy as np

from deltaprop.arrays import Array
from deltaprop.engines.interface import Samples
from deltaprop.maths.layers import Architecture
from deltaprop.tabular.initialisation import SAMPLE_ROWS, initial_parameters
from deltaprop.tabular.judge import LOOKS, Judge, Verdict
from deltaprop.tabular.learner import Learner
from deltaprop.tabular.recipes import Recipe
from deltaprop.training.loop import State

MOST_STEPS_A_RUN = 32


class Fold(NamedTuple):
    train: Array
    held: Array
    """In random order."""


@final
@dataclass(frozen=True)
class Data:
    """All that is large, so that a cluster can be sent it once."""

    samples: Samples
    folds: list[Fold]
    places: list[list[int]]


@final
@dataclass(frozen=True)
class Job:
    recipe: Recipe
    architecture: Architecture
    fold: int
    seed: int
    engine: str
    deadline: float = math.inf
    """As `time.time()`. A member that would miss it runs through its schedule faster."""
    optional: bool = False
    """Then it gives up, rather than train less than half as long as it should."""


class _AbandonedError(Exception):
    pass


@final
class Supervisor:
    """Hears from members in this process, and can call them off. Others get a deaf copy."""

    def __init__(self, report: Callable[[Job, float], None] = lambda job, done: None) -> None:
        self.report, self.cancelled = report, threading.Event()

    def __reduce__(self) -> tuple[Any, ...]:
        return Supervisor, ()


def train_member(data: Data, job: Job, supervisor: Supervisor) -> Verdict | None:
    if job.optional and time.time() > job.deadline:
        return None
    fold, random = data.folds[job.fold], np.random.RandomState(job.seed)
    rows = len(fold.train)
    batch, steps = job.recipe.batch_size(rows), job.recipe.steps(rows)
    learner = Learner(job.recipe, job.architecture, batch, job.engine)
    sample = data.samples.inputs[fold.train[random.randint(rows, size=SAMPLE_ROWS)]]
    state = State(
        initial_parameters(job.architecture, job.recipe.waves, sample, random, job.engine),
        random,
        fold.train,
    )
    judge = Judge(data.samples.take(fold.held), data.places, [state.parameters] * 3)
    runs = max(min(LOOKS, steps), math.ceil(steps / MOST_STEPS_A_RUN))
    orders = _orders(fold.train, batch * np.diff(np.arange(runs + 1) * steps // runs), random)

    def poll() -> None:
        if supervisor.cancelled.is_set() or time.time() > job.deadline:
            raise _AbandonedError

    reached, stride, started = 0.0, 1.0, time.time()  # In runs of the whole schedule.
    for taken, order in enumerate(orders, 1):
        start, reached = reached, min(reached + stride, runs)
        try:
            if supervisor.cancelled.is_set() or not learner.advance(
                state, data.samples, order, (start / runs, reached / runs), poll
            ):
                break
        except _AbandonedError:
            break
        if judge.is_due(reached / runs):
            judge.look(learner.engine, state.parameters, reached / runs, state.history.loss[-1])
        supervisor.report(job, reached / runs)
        now = time.time()
        # A prediction costs less than half of what training on a row does.
        affordable = (job.deadline - now) * taken / max(
            now - started, 1e-9
        ) - judge.verdict_rows() / len(order) / 2
        stride = max(1.0, (runs - reached) / max(affordable // 1, 1)) if affordable < runs else 1.0
        if job.optional and stride > 2 and taken >= 3 and reached < runs / 2:
            return None
        if reached == runs:
            break
    if supervisor.cancelled.is_set() or (job.optional and time.time() > job.deadline):
        return None
    return judge.verdict(learner.engine)


def _orders(rows: Array, sizes: Array, random: np.random.RandomState) -> Iterator[Array]:
    """Stretches of one shuffle after another, so that every batch is full."""
    waiting = np.arange(0)
    for size in sizes:
        while len(waiting) < size:
            waiting = np.concatenate([waiting, random.permutation(rows)])
        yield waiting[:size]
        waiting = waiting[size:]
