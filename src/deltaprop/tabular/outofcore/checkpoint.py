"""Saves a streamed fit between rounds, so that a killed one can go on to the very same model."""

import math
import time
from dataclasses import replace
from pathlib import Path
from typing import final

import msgspec
import numpy as np

import deltaprop
from deltaprop.arrays import Array
from deltaprop.atomic import require_writable
from deltaprop.errors import InputError
from deltaprop.modelfile.envelope import Contents, opened
from deltaprop.modelfile.network import StoredNetwork
from deltaprop.tabular.data.source import TrainingData
from deltaprop.tabular.members.early_stopping import Choice, Curve
from deltaprop.tabular.members.learner import Learner
from deltaprop.tabular.objectives.objective import Objective
from deltaprop.tabular.outofcore.rounds import Rounds
from deltaprop.tabular.settings import Settings
from deltaprop.text import printable

TRAINING_PER_SAVING = 20
"""Training goes on for this many times as long as a save took, so that saving costs little."""


class _SavedLearner(msgspec.Struct):
    network: StoredNetwork
    moments: list[StoredNetwork]
    average: StoredNetwork
    steps: int
    choices: list[tuple[StoredNetwork, Array]]
    curve: Curve


class _Saved(msgspec.Struct):
    identity: dict[str, str]
    seed: int
    rounds_done: int
    learners: list[_SavedLearner]


def _identity(data: TrainingData, objective: Objective, settings: Settings) -> dict[str, str]:
    """Return all that the result depends on, as text."""
    facts = settings.parameters | data.identity()
    facts |= {"task": objective.title, "release": deltaprop.__version__}
    if isinstance(settings.random_state, np.random.RandomState):
        facts["random_state"] = None
    return {name: repr(v) for name, v in facts.items() if name not in ("n_jobs", "verbose")}


@final
class Checkpoint:
    def __init__(self, data: TrainingData, objective: Objective, settings: Settings) -> None:
        if math.isfinite(settings.deadline):
            raise InputError(
                "A fit with a time limit cannot be repeated exactly, so it cannot use a checkpoint."
            )
        self.folder = Path(settings.checkpoint or "")
        self.folder.mkdir(parents=True, exist_ok=True)
        self._path, self._due = self.folder / "checkpoint.safetensors", 0.0
        require_writable(self._path)
        self._identity, self._saved = _identity(data, objective, settings), None
        if self._path.exists():
            with opened(self._path) as contents:
                self._saved = saved = contents.decoded(_Saved)
            if changed := [k for k, v in self._identity.items() if saved.identity.get(k) != v]:
                raise InputError(
                    f"The checkpoint in {printable(self.folder)} is from a run with other "
                    f"{', '.join(changed)}. Repeat that run to resume it, or choose an empty "
                    "folder to start again."
                )

    @property
    def seed(self) -> int | None:
        """This is the seed of the run that was cut off, if there was one."""
        return self._saved.seed if self._saved else None

    def save_if_due(self, rounds: Rounds, learners: list[Learner], rounds_done: int) -> None:
        if (started := time.monotonic()) < self._due:
            return
        saved = [
            _SavedLearner(
                StoredNetwork.of(rounds.net, each.state.parameters),
                [StoredNetwork.of(rounds.net, moment) for moment in each.state.moments],
                StoredNetwork.of(rounds.net, each.average or each.state.parameters),
                each.state.steps,
                [
                    (StoredNetwork.of(rounds.net, choice.parameters), choice.best_losses)
                    for choice in each.monitor.choices
                ],
                each.monitor.curve,
            )
            for each in learners
        ]
        body = _Saved(self._identity, rounds.layout.seed, rounds_done, saved)
        Contents.of("checkpoint", body).write(self._path)
        self._due = time.monotonic() + TRAINING_PER_SAVING * (time.monotonic() - started)

    def restore(self, learners: list[Learner]) -> int:
        """Restore the learners, and return how many rounds are done."""
        if self._saved is None:
            return 0
        for learner, saved in zip(learners, self._saved.learners, strict=True):
            parameters, *moments = (each.parameters for each in (saved.network, *saved.moments))
            learner.state = replace(
                learner.state, parameters=parameters, moments=moments, steps=saved.steps
            )
            learner.average, learner.monitor.curve = saved.average.parameters, saved.curve
            learner.monitor.choices = [Choice(n.parameters, losses) for n, losses in saved.choices]
        return self._saved.rounds_done
