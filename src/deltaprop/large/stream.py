"""Trains from pieces, through buckets on this machine's disk."""

import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa

from deltaprop.arrays import Array
from deltaprop.large.buckets import DiskBuckets
from deltaprop.large.checkpoint import Checkpoint
from deltaprop.large.order import Order, Progress
from deltaprop.large.rounds import Span, Trainee
from deltaprop.tabular.assembly import HeldOut
from deltaprop.tabular.model import TableModel


def train_streamed(
    order: Order,
    pieces: Iterable[tuple[pa.Table, Array]],
    checkpoint: Checkpoint | None,
    threads: int,
    progress: Progress,
) -> tuple[TableModel, HeldOut]:
    timetable = order.timetable(lanes=1)
    # The file has no name, so not even a kill leaves it behind.
    with (
        tempfile.TemporaryFile(dir=checkpoint and checkpoint.folder) as file,
        ThreadPoolExecutor(threads) as pool,
    ):
        buckets, held, dealt = DiskBuckets(timetable.dealer, file), [], 0
        for table, y in pieces:
            *shares, held_share = timetable.dealer.deal(order.samples(table, y), dealt)
            dealt += len(y)
            if dealt > order.rows:
                break
            try:
                buckets.append(shares)
            except OSError as error:
                folder = checkpoint.folder if checkpoint else tempfile.gettempdir()
                size = order.rows * timetable.dealer.width * 4 / 1e9
                raise OSError(
                    error.errno,
                    (
                        f"{error.strerror}. Streaming needs {size:.1f} GB there; TMPDIR or the "
                        "checkpoint folder moves it"
                    ),
                    str(folder),
                ) from None
            held.append(held_share)
        if dealt != order.rows:
            raise ValueError("The data changed while it was being read.")
        rounds = order.rounds(timetable, np.concatenate(held))
        if checkpoint:
            checkpoint.restore(rounds)

        def advance(number: int, span: Span) -> list[Trainee]:
            records = buckets.load(timetable.bucket(number))
            return list(
                pool.map(
                    lambda member: timetable.advanced(
                        rounds.trainees[member], records, member, number, 0, span
                    ),
                    range(order.members),
                )
            )

        def after(done: float) -> None:
            if checkpoint:
                checkpoint.save_if_due(rounds)
            progress(done)

        return rounds.train(advance, order.deadline, after)
