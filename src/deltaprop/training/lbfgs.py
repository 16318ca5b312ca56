"""Full-batch L-BFGS: SciPy's optimiser on an engine's gradients."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

from deltaprop.arrays import Array
from deltaprop.engines.interface import Engine, Samples
from deltaprop.maths.layers import Parameters


def minimise(
    engine: Engine,
    parameters: Parameters,
    samples: Samples,
    *,
    l2: float,
    loss_scale: float,
    options: dict[str, float],
    after_iteration: Callable[[float], bool],
) -> Any:
    """Returns SciPy's result. `parameters` follow each iteration; the engine works in float64."""

    def objective(vector: Array) -> tuple[float, Array]:
        loss, penalty, gradient = engine.loss_and_gradient(
            parameters.unflatten(vector), samples, l2
        )
        return loss * loss_scale + penalty, gradient.flatten()

    def follow(intermediate_result: Any) -> None:
        if np.isfinite(intermediate_result.fun):
            parameters.assign(parameters.unflatten(intermediate_result.x))
        if after_iteration(float(intermediate_result.fun)):
            raise StopIteration

    start = parameters.flatten().astype(np.float64)
    return optimize.minimize(
        objective, start, method="L-BFGS-B", jac=True, callback=follow, options=options
    )
