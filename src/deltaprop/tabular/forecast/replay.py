"""Replays the past from several cut-offs, to choose how each series is carried on.

This is evaluation on a rolling origin. It trains no network, so it is quick.
"""

from typing import NamedTuple, final

import msgspec
import numpy as np

from deltaprop.arrays import Array
from deltaprop.columns.distribution import MIN_SHARED_ROWS
from deltaprop.engines.threads import one_blas_thread
from deltaprop.tabular.forecast.components import Components
from deltaprop.tabular.forecast.decomposition import Decomposition, Form, decompose
from deltaprop.tabular.forecast.history import NEGLIGIBLE, History, ratio

FIRST_CUT_OFF, LAST_CUT_OFF = 0.65, 0.95
"""The cut-offs lie between these shares of the steps. Earlier ones would know too little."""
MAX_CUT_OFFS, MIN_CUT_OFFS, MAX_REPLAYED_ROWS = 10, 3, 500_000
"""Each cut-off takes a pass over the rows, so a large table gets fewer."""
REPLAY_HORIZON = 1 / 8
"""Each replay forecasts this share of the steps, which is about as far as people forecast."""
OWN_EVIDENCE_SHARE = 0.5
"""A series' own replays are few, so those of the other series count as much in its choice."""
CHOICE_TEMPERATURE = 0.03
"""A candidate whose error is larger by this share gets 1/e of the weight. A blend beats a pick."""
RELATIVE_ADVANTAGE = 0.03
"""Most positive quantities change by factors, so differences must err less by this share."""


@final
class Replay(NamedTuple):
    """The forecasts from all the cut-offs. A row is here once for each that forecast it."""

    rows: Array
    leads: Array
    forecasts: Array


@final
class Fitted(NamedTuple):
    history: History
    components: Components
    replay: Replay
    noise: Array
    """For each series, this is the standard deviation of what no forecast could know."""
    turns: Array
    """For each series, its slope may be less or greater by so much."""


def fit_components(history: History, forms: list[Form], now: float) -> Fitted:
    """Learn the forecast from the time `now` on, in the form that does best in the replays."""
    with one_blas_thread():
        tried = [(*_blended_replay(history, form), form) for form in forms]
        losses = [_loss(history, r) - RELATIVE_ADVANTAGE * f.relative for r, _, f in tried]
        (rows, leads, forecasts), shares, form = tried[int(np.argmin(losses))]
        whole = decompose(history, form)
        levels, slopes = whole.adjusted.candidates(now)
    noise = _noise(history, whole.residuals)
    level, slope = ((shares * each).sum(axis=1) for each in (levels, slopes))
    blended = whole.components(level, slope)
    # The trend may stop, or go on as it has lately.
    changes = np.column_stack([np.zeros(history.size), whole.adjusted.certain_slope()])
    turns = np.column_stack([slope - changes.min(axis=1), changes.max(axis=1) - slope]).clip(min=0)
    if (quantile := form.quantile) and len(rows):
        own = noise[history.series[rows]]
        shift = np.quantile(ratio(history.actual[rows] - forecasts, own), quantile)
        blended = msgspec.structs.replace(blended, level=blended.level + shift * noise)
    components, turns[0] = _with_new_series(blended, history), 0
    return Fitted(history, components, Replay(rows, leads, forecasts), noise, turns)


def _blended_replay(history: History, form: Form) -> tuple[Replay, Array]:
    """Return the replayed forecasts, and the shares in which each series blends the candidates."""
    replays = [_replay(history, form, cut) for cut in _cut_offs(history)]
    rows, leads, candidates = map(np.concatenate, zip(*replays, strict=True))
    shares = _shares(history, replays)
    return Replay(rows, leads, (candidates * shares[history.series[rows]]).sum(axis=1)), shares


