"""Trains on a Dask cluster: each lane trains on its own buckets, and their weights are averaged.

A lane is one worker's thread. Every task is a pure function of its arguments, so Dask can repeat
one whose worker has died.
"""

import math
import warnings
from functools import partial
from operator import call
from typing import Any, final

import numpy as np

from deltaprop.arrays import Array
from deltaprop.maths.monotone import Bounds
from deltaprop.tabular.data.source import TrainingData
from deltaprop.tabular.members.learner import RowSource, Span, train
from deltaprop.tabular.outofcore.averaging import Averager
from deltaprop.tabular.outofcore.buckets import Scatterer
from deltaprop.tabular.outofcore.rounds import Learners, Rounds
from deltaprop.tabular.settings import Progress, Settings
from deltaprop.training.loop import State

SHARES_PER_BUCKET = 16
"""A bucket that is filled from so many places in the data is a fair sample of it."""


def worker_threads(client: Any) -> list[str]:
    """Return each worker's address, once for each of its threads."""
    client.wait_for_workers(1)
    return [address for address, count in sorted(client.nthreads().items()) for _ in range(count)]


def train_on_cluster(
    data: TrainingData,
    threads: list[str],
    scatterer: Scatterer,
    settings: Settings,
    progress: Progress,
) -> Learners:
    from dask.delayed import delayed

    client, layout, lengths = data.client, scatterer.layout, scatterer.schema.lengths
    scatter, starts = delayed(scatterer, traverse=False), np.cumsum([0, *lengths[:-1]]).tolist()
    shares: list[list[Any]] = [[] for _ in range(layout.buckets + 1)]
    bucket = 0
    for piece, start, rows in zip(data.delayed, starts, lengths, strict=True):
        # Giving each bucket a share of each partition would take tasks in the square of the data.
        wanted = math.ceil(SHARES_PER_BUCKET * layout.buckets * rows / layout.rows)
        count = min(wanted, layout.buckets)
        first = bucket if count < layout.buckets else 0
        *trained, held = delayed(call, nout=count + 1)(scatter, piece, start, count)
        for number, share in enumerate(trained, first):
            shares[number % layout.buckets].append(share)
        shares[-1].append(held)
        bucket += count
    *buckets, held = client.compute([delayed(np.concatenate)(each) for each in shares])
    data.delayed.clear()  # The workers need not hold them beside the buckets.
    # The workers wait while this process monitors, so it uses all its cores.
    learners = Learners(scatterer, settings, held.result(), threads=None)
    source = _ClusterRows(learners.rounds, client, buckets, threads)
    for done in train(learners.each, source, learners.engine, settings.deadline):
        progress(done)
    return learners


@final
class _ClusterRows(RowSource):
    def __init__(self, rounds: Rounds, client: Any, buckets: list[Any], threads: list[str]) -> None:
        self._rounds, self._client, self._buckets, self._threads = rounds, client, buckets, threads
        self._averagers = [Averager(rounds.momentum) for _ in range(rounds.members)]
        self.runs = rounds.count

    def advance(self, states: list[State], run: int, span: Span) -> list[State]:
        with warnings.catch_warnings():
            # Scattered weights would be lost with their worker; in the task, they are not.
            warnings.filterwarnings("ignore", "Sending large graph")
            futures = [
                self._client.submit(
                    # Within a partial, Dask does not search the states for tasks.
                    partial(_advanced, self._rounds, states, run, lane, span),
                    self._buckets[self._rounds.bucket(run, lane)],
                    workers=[self._threads[lane % len(self._threads)]],
                    allow_other_workers=True,
                    pure=False,
                )
                for lane in range(self._rounds.layout.lanes)
            ]
        by_lane = self._client.gather(futures)
        states = [
            averager.joined(states[member], [lane[member] for lane in by_lane], span)
            for member, averager in enumerate(self._averagers)
        ]
        if self._rounds.net.directions:  # Momentum can carry the mean beyond the lanes' bounds.
            for state in states:
                Bounds(self._rounds.net).project(state.parameters)
        return states


def _advanced(
    rounds: Rounds, states: list[State], run: int, lane: int, span: Span, records: Array
) -> list[State]:
    return [rounds.advanced(state, records, i, run, lane, span) for i, state in enumerate(states)]
