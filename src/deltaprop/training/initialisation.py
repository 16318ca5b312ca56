"""Starting weights."""

from itertools import pairwise
from typing import Any

import numpy as np

from deltaprop.maths.layers import Architecture, Parameters

RECTIFIERS = ("relu", "leaky_relu", "gelu", "silu")


def textbook(architecture: Architecture, random: np.random.RandomState) -> Parameters:
    """Gaussian weights and zero biases.

    The variance is He's 2 / inputs before a rectifier, which passes on half of its input's
    power, and otherwise Glorot's 2 / (inputs + outputs).
    """
    parameters = Parameters([], [])
    for (inputs, outputs), h in zip(
        pairwise(architecture.sizes), architecture.activations, strict=True
    ):
        variance = 2 / inputs if str(h) in RECTIFIERS else 2 / (inputs + outputs)
        parameters.weights.append(random.normal(0, variance**0.5, (outputs, inputs)))
        parameters.biases.append(np.zeros(outputs))
    return parameters


def like_scikit_learn(
    architecture: Architecture,
    random: np.random.RandomState,
    dtype: np.dtype[Any],
    narrow: list[bool],
) -> Parameters:
    """Glorot's uniform weights and biases, draw for draw. Logistic layers take a `narrow` range."""
    parameters = Parameters([], [])
    for (inputs, outputs), logistic in zip(pairwise(architecture.sizes), narrow, strict=True):
        bound = np.sqrt((2 if logistic else 6) / (inputs + outputs))
        weights = random.uniform(-bound, bound, (inputs, outputs))
        parameters.weights.append(weights.astype(dtype, copy=False).T)
        parameters.biases.append(random.uniform(-bound, bound, outputs).astype(dtype))
    return parameters
