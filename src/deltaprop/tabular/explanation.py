"""Each column's contribution to each prediction, by integrated gradients.

The path runs from the training rows' mean to the row, among the inputs that a network's embedding
gives its first layer (Sundararajan, Taly and Yan, 2017). A column's usual contribution is taken
off, so that the base is the average prediction, as it is for Shapley values.
"""

from collections.abc import Iterable
from typing import final

import msgspec
import numpy as np
from scipy import sparse

from deltaprop.arrays import Array
from deltaprop.columns.encoder import Encoder
from deltaprop.engines.threads import one_blas_thread
from deltaprop.maths import backprop
from deltaprop.maths.embedding import WIDTH
from deltaprop.modelfile.network import StoredNetwork
from deltaprop.tabular.averaging import Networks
from deltaprop.tabular.objective import Objective

STEPS = 6
MOST_COLUMNS, POINTS = 10, 64
"""The main columns get a usual contribution, each from so many of its values."""


@final
class Reference(msgspec.Struct, frozen=True, eq=False):
    """What explanations start from. All of it is means over many rows."""

    centres: list[Array]
    """Of each member's embedding."""
    base: Array
    """For each output, the average of what is explained."""
    usual: Array
    """(outputs, used columns): the average contributions on the way from the centres."""

    @classmethod
    def of(
        cls, explainer: "Explainer", rows: Array, predictions: Array, importance: Array
    ) -> "Reference":
        """`rows` are a sample. The `importance` is that of the used columns."""
        objective, places = explainer.objective, list(explainer.encoder.feature_indices.values())
        base, main = objective.explained(predictions).mean(axis=0), np.argsort(-importance)
        main = main[:MOST_COLUMNS][importance[main[:MOST_COLUMNS]] > 0.01]
        evenly = ((np.arange(POINTS) + 0.5) / POINTS * len(rows)).astype(int)
        picked = np.array(
            [np.argsort(rows[:, places[c][0]], kind="stable")[evenly] for c in main], int
        )
        centres, outputs = [], np.zeros((1 + picked.size, objective.outputs))
        for share, network in explainer.networks:
            embedded = _embedded(network, rows)
            centres.append(centre := embedded.mean(axis=0, dtype=np.float64).astype(np.float32))
            own = explainer.owners(network)[:, main].T.toarray()[:, None, :].astype(np.float32)
            moved = (centre + own * (embedded[picked.reshape(-1, POINTS)] - centre)).reshape(
                -1, len(centre)
            )
            with one_blas_thread(), np.errstate(over="ignore"):
                _, x = backprop.forward(
                    network.architecture, network.parameters, np.vstack([centre, moved])
                )
            outputs += share * x[-1]
        at_centre, *others = objective.explained(objective.predictions(outputs))
        usual = np.zeros((len(places), objective.outputs))
        usual[main] = (
            np.reshape(others, (len(main), POINTS, objective.outputs)).mean(axis=1) - at_centre
        )
        # What columns do only together is shared out by their importance.
        usual += _shares(importance[None]).T * (base - at_centre - usual.sum(axis=0))
        return cls(centres, base, usual.T.copy())


@final
class Explainer:
    def __init__(self, encoder: Encoder, objective: Objective, networks: Networks) -> None:
        self.encoder, self.objective, self.networks = encoder, objective, list(networks)
        # A pair's statistic belongs half to each of its columns.
        places = np.concatenate([*encoder.dependent_indices.values(), []]).astype(int)
        columns = np.repeat(
            range(len(encoder.dependent_indices)), [*map(len, encoder.dependent_indices.values())]
        )
        self._by_place = sparse.csr_array(
            (1 / np.bincount(places)[places], (places, columns)),
            (encoder.width, len(encoder.dependent_indices)),
        )

    def owners(self, network: StoredNetwork) -> sparse.csr_array:
        """(the embedding's outputs, used columns): the share that each column has in each."""
        embedding = network.embedding
        assert embedding
        direct, curves = embedding.direct, len(embedding.curves)
        wide = [*range(direct, direct + curves), *range(direct + 2 * curves, embedding.inputs)]
        return self._by_place[np.append(np.arange(direct), np.repeat(wide, WIDTH)).astype(int)]

    def contributions(
        self, reference: Reference, rows: Array, predicted: Array, which: Array
    ) -> Array:
        """(rows, used columns), to the output `which` of each row. They add up exactly."""
        total = -reference.usual[which]
        for (share, network), centre in zip(self.networks, reference.centres, strict=True):
            way = _embedded(network, rows) - centre
            slope = sum(w * self._gradient(network, centre + t * way, which) for t, w in _nodes())
            total += share * ((way * slope) @ self.owners(network))
        # Left over are the sum's error, a clipped range, and the mean of probabilities.
        explained = self.objective.explained(predicted)[np.arange(len(rows)), which]
        left = explained - reference.base[which] - total.sum(axis=1)
        return np.asarray(total + left[:, None] * _shares(np.abs(total)))

    def _gradient(self, network: StoredNetwork, inputs: Array, which: Array) -> Array:
        net, parameters = network.architecture, network.parameters
        z, _ = backprop.forward(net.before_output(), parameters, inputs)
        # Scaled to 1, since the target's units may be beyond float32.
        last = self.objective.explained_slope(z[-1].astype(np.float64), which)
        size = np.abs(last).max(axis=1, keepdims=True).clip(min=1e-300)
        delta, _ = backprop.backward(net, parameters, z, (last / size).astype(np.float32))
        return np.asarray(delta[0] @ parameters.weights[0] * size)


def _nodes() -> Iterable[tuple[float, float]]:
    """Gauss and Legendre's places from 0 to 1, with their weights."""
    places, weights = np.polynomial.legendre.leggauss(STEPS)
    return zip(((places + 1) / 2).tolist(), (weights / 2).tolist(), strict=True)


def _embedded(network: StoredNetwork, rows: Array) -> Array:
    assert network.embedding
    return network.embedding.forward(network.parameters.embedding, rows)


def _shares(sizes: Array) -> Array:
    sizes = np.where(sizes.any(axis=1, keepdims=True), sizes, 1)
    return np.asarray(sizes / sizes.sum(axis=1, keepdims=True))
