"""How much wider a forecast's interval is than that of a row within the training span."""

from typing import TYPE_CHECKING, final

import msgspec
import numpy as np
from scipy import special

from deltaprop.arrays import Array
from deltaprop.tabular.forecast.history import ratio
from deltaprop.tabular.forecast.replay import REPLAY_HORIZON, Fitted

if TYPE_CHECKING:
    from deltaprop.onnx.graph import Graph

DEGREES_OF_FREEDOM = 5
"""The drift is measured on a few stretches of time, so its quantiles are Student's."""
FIRST_STEP_GROWTH, MAX_WINDOWS_AHEAD = 0.1, 1e6
"""Even the next row has drifted a little, and the limit keeps an absurd date's interval finite."""
CALIBRATED_COVERAGE = 0.9
"""The replays' errors set the size of the intervals at this coverage, which is the default."""
GROWTH_POWERS = (0.5, 0.75, 1.0)
"""Errors grow as the root of the lead in a random walk, and in step with it on a smooth curve."""
OWN_DRIFT_SHARE = 0.5
"""A series may have been calm by chance, so its drift is blended with the typical one."""


@final
class Uncertainty(msgspec.Struct, frozen=True, eq=False):
    """The errors of one output. Each array has a row for each series, and first for a new one."""

    noise: Array
    """This factor turns the reach of an ordinary interval into that of the series' own noise."""
    drift: Array
    """This is the size of the error that being half a window ahead adds."""
    turns: Array
    """The slope may turn down and up by so much a window, since a trend may stop or has turned."""
    unknown_level: float = 0.0
    """This is the size of the error that comes from not knowing a new series' level."""
    power: float = 0.5

    def scaled(self, factor: float, unit: float) -> "Uncertainty":
        """Return intervals that are wider by the factor, for values of this unit."""
        drift, unknown = self.drift * factor * unit, float(self.unknown_level * unit)
        return Uncertainty(self.noise * factor, drift, self.turns * unit, unknown, self.power)

    def offsets(
        self, usual: Array, series: Array, windows: Array, exposure: Array, coverage: float
    ) -> Array:
        """Return how far the intervals reach below and above, given how far `usual` ones do.

        The rows are so many `windows` ahead. Noise and drift add in squares, and the interval also
        holds the noise around a series whose slope turns.
        """
        noise = usual * self.noise[series, None]
        drift = self.drift[series] * growth(windows) ** self.power
        added = np.hypot(drift, self.unknown_level * (series == 0)) * _student(coverage)
        turned = self.turns[series] * np.minimum(windows, 1 / REPLAY_HORIZON)[:, None] * exposure
        return np.asarray(np.maximum(np.hypot(noise, added[:, None] * exposure), noise + turned))

    def export(
        self,
        graph: "Graph",
        usual: list[str],
        series: str,
        windows: str,
        exposure: str,
        coverage: float,
    ) -> list[str]:
        def hypot(one: str, other: str) -> str:
            return graph("Sqrt", graph("Add", graph("Mul", one, one), graph("Mul", other, other)))

        doubled = graph("Mul", graph("Min", windows, MAX_WINDOWS_AHEAD), 2.0)
        grown = graph("Pow", graph("Add", doubled, FIRST_STEP_GROWTH), self.power)
        drift = graph("Mul", graph("Gather", self.drift, series), grown)
        added = hypot(drift, graph("Where", graph("Equal", series, 0), self.unknown_level, 0.0))
        added, offsets = graph("Mul", graph("Mul", added, _student(coverage)), exposure), []
        followed = graph("Mul", graph("Min", windows, 1 / REPLAY_HORIZON), exposure)
        for side, turns in zip(usual, self.turns.T, strict=True):
            noise = graph("Mul", side, graph("Gather", self.noise, series))
            turned = graph("Mul", graph("Gather", turns, series), followed)
            offsets.append(graph("Max", hypot(noise, added), graph("Add", noise, turned)))
        return offsets


def growth(windows: Array) -> Array:
    return np.asarray(FIRST_STEP_GROWTH + 2 * np.minimum(windows, MAX_WINDOWS_AHEAD))


def _student(coverage: float) -> float:
    return float(special.stdtrit(DEGREES_OF_FREEDOM, (1 + coverage) / 2))


def learn_uncertainty(fitted: Fitted, usual: Array, window: float) -> Uncertainty:
    """Size the intervals by the replays. `usual` is the reach of their rows' ordinary intervals."""
    (rows, leads, forecasts), noise = fitted.replay, fitted.noise
    replayed, windows = fitted.history.take(rows), leads / window
    series, errors = replayed.series, replayed.actual - forecasts
    normal = special.ndtri((1 + CALIBRATED_COVERAGE) / 2)
    replays = replayed.sums(replayed.weights)
    typical_reach = np.sqrt(np.where(replays > 0, replayed.means(usual**2), np.mean(usual**2)))
    factors = ratio(normal * noise, typical_reach)
    # A new series may be as far from its forecast as any two rows are from each other.
    unknown = float(np.sqrt(2 * np.var(replayed.actual)))

    def with_power(power: float) -> tuple[float, Uncertainty]:
        """Return the pinball loss of the intervals that grow at this power, and those intervals."""
        grown = growth(windows) ** power
        own = ratio(replayed.means(errors**2) - noise**2, replayed.means(grown**2)).clip(min=0)
        typical = np.median(ratio(own, noise**2)[replays > 0]) * noise**2
        drift = np.sqrt(OWN_DRIFT_SHARE * own + (1 - OWN_DRIFT_SHARE) * typical)
        reach = np.hypot(factors[series] * usual, normal * drift[series] * grown)
        needed = np.quantile(
            ratio(np.abs(errors), reach),
            CALIBRATED_COVERAGE,
            weights=replayed.weights,
            method="inverted_cdf",
        )
        misses = ratio(np.abs(errors) - needed * reach, noise[series])
        loss = np.maximum(CALIBRATED_COVERAGE * misses, (CALIBRATED_COVERAGE - 1) * misses).mean()
        scale = np.where(np.arange(len(noise)) == 0, 1.0, needed * factors)
        return float(loss), Uncertainty(
            scale, needed * drift, fitted.turns * window, unknown, power
        )

    return min(map(with_power, GROWTH_POWERS), key=lambda each: each[0])[1]
