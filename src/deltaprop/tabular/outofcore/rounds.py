"""Trains networks in short rounds over buckets. A round depends on nothing but its number."""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import final

import numpy as np

from deltaprop.arrays import Array
from deltaprop.engines.interface import carry_on
from deltaprop.maths.layers import Architecture
from deltaprop.memory import require_room
from deltaprop.tabular.members.early_stopping import CHECKS, Monitor
from deltaprop.tabular.members.hyperparameters import Hyperparameters
from deltaprop.tabular.members.initialisation import INITIALISATION_ROWS, initial_parameters
from deltaprop.tabular.members.learner import Learner, Span
from deltaprop.tabular.members.masking import Masking
from deltaprop.tabular.members.plans import plan_out_of_core
from deltaprop.tabular.members.trainer import BYTES_PER_PARAMETER, Trainer
from deltaprop.tabular.objectives.objective import Objective
from deltaprop.tabular.outofcore.buckets import BucketLayout, Scatterer
from deltaprop.tabular.settings import Settings
from deltaprop.training.loop import State

MAX_STEPS_PER_ROUND = 512
"""Lanes that train for longer than this drift too far apart for their weights to be averaged."""
ROUND_MOMENTUM, STEPS_FOR_MOMENTUM = 0.7, 100
"""A shorter round's move is mostly noise, so it gets less of the momentum."""


@final
@dataclass(frozen=True)
class Rounds:
    """The schedule of the rounds. It is small enough to send to a worker with each."""

    hyperparameters: Hyperparameters
    members: int
    net: Architecture
    objective: Objective
    layout: BucketLayout
    masking: Masking
    engine: str

    @cached_property
    def _shape(self) -> tuple[int, int, int, int]:
        """This is the batch size, a bucket's steps and rounds, and the number of all rounds."""
        layout, rows = self.layout, self.layout.training_rows
        batch = min(self.hyperparameters.batch_size(rows), rows // layout.buckets)
        steps = rows // layout.buckets // batch
        seen = self.hyperparameters.steps(rows) * self.hyperparameters.batch_size(rows)
        epochs = self.hyperparameters.epochs or math.ceil(seen / rows)
        visits = epochs * layout.buckets // layout.lanes
        parts = min(steps, max(math.ceil(steps / MAX_STEPS_PER_ROUND), math.ceil(CHECKS / visits)))
        return batch, steps, parts, visits * parts

    @property
    def count(self) -> int:
        return self._shape[3]

    def bucket(self, number: int, lane: int = 0) -> int:
        """Return the bucket that a lane trains on in the round with this number."""
        return (number // self._shape[2] * self.layout.lanes + lane) % self.layout.buckets

    @property
    def momentum(self) -> float:
        """This momentum carries over from round to round, where lanes are averaged."""
        _, steps, parts, _ = self._shape
        return (
            ROUND_MOMENTUM * min(1, steps / parts / STEPS_FOR_MOMENTUM)
            if self.layout.lanes > 1
            else 0.0
        )

    def trainer(self, threads: int | None = 1) -> Trainer:
        # Momentum lengthens every move, so the lanes take shorter steps.
        rate = self.hyperparameters.rate / (1 + 0.6 * self.momentum)
        slower = replace(self.hyperparameters, rate=rate)
        return Trainer(slower, self.net, self.objective, self._shape[0], self.engine, threads)

    def advanced(
        self,
        state: State,
        records: Array,
        member: int,
        number: int,
        lane: int,
        span: Span,
        poll: Callable[[], None] = carry_on,
    ) -> State:
        """The given state is left as it was, so that a round can be repeated."""
        batch, steps, parts, _ = self._shape
        (visit, part), seed = divmod(number, parts), [self.layout.seed, member, lane]
        order = np.random.default_rng([*seed, visit]).permutation(len(records))
        order = order[part * steps // parts * batch : (part + 1) * steps // parts * batch]
        parameters, moments = deepcopy((state.parameters, state.moments))
        random = np.random.RandomState([*seed, number])
        after = State(parameters, random, order, moments, state.steps)
        samples = self.layout.samples(records).take(order)
        self.masking.apply(samples.inputs, random)
        self.trainer().advance(after, samples, span, poll)
        return replace(after, order=np.arange(0))


@final
class Learners:
    """The networks of a fit in rounds, which share one held-out sample."""

    def __init__(
        self, scatterer: Scatterer, settings: Settings, held_records: Array, threads: int | None
    ) -> None:
        encoder, objective, engine = scatterer.schema.encoder, scatterer.objective, settings.engine
        layout, plan = replace(scatterer.layout, held=len(held_records)), plan_out_of_core(settings)
        net = plan[0].architecture(encoder, objective)
        require_room(net.sizes, BYTES_PER_PARAMETER * len(plan), "training")
        random = np.random.RandomState(layout.seed)
        held = layout.samples(held_records[random.permutation(len(held_records))])
        self.held = held = held.take(held.row_weights > 0)
        masking = Masking.of(encoder, held.inputs)
        self.rounds = Rounds(plan[0], len(plan), net, objective, layout, masking, engine)
        self.engine = self.rounds.trainer(threads).engine
        columns, sample = [*encoder.dependent_indices.values()], held.inputs[:INITIALISATION_ROWS]
        self.each: list[Learner] = []
        for hyperparameters in plan:
            start = initial_parameters(net, hyperparameters.waves, sample, random, engine)
            monitor = Monitor(objective, held, columns, start)
            self.each.append(Learner(State(start, random, np.arange(0)), monitor))
