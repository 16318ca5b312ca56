"""Hides a few codes at random in training, so that the networks learn what an unseen level means.

Otherwise the code for an unknown level would be an input that they had never met.
"""

from typing import NamedTuple, final

import numpy as np

from deltaprop.arrays import Array
from deltaprop.columns.encoder import Encoder

HIDDEN_SHARE = 0.02
"""A level is hidden in so many rows. That teaches a few weights, and adds little noise."""
MAX_HIDDEN_PER_ROW = 0.1
"""With many categories each is hidden less often, so that most rows stay whole."""


@final
class Masking(NamedTuple):
    indices: Array = np.zeros((0, 0), int)
    """Each row lists the features that are 0 when one column's level is unknown, with repeats."""

    @classmethod
    def of(cls, encoder: Encoder, inputs: Array) -> "Masking":
        """A column is left alone if enough of these rows have an unknown level already."""
        groups = [
            indices
            for name in encoder.feature_indices
            if (indices := encoder.level_indices(name))
            and np.mean(inputs[:, indices[0]] == 0) < HIDDEN_SHARE
        ]
        width = max(map(len, groups), default=0)
        return cls(np.array([np.resize(group, width) for group in groups], int))

    def apply(self, inputs: Array, random: np.random.RandomState) -> None:
        """Hide levels in these rows, in place."""
        share = min(HIDDEN_SHARE * len(self.indices), MAX_HIDDEN_PER_ROW)
        if count := random.binomial(len(inputs), share):
            rows, columns = random.randint([len(inputs), len(self.indices)], size=(count, 2)).T
            inputs[rows[:, None], self.indices[columns]] = 0
