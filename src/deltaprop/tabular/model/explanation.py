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
from deltaprop.modelfile.network import StoredNetwork
from deltaprop.tabular.members.ensemble import Member
from deltaprop.tabular.members.held_out import HeldOut
from deltaprop.tabular.objectives.objective import Objective

INTEGRATION_STEPS = 6
"""The networks are smooth, so a few Gauss-Legendre nodes leave only a small error to share out."""
MAX_MAIN_COLUMNS, MIN_MAIN_IMPORTANCE, POINTS_PER_COLUMN = 10, 0.01, 64
"""Only the main columns have a usual contribution worth measuring, each at so many values."""
MIN_REFERENCE_ROWS, MAX_REFERENCE_ROWS, MAX_REFERENCE_CELLS = 64, 1024, 2**20
"""So many rows give steady means, and the cells bound the work on a wide table."""


@final
class Reference(msgspec.Struct, frozen=True, eq=False):
    """What explanations start from. All of it is means over many rows."""

    centres: list[Array]
    """Each member's embedding has its mean here."""
    base: Array
    """For each output, this is the average of what is explained."""
    usual: Array
    """For each output and used column, this is the average contribution from the centres."""

    @classmethod
    def of(
        cls, explainer: "Explainer", rows: Array, predictions: Array, importance: Array
    ) -> "Reference":
        """`rows` are a sample. The `importance` is that of the used columns."""
        objective, indices = explainer.objective, list(explainer.encoder.feature_indices.values())
        base, main = objective.explained(predictions).mean(axis=0), np.argsort(-importance)
        main = main[importance[main] > MIN_MAIN_IMPORTANCE][:MAX_MAIN_COLUMNS]
        evenly = ((np.arange(POINTS_PER_COLUMN) + 0.5) / POINTS_PER_COLUMN * len(rows)).astype(int)
        by_column = [np.argsort(rows[:, indices[c][0]], kind="stable")[evenly] for c in main]
        picked = np.array(by_column, int).reshape(-1, POINTS_PER_COLUMN)
        centres, outputs = [], np.zeros((1 + picked.size, objective.outputs))
        for share, network in explainer.networks:
            embedded = _embedded(network, rows)
            centres.append(centre := embedded.mean(axis=0, dtype=np.float64).astype(np.float32))
            own = explainer.owners(network)[:, main].T.toarray()[:, None, :].astype(np.float32)
            moved = (centre + own * (embedded[picked] - centre)).reshape(-1, len(centre))
            points = np.vstack([centre, moved])
            with one_blas_thread(), np.errstate(over="ignore"):
                _, x = backprop.forward(network.architecture, network.parameters, points)
            outputs += share * x[-1]
        at_centre, *others = objective.explained(objective.predictions(outputs))
        usual = np.zeros((len(indices), objective.outputs))
        by_point = np.reshape(others, (*picked.shape, objective.outputs))
        usual[main] = by_point.mean(axis=1) - at_centre
        # What columns do only together is shared out by their importance.
        usual += _shares(importance[None]).T * (base - at_centre - usual.sum(axis=0))
        return cls(centres, base, usual.T.copy())


@final
class Explainer:
    def __init__(self, encoder: Encoder, objective: Objective, members: list[Member]) -> None:
        self.encoder, self.objective = encoder, objective
        self.networks = [(member.share, member.network) for member in members]
        # A pair's target encoding belongs half to each of its columns.
        indices = np.concatenate([*encoder.dependent_indices.values(), []]).astype(int)
        columns = np.repeat(
            range(len(encoder.dependent_indices)), [*map(len, encoder.dependent_indices.values())]
        )
        self._by_index = sparse.csr_array(
            (1 / np.bincount(indices)[indices], (indices, columns)),
            (encoder.width, len(encoder.dependent_indices)),
        )

    def reference(self, held_out: HeldOut, importance: Array) -> Reference:
        """Learn what explanations start from, on some of the held-out rows."""
        inputs, predictions = held_out.samples.inputs, held_out.predictions
        count = np.clip(
            MAX_REFERENCE_CELLS // inputs.shape[1], MIN_REFERENCE_ROWS, MAX_REFERENCE_ROWS
        )
        some = np.random.default_rng(0).permutation(len(inputs))[:count]
        predictions = predictions[:: -(-predictions.size // MAX_REFERENCE_CELLS)]
        used = [column.used for column in self.encoder.columns]
        return Reference.of(self, inputs[some], predictions, importance[used])

    def owners(self, network: StoredNetwork) -> sparse.csr_array:
        """Return the share that each used column has in each of the embedding's outputs."""
        assert network.embedding
        return self._by_index[network.embedding.sources]

    def contributions(
        self, reference: Reference, rows: Array, predicted: Array, which: Array
    ) -> Array:
        """Return each used column's contribution to the output `which` of each row."""
        total = -reference.usual[which]
        for (share, network), centre in zip(self.networks, reference.centres, strict=True):
            way = _embedded(network, rows) - centre
            slope = sum(w * self._gradient(network, centre + t * way, which) for t, w in _nodes())
            total += share * ((way * slope) @ self.owners(network))
        # The quadrature, clipping and averaging leave a little, which is shared out.
        explained = self.objective.explained(predicted)[np.arange(len(rows)), which]
        left = explained - reference.base[which] - total.sum(axis=1)
        return np.asarray(total + left[:, None] * _shares(np.abs(total)))

    def _gradient(self, network: StoredNetwork, inputs: Array, which: Array) -> Array:
        net, parameters = network.architecture, network.parameters
        z, _ = backprop.forward(net.before_output(), parameters, inputs)
        # The slope is scaled to 1, since the target's units may be beyond float32.
        last = self.objective.explained_slope(z[-1].astype(np.float64), which)
        size = np.abs(last).max(axis=1, keepdims=True).clip(min=1e-300)
        delta, _ = backprop.backward(net, parameters, z, (last / size).astype(np.float32))
        return np.asarray(delta[0] @ parameters.weights[0] * size)


def _nodes() -> Iterable[tuple[float, float]]:
    """Return the Gauss-Legendre nodes from 0 to 1, with their weights."""
    nodes, weights = np.polynomial.legendre.leggauss(INTEGRATION_STEPS)
    return zip(((nodes + 1) / 2).tolist(), (weights / 2).tolist(), strict=True)


def _embedded(network: StoredNetwork, rows: Array) -> Array:
    assert network.embedding
    return network.embedding.forward(network.parameters.embedding, rows)


def _shares(sizes: Array) -> Array:
    sizes = np.where(sizes.any(axis=1, keepdims=True), sizes, 1)
    return np.asarray(sizes / sizes.sum(axis=1, keepdims=True))
