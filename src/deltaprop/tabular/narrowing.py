"""How much less the whole ensemble errs than the networks of one fold.

A fold's error is the ensemble's plus the fold's own distance from the ensemble, and the two add
in squares. Held-out rows give the first, and the folds' disagreement gives the last.
"""

import numpy as np

from deltaprop.arrays import Array
from deltaprop.engines import make_engine
from deltaprop.tabular.blending import Panel
from deltaprop.tabular.target import Quantities

ROWS_A_FOLD = 400
LEAST_FACTOR = 0.8


def narrowing(
    panels: list[Panel], votes: Array, target: Quantities, rows: int, engine: str
) -> Array:
    """For each output, a factor on the held-out residuals. `rows` is how many were trained on."""
    count = len(panels)
    # Time-ordered folds are not equals, and repeated ones have averaged their residuals already.
    dealt = all(panel.trained_rows + len(panel.rows) == rows for panel in panels)
    if count < 3 or not dealt or sum(len(panel.rows) for panel in panels) > rows:
        return np.ones(target.outputs)

    def predict(panel: Panel, inputs: Array) -> Array:
        blend = np.zeros((len(inputs), target.outputs))
        for recipe, share in panel.shares(votes).items():
            verdict = panel.verdicts[recipe]
            runner = make_engine(verdict.architecture, inputs.dtype, engine, 1)
            blend += share * runner.predict(verdict.parameters, inputs)
        return target.in_units(blend)

    errors, gaps = np.zeros((2, target.outputs))
    for fold, panel in enumerate(panels):
        held = panel.held.take(slice(ROWS_A_FOLD))
        weights = np.ones(len(held.targets)) if held.weights is None else held.weights
        # These two trained on the rows, so they agree more than on new ones: the safe side.
        own, one, other = (predict(panels[fold - back], held.inputs) for back in range(3))
        # Mean sizes stand in for root mean squares, which a few wild rows would decide.
        errors += weights @ np.abs(own - target.in_units(held.targets))
        gaps += weights @ np.abs(one - other)
    ratio = np.divide(gaps, errors, out=np.zeros_like(gaps), where=errors > 0)
    # A gap holds two folds' variances, and the mean of all the folds keeps 1 / count of one.
    return np.asarray(np.sqrt((1 - ratio**2 / 2 * (1 - 1 / count)).clip(min=LEAST_FACTOR**2)))
