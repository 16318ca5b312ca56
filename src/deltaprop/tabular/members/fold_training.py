"""Trains a member on a fold in memory. This is the job that joblib gives a thread or a worker."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, final

import numpy as np

from deltaprop.engines.interface import Samples
from deltaprop.errors import DivergenceError
from deltaprop.maths.layers import Architecture
from deltaprop.tabular.features.folds import Fold
from deltaprop.tabular.members.early_stopping import CHECKS, Candidate, Monitor
from deltaprop.tabular.members.hyperparameters import Hyperparameters
from deltaprop.tabular.members.initialisation import INITIALISATION_ROWS, initial_parameters
from deltaprop.tabular.members.learner import Learner, RowSource, Span, train
from deltaprop.tabular.members.masking import Masking
from deltaprop.tabular.members.trainer import Trainer
from deltaprop.tabular.objectives.objective import Objective
from deltaprop.training.loop import State

MAX_ROWS_PER_RUN = 8192
"""Short runs keep the running average of the weights smooth, and notice a deadline soon."""
MAX_STRIDE, MIN_RUNS_FOR_PACE = 2, 3
"""An optional network gives up at over twice the usual pace, once a few runs have shown it."""


@final
@dataclass(frozen=True)
class Data:
    """This holds all that is large, so that a cluster can be sent it once."""

    samples: Samples
    columns: list[list[int]]
    """This lists the features of each column."""
    objective: Objective
    masking: Masking = field(default_factory=Masking)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Arrays that come over a network may lie at any address.
        parts: list[Any] = [
            each if each is None else np.require(each, requirements="A")
            for each in state["samples"]
        ]
        self.__dict__.update(state, samples=Samples(*parts))


@final
@dataclass(frozen=True, eq=False)
class Job:
    hyperparameters: Hyperparameters
    architecture: Architecture
    fold: Fold
    seed: int
    engine: str
    deadline: float = math.inf
    """A network that would miss this `time.time()` runs through its schedule faster."""
    optional: bool = False
    """An optional network gives up, rather than train less than half as long as it should."""

    def is_too_late(self) -> bool:
        return self.optional and time.time() > self.deadline


@final
class Supervisor:
    """Hears from networks in this process, and can cancel them. Other processes get a copy."""

    def __init__(self, report: Callable[[Job, float], None] = lambda job, done: None) -> None:
        self.report, self._cancelled = report, threading.Event()
        self._threads: set[threading.Thread] = set()

    def poll(self) -> None:
        """A network calls this before it starts, and then every few hundredths of a second."""
        self._threads.add(threading.current_thread())
        if self._cancelled.is_set():
            raise CancelledError

    def __enter__(self) -> "Supervisor":
        return self

    def __exit__(self, *error: object) -> None:
        """Stop any network that is still training, since Ctrl-C reaches only the main thread."""
        self._cancelled.set()

    def join(self) -> None:
        """Wait for the threads that networks ran on, once joblib has dismissed them."""
        for thread in self._threads - {threading.current_thread()}:
            thread.join()

    def __reduce__(self) -> tuple[Any, ...]:
        return Supervisor, ()


class _TimeUpError(Exception):
    pass


@final
class _FoldRows(RowSource):
    """Takes the rows from one shuffle after another, so that every batch is full."""

    def __init__(self, data: Data, job: Job, supervisor: Supervisor, monitor: Monitor) -> None:
        self._data, self._job, self._supervisor = data, job, supervisor
        self._rows, self._waiting = job.fold.train, np.arange(0)
        chosen = job.hyperparameters
        rows = len(self._rows) if chosen.epochs else job.fold.size
        batch, steps = chosen.batch_size(rows), chosen.steps(rows)
        self.trainer = Trainer(chosen, job.architecture, data.objective, batch, job.engine)
        self.runs = min(max(CHECKS, math.ceil(steps * batch / MAX_ROWS_PER_RUN)), steps)
        self._batch, self._steps = batch, steps
        # A prediction costs less than half of what training on a row does.
        self.reserve = monitor.candidate_rows / (2 * batch * steps / self.runs)

    def advance(self, states: list[State], run: int, span: Span) -> list[State]:
        (state,) = states
        stride = round((span[1] - span[0]) * self.runs, 3)
        hurried = stride > MAX_STRIDE and run >= MIN_RUNS_FOR_PACE and span[0] < 0.5
        self._supervisor.poll()
        if self._job.optional and hurried:
            raise CancelledError
        steps = (run + 1) * self._steps // self.runs - run * self._steps // self.runs
        while len(self._waiting) < steps * self._batch:
            self._waiting = np.concatenate([self._waiting, state.random.permutation(self._rows)])
        order, self._waiting = np.split(self._waiting, [steps * self._batch])
        samples = self._job.fold.take(self._data.samples, order)
        self._data.masking.apply(samples.inputs, state.random)
        self.trainer.advance(state, samples, span, self._poll)
        return states

    def _poll(self) -> None:
        self._supervisor.poll()
        if time.time() > self._job.deadline:
            raise _TimeUpError


def train_on_fold(data: Data, job: Job, supervisor: Supervisor) -> Candidate | None:
    """Return the trained network, or None if it was cancelled or gave up."""
    with suppress(CancelledError):
        supervisor.poll()
        return None if job.is_too_late() else _trained(data, job, supervisor)
    return None


def _trained(data: Data, job: Job, supervisor: Supervisor) -> Candidate | None:
    fold, random = job.fold, np.random.RandomState(job.seed)
    some = fold.train[random.randint(len(fold.train), size=INITIALISATION_ROWS)]
    sample, waves = fold.take(data.samples, some).inputs, job.hyperparameters.waves
    parameters = initial_parameters(job.architecture, waves, sample, random, job.engine)
    monitor = Monitor(data.objective, fold.take(data.samples, fold.held), data.columns, parameters)
    rows = _FoldRows(data, job, supervisor, monitor)
    learner, engine = Learner(State(parameters, random, fold.train), monitor), rows.trainer.engine
    diverged = False
    try:  # The best checkpoint so far counts, however training ends.
        with suppress(_TimeUpError):
            for done in train([learner], rows, engine, job.deadline):
                supervisor.report(job, done)
                if job.hyperparameters.stops_early and monitor.is_overfitting(fold.size):
                    break
    except DivergenceError:
        diverged = True
    if job.is_too_late():
        return None
    return replace(monitor.candidate(engine, supervisor.poll), diverged=diverged)
