"""The training loop behind every door."""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple, final

import numpy as np

from deltaprop.arrays import Array
from deltaprop.engines.interface import Controls, Engine, Rates, Samples, carry_on
from deltaprop.interrupts import INTERRUPTS, in_full
from deltaprop.maths.layers import Parameters
from deltaprop.maths.optimizers import Optimizer
from deltaprop.training.history import History
from deltaprop.training.schedules import Schedule
from deltaprop.training.stopping import Patience, Validation

_STEPS_A_PAGE = 256


class Outcome(Enum):
    FINISHED = auto()
    """It ran all its epochs."""
    CONVERGED = auto()
    STOPPED = auto()
    """By a callback."""
    DIVERGED = auto()


@final
@dataclass
class State:
    """All that one call leaves for the next, so that many short calls equal one long one."""

    parameters: Parameters
    random: np.random.RandomState
    order: Array
    """The training rows. Each epoch shuffles the order of the one before."""
    moments: list[Parameters] = field(default_factory=list)
    steps: int = 0
    """Taken with these moments."""
    rows_seen: int = 0
    first_loss: float = math.nan
    """Of the very first batch, before any update."""
    history: History = field(default_factory=History)


@final
@dataclass(frozen=True)
class LoopSettings:
    """The settings of one call."""

    optimizer: Optimizer
    schedule: Schedule
    epochs: int
    batch_size: int
    shuffle: bool = True
    l2: float = 0.0
    loss_scale: float = 1.0
    """Multiplies the loss that is reported, but neither the penalty nor the gradient."""
    rate_factors: list[float] | None = None
    """For each parameter array. By default all learn at one rate, and only weights decay."""
    decay_factors: list[float] | None = None


@final
@dataclass(frozen=True)
class Watcher:
    """Called with (epoch, loss so far in it, whether it is over). True stops the fit."""

    call: Callable[[int, float, bool], bool]
    interval: Callable[[], int | None] = lambda: None
    """Steps until the next call, if calls are wanted within an epoch too."""
    begin: Callable[[], None] = lambda: None
    """Called before each epoch."""


class _Mark(NamedTuple):
    """The counts before some epochs."""

    steps: int
    rows_seen: int
    epochs: int
    validated: int


