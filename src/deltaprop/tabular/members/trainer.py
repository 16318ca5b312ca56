"""Takes a network through its learning-rate schedule, a span at a time, on the shared loop."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import final

import numpy as np

from deltaprop.engines import make_engine
from deltaprop.engines.interface import Rates, Samples, carry_on
from deltaprop.errors import DivergenceError
from deltaprop.maths.layers import Architecture
from deltaprop.maths.monotone import Bounds
from deltaprop.maths.optimizers import Adam
from deltaprop.tabular.members.hyperparameters import Hyperparameters
from deltaprop.tabular.members.initialisation import FLOAT
from deltaprop.tabular.members.learner import Span
from deltaprop.tabular.objectives.objective import Objective
from deltaprop.training.loop import Loop, LoopSettings, Outcome, State, Watcher
from deltaprop.training.schedules import Schedule

BYTES_PER_PARAMETER = 4 * 12
"""Training holds about twelve float32 copies: the weights, their moments and their checkpoints."""
STEPS_PER_PROJECTION = 8
"""In so few steps, the parameters cannot stray far beyond their bounds, or come to rely on it."""


@final
@dataclass(frozen=True)
class SpanSchedule(Schedule):
    """The part of the schedule that lies between two fractions of the whole training."""

    hyperparameters: Hyperparameters
    peak: float
    start: float
    end: float

    def rates(self, epoch: int, steps: int, rows_seen: int) -> Rates:
        t = self.start + (self.end - self.start) * (np.arange(steps) + 0.5) / steps
        # The rate warms up and then falls. It need not reach 0,
        # since the running average of the weights does the settling.
        fall = (1 + np.cos(np.pi * t)) / 2 if self.hyperparameters.precise else 0.8 - 0.5 * t
        rate = self.peak * np.minimum(20 * t, 1) * fall
        # Weight decay and dropout fade out over the second half.
        regularisation = (1 + np.cos(np.pi * (2 * t - 1).clip(min=0))) / 2
        decay, dropout = self.hyperparameters.decay, self.hyperparameters.dropout
        return Rates(rate, rate * decay * regularisation, 0.0, dropout * regularisation)


@final
class Trainer:
    def __init__(
        self,
        hyperparameters: Hyperparameters,
        net: Architecture,
        objective: Objective,
        batch_size: int,
        engine: str,
        n_threads: int | None = 1,
    ) -> None:
        self.engine = make_engine(net, FLOAT, engine, n_threads, training=True)
        self._hyperparameters, self._batch_size = hyperparameters, batch_size
        self._bounds = net.directions and Bounds(net)
        self._peak = hyperparameters.rate * objective.peak_rate
        # A rate of 1 / √inputs on W is, under Adam, a rate of 1 on W √inputs.
        weights, depth = [inputs**-0.5 for inputs in net.sizes[:-1]], len(net.activations)
        biases, blends = [0.1] * depth, [0.1] * (depth - 1)
        curves, levels = hyperparameters.curve_rate, hyperparameters.level_rate
        embedding = [hyperparameters.scale_rate, 0.1, curves, levels]
        self._rates = weights + biases + blends + embedding
        # The input scales decay fast, so that a column which does not help fades away.
        embedding = [hyperparameters.scale_rate**2, 0.01, 0.01, 0.01]
        self._decays = [1.0] * depth + [0.0] * depth + [0.01] * (depth - 1) + embedding

    def advance(
        self,
        state: State,
        samples: Samples,
        span: Span,
        poll: Callable[[], None] = carry_on,
    ) -> None:
        """Train on these rows in their order, as that span of the schedule."""
        settings = LoopSettings(
            Adam(0.9, 0.95),
            SpanSchedule(self._hyperparameters, self._peak, *span),
            epochs=1,
            batch_size=self._batch_size,
            shuffle=False,
            rate_factors=self._rates,
            decay_factors=self._decays,
        )
        state.order = np.arange(len(samples.targets))
        watcher = self._bounds and _within(self._bounds, state)
        loop = Loop(self.engine, state, samples, settings, watcher=watcher, poll=poll)
        if loop.train() is Outcome.DIVERGED:
            raise DivergenceError("Training diverged. Try another activation, or fewer layers.")


def _within(bounds: Bounds, state: State) -> Watcher:
    """Return a watcher that keeps the bounds. The loop also calls it after its last step."""

    def project(epoch: int, loss: float, is_over: bool) -> bool:
        bounds.project(state.parameters)
        return False

    return Watcher(project, lambda: STEPS_PER_PROJECTION)
