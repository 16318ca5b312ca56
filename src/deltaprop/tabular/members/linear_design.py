"""The features of the linear member, and the network that computes the same function of a row."""

from typing import final

import numpy as np

from deltaprop.arrays import Array
from deltaprop.columns.encoder import Encoder
from deltaprop.columns.numeric import Numeric
from deltaprop.columns.scale import MAX_QUANTILE_BINS
from deltaprop.maths.activations import named
from deltaprop.maths.embedding import WIDTH
from deltaprop.maths.layers import Architecture, Parameters
from deltaprop.tabular.members.initialisation import FLOAT
from deltaprop.tabular.objectives.objective import Objective

MAX_LIGHT_TAIL = 5
"""A number that stays within so many interquartile ranges is used as it is, and not squeezed."""
MAX_ONE_HOT_LEVELS = 64
"""Only the commonest levels get a column each. Wider categories have target encodings."""
ONE_HOT_SCALE = 2
"""A level that half of the rows have is then standardised, and rarer ones are shrunk more."""


@final
class Design:
    """Numbers are standardised and categories are one-hot. `inputs` are the training rows."""

    def __init__(self, encoder: Encoder, inputs: Array, objective: Objective) -> None:
        self._embedding = embedding = encoder.embedding(MAX_QUANTILE_BINS, common=False)
        sizes, output = (embedding.outputs, objective.outputs), named(objective.output)
        self.architecture = Architecture(sizes, (output,), objective.loss, embedding)
        self._arrays = scales, slopes, rises, _ = [np.zeros(s, FLOAT) for s in embedding.shapes]
        scales[:], slopes[:, 0], start = 1, 1, 0
        # Each number's curve undoes the squeezing of its scaled value, so that their sum is linear.
        numbers = (s for c in encoder.used if isinstance(c, Numeric) for s in c.scales)
        for scale in (scale for scale in numbers if len(scale.edges) > 2):
            straight = (scale.edges - scale.median) / scale.spread
            if np.abs(straight).max() <= MAX_LIGHT_TAIL:
                heights = straight - scale.encode(scale.edges)[0]
                rises[start : start + len(heights), 0] = np.diff(heights, prepend=0)
            start += len(scale.edges)
        direct, curves = embedding.direct, len(embedding.curves)
        self._numbers = np.r_[:direct, direct : direct + WIDTH * curves : WIDTH]
        spreads = embedding.forward(self._arrays, inputs)[:, self._numbers].std(axis=0)
        self._factors = 1 / np.where(spreads > 1e-6, spreads, np.inf)
        self._levels: dict[int, tuple[Array, Array]] = {}
        for index in encoder.code_indices.values():
            shares = np.bincount(inputs[:, index].astype(int)) / len(inputs)
            codes = 1 + np.argsort(-shares[1:], kind="stable")[:MAX_ONE_HOT_LEVELS]
            self._levels[index] = codes, shares[codes]
        self.width = len(self._numbers) + sum(len(codes) for codes, _ in self._levels.values())
        # Each number's column rises with its value, so a monotone one only needs the right sign.
        self.signs = np.zeros((self.width, objective.outputs))
        if encoder.monotone:
            directions = np.take(encoder.directions, embedding.sources[self._numbers])
            self.signs[: len(directions)] = np.outer(directions, objective.directions)

    def matrix(self, inputs: Array) -> Array:
        """One-hot columns are centred, and an unknown level is 0 in all, which is their mean."""
        parts = [self._embedding.forward(self._arrays, inputs)[:, self._numbers] * self._factors]
        for index, (codes, shares) in self._levels.items():
            cells = inputs[:, [index]]
            parts.append(ONE_HOT_SCALE * ((cells == codes) - shares) * (cells > 0))
        return np.hstack(parts, dtype=np.float64)

    def parameters(self, solution: Array) -> Parameters:
        """`solution` has the intercepts, and then a row of coefficients for each feature."""
        embedding, (*shared, levels) = self._embedding, (each.copy() for each in self._arrays)
        weights, start = np.zeros((solution.shape[1], embedding.outputs)), 1 + len(self._numbers)
        weights[:, self._numbers] = solution[1:start].T * self._factors
        for index, (codes, shares) in self._levels.items():
            table = index - embedding.direct - 2 * len(embedding.curves)
            own, start = ONE_HOT_SCALE * solution[start : start + len(codes)], start + len(codes)
            effects = np.zeros((embedding.categories[table], solution.shape[1]))
            effects[1:] -= shares @ own
            effects[codes] += own
            # A table has only a few columns, so many outputs get the main axes of the effects.
            axes = np.linalg.svd(effects, full_matrices=False)[2][:WIDTH]
            first = sum(embedding.categories[:table])
            levels[first : first + len(effects), : len(axes)] = effects @ axes.T
            column = embedding.direct + WIDTH * (len(embedding.curves) + table)
            weights[:, column : column + len(axes)] = axes.T
        return Parameters(
            [weights.astype(FLOAT)], [solution[0].astype(FLOAT)], [], [*shared, levels]
        )
