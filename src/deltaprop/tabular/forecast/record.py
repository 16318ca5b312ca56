"""What a model keeps of its backtest, for a report to draw."""

from typing import final

import msgspec
import numpy as np

from deltaprop.arrays import Array
from deltaprop.columns.distribution import MIN_SHARED_ROWS

MAX_RECORDED_STRETCHES = 100
"""So many points are enough for a picture, and keep the model file small."""


@final
class Stretches(msgspec.Struct, frozen=True, eq=False):
    """Means over stretches of time, each of which has five rows or more, from all the series."""

    times: Array
    """This is the mean time of each stretch, in the column's units. Dates are in seconds."""
    means: dict[str, Array]
    """Each of these has the shape (stretches, outputs)."""

    def __post_init__(self) -> None:
        if any(
            each.ndim != 2 or each.shape[:1] != self.times.shape for each in self.means.values()
        ):
            raise ValueError("the backtest's means do not fit its times")

    @classmethod
    def of(cls, times: Array, weights: Array, **values: Array) -> "Stretches":
        """The times must be in rising order. Rows that share a time stay together."""
        least, starts = max(MIN_SHARED_ROWS + 1, len(times) // MAX_RECORDED_STRETCHES), [0]
        while starts[-1] + least <= len(times):
            starts.append(int(np.searchsorted(times, times[starts[-1] + least - 1], "right")))

        def means(each: Array) -> Array:
            sums = np.add.reduceat(each * weights[:, None], np.array(starts[:-1], int))
            return np.asarray(sums / np.add.reduceat(weights, np.array(starts[:-1], int))[:, None])

        return cls(means(times[:, None])[:, 0], {name: means(v) for name, v in values.items()})


@final
class BacktestRecord(msgspec.Struct, frozen=True, eq=False):
    """What a report can draw of a regression's backtest. With an exposure, the values are rates."""

    baseline: str
    """This names the naive forecast that did best, which the forward score is set beside."""
    history: Stretches
    """This has the mean `actual` value before the cut-off."""
    forward: Stretches
    """After it, this has `actual`, `forecast` and `baseline`, and the mean absolute `error` and
    `baseline_error`."""
