"""Joins the copies of a network that several lanes have trained."""

from dataclasses import replace
from typing import final

import numpy as np

from deltaprop.arrays import Array
from deltaprop.maths.layers import Parameters
from deltaprop.tabular.members.learner import Span
from deltaprop.training.history import History
from deltaprop.training.loop import State

MOMENTUM_START = 1 / 7
"""Before this share of the schedule, the long first strides must not be repeated."""


@final
class Averager:
    """The mean of two lanes has gone only as far as one, on twice the rows.

    So the moves of the rounds get Nesterov momentum, which makes up most of the distance.
    """

    def __init__(self, momentum: float) -> None:
        self._momentum = momentum
        self._velocity: list[Array] = []

    def joined(self, before: State, copies: list[State], span: Span) -> State:
        parameters = _mean([copy.parameters for copy in copies])
        if self._momentum and span[0] >= MOMENTUM_START:
            self._velocity = self._velocity or parameters.zeros().arrays
            # The push fades over the last quarter, so that the weights end at rest.
            push = self._momentum * min(1.0, 4 * (1 - float(span[1])))
            for new, old, velocity in zip(
                parameters.arrays, before.parameters.arrays, self._velocity, strict=True
            ):
                velocity *= self._momentum
                velocity += new - old
                new += push * velocity
        moments = zip(*(copy.moments for copy in copies), strict=True)
        return replace(
            copies[0],
            parameters=parameters,
            moments=[_mean(list(each)) for each in moments],
            history=History([float(np.mean([copy.history.loss[-1] for copy in copies]))]),
        )


def _mean(sets: list[Parameters]) -> Parameters:
    groups = zip(*(each.arrays for each in sets), strict=True)
    return sets[0].like([np.mean(arrays, axis=0) for arrays in groups])
