"""How a `Network` finds a rate if it is given none."""

import zlib
from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from deltaprop.engines.interface import Engine, Samples
from deltaprop.maths.layers import Parameters
from deltaprop.training.diagnosis import is_dead, some_rows
from deltaprop.training.loop import Loop, LoopSettings, Outcome, State

if TYPE_CHECKING:
    from deltaprop.network.network import Network

USUAL_RATE = 0.01
LOWER = [float(f"{digit}e-{power}") for power in range(3, 13) for digit in (3, 1)]
TRIAL_ROWS = 5000


def at_rate(settings: LoopSettings, rate: float) -> LoopSettings:
    schedule: Any = settings.schedule
    return replace(settings, schedule=replace(schedule, rate=rate))


def default_rate(
    network: "Network", engine: Engine, samples: Samples, settings: LoopSettings
) -> float:
    """It is remembered, so that two short fits equal one long one."""
    data = [
        zlib.crc32(np.ascontiguousarray(each[:1000]).data)
        for each in (samples.inputs, samples.targets)
    ]
    key = (*data, settings.optimizer, settings.batch_size, repr(settings.schedule))
    if key not in network._default_rates:
        network._default_rates = {
            key: _tried_rate(engine, network._parameters(), samples, settings)
        }
    return network._default_rates[key]


def _tried_rate(
    engine: Engine, parameters: Parameters, samples: Samples, settings: LoopSettings
) -> float:
    """The usual one suits numbers near 1. With larger ones, short trials on copies choose."""
    values = (samples.inputs, samples.targets) if samples.targets.ndim == 2 else (samples.inputs,)
    if max(np.abs(each).max() for each in values) <= 4:
        return USUAL_RATE
    some = some_rows(samples)
    rows = len(some.targets)

    def loss_at(rate: float) -> float:
        state = State(deepcopy(parameters), np.random.RandomState(0), np.arange(rows))
        batch = min(settings.batch_size, rows)
        epochs = min(-(-TRIAL_ROWS * min(batch, 10) // rows), 100)
        trial = replace(at_rate(settings, rate), epochs=epochs, batch_size=batch)
        outcome = Loop(engine, state, some, trial).train()
        if outcome is Outcome.DIVERGED or is_dead(engine, state.parameters, some):
            return np.inf
        return float(np.mean(state.history.loss[-max(epochs // 4, 1) :]))

    losses = [loss_at(USUAL_RATE)]
    for rate in LOWER:
        losses.append(loss_at(rate))
        if len(losses) > 4 and losses[-4] < losses[-3] < losses[-2] < losses[-1] < np.inf:
            break  # From here on it only learns less.
    # A rate just under one that failed may fail too, with another shuffle or later on.
    safe = [i for i in range(1, len(losses)) if np.isfinite(losses[i - 1 : i + 1]).all()]
    best = min(safe, key=losses.__getitem__, default=0)
    return USUAL_RATE if losses[0] <= 1.5 * losses[best] else LOWER[best - 1]
