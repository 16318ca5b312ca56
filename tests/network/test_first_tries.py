"""What a student does first with a `Network`: it works, or a message says why not."""

from pathlib import Path

import numpy as np
import pytest
from sklearn import neural_network

from deltaprop import MLPRegressor, Network, load

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(30, 3)), RANDOM.normal(size=(30, 2))


def test_a_saved_network_trains_as_the_original_does(tmp_path):
    net = Network([3, 5, 2], seed=0)
    net.save(tmp_path / "new")
    assert load(tmp_path / "new").fit(X, Y, 3).loss == net.fit(X, Y, 3).loss
    net.save(tmp_path / "trained")
    for path in (
        tmp_path / "trained",
        Path(__file__).parents[1] / "fixtures/format-4/network.model",
    ):
        assert load(path).fit(X, np.eye(2)[[0, 1] * 15], 3).loss == (
            load(path).fit(X, np.eye(2)[[0, 1] * 15], 3).loss
        )


@pytest.mark.parametrize("kind", [MLPRegressor, neural_network.MLPRegressor])
def test_a_network_from_a_seeded_estimator_repeats(kind):
    mlp = kind(hidden_layer_sizes=4, max_iter=2, random_state=0).fit(X, Y)
    first, second = (Network.from_sklearn(mlp).fit(X, Y, 3).loss for _ in range(2))
    assert first == second