def _loss(history: History, replay: Replay) -> float:
    """Average the logarithms of the series' errors, so that a small one counts as a large one."""
    replayed = history.take(replay.rows)
    errors = np.sqrt(replayed.means((replayed.actual - replay.forecasts) ** 2))
    return float(np.log(errors[replayed.series] + NEGLIGIBLE).sum() / max(len(replay.rows), 1))


def _cut_offs(history: History) -> list[int]:
    steps = len(history.grid)
    count = np.clip(MAX_REPLAYED_ROWS // len(history.times), MIN_CUT_OFFS, MAX_CUT_OFFS)
    cuts = np.linspace(FIRST_CUT_OFF, LAST_CUT_OFF, count) * steps
    return sorted({max(int(cut), 1) for cut in cuts})


def _replay(history: History, form: Form, cut: int) -> Replay:
    """Forecast the steps from `cut` on, with a column for each candidate."""
    past = history.between(0, cut)
    future = history.between(cut, cut + max(round(REPLAY_HORIZON * len(history.grid)), 1))
    known = np.flatnonzero(np.isin(future.series, past.series))
    series, times, signal = future.series[known], future.times[known], future.signal[known]
    decomposition, leads = decompose(past, form), times - past.times[-1]
    levels, slopes = decomposition.adjusted.candidates(past.times[-1])
    trends = levels[series] + slopes[series] * leads[:, None]
    # The seasons and the other columns are the same for every candidate.
    rest = _without_trend(decomposition).at(series, times, leads, signal)[:, None]
    forecasts = trends.clip(min=0) * rest if form.relative else trends + rest
    return Replay(len(past.times) + known, leads, forecasts)


def _without_trend(decomposition: Decomposition) -> Components:
    zeros = np.zeros(len(decomposition.centre))
    return decomposition.components(zeros + decomposition.relative, zeros)


def _shares(history: History, replays: list[Replay]) -> Array:
    """Return the share of each candidate in each series' forecast, by its errors in the replays."""
    losses = np.zeros((history.size, replays[0].forecasts.shape[1]))
    for rows, _, forecasts in replays:
        # The errors are averaged at each step, so that the noise of single events hides no trend.
        future = history.take(rows)
        cells = future.series * len(history.grid) + future.steps
        cells, places = np.unique(cells, return_inverse=True)
        totals, series = np.bincount(places, future.weights), cells // len(history.grid)
        for loss, forecast in zip(losses.T, forecasts.T, strict=True):
            errors = np.bincount(places, future.weights * (future.actual - forecast))
            loss += np.sqrt(np.bincount(series, errors**2 / totals, history.size))
    own = np.log(losses + NEGLIGIBLE) - np.log(losses.min(axis=1, keepdims=True) + NEGLIGIBLE)
    pooled = own.sum(axis=0) / max(np.count_nonzero(losses.any(axis=1)), 1)
    scores = OWN_EVIDENCE_SHARE * own + (1 - OWN_EVIDENCE_SHARE) * pooled
    shares = np.exp((scores.min(axis=1, keepdims=True) - scores) / CHOICE_TEMPERATURE)
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def _noise(history: History, residuals: Array) -> Array:
    """Measure the noise by the changes from one row of a series to its next."""
    order = np.argsort(history.series, kind="stable")
    changes = np.zeros(len(order))
    changes[order[1:]] = np.diff(residuals[order]) * (np.diff(history.series[order]) == 0)
    return np.asarray(np.sqrt(history.means(changes**2 / 2)))


def _with_new_series(components: Components, history: History) -> Components:
    """A series that is new or too short gets the networks' prediction, and the usual seasons."""
    known = np.bincount(history.series, minlength=history.size) >= MIN_SHARED_ROWS
    known[0] = False
    seasons = []
    for season in components.seasons:
        usual = ratio(season.loadings[known].sum(axis=0), known.sum())
        loadings = np.where(known[:, None], season.loadings, usual)
        seasons.append(msgspec.structs.replace(season, loadings=loadings))
    level, weight = components.level * known, np.where(known, components.weight, 1.0)
    return Components(components.relative, level, weight, components.slope * known, (*seasons,))
