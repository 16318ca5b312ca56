"""Trains networks on rows in memory, through joblib."""

import time
import uuid
import warnings
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, final

import joblib
import numpy as np

from deltaprop.memory import require_room
from deltaprop.tabular.encoded import Encoded
from deltaprop.tabular.fold_training import Data, Job, Supervisor, train_on_fold
from deltaprop.tabular.folds import Fold
from deltaprop.tabular.monitor import Candidate
from deltaprop.tabular.recipes import Recipe


class Entry(NamedTuple):
    recipe: Recipe
    fold: Fold
    key: tuple[int, ...]
    """With the fit's seed, it fixes the network's."""


def _shared(data: Data) -> Any:
    """Under joblib's Dask back end, a future, which each worker fetches once."""
    client = getattr(joblib.parallel.get_active_backend()[0], "client", None)
    if client is None:
        return data
    with warnings.catch_warnings():
        # Scattered data would be lost with its worker; the scheduler keeps a task.
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(partial(replace, data), key=f"deltaprop-data-{uuid.uuid4().hex}")


def _train(data: Any, job: Job, supervisor: Supervisor) -> Candidate | None:
    """If a cluster is down to one thread, joblib calls this here, and the future is still one."""
    return train_on_fold(data if isinstance(data, Data) else data.result(), job, supervisor)


@final
class Runner:
    def __init__(self, table: Encoded, seed: int) -> None:
        self.table, self.fit, self.samples, self.seed = table, table.fit, table.samples, seed
        places = list(table.encoder.dependent_indices.values())
        self._data = _shared(Data(table.samples, places, table.fit.objective))
        self.expected = 0
        """How many networks there will be in all. Until that is set, no progress is reported."""
        self._done: dict[int, float] = {}

    def share_of_time(self, share: float) -> float:
        """A deadline, after that share of the time that is left."""
        return time.time() + share * (self.fit.settings.deadline - time.time())

    def run(self, entries: list[Entry], deadline: float, needed: int = 0) -> list[Candidate | None]:
        """All but the first `needed` give up if the time is too short."""
        fit, jobs = self.fit, []
        for number, (recipe, fold, key) in enumerate(entries):
            net = recipe.architecture(fit.schema.encoder, fit.objective)
            require_room(net.sizes, 4 * 12, "training")
            seed = int(np.random.SeedSequence([self.seed, *key]).generate_state(1)[0])
            jobs.append(
                Job(recipe, net, fold, seed, fit.settings.engine, deadline, number >= needed)
            )
        self._done |= {job.seed: 0.0 for job in jobs}
        supervisor, candidates = Supervisor(self._report), []
        tasks = (joblib.delayed(_train)(self._data, job, supervisor) for job in jobs)
        lazy = joblib.parallel.get_active_backend()[0].supports_return_generator
        parallel = joblib.Parallel(
            fit.settings.workers,
            prefer="threads",
            batch_size=1,
            return_as="generator" if lazy else "list",
        )
        trained: Any = None
        try:
            for candidate, job in zip(trained := parallel(tasks), jobs, strict=True):
                self._report(job, 1.0)
                candidates.append(candidate)
        except BaseException as error:  # Ctrl-C reaches only the main thread.
            supervisor.cancel()
            if lazy and trained is not None:
                trained.throw(error)  # So joblib dismisses its workers, and raises it again.
            raise
        finally:
            supervisor.join()
        return candidates

    def _report(self, job: Job, done: float) -> None:
        self._done[job.seed] = done
        if self.expected:
            self.fit.report(min(sum(self._done.values()) / self.expected, 1.0))
