"""Trains networks on rows in memory, through joblib."""

import uuid
import warnings
from dataclasses import replace
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple, final

import joblib
import numpy as np

from deltaprop.memory import require_room
from deltaprop.tabular.features.folds import Fold
from deltaprop.tabular.features.table import EncodedTable
from deltaprop.tabular.members.early_stopping import Candidate
from deltaprop.tabular.members.fold_training import Data, Job, Supervisor, train_on_fold
from deltaprop.tabular.members.hyperparameters import Hyperparameters
from deltaprop.tabular.members.masking import Masking
from deltaprop.tabular.members.trainer import BYTES_PER_PARAMETER
from deltaprop.tabular.settings import Progress, Settings


class Stage(IntEnum):
    """What a network is trained for. The values only keep the networks' seeds apart."""

    ENSEMBLE = 0
    SCORING = 1000
    BACKTEST = 10**6
    UNSEEN_LEVELS = 10**7
    FEATURE_TRIAL = 10**8
    STUDENT = 10**9


class Entry(NamedTuple):
    hyperparameters: Hyperparameters
    fold: Fold
    key: tuple[int, ...]
    """The key and the fit's seed together fix the network's seed."""


def _shared(data: Data) -> Any:
    """Under joblib's Dask back end, return a future, which each worker fetches once."""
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
    """Trains networks on one table, as many at once as the settings allow."""

    def __init__(self, table: EncodedTable, settings: Settings, seed: int) -> None:
        self.table, self.settings, self.seed = table, settings, seed
        columns = list(table.encoder.dependent_indices.values())
        self.masking = Masking.of(table.encoder, table.samples.inputs)
        self._data = _shared(Data(table.samples, columns, table.objective, self.masking))
        self._done: dict[int, float] = {}
        self._report: Progress = lambda networks: None

    def report_to(self, progress: Progress, expected: int) -> None:
        """Report the progress, as a fraction of the number of networks that are `expected`."""
        if expected:
            self._report = lambda networks: progress(min(networks / expected, 1.0))

    def train(
        self, entries: list[Entry], deadline: float, needed: int = 0
    ) -> list[Candidate | None]:
        """All but the first `needed` networks give up if the time is too short."""
        engine, workers, jobs = self.settings.engine, self.settings.workers, []
        for number, (hyperparameters, fold, key) in enumerate(entries):
            net = hyperparameters.architecture(self.table.encoder, self.table.objective)
            require_room(net.sizes, BYTES_PER_PARAMETER, "training")
            seed = int(np.random.SeedSequence([self.seed, *key]).generate_state(1)[0])
            jobs.append(Job(hyperparameters, net, fold, seed, engine, deadline, number >= needed))
        supervisor, candidates = Supervisor(self._record), []
        tasks = (joblib.delayed(_train)(self._data, job, supervisor) for job in jobs)
        lazy = joblib.parallel.get_active_backend()[0].supports_return_generator
        return_as = "generator" if lazy else "list"
        parallel = joblib.Parallel(workers, prefer="threads", batch_size=1, return_as=return_as)
        trained: Any = None
        try:
            with supervisor:
                for candidate, job in zip(trained := parallel(tasks), jobs, strict=True):
                    self._record(job, 1.0)
                    candidates.append(candidate)
        except BaseException as error:
            if lazy and trained is not None:
                trained.throw(error)  # Then joblib dismisses its workers, and raises it again.
            raise
        finally:
            supervisor.join()
        return candidates

    def _record(self, job: Job, done: float) -> None:
        self._done[job.seed] = done
        self._report(sum(self._done.copy().values()))
