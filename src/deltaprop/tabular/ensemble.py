"""Runs a plan: trains its members through joblib, and lets the recipes race where it says so."""

import math
import time
import uuid
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, final

import joblib
import numpy as np

from deltaprop import checks
from deltaprop.engines.threads import allowed_threads
from deltaprop.tabular.assembly import HeldOut, assemble
from deltaprop.tabular.blending import Panel, greedy_votes
from deltaprop.tabular.encoder import Encoder
from deltaprop.tabular.members import Data, Job, Supervisor, train_member
from deltaprop.tabular.model import TableModel
from deltaprop.tabular.plans import Plan
from deltaprop.tabular.target import Target


def workers_for(n_jobs: int | None) -> int:
    """By default, as many as a `joblib.parallel_config` offers, or else as the cores allow."""
    configured = int(joblib.effective_n_jobs(n_jobs))
    return configured if n_jobs or configured > 1 else allowed_threads()


def _shared(data: Data) -> Any:
    """Under joblib's Dask back end, a future, which each worker fetches once."""
    client = getattr(joblib.parallel.get_active_backend()[0], "client", None)
    if client is None:
        return data
    with warnings.catch_warnings():
        # Scattered data would be lost with its worker; the scheduler keeps a task.
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(partial(replace, data), key=f"deltaprop-data-{uuid.uuid4().hex}")


@final
@dataclass
class Ensemble:
    encoder: Encoder
    target: Target
    data: Data
    plan: Plan
    seed: int
    engine: str = "auto"
    n_jobs: int | None = None
    deadline: float = math.inf
    progress: Callable[[float], None] = lambda done: None
    """Told what fraction of the work is done. Any thread may call it."""
    _done: dict[int, float] = field(default_factory=dict)

    def train(self) -> tuple[TableModel, HeldOut]:
        plan, folds = self.plan, self.data.folds
        self._nets = [recipe.architecture(self.encoder, self.target) for recipe in plan.recipes]
        for net in self._nets:
            checks.memory(net.sizes, 4 * 12, "training")
        self._panels = [
            Panel(fold.held, self.data.samples.take(fold.held), {}, len(fold.train))
            for fold in folds
        ]
        # Assembling the model takes a while too: a little, and more with more to blend.
        outputs = sum(len(fold.held) for fold in folds) * (self.target.outputs + 1)
        self.deadline -= min(0.02 + 4e-7 * outputs, (self.deadline - time.time()) / 4)
        self._shared = _shared(self.data)
        self._run(plan.heats(len(folds)))
        if plan.finalists:
            votes = greedy_votes(self._judged(), len(plan.recipes), slice(None))
            self._run(plan.final(np.argsort(-votes, kind="stable").tolist(), len(folds)))
        trained = [
            fold.train for fold, panel in zip(folds, self._panels, strict=True) if panel.verdicts
        ]
        rows = int(np.count_nonzero(np.bincount(np.concatenate(trained))))
        return assemble(
            self.encoder, self.target, plan.recipes, self._judged(), rows, plan.equal, self.engine
        )

    def _judged(self) -> list[Panel]:
        return [panel for panel in self._panels if panel.verdicts]

    def _run(self, entries: list[tuple[int, int]]) -> None:
        """Train each (recipe, fold). A member's seed depends on these alone."""
        workers = workers_for(self.n_jobs)
        needed = 0 if self._judged() else workers
        jobs = [
            Job(
                self.plan.recipes[recipe],
                self._nets[recipe],
                fold,
                int(np.random.SeedSequence([self.seed, recipe, fold]).generate_state(1)[0]),
                self.engine,
                self.deadline,
                optional=number >= needed,
            )
            for number, (recipe, fold) in enumerate(entries)
        ]
        self._done |= {job.seed: 0.0 for job in jobs}
        supervisor = Supervisor(self._report)
        try:
            verdicts = joblib.Parallel(
                workers, prefer="threads", batch_size=1, return_as="generator"
            )(joblib.delayed(train_member)(self._shared, job, supervisor) for job in jobs)
            for verdict, job, (recipe, fold) in zip(verdicts, jobs, entries, strict=True):
                self._report(job, 1.0)
                if verdict:
                    self._panels[fold].verdicts[recipe] = verdict
        finally:
            supervisor.cancelled.set()  # Ctrl-C reaches only the main thread.

    def _report(self, job: Job, done: float) -> None:
        self._done[job.seed] = done
        self.progress(sum(self._done.values()) / self.plan.members(len(self.data.folds)))
