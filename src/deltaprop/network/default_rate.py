"""How a `Network` finds a rate if it is given none."""

import zlib
from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from deltaprop.arrays import Array
from deltaprop.engines.interface import Engine, Samples
from deltaprop.maths import backprop
from deltaprop.maths.layers import Architecture, Parameters
from deltaprop.training.diagnosis import is_dead, some_rows
from deltaprop.training.loop import Loop, LoopSettings, Outcome, State

if TYPE_CHECKING:
    from deltaprop.network.network import Network

USUAL_RATE = 0.01
RATES = [USUAL_RATE] + [float(f"{digit}e-{power}") for power in range(3, 13) for digit in (3, 1)]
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
        network._default_rates = {key: _tried_rate(engine, network._state, samples, settings)}
    return network._default_rates[key]


def _tried_rate(engine: Engine, start: State, samples: Samples, settings: LoopSettings) -> float:
    """The usual one suits numbers near 1. With larger ones, short trials on copies choose.

    Where the start itself is the trouble, it wakes the dead units of `start`.
    """
    some, parameters = some_rows(samples), start.parameters
    rows = len(some.targets)

    def loss_at(rate: float) -> float:
        # Units die of an unlucky order of samples, so a trial shuffles as the fit is going to.
        state = State(deepcopy(parameters), deepcopy(start.random), np.arange(rows))
        batch = min(settings.batch_size, rows)
        epochs = min(-(-TRIAL_ROWS * min(batch, 10) // rows), 100)
        trial = replace(at_rate(settings, rate), epochs=epochs, batch_size=batch)
        outcome = Loop(engine, state, some, trial).train()
        if outcome is Outcome.DIVERGED or is_dead(engine, state.parameters, some):
            return np.inf
        # The worst of the late losses counts, because a fit whose loss jumps may end on a jump.
        final, _, _ = engine.loss_and_gradient(state.parameters, some, 0.0)
        return max(*state.history.loss[-max(epochs // 4, 1) :], final)

    values = (samples.inputs, samples.targets) if samples.targets.ndim == 2 else (samples.inputs,)
    large = max(np.abs(each).max() for each in values) > 4
    woken = _woken(engine.architecture, parameters, some.inputs)
    if woken and (large or loss_at(USUAL_RATE) == np.inf):
        parameters.assign(woken)
    if not large:
        return USUAL_RATE
    # A rate just under one that failed may fail too, on other rows or later on.
    losses, above = dict[float, float](), loss_at(3 * USUAL_RATE)
    for rate in RATES:
        loss = loss_at(rate)
        if np.isfinite([above, loss]).all():
            losses[rate] = loss
        above, last = loss, list(losses.values())[-4:]
        if len(last) == 4 and last == sorted(last):
            break  # From here on it only learns less.
    best = min(losses, key=losses.__getitem__, default=USUAL_RATE)
    return USUAL_RATE if losses.get(USUAL_RATE, np.inf) <= 1.5 * losses.get(best, 0) else best


def _woken(net: Architecture, parameters: Parameters, inputs: Array) -> Parameters | None:
    """A copy in which each ReLU that no row turns on has a bias that lets half of them do so.

    Biases start at 0, so with inputs of one sign, half of the units may never get a gradient.
    It is None if no unit is dead, or if the biases show that the network has been trained or set.
    """
    if any(b.any() for b in parameters.biases):
        return None
    woken = parameters.copy()
    for layer, h in enumerate(net.activations[:-1]):
        if str(h) == "relu":
            z = backprop.forward(net, woken, inputs)[0][layer]
            dead = z.max(axis=0) <= 0
            woken.biases[layer][dead] = -np.median(z[:, dead], axis=0)
    return woken if any(b.any() for b in woken.biases) else None