@final
@dataclass
class Loop:
    engine: Engine
    state: State
    samples: Samples
    settings: LoopSettings
    patience: Patience = field(default_factory=Patience)
    validation: Validation | None = None
    watcher: Watcher | None = None
    verbose: bool = False
    poll: Callable[[], None] = carry_on
    """Called every few hundredths of a second. It may raise, to abandon the epoch."""

    def train(self) -> Outcome:
        """Run the epochs. However it ends, the state is that of a whole, finite epoch."""
        state, settings = self.state, self.settings
        if len(state.moments) != settings.optimizer.moment_count:
            state.moments = [
                state.parameters.zeros() for _ in range(settings.optimizer.moment_count)
            ]
            state.steps = 0
        state.moments = [moment.writable() for moment in state.moments]
        state.order = np.require(state.order, requirements="W")
        outcome, epoch, most = Outcome.FINISHED, 0, self._most_epochs_at_once()
        while epoch < settings.epochs and outcome is Outcome.FINISHED:
            count = max(1, int(min(most, settings.epochs - epoch, self.patience.assured)))
            outcome = self._epochs(epoch, count)
            if outcome is Outcome.DIVERGED and count > 1:
                most, outcome = 1, Outcome.FINISHED  # The epochs before that one still count.
            else:
                epoch += count
        if validation := self.validation:
            in_full(lambda: validation.restore_best(state.parameters))
        return outcome

    def _most_epochs_at_once(self) -> int:
        """Short epochs share a call of the engine, unless something must happen between them."""
        settings, weights = self.settings, self.samples.weights
        observed = self.watcher or self.validation or self.verbose
        if observed or not settings.schedule.steady or not (weights is None or weights.all()):
            return 1
        return self.engine.most_epochs(len(self.state.order), settings.batch_size)

    def _epochs(self, first: int, count: int) -> Outcome:
        """The same to the bit as one at a time. Patience must not run out before the last."""
        history = self.state.history
        if self.watcher:
            self.watcher.begin()
        outcome = self._all_or_none(first, count)
        if outcome is Outcome.DIVERGED:
            return outcome
        scores = [-loss for loss in history.loss[-count:]]
        if self.verbose:
            print(f"Iteration {first + 1}, loss = {history.loss[-1]:.8f}")
        if self.verbose and self.validation:
            print(f"Validation score: {history.validation_score[-1]:f}")
        if self.validation and self.validation.decides:
            scores = history.validation_score[-1:]
        stopped = self.watcher and self.watcher.call(first, history.loss[-1], True)
        if stopped or outcome is Outcome.STOPPED:
            return Outcome.STOPPED
        exhausted = [self.patience.runs_out(score) for score in scores][-1]
        return Outcome.CONVERGED if exhausted and self._stall() else Outcome.FINISHED

    def _all_or_none(self, first: int, count: int) -> Outcome:
        """Runs the epochs in one call of the engine, and records them even under Ctrl-C."""
        state, batch, stopped = self.state, self.settings.batch_size, False
        history, done = state.history, list[Array]()
        mark = _Mark(state.steps, state.rows_seen, len(history), len(history.validation_loss))
        # Several epochs that diverge are run again singly, so their shuffles are undone.
        undo = (state.order.copy(), state.random.get_state(legacy=False)) if count > 1 else None
        try:
            order = self._orders(count)
            controls = self._controls(first, count * -(-order.shape[-1] // batch))
            if self.watcher and self.watcher.interval():
                stopped = self._watched_steps(self.watcher, first, order, controls, mark, done)
            else:
                self._run(order, controls, done)
            if done:
                self._record(mark, done[0], order.shape[-1], count)
        except INTERRUPTS:
            if done:
                self._record(mark, done[0], order.shape[-1], count)
            raise
        finally:
            if undo and not done:
                state.order = undo[0]
                state.random.set_state(undo[1])
        return Outcome.DIVERGED if not done else Outcome.STOPPED if stopped else Outcome.FINISHED

    def _orders(self, count: int) -> Array:
        """One epoch's, or a row for each of several."""
        state, orders = self.state, np.empty((count * (count > 1), len(self.state.order)), np.int64)
        for epoch in range(count):
            if self.settings.shuffle:
                self.engine.shuffle(state.order, state.random)
            if count > 1:
                orders[epoch] = state.order
        batch, weights = self.settings.batch_size, self.samples.weights
        return orders if count > 1 else _without_weightless_batches(state.order, batch, weights)

    def _record(self, mark: _Mark, losses: Array, rows: int, count: int) -> None:
        """Of the epochs since the mark. Doing it twice changes nothing."""
        state, history, steps = self.state, self.state.history, losses.shape[1] // count
        rows = min(rows, steps * self.settings.batch_size)  # A watcher may cut an epoch short.
        state.steps, state.rows_seen = mark.steps + count * steps, mark.rows_seen + count * rows
        if math.isnan(state.first_loss):
            state.first_loss = self._mean(losses[:, :1], 1)
        starts = range(0, count * steps, steps)
        history.loss[mark.epochs :] = [self._mean(losses[:, i : i + steps], rows) for i in starts]
        if self.validation:
            loss, score = self.validation.score(state.parameters)
            history.validation_loss[mark.validated :] = [loss]
            history.validation_score[mark.validated :] = [score]

    def _stall(self) -> bool:
        stop, remark = self.settings.schedule.stalled()
        self.patience.count = 0
        if self.verbose:
            decides = self.validation and self.validation.decides
            print(
                f"{'Validation score' if decides else 'Training loss'} did not improve more than "
                f"tol={self.patience.tolerance:f} for {self.patience.limit:.0f} consecutive "
                f"epochs. {remark}"
            )
        return stop

    def _watched_steps(
        self,
        watcher: Watcher,
        epoch: int,
        order: Array,
        controls: Controls,
        mark: _Mark,
        done: list[Array],
    ) -> bool:
        """The same steps to the bit, in short runs with a call of the watcher between them.

        Returns whether the watcher cut the epoch short.
        """
        state, batch = self.state, self.settings.batch_size
        parameters, moments = deepcopy((state.parameters, state.moments))
        losses, taken, stopped = np.empty((2, -(-len(order) // batch))), 0, False
        try:
            while taken < losses.shape[1] and not stopped:
                steps = slice(taken, min(taken + (watcher.interval() or 1), losses.shape[1]))
                part = controls._replace(
                    rates=controls.rates.part(steps), first_place=taken * batch
                )
                if (result := self._run(order[taken * batch : steps.stop * batch], part)) is None:
                    return False
                losses[:, steps], taken = result, steps.stop
                if taken < losses.shape[1]:
                    state.steps, state.rows_seen = (
                        mark.steps + taken,
                        mark.rows_seen + taken * batch,
                    )
                    stopped = watcher.call(
                        epoch, self._mean(losses[:, :taken], taken * batch), False
                    )
            done.append(losses[:, :taken])
            return stopped
        finally:
            if not done:
                state.parameters.assign(parameters)
                state.moments, state.steps, state.rows_seen = moments, mark.steps, mark.rows_seen

    def _controls(self, epoch: int, steps: int) -> Controls:
        state, settings = self.state, self.settings
        rates = settings.schedule.rates(epoch, steps, state.rows_seen)
        rates = Rates(rates.rate * _correction(settings.optimizer, state.steps, steps), *rates[1:])
        # Drawn only for dropout, so that other fits use the very numbers that scikit-learn does.
        drops = any(isinstance(rate, np.ndarray) or rate for rate in rates[2:])
        seed = int(state.random.randint(2**32, dtype=np.uint32)) if drops else 0
        depth = len(state.parameters.weights)
        rate_factors = settings.rate_factors or [1.0] * (2 * depth)
        decay_factors = settings.decay_factors or [1.0] * depth + [0.0] * depth
        return Controls(settings.optimizer, rates, rate_factors, decay_factors, settings.l2, seed)

    def _run(
        self, order: Array, controls: Controls, done: list[Array] | None = None
    ) -> Array | None:
        state, batch = self.state, self.settings.batch_size
        return self.engine.run(
            state.parameters, state.moments, self.samples, order, batch, controls, self.poll, done
        )

    def _mean(self, losses: Array, rows: int) -> float:
        """The batches' losses, weighted by their rows. Only the last batch can be short."""
        batch, scale = self.settings.batch_size, self.settings.loss_scale
        if losses.shape[1] == 1:  # As on any small table, where NumPy's calls would count.
            return float(losses.item(0) * scale + losses.item(1))
        unit = 2.0 ** rows.bit_length()  # A power of two rounds nothing, and keeps the sum finite.
        totals = (losses[0] * scale + losses[1]) / unit
        last_rows = rows - (len(totals) - 1) * batch
        return (float(totals[:-1].sum()) * batch + float(totals[-1]) * last_rows) / rows * unit


@lru_cache(maxsize=16)
def _page_of_corrections(optimizer: Optimizer, page: int) -> Array | float:
    return optimizer.correction(page * _STEPS_A_PAGE, _STEPS_A_PAGE)


def _correction(optimizer: Optimizer, done: int, steps: int) -> Array | float:
    """Short epochs share a page of them, because NumPy's calls would rival their steps."""
    page, first = divmod(done, _STEPS_A_PAGE)
    if first + steps > _STEPS_A_PAGE:
        return optimizer.correction(done, steps)
    factors = _page_of_corrections(optimizer, page)
    return factors[first : first + steps] if isinstance(factors, np.ndarray) else factors


def _without_weightless_batches(order: Array, batch: int, weights: Array | None) -> Array:
    """A batch whose weights are all 0 has no mean loss, and takes no step."""
    if weights is None or weights.all():
        return order
    counts = np.logical_or.reduceat(weights[order] > 0, np.arange(0, len(order), batch))
    if not counts.any():
        raise ValueError(
            "Every training row has weight 0. All the rows with a weight are in the validation set."
        )
    return order if counts.all() else order[np.repeat(counts, batch)[: len(order)]]
