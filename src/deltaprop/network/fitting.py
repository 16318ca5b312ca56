"""How a `Network` trains, and what it says if that goes wrong."""

from typing import TYPE_CHECKING, Any

import numpy as np

from deltaprop.engines.interface import Engine, Samples
from deltaprop.errors import DivergenceError, warn
from deltaprop.maths import backprop
from deltaprop.maths.layers import Architecture, Parameters
from deltaprop.network.default_rate import at_rate, default_rate
from deltaprop.training import callbacks
from deltaprop.training.diagnosis import is_dead, some_rows
from deltaprop.training.history import History
from deltaprop.training.loop import Loop, LoopSettings, Outcome
from deltaprop.training.stopping import Validation

if TYPE_CHECKING:
    from deltaprop.network.network import Network

RATE_CURE = "Lower the rate, or scale the inputs and targets to about 1."
EXPLOSION = 100
"""A loss that has grown by this factor is on its way to overflow."""


def fit(
    network: "Network",
    engine: Engine,
    samples: Samples,
    held: Samples | None,
    settings: LoopSettings,
    rate: float | None,
    callback: callbacks.Callback | None,
) -> History:
    state, rows = network._state, len(samples.targets)
    state.parameters, state.history = network._parameters(), History()
    if len(state.order) != rows or not settings.shuffle:
        state.order = np.arange(rows)
    network.engine_, network.rate_ = (
        engine.name,
        rate or default_rate(network, engine, samples, settings),
    )

    def take_up_edits() -> None:
        state.parameters = network._parameters()

    some = some_rows(samples)
    was_dead = is_dead(engine, state.parameters, some)
    first_loss = _mean_loss(engine.architecture, state.parameters, some)
    watcher = None
    if callback is not None:
        watcher = callbacks.watcher_for(callback, network, state, samples, take_up_edits)
    validation = held and _validation(engine.architecture, held)
    settings = at_rate(settings, network.rate_)
    try:
        outcome = Loop(
            engine, state, samples, settings, validation=validation, watcher=watcher
        ).train()
    finally:
        callbacks.close(callback)
    if outcome is Outcome.DIVERGED:
        state.moments = []
        raise DivergenceError(
            f"Training diverged in epoch {len(state.history) + 1} at rate={network.rate_:g}. "
            f"The weights are those from before that epoch. {RATE_CURE}"
        )
    last_loss = _mean_loss(engine.architecture, state.parameters, some)
    if is_dead(engine, state.parameters, some):
        schedule: Any = settings.schedule
        message = _death_message(network.rate_, schedule.weight_decay, was_dead)
        # What the user chose is followed. Only a rate that we chose, and that killed, is an error.
        if rate is None and outcome is Outcome.FINISHED and not (was_dead or schedule.weight_decay):
            raise DivergenceError(message)
        warn(message)
    elif last_loss > EXPLOSION * first_loss and network.score(some.inputs, some.targets) < 0.5:
        warn(
            f"The loss rose from {first_loss:.3g} to {last_loss:.3g} at rate={network.rate_:g}. "
            f"{RATE_CURE}"
        )
    return state.history


def _death_message(rate: float, weight_decay: float, was_dead: bool) -> str:
    symptom = "The network gives nearly every row the same answer"
    if was_dead:
        return (
            f"{symptom}, as it did before this fit: a layer's units are dead or saturated, so no "
            "gradient passes them. Make a new one, with more units or another seed."
        )
    decay = f" Or else weight_decay={weight_decay:g} is too strong." if weight_decay else ""
    return (
        f"{symptom}, because a layer's units died at rate={rate:g}. Make a new one, and fit it "
        f"with rate={rate / 30:.1g}, or scale the inputs and targets to about 1.{decay}"
    )


@np.errstate(all="ignore")
def _mean_loss(net: Architecture, parameters: Parameters, samples: Samples) -> float:
    z, _ = backprop.forward(net, parameters, samples.inputs)
    return float(net.loss.value(net.output, z[-1], samples.dense_targets(net.sizes[-1])).mean())


def _validation(net: Architecture, held: Samples) -> Validation:
    def evaluate(parameters: Parameters) -> tuple[float, float]:
        loss = _mean_loss(net, parameters, held)
        return loss, -loss

    return Validation(evaluate, decides=False)
