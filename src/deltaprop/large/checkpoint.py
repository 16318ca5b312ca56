"""Saves a streamed fit between rounds, so that a killed one can go on to the very same model."""

import time
from pathlib import Path
from typing import final

import numpy as np

from deltaprop.files import container
from deltaprop.files.atomic import PathLike, require_writable
from deltaprop.files.container import Json, Tensors
from deltaprop.files.network_format import restore_network, store_network
from deltaprop.large.rounds import Rounds, Trainee
from deltaprop.tabular.judge import Curve
from deltaprop.text import printable


@final
class Checkpoint:
    """`identity` names all that the result depends on, as text."""

    def __init__(self, folder: PathLike, identity: dict[str, str]) -> None:
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self._path, self._identity, self._due = (
            self.folder / "checkpoint.safetensors",
            identity,
            0.0,
        )
        require_writable(self._path)
        self.seed: int | None = None
        """Of the run that was cut off, if there was one."""
        if not self._path.exists():
            return
        with container.opened(self._path) as (_, body, _):
            self.seed = int(body["seed"])
            changed = [
                name for name, value in identity.items() if body["identity"].get(name) != value
            ]
        if changed:
            raise ValueError(
                f"The checkpoint in {printable(folder)} is from a run with other "
                f"{', '.join(changed)}. "
                "Go back to that, or choose an empty folder."
            )

    def save_if_due(self, rounds: Rounds) -> None:
        if (started := time.monotonic()) < self._due:
            return
        tensors: Tensors = {}
        members: list[Json] = []
        for i, (trainee, judge) in enumerate(zip(rounds.trainees, rounds.judges, strict=True)):
            sets = [trainee.parameters, *trainee.moments, *judge.best]
            tensors[f"{i}.least"] = judge.least
            tensors[f"{i}.curve"] = np.array(
                [judge.curve.done, judge.curve.training, judge.curve.held_out], float
            )
            networks = [
                store_network(rounds.timetable.net, each, tensors, f"{i}.{j}.")
                for j, each in enumerate(sets)
            ]
            members.append({"steps": trainee.steps, "networks": networks})
        body = {
            "identity": self._identity,
            "seed": rounds.timetable.dealer.seed,
            "done": rounds.done,
            "members": members,
        }
        container.write(self._path, "checkpoint", body, tensors)
        self._due = time.monotonic() + 20 * (time.monotonic() - started)  # A twentieth of the time.

    def restore(self, rounds: Rounds) -> None:
        if self.seed is None:
            return
        with container.opened(self._path) as (_, body, tensors):
            rounds.done = int(body["done"])
            for i, (saved, judge) in enumerate(zip(body["members"], rounds.judges, strict=True)):
                sets = [
                    restore_network(each, tensors, f"{i}.{j}.")[1]
                    for j, each in enumerate(saved["networks"])
                ]
                rounds.trainees[i] = Trainee(sets[0], sets[1:-3], int(saved["steps"]))
                judge.best, judge.least, judge.curve = (
                    sets[-3:],
                    tensors[f"{i}.least"].copy(),
                    Curve(*tensors[f"{i}.curve"].tolist()),
                )
