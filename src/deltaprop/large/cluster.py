"""Trains on a Dask cluster: each lane trains on its own buckets, and their weights are averaged.

Every task is a pure function of its arguments, so Dask can repeat one whose worker has died.
"""

import warnings
from operator import getitem
from typing import Any

import numpy as np
import pyarrow as pa

from deltaprop.arrays import Array
from deltaprop.large.averaging import Averager
from deltaprop.large.order import Order, Progress
from deltaprop.large.rounds import Span, Timetable, Trainee
from deltaprop.tabular.assembly import HeldOut
from deltaprop.tabular.model import TableModel


def train_on_cluster(
    order: Order,
    client: Any,
    pieces: list[Any],
    lengths: list[int],
    lanes: int | None,
    progress: Progress,
) -> tuple[TableModel, HeldOut]:
    """`pieces` are delayed (table, y) pairs with these lengths. A lane is one worker's thread."""
    from dask.delayed import delayed

    client.wait_for_workers(1)
    threads = [
        address for address, count in sorted(client.nthreads().items()) for _ in range(count)
    ]
    timetable = order.timetable(lanes or len(threads))
    dealer, shared = timetable.dealer, delayed(order, traverse=False)
    starts = np.cumsum([0, *lengths[:-1]]).tolist()
    hands = [
        delayed(_dealt)(shared, delayed(timetable, traverse=False), piece, start)
        for piece, start in zip(pieces, starts, strict=True)
    ]
    *buckets, held = client.compute(
        [
            delayed(np.concatenate)([delayed(getitem)(hand, i) for hand in hands])
            for i in range(dealer.buckets + 1)
        ]
    )
    rounds = order.rounds(timetable, held.result())
    averagers = [Averager(timetable.momentum) for _ in rounds.trainees]

    def advance(number: int, span: Span) -> list[Trainee]:
        with warnings.catch_warnings():
            # Scattered weights would be lost with their worker; in the task, they are not.
            warnings.filterwarnings("ignore", "Sending large graph")
            futures = [
                client.submit(
                    _advanced,
                    timetable,
                    _Parcel(rounds.trainees),
                    buckets[timetable.bucket(number, lane)],
                    number,
                    lane,
                    span,
                    workers=[threads[lane % len(threads)]],
                    allow_other_workers=True,
                    pure=False,
                )
                for lane in range(dealer.lanes)
            ]
        results = client.gather(futures)
        return [
            averager.joined(rounds.trainees[member], [lane[member] for lane in results], span)
            for member, averager in enumerate(averagers)
        ]

    # The workers wait while this process judges, so it uses all its cores.
    return rounds.train(advance, order.deadline, progress, n_threads=None)


class _Parcel:
    """Keeps Dask from searching the contents for tasks."""

    def __init__(self, trainees: list[Trainee]) -> None:
        self.trainees = trainees


def _dealt(
    order: Order, timetable: Timetable, piece: tuple[pa.Table, Array], first_row: int
) -> list[Array]:
    return timetable.dealer.deal(order.samples(*piece), first_row)


def _advanced(
    timetable: Timetable, parcel: _Parcel, records: Array, number: int, lane: int, span: Span
) -> list[Trainee]:
    return [
        timetable.advanced(trainee, records, member, number, lane, span)
        for member, trainee in enumerate(parcel.trainees)
    ]
