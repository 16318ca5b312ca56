"""Callbacks: functions that watch a fit, and may stop it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias, final

import numpy as np

from deltaprop import checks
from deltaprop.engines.interface import Samples
from deltaprop.training.history import History
from deltaprop.training.loop import State, Watcher


@final
@dataclass(frozen=True)
class Progress:
    """The state of a fit, which a callback is given.

    A callback is a function that is called after each epoch, and stops the fit by returning True.
    If it has an attribute ``every``, it is also called after every so many updates. If it has a
    method ``close``, that is called when the fit ends, however it ends. Training continues from any
    weights that a callback edits or replaces, except with L-BFGS, which writes over them.

    Attributes
    ----------
    model : Network, MLPClassifier or MLPRegressor
        The model that is being fitted. It is ready to predict.
    epoch : int
        The present epoch, counted from 1 in this call of ``fit``.
    iteration : int
        The number of updates so far.
    loss : float
        The mean loss of this epoch's batches so far.
    epoch_ended : bool
        Whether the call comes at the end of an epoch.
    history : History
        The losses of the epochs so far.

    Examples
    --------
    >>> from deltaprop import Network
    >>> len(Network([1, 8, 1]).fit([0, 1, 2], [0, 1, 0], callback=lambda p: p.epoch == 3))
    3
    """

    model: Any
    epoch: int
    iteration: int
    loss: float
    epoch_ended: bool
    history: History
    _samples: Samples = field(repr=False)


Callback: TypeAlias = Callable[[Progress], object]


def watcher_for(
    callback: Callback,
    model: object,
    state: State,
    samples: Samples,
    take_up_edits: Callable[[], None],
) -> Watcher:
    if not callable(callback):
        checks.refuse("callback", "a function of one argument", callback)

    def call(epoch: int, loss: float, ended: bool) -> bool:
        answer = callback(
            Progress(model, epoch + 1, state.steps, loss, ended, state.history, samples)
        )
        # Not any true value: `lambda p: log.write(...)` returns a count.
        if answer is True or answer is np.True_:
            return True
        take_up_edits()
        return False

    def interval() -> int | None:
        every = getattr(callback, "every", None)
        return None if every is None else checks.integer("every", every)

    return Watcher(call, interval)


def close(callback: Callback | None) -> None:
    if callback is not None and hasattr(callback, "close"):
        callback.close()
