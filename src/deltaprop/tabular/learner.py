"""One network on its way through a recipe, a stretch at a time, on the one training loop."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import final

import numpy as np

from deltaprop.arrays import Array
from deltaprop.engines import make_engine
from deltaprop.engines.interface import Pace, Samples, carry_on
from deltaprop.maths.layers import Architecture
from deltaprop.maths.optimizers import Adam
from deltaprop.tabular.initialisation import FLOAT
from deltaprop.tabular.recipes import Recipe
from deltaprop.training.loop import Course, Loop, Outcome, State
from deltaprop.training.schedules import Schedule


@final
@dataclass(frozen=True)
class Stretch(Schedule):
    """The recipe's schedule, from one fraction of the whole training to another."""

    recipe: Recipe
    peak: float
    start: float
    end: float

    def pace(self, epoch: int, steps: int, rows_seen: int) -> Pace:
        t = self.start + (self.end - self.start) * (np.arange(steps) + 0.5) / steps
        # Waves of the rate, each twice as long as the last.
        rate = (
            self.peak * (1 - np.cos(2 * np.pi * np.log2(1 + (2**self.recipe.cycles - 1) * t))) / 2
        )
        restraint = (1 + np.cos(np.pi * (2 * t - 1).clip(min=0))) / 2
        recipe = self.recipe
        return Pace(
            rate,
            rate * recipe.decay * restraint,
            recipe.input_dropout and recipe.input_dropout * restraint,
            recipe.dropout * restraint,
        )


@final
class Learner:
    def __init__(
        self,
        recipe: Recipe,
        net: Architecture,
        batch_size: int,
        engine: str,
        n_threads: int | None = 1,
    ) -> None:
        self.engine = make_engine(net, FLOAT, engine, n_threads, training=True)
        self._recipe, self._batch_size = recipe, batch_size
        self._peak = recipe.rate * (0.03 if str(net.output) == "softmax" else 0.075)
        depth = len(net.activations)
        # Under Adam, these rates on W are the same as one rate on W √inputs.
        weights = [inputs**-0.5 for inputs in net.sizes[:-1]]
        self._rates = [
            *weights,
            *[0.1] * (2 * depth - 1),
            recipe.scale_rate,
            0.1,
            recipe.curve_rate,
            recipe.level_rate,
        ]
        self._decays = [
            *[1.0] * depth,
            *[0.0] * depth,
            *[0.01] * (depth - 1),
            recipe.scale_rate**2,
            0.01,
            recipe.curve_decay,
            0.01,
        ]

    def advance(
        self,
        state: State,
        samples: Samples,
        order: Array,
        span: tuple[float, float],
        poll: Callable[[], None] = carry_on,
    ) -> bool:
        """Take the rows of `order`, as that span of the schedule. False if it diverged."""
        course = Course(
            Adam(0.9, self._recipe.beta2),
            Stretch(self._recipe, self._peak, *span),
            epochs=1,
            batch_size=self._batch_size,
            shuffle=False,
            rate_factors=self._rates,
            decay_factors=self._decays,
        )
        state.order = order
        return Loop(self.engine, state, samples, course, poll=poll).train() is not Outcome.DIVERGED
