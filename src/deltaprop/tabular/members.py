"""Trains one member of an ensemble. This is the job that joblib hands to a thread or a worker."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, final

import numpy as np

from deltaprop.arrays import Array
from deltaprop.engines.interface import Samples
from deltaprop.maths.layers import Architecture
from deltaprop.tabular.initialisation import SAMPLE_ROWS, initial_parameters
from deltaprop.tabular.judge import LOOKS, Judge, Verdict
from deltaprop.tabular.learner import Learner
from deltaprop.tabular.pacer import Pacer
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

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Arrays that come over a network may lie at any address.
        parts: list[Any] = [
            each if each is None else np.require(each, requirements="A")
            for each in state["samples"]
        ]
        self.__dict__.update(state, samples=Samples(*parts))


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

    # A prediction costs less than half of what training on a row does.
    pacer = Pacer(runs, job.deadline, reserve=judge.verdict_rows() / (2 * batch * steps / runs))
    with suppress(_AbandonedError):
        for taken, (span, order) in enumerate(zip(pacer.spans(), orders, strict=False)):
            if job.optional and pacer.stride > 2 and taken >= 3 and span[0] < 0.5:
                return None
            if supervisor.cancelled.is_set() or not learner.advance(
                state, data.samples, order, span, poll
            ):
                break
            if judge.is_due(span[1]):
                judge.look(learner.engine, state.parameters, span[1], state.history.loss[-1])
            supervisor.report(job, span[1])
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
