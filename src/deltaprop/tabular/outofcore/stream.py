"""Trains from pieces, through buckets on this machine's disk."""

import tempfile
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import final

import numpy as np

from deltaprop.arrays import Array
from deltaprop.errors import InputError
from deltaprop.tabular.data.source import TrainingData
from deltaprop.tabular.members.fold_training import Supervisor
from deltaprop.tabular.members.learner import RowSource, Span, train
from deltaprop.tabular.outofcore.buckets import DiskBuckets, Scatterer
from deltaprop.tabular.outofcore.checkpoint import Checkpoint
from deltaprop.tabular.outofcore.rounds import Learners, Rounds
from deltaprop.tabular.settings import Progress, Settings
from deltaprop.training.loop import State


def train_streamed(
    data: TrainingData,
    checkpoint: Checkpoint | None,
    scatterer: Scatterer,
    settings: Settings,
    progress: Progress,
) -> Learners:
    folder = str(checkpoint.folder) if checkpoint else tempfile.gettempdir()
    # The file has no name, so not even a kill leaves it behind.
    with tempfile.TemporaryFile(dir=folder) as file, ThreadPoolExecutor(settings.workers) as pool:
        buckets = DiskBuckets(scatterer.layout, file, len(scatterer.schema.lengths))
        learners = Learners(scatterer, settings, _fill(buckets, scatterer, data, folder), threads=1)
        source = _DiskRows(rounds := learners.rounds, buckets, pool)
        first = checkpoint.restore(learners.each) if checkpoint else 0
        runs = train(learners.each, source, learners.engine, settings.deadline, first)
        for finished, done in enumerate(runs, first + 1):
            if checkpoint:
                checkpoint.save_if_due(rounds, learners.each, finished)
            progress(done)
    return learners


def _fill(buckets: DiskBuckets, scatterer: Scatterer, data: TrainingData, folder: str) -> Array:
    """Scatter all the data into the buckets, and return the held-out records."""
    held, rows, layout = [], 0, scatterer.layout
    for piece in data.pieces():
        *shares, held_share = scatterer(piece, rows)
        if (rows := rows + sum(map(len, shares)) + len(held_share)) > layout.rows:
            break
        try:
            buckets.append(shares)
        except OSError as error:
            size = layout.rows * layout.width * 4 / 1e9
            cure = (
                f"Streaming needs {size:.1f} GB there. To use another disk, set TMPDIR or give a "
                "checkpoint folder on that disk"
            )
            raise OSError(error.errno, f"{error.strerror}. {cure}", folder) from None
        held.append(held_share)
    if rows != layout.rows:
        raise InputError("The data changed while it was being read.")
    return np.concatenate(held)


@final
class _DiskRows(RowSource):
    def __init__(self, rounds: Rounds, buckets: DiskBuckets, pool: Executor) -> None:
        self._rounds, self._pool, self.runs = rounds, pool, rounds.count
        self._buckets = buckets

    def advance(self, states: list[State], run: int, span: Span) -> list[State]:
        records = self._buckets.load(self._rounds.bucket(run))

        def advanced(member: int) -> State:
            state, poll = states[member], supervisor.poll
            return self._rounds.advanced(state, records, member, run, 0, span, poll)

        with Supervisor() as supervisor:
            return list(self._pool.map(advanced, range(len(states))))
