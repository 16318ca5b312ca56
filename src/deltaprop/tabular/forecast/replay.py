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
from deltaprop.tabular.forecast.seasons import MIN_CYCLES_SEEN
from deltaprop.tabular.forecast.trend import Panel

FIRST_CUT_OFF, LAST_CUT_OFF = 0.65, 0.95
"""The cut-offs lie between these shares of the steps. Earlier ones would know too little."""
MAX_CUT_OFFS, MIN_CUT_OFFS, MAX_REPLAYED_ROWS = 10, 3, 300_000
"""Each cut-off takes a pass over the rows, so a large table gets fewer."""
REPLAY_HORIZON = 1 / 8
"""Each replay forecasts this share of the steps, which is about as far as people forecast."""
OWN_EVIDENCE_SHARE = 0.3
"""A series' own replays are few, so those of the other series count for more in its choice."""
CHOICE_TEMPERATURE = 0.03
"""A candidate whose error is larger by this share gets 1/e of the weight. A blend beats a pick."""
STEEPER_TREND = 1.5
"""Growth that compounds outruns a line, so an interval allows for this multiple of the slope."""
MIN_SEASON_EFFECT = 0.002
"""A season that moves no series by this share of the target's scale is not worth storing."""
UNSEEN_SEASON_WIDTH = 1 / 16
"""Smoothing over this share of a year keeps a season's slope, and little of the noise."""
LUCK = 0.8
"""An error below this share of the noise is luck, as in a run of zeros, and earns no credit."""
RELATIVE_ADVANTAGE = 0.02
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
    form: Form
    components: Components
    replay: Replay
    noise: Array
    """For each series, this is the standard deviation of what no forecast could know."""
    turns: Array
    """For each series, its slope may be less or greater by so much."""


def fit_components(history: History, forms: list[Form], now: float) -> Fitted:
    """Learn the forecast from the time `now` on, in the form that does best in the replays."""
    with one_blas_thread():
        trials = [_trial(history, form) for form in forms]
        form, whole, noise, shares, replay, _ = min(trials, key=lambda trial: trial.loss)
        levels, slopes = whole.adjusted.candidates(now)
    level, slope = ((shares * each).sum(axis=1) for each in (levels, slopes))
    blended = whole.components(level, slope, form.is_amount)
    if form.quantile and len(replay.rows):
        errors = history.actual[replay.rows] - replay.forecasts
        shift = np.quantile(ratio(errors, noise[history.series[replay.rows]]), form.quantile)
        blended = msgspec.structs.replace(blended, level=blended.level + shift * noise)
    turns = _turns(whole.adjusted, form, slope)
    return Fitted(history, form, _with_new_series(blended, history), replay, noise, turns)


class _Trial(NamedTuple):
    form: Form
    whole: Decomposition
    noise: Array
    shares: Array
    """Each series blends the candidates in these shares."""
    replay: Replay
    loss: float


def _trial(history: History, form: Form) -> _Trial:
    whole = decompose(history, form)
    noise = _noise(history, whole.residuals)
    replays = [_replay(history, form, cut) for cut in _cut_offs(history)]
    rows, leads, candidates = map(np.concatenate, zip(*replays, strict=True))
    shares, replayed = _shares(history, replays, noise), history.take(rows)
    forecasts = (candidates * shares[replayed.series]).sum(axis=1)
    # In logarithms, a small series counts as much as a large one.
    errors = np.sqrt(replayed.means((replayed.actual - forecasts) ** 2))
    logs = np.log(np.maximum(errors, LUCK * noise) + NEGLIGIBLE)[replayed.series]
    loss = logs.sum() / max(len(rows), 1) - RELATIVE_ADVANTAGE * form.relative
    return _Trial(form, whole, noise, shares, Replay(rows, leads, forecasts), float(loss))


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
    forecasts = decomposition.restored(trends, series, times, signal)
    return Replay(len(past.times) + known, leads, forecasts)


def _shares(history: History, replays: list[Replay], noise: Array) -> Array:
    """Return the share of each candidate in each series' forecast, by its errors in the replays."""
    losses = np.zeros((history.size, replays[0].forecasts.shape[1]))
    least = np.zeros(history.size)
    for rows, _, forecasts in replays:
        # The errors are averaged at each step, so that the noise of single events hides no trend.
        future = history.take(rows)
        cells = future.series * len(history.grid) + future.steps
        cells, places = np.unique(cells, return_inverse=True)
        totals, series = np.bincount(places, future.weights), cells // len(history.grid)
        least += LUCK * noise * np.sqrt(np.bincount(series, minlength=history.size))
        for loss, forecast in zip(losses.T, forecasts.T, strict=True):
            errors = np.bincount(places, future.weights * (future.actual - forecast))
            loss += np.sqrt(np.bincount(series, errors**2 / totals, history.size))
    losses = np.maximum(losses, least[:, None])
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


def _turns(adjusted: Panel, form: Form, slope: Array) -> Array:
    """Return how much less and how much greater each series' slope may turn out to be.

    A trend may stop, steepen, or go on as it has lately. Before the year has been seen to repeat,
    any rise or fall so far may be a season, and come again.
    """
    possible = [0 * slope, STEEPER_TREND * slope, adjusted.certain_slope()]
    for year in (cycle.period for cycle in form.cycles if cycle.name == "day of year"):
        if np.ptp(adjusted.grid) < MIN_CYCLES_SEEN * year:
            seen = adjusted.smoothed(UNSEEN_SEASON_WIDTH * year)[1] * (adjusted.weights > 0)
            possible += [STEEPER_TREND * seen.min(axis=1), STEEPER_TREND * seen.max(axis=1)]
    turns = np.column_stack([slope - np.min(possible, axis=0), np.max(possible, axis=0) - slope])
    turns[0] = 0
    return turns.clip(min=0)


def _with_new_series(components: Components, history: History) -> Components:
    """A series that is new or too short gets the networks' prediction, and the usual seasons."""
    known = np.bincount(history.series, minlength=history.size) >= MIN_SHARED_ROWS
    known[0] = False
    seasons, size = [], np.abs(history.actual).mean() if components.relative else 1
    for season in components.seasons:
        usual = ratio(season.loadings[known].sum(axis=0), known.sum())
        loadings = np.where(known[:, None], season.loadings, usual)
        effects = np.einsum("sp,tp->st", loadings, season.profiles)
        if size * np.sqrt(np.square(effects).mean(axis=1)).max() > MIN_SEASON_EFFECT:
            seasons.append(msgspec.structs.replace(season, loadings=loadings))
    return msgspec.structs.replace(
        components,
        level=components.level * known,
        weight=np.where(known, components.weight, 1.0),
        slope=components.slope * known,
        seasons=tuple(seasons),
    )
