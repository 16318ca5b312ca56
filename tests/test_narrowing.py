"""The factor on held-out residuals, against the errors of an ensemble on new rows."""

from dataclasses import replace

import numpy as np
import pytest

from deltaprop.engines.interface import Samples
from deltaprop.maths.activations import named
from deltaprop.maths.layers import Architecture, Parameters
from deltaprop.tabular.blending import Panel
from deltaprop.tabular.judge import Curve, Verdict
from deltaprop.tabular.narrowing import narrowing
from deltaprop.tabular.target import Quantities

COLUMNS, FOLDS, HELD = 200, 5, 400
STRAYS = np.array([0.0, 0.4, 0.7])
"""For each output, how far a fold's line lies from the truth, 0. The noise is 1."""
TARGET = Quantities(np.zeros(3), np.ones(3), np.full(3, -99), np.full(3, 99))


def noise(rows, random):
    return Samples(random.normal(size=(rows, COLUMNS)), random.normal(size=(rows, 3)))


@pytest.fixture
def panels():
    random, net = np.random.default_rng(0), Architecture((COLUMNS, 3), (named("linear"),))
    lines = random.normal(size=(FOLDS, 3, COLUMNS)) * STRAYS[:, None] / COLUMNS**0.5
    return [
        Panel(
            np.arange(HELD) + fold * HELD,
            noise(HELD, random),
            {0: Verdict(net, Parameters([line], [np.zeros(3)]), None, None, Curve())},
            (FOLDS - 1) * HELD,
        )
        for fold, line in enumerate(lines)
    ]


def factors(panels):
    return narrowing(panels, np.ones(1), TARGET, FOLDS * HELD, "auto")


def test_the_factor_is_the_ensembles_error_over_a_folds(panels):
    new = noise(10_000, np.random.default_rng(1))
    errors = np.array(
        [new.inputs @ panel.verdicts[0].parameters.weights[0].T - new.targets for panel in panels]
    )
    measured = errors.mean(axis=0).std(axis=0) / errors.std(axis=(0, 1))
    assert measured[2] < 0.9
    assert factors(panels) == pytest.approx(measured, abs=0.02)


def test_only_folds_that_part_the_rows_are_narrowed(panels):
    growing = [replace(panel, trained_rows=HELD * (i + 1)) for i, panel in enumerate(panels)]
    for others in (growing, panels * 2, panels[:2], panels[:1]):
        assert (factors(others) == 1).all()
