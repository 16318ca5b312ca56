"""Trains networks in short rounds over buckets. A round depends on nothing but its number."""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias, final

import numpy as np

from deltaprop import checks
from deltaprop.arrays import Array
from deltaprop.errors import DivergenceError
from deltaprop.large.buckets import Dealer
from deltaprop.maths.layers import Architecture, Parameters
from deltaprop.tabular.assembly import HeldOut, assemble
from deltaprop.tabular.blending import Panel
from deltaprop.tabular.encoder import Encoder
from deltaprop.tabular.initialisation import SAMPLE_ROWS, initial_parameters
from deltaprop.tabular.judge import LOOKS, Judge
from deltaprop.tabular.learner import Learner
from deltaprop.tabular.model import TableModel
from deltaprop.tabular.pacer import Pacer
from deltaprop.tabular.recipes import Recipe
from deltaprop.tabular.target import Target
from deltaprop.training.loop import State

MOST_STEPS_A_ROUND = 512
Span: TypeAlias = tuple[float, float]


@final
@dataclass
class Trainee:
    """What one network carries from round to round."""

    parameters: Parameters
    moments: list[Parameters] = field(default_factory=list)
    steps: int = 0
    loss: float = 0.0


@final
@dataclass(frozen=True)
class Timetable:
    """Small enough to send to a worker with every round."""

    recipe: Recipe
    net: Architecture
    dealer: Dealer
    engine: str

    @cached_property
    def _shape(self) -> tuple[int, int, int, int]:
        """The batch size, the steps and the rounds that a bucket takes, and all the rounds."""
        dealer, rows = self.dealer, self.dealer.training_rows
        batch = min(self.recipe.batch_size(rows), rows // dealer.buckets)
        steps = rows // dealer.buckets // batch
        epochs = self.recipe.epochs or math.ceil(
            self.recipe.steps(rows) * self.recipe.batch_size(rows) / rows
        )
        visits = epochs * dealer.buckets // dealer.lanes
        parts = min(steps, max(math.ceil(steps / MOST_STEPS_A_ROUND), math.ceil(LOOKS / visits)))
        return batch, steps, parts, visits * parts

    @property
    def rounds(self) -> int:
        return self._shape[3]

    def bucket(self, number: int, lane: int = 0) -> int:
        """The one that a lane trains on in the round with this number."""
        return (number // self._shape[2] * self.dealer.lanes + lane) % self.dealer.buckets

    @property
    def momentum(self) -> float:
        """From round to round, where lanes are averaged. A short round's move is mostly noise."""
        _, steps, parts, _ = self._shape
        return 0.7 * min(1, steps / parts / 100) if self.dealer.lanes > 1 else 0.0

    def learner(self, n_threads: int | None = 1) -> Learner:
        # Momentum lengthens every move, so the lanes take shorter steps.
        recipe = replace(self.recipe, rate=self.recipe.rate / (1 + 0.6 * self.momentum))
        return Learner(recipe, self.net, self._shape[0], self.engine, n_threads)

    def advanced(
        self, trainee: Trainee, records: Array, member: int, number: int, lane: int, span: Span
    ) -> Trainee:
        """The trainee is left as it was, so that a round can be repeated."""
        batch, steps, parts, _ = self._shape
        visit, part = divmod(number, parts)
        order = np.random.default_rng([self.dealer.seed, member, lane, visit]).permutation(
            len(records)
        )
        order = order[part * steps // parts * batch : (part + 1) * steps // parts * batch]
        random, copy = (
            np.random.RandomState([self.dealer.seed, member, lane, number]),
            deepcopy(trainee),
        )
        state = State(copy.parameters, random, order, copy.moments, copy.steps)
        if not self.learner().advance(state, self.dealer.samples(records), order, span):
            raise DivergenceError("Training diverged. Try another activation, or fewer layers.")
        return Trainee(state.parameters, state.moments, state.steps, state.history.loss[-1])


@final
class Rounds:
    """The networks and their judges, which share one held-out sample."""

    def __init__(
        self,
        timetable: Timetable,
        encoder: Encoder,
        target: Target,
        members: int,
        held_records: Array,
    ) -> None:
        self.timetable, self._encoder, self._target = timetable, encoder, target
        dealer, net = timetable.dealer, timetable.net
        checks.memory(net.sizes, 4 * 12 * members, "training")
        random = np.random.RandomState(dealer.seed)
        held = dealer.samples(held_records[random.permutation(len(held_records))])
        self._held = held if held.weights is None else held.take(held.weights > 0)
        sample = self._held.inputs[:SAMPLE_ROWS]
        self.trainees = [
            Trainee(
                initial_parameters(net, timetable.recipe.waves, sample, random, timetable.engine)
            )
            for _ in range(members)
        ]
        self.judges = [
            Judge(self._held, list(encoder.places.values()), [each.parameters] * 3)
            for each in self.trainees
        ]
        self.done = 0

    def train(
        self,
        advance: Callable[[int, Span], list[Trainee]],
        deadline: float,
        after: Callable[[float], None],
        n_threads: int | None = 1,
    ) -> tuple[TableModel, HeldOut]:
        """`advance` runs a round. `after` is then told what fraction of the schedule is done."""
        timetable = self.timetable
        engine = timetable.learner(n_threads).engine
        for span in Pacer(timetable.rounds, deadline, reserve=1, reached=self.done).spans():
            self.trainees = advance(self.done, span)
            self.done += 1
            for trainee, judge in zip(self.trainees, self.judges, strict=True):
                if judge.is_due(span[1]):
                    judge.look(engine, trainee.parameters, span[1], trainee.loss)
            after(span[1])
        panel = Panel(
            np.arange(len(self._held.targets)),
            self._held,
            {i: judge.verdict(engine) for i, judge in enumerate(self.judges)},
        )
        recipes = [timetable.recipe] * len(self.judges)
        return assemble(
            self._encoder,
            self._target,
            recipes,
            [panel],
            timetable.dealer.training_rows,
            equal=True,
        )
