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
from deltaprop.tabular.assembly import Assembly, Trained
from deltaprop.tabular.blending import Ensemble, FoldResult
from deltaprop.tabular.deadline import Span
from deltaprop.tabular.initialisation import SAMPLE_ROWS, initial_parameters
from deltaprop.tabular.member import Learner
from deltaprop.tabular.monitor import CHECKS, Monitor
from deltaprop.tabular.objective import Objective
from deltaprop.tabular.outofcore.buckets import BucketLayout
from deltaprop.tabular.outofcore.preparation import Prepared
from deltaprop.tabular.plans import plan_for_large
from deltaprop.tabular.recipes import Recipe
from deltaprop.tabular.trainer import Trainer
from deltaprop.training.loop import State

MOST_STEPS_A_ROUND = 512


@final
@dataclass(frozen=True)
class Rounds:
    """Small enough to send to a worker with every round."""

    recipe: Recipe
    members: int
    net: Architecture
    objective: Objective
    layout: BucketLayout
    engine: str

    @classmethod
    def of(cls, prepared: Prepared, held: int) -> "Rounds":
        """`held` rows have been held out."""
        fit, layout = prepared.fit, replace(prepared.scatterer.layout, held=held)
        settings, objective = fit.settings, fit.objective
        recipe, members = plan_for_large(settings.effort, settings.own, settings.n_members)
        net = recipe.architecture(fit.schema.encoder, objective)
        require_room(net.sizes, 4 * 12 * members, "training")
        return cls(recipe, members, net, objective, layout, settings.engine)

    @cached_property
    def _shape(self) -> tuple[int, int, int, int]:
        """The batch size, the steps and the rounds that a bucket takes, and all the rounds."""
        layout, rows = self.layout, self.layout.training_rows
        batch = min(self.recipe.batch_size(rows), rows // layout.buckets)
        steps = rows // layout.buckets // batch
        epochs = self.recipe.epochs or math.ceil(
            self.recipe.steps(rows) * self.recipe.batch_size(rows) / rows
        )
        visits = epochs * layout.buckets // layout.lanes
        parts = min(steps, max(math.ceil(steps / MOST_STEPS_A_ROUND), math.ceil(CHECKS / visits)))
        return batch, steps, parts, visits * parts

    @property
    def count(self) -> int:
        return self._shape[3]

    def bucket(self, number: int, lane: int = 0) -> int:
        """The one that a lane trains on in the round with this number."""
        return (number // self._shape[2] * self.layout.lanes + lane) % self.layout.buckets

    @property
    def momentum(self) -> float:
        """From round to round, where lanes are averaged. A short round's move is mostly noise."""
        _, steps, parts, _ = self._shape
        return 0.7 * min(1, steps / parts / 100) if self.layout.lanes > 1 else 0.0

    def trainer(self, threads: int | None = 1) -> Trainer:
        # Momentum lengthens every move, so the lanes take shorter steps.
        recipe = replace(self.recipe, rate=self.recipe.rate / (1 + 0.6 * self.momentum))
        return Trainer(recipe, self.net, self.objective, self._shape[0], self.engine, threads)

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
        after = State(
            parameters, np.random.RandomState([*seed, number]), order, moments, state.steps
        )
        self.trainer().advance(after, self.layout.samples(records), order, span, poll)
        return replace(after, order=np.arange(0))


@final
class Learners:
    """The networks of a fit in rounds, which share one held-out sample."""

    def __init__(self, prepared: Prepared, held_records: Array, threads: int | None) -> None:
        self.rounds = rounds = Rounds.of(prepared, len(held_records))
        self._prepared, self.engine, fit = prepared, rounds.trainer(threads).engine, prepared.fit
        random = np.random.RandomState(rounds.layout.seed)
        held = rounds.layout.samples(held_records[random.permutation(len(held_records))])
        self._held = held = held.take(held.row_weights > 0)
        places, sample = (
            list(fit.schema.encoder.dependent_indices.values()),
            held.inputs[:SAMPLE_ROWS],
        )
        self.each: list[Learner] = []
        for _ in range(rounds.members):
            start = initial_parameters(
                rounds.net, rounds.recipe.waves, sample, random, rounds.engine
            )
            monitor = Monitor(fit.objective, held, places, start)
            self.each.append(Learner(State(start, random, np.arange(0)), monitor))

    def assembled(self) -> Trained:
        fit, rounds, rows = self._prepared.fit, self.rounds, np.arange(len(self._held.targets))
        candidates = [learner.monitor.candidate(self.engine) for learner in self.each]
        fold = FoldResult(rows, self._held, dict(enumerate(candidates)))
        recipes = [rounds.recipe] * rounds.members
        ensemble = Ensemble.of(
            fit.objective, recipes, [fold], rounds.layout.training_rows, equal=True
        )
        copies, notes = rounds.layout.hold_out.copies(self._held.inputs), fit.notes
        if len(np.unique(copies)) < len(copies):
            notes += (
                "Some rows are copies of others. Copies are held out together, so the score is for "
                "rows that have no copy in the training data.",
            )
        fit, seed = replace(fit, notes=notes), rounds.layout.seed
        forward, later = self._prepared.forward, self._prepared.later
        return Assembly(fit, ensemble, ensemble, copies, seed, forward, later).assembled()
