"""The seasons of a day, a week and a year: which of them a table can show, and their profiles."""

from typing import TYPE_CHECKING, Annotated, NamedTuple, final

import msgspec
import numpy as np

from deltaprop.arrays import Array
from deltaprop.columns.date import CYCLES, DAY
from deltaprop.columns.distribution import MIN_SHARED_ROWS
from deltaprop.tabular.forecast.history import MAX_CELLS_PER_ROW, History, ratio

if TYPE_CHECKING:
    from deltaprop.onnx.graph import Graph

MAX_PHASES = {"time of day": 96, "day of week": 168, "day of year": 365}
"""A day is cut into quarters of an hour at most, a week into hours, and a year into days."""
MIN_CYCLES_SEEN = 1.25
"""Only the part of a cycle that was seen twice can tell a season from a trend."""
SMOOTHING_WIDTHS = (1 / 24, 0)
"""A profile is built from broad waves to sharp peaks. Each width is a share of the cycle."""
SEASON_MEMORY_CYCLES, SEASON_MEMORY_SHARE = 3, 0.25
"""Seasons change, so a row's weight halves in so many cycles, or in this share of a longer span."""
MAX_PROFILES = 8
"""The series mix so many shared profiles, so each keeps few numbers however long the cycle is."""


@final
class Cycle(NamedTuple):
    """A period that is cut into equal phases, the first of which begins at `start`."""

    name: str
    period: float
    phases: int
    start: float

    def ticks(self, times: Array) -> Array:
        """Count the phases that have passed since the start."""
        return np.asarray(np.floor((times - self.start) / (self.period / self.phases)))

    def phase(self, times: Array) -> Array:
        return (self.ticks(times) % self.phases).astype(int)


def cycles_of(times: Array) -> list[Cycle]:
    """Return the cycles that these dates are close enough together to follow, shortest first."""
    distinct, cycles = np.unique(times), []
    gap = float(np.median(np.diff(distinct)))
    for name, period in CYCLES.items():
        if (phases := min(round(period / gap), MAX_PHASES[name])) < 2:
            continue
        if name == "day of week":  # No phase should straddle two days.
            phases = 7 * max(phases // 7, 1)
        # Months differ in length, so the phases are placed with the usual date in their middle.
        width = period / phases
        middle = np.angle(np.exp(2j * np.pi * (distinct / width % 1)).mean()) / (2 * np.pi)
        start = round(float(middle) - 0.5, 1) * width if gap > min(width, DAY) / 2 else 0.0
        cycles.append(Cycle(name, period, phases, start))
    return cycles


@final
class Season(msgspec.Struct, frozen=True, eq=False):
    """What one cycle adds to each series, as a difference or as a share."""

    name: str
    period: Annotated[float, msgspec.Meta(gt=0)]
    start: float
    profiles: Array
    """These are shared by all the series, and have the shape (phases, profiles)."""
    loadings: Array
    """These say how much of each profile a series has, and have the shape (series, profiles)."""

    def __post_init__(self) -> None:
        shapes = self.profiles.shape, self.loadings.shape
        if {len(shape) for shape in shapes} != {2} or shapes[0][1] != shapes[1][1]:
            raise ValueError("a season's loadings do not fit its profiles")
        if not self.profiles.size:
            raise ValueError("a season has no profile")

    @classmethod
    def of(cls, cycle: Cycle, table: Array) -> "Season":
        """Keep the main profiles of a table with a row for each series and a column a phase."""
        shapes = ratio(table, np.abs(table).max(axis=1, keepdims=True))
        profiles = np.linalg.svd(shapes, full_matrices=False)[2][:MAX_PROFILES].T.copy()
        return cls(cycle.name, cycle.period, cycle.start, profiles, table @ profiles)

    def at(self, series: Array, times: Array) -> Array:
        phases = Cycle(self.name, self.period, len(self.profiles), self.start).phase(times)
        return np.asarray(np.einsum("rp,rp->r", self.loadings[series], self.profiles[phases]))

    def export(self, graph: "Graph", series: str, times: str) -> str:
        count = float(len(self.profiles))
        ticks = graph("Floor", graph("Div", graph("Sub", times, self.start), self.period / count))
        phases = graph.cast(graph("Mod", ticks, count, fmod=1), np.int64)
        terms = graph("Gather", self.loadings, series), graph("Gather", self.profiles, phases)
        return graph("ReduceSum", graph("Mul", *terms), [2], keepdims=0)


def seasonal_table(history: History, cycle: Cycle, values: Array, weights: Array) -> Array:
    """Return the mean value of each series in each phase, as far as it repeats between cycles.

    What all the series share is found first, and then what each adds to that. The values must be
    on one scale, and about 0 on average.
    """
    turns, phases = np.divmod(cycle.ticks(history.times).astype(np.int64), cycle.phases)
    memory = max(SEASON_MEMORY_CYCLES * cycle.period, SEASON_MEMORY_SHARE * np.ptp(history.grid))
    weights = weights * np.exp2((history.times - history.times[-1]) / memory)
    # Where most series lack most phases, they have only the season that they share.
    size = history.size if history.size * cycle.phases <= MAX_CELLS_PER_ROW * len(values) else 1
    cells = ((turns % 2) * size + history.series % size) * cycle.phases + phases
    sums, totals, counts = (
        np.bincount(cells, each, 2 * size * cycle.phases).reshape(2, size, -1)
        for each in (values * weights, weights, None)
    )
    table = np.zeros((size, cycle.phases))
    for shared in (True, False)[: 1 + (size > 2)]:
        for reach in dict.fromkeys(round(width * cycle.phases) for width in SMOOTHING_WIDTHS):
            parts = [sums - totals * table, totals, counts]
            parts = [each.sum(axis=1, keepdims=True) for each in parts] if shared else parts
            table += _repeating_part(*(_smoothed(each, reach) for each in parts))
    return np.asarray(table - ratio((table * totals).sum((0, 2)), totals.sum((0, 2)))[:, None])


def _smoothed(values: Array, reach: int) -> Array:
    """Add to each phase its neighbours on either side, around the cycle."""
    if not reach:
        return values
    around = np.concatenate([values[..., -reach - 1 :], values, values[..., :reach]], axis=-1)
    running = around.cumsum(axis=-1)
    return np.asarray(running[..., 2 * reach + 1 :] - running[..., : values.shape[-1]])


def _repeating_part(sums: Array, totals: Array, counts: Array) -> Array:
    """Shrink the means by their reliability. The first axis has the even and the odd cycles.

    The correlation between those halves gives the reliability of the whole, by the formula of
    Spearman and Brown. So a bend that happened once is not taken for a season.
    """
    halves, both = ratio(sums, totals), ratio(totals[0] * totals[1], totals.sum(axis=0))
    agreement = ratio((both * halves[0] * halves[1]).sum(), (both * halves**2).sum() / 2).clip(0, 1)
    means = ratio(sums.sum(axis=0), totals.sum(axis=0)) * (counts.sum(axis=0) >= MIN_SHARED_ROWS)
    return np.asarray(means * 2 * agreement / (1 + agreement))
