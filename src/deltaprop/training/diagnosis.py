"""Tells whether training has left a network dead."""

import numpy as np

from deltaprop.engines.interface import Engine, Samples
from deltaprop.maths.layers import Parameters

MOST_ROWS = 500
SAME_ANSWER_SHARE = 0.9
"""A few rows often still reach a unit of a layer that is otherwise dead."""
UNEXPLAINED_SHARE = 0.8
"""One answer for most rows is right where their targets agree, so it must also fit badly."""


def some_rows(samples: Samples) -> Samples:
    """The same few rows each time. Every nth row would miss classes that come in turn."""
    rows = len(samples.targets)
    chosen = np.random.default_rng(0).choice(rows, min(rows, MOST_ROWS), replace=False)
    return samples.take(np.sort(chosen))


@np.errstate(all="ignore")
def is_dead(engine: Engine, parameters: Parameters, samples: Samples) -> bool:
    """Whether it gives nearly all rows one answer, though their inputs and targets differ."""
    outputs = engine.predict(parameters, samples.inputs)
    y = samples.dense_targets(outputs.shape[1])
    if not np.ptp(y, axis=0).any():
        return False
    if np.mean((outputs - y) ** 2) < UNEXPLAINED_SHARE * y.var(axis=0).mean():
        return False
    # Equal rows rightly get equal answers. A random sum of the columns tells them apart.
    mixture = np.random.default_rng(0).normal(size=samples.inputs.shape[1])
    _, distinct = np.unique(np.float32(samples.inputs @ mixture), return_index=True)
    gaps = np.abs(outputs[distinct] - np.median(outputs[distinct], axis=0)).max(axis=1)
    return len(distinct) > 1 and bool(np.mean(gaps <= 1e-6 * y.std()) >= SAME_ANSWER_SHARE)
