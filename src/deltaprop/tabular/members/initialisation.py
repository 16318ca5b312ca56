"""Starting parameters, fitted to a sample of the rows as in RealMLP."""

from dataclasses import replace

import numpy as np

from deltaprop.arrays import Array
from deltaprop.engines import make_engine
from deltaprop.maths.activations import named
from deltaprop.maths.embedding import WIDTH, Embedding
from deltaprop.maths.layers import Architecture, Parameters
from deltaprop.maths.monotone import Bounds

FLOAT = np.dtype(np.float32)
INITIALISATION_ROWS = 1024
"""So many rows give each unit's spread to within a few percent."""


def initial_parameters(
    net: Architecture, waves: float, sample: Array, random: np.random.RandomState, engine: str
) -> Parameters:
    """Each hidden unit starts with a standard deviation of 1, and changes sign among the rows."""
    assert net.embedding
    parameters = Parameters([], [], [], _embedding(net.embedding, waves, random))
    bounds = net.directions and Bounds(net)
    for layer, units in enumerate(net.sizes[1:], 1):
        weights = random.normal(size=(units, net.sizes[layer - 1])).astype(FLOAT)
        parameters.weights.append(weights)
        parameters.biases.append(np.zeros(units, FLOAT))
        if bounds:
            bounds.project(parameters)
        # The engine computes z, since a BLAS product's last bits can depend on its threads.
        activations = (*net.activations[: layer - 1], named("linear"))
        so_far = replace(net, sizes=net.sizes[: layer + 1], activations=activations)
        z = make_engine(so_far, FLOAT, engine, 1).predict(parameters, sample)
        # With few inputs, a unit may hardly vary by chance. Its weights must not become huge.
        deviation = z.std(axis=0)
        last = layer == len(net.activations) > 1
        least = np.sqrt(net.sizes[layer - 1]) / 4 if last else np.sqrt(np.mean(deviation**2)) / 2
        deviation = deviation.clip(min=FLOAT.type(least))
        gain = 1 / np.where(deviation > 1e-3, deviation, np.sqrt(net.sizes[layer - 1], dtype=FLOAT))
        if layer == len(net.activations) and str(net.output) == "exp":
            gain /= 10  # An exponential would turn a wide start into extreme predictions.
        weights *= gain[:, None]
        picked = z[random.randint(len(z), size=(5, units)), np.arange(units)]
        parameters.biases[-1] -= (picked * random.dirichlet(np.ones(5), units).T).sum(axis=0) * gain
        if layer < len(net.activations):
            parameters.blends.append(np.ones(units, FLOAT))
    return parameters


def _embedding(embedding: Embedding, waves: float, random: np.random.RandomState) -> list[Array]:
    scales, slopes, rises, levels = (np.zeros(shape, FLOAT) for shape in embedding.shapes)
    scales += 1
    slopes[:, 0], slopes[:, 1:] = 1, random.uniform(-0.25, 0.25, (len(slopes), WIDTH - 1))
    start = 0
    for knots in embedding.curves if waves else ():
        turns, phases = random.normal(0, waves, 16), random.uniform(0, 1, 16)
        basis = np.cos(2 * np.pi * (np.linspace(0, 1, knots)[:, None] * turns + phases))
        heights = (basis[..., None] * random.uniform(-0.25, 0.25, (16, WIDTH - 1))).sum(axis=1)
        rises[start : start + knots, 1:] = np.diff(heights, axis=0, prepend=0)
        start += knots
    start = 0
    for count in embedding.categories:
        # Level 0 starts neutral, and many levels start close, since each has few rows to move it.
        spread = min(0.5, 1.5 / count**0.5)
        levels[start + 1 : start + count] = random.normal(0, spread, (count - 1, WIDTH))
        start += count
    return [scales, slopes, rises, levels]
