"""How far L-BFGS goes along a direction: to a point that meets the strong Wolfe conditions."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, final

import numpy as np
from scipy import optimize

from deltaprop.arrays import Array
from deltaprop.maths.curvature import dot

# As in SciPy's L-BFGS-B: the loss falls by this share of what its first slope promised,
# and at most that share of the slope is left.
LEAST_FALL, MOST_SLOPE = 0.001, 0.9


@final
class Point(NamedTuple):
    place: Array
    loss: float
    gradient: Array


@final
class Move(NamedTuple):
    end: Point
    step: Array
    slopes: tuple[float, float]
    """The dot products of the step with the gradients at its start and at its end."""


@np.errstate(all="ignore")
def search(
    evaluate: Callable[[Array], Point], start: Point, trial: Array, room: Array | None = None
) -> Move | None:
    """Tries the step `trial` first, and then multiples of it. Returns None if none will do.

    The first place that it tries is written to `room`, if that is given.
    """
    descent = -dot(start.gradient, trial)
    if not descent > 0:
        return None

    @lru_cache(maxsize=1)
    def move(multiple: float) -> Move:
        step = trial if multiple == 1 else multiple * trial
        end = evaluate(np.add(start.place, step, out=room if multiple == 1 else None))
        return Move(end, step, (-multiple * descent, dot(end.gradient, step)))

    first = move(1.0)
    fallen = first.end.loss <= start.loss - LEAST_FALL * descent
    if fallen and abs(first.slopes[1]) <= MOST_SLOPE * descent:
        return first
    if not dot(start.gradient, first.end.place - start.place) < 0:
        return None  # The step is lost in the weights' rounding.

    # SciPy goes no further than 1e10 times the first slope, which this unit puts out of reach.
    unit = np.float64(descent) / 1024

    def along(multiples: Array) -> tuple[float, float]:
        if multiples[0] == 0:
            return start.loss / unit, -descent / unit
        multiple = float(multiples[0])
        end, _, slopes = move(multiple)
        loss, slope = end.loss / unit, slopes[1] / multiple / unit
        if math.isfinite(loss) and math.isfinite(slope):
            return loss, slope
        # From an overflow SciPy would fall back to a step of 0, which looks like convergence. So it
        # is shown a parabola whose lowest point lies a tenth of the way here.
        return (start.loss + 4 * multiple * descent) / unit, 9 * descent / unit

    # SciPy offers its Moré-Thuente search only inside L-BFGS-B, as whose first iteration it runs.
    result = optimize.minimize(along, [0.0], method="L-BFGS-B", jac=True, options={"maxiter": 1})
    return move(float(result.x[0])) if result.nit else None
