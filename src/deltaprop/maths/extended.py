"""backprop.py again, with the two things that a network for tables adds.

An embedding comes before the first layer. And each hidden unit learns how much of its activation
it wants: x = z + a (h(z) − z), so a blend a of 0 is a straight line (Holzmüller, Grinsztajn and
Steinwart, 2024).
"""

from deltaprop.arrays import Array
from deltaprop.maths import backprop
from deltaprop.maths.dropout import Masks, no_dropout
from deltaprop.maths.layers import Architecture, Parameters


def forward(
    net: Architecture, parameters: Parameters, cells: Array, drop: Masks = no_dropout
) -> tuple[list[Array], list[Array]]:
    assert net.embedding
    z, x = [], [net.embedding.forward(parameters.embedding, cells)]
    for l, h in enumerate(net.activations):
        x[l] = drop(l, x[l])
        z.append(x[l] @ parameters.weights[l].T + parameters.biases[l])  # (2)
        x.append(h.value(z[l]))  # (3)
        if l < len(parameters.blends):
            x[-1] = z[l] + parameters.blends[l] * (x[-1] - z[l])
    return z, x


def gradients(
    net: Architecture,
    parameters: Parameters,
    cells: Array,
    passes: tuple[list[Array], list[Array]],
    y: Array,
    shares: Array,
    drop: Masks = no_dropout,
) -> Parameters:
    """The gradient of Σ shares · L. `passes` is what `forward` gave."""
    assert net.embedding
    z, x = passes
    delta, by_blend = [net.loss.delta(net.output, z[-1], y)], []  # (4a) or (4b)
    for l in reversed(range(len(parameters.blends))):
        h, blame = net.activations[l], drop(l + 1, delta[0] @ parameters.weights[l + 1])
        by_blend.append(shares @ (blame * (h.value(z[l]) - z[l])))
        delta.insert(0, blame * (1 + parameters.blends[l] * (h.slope(z[l]) - 1)))  # (4)
    gradient = backprop.gradients(x, delta, shares)  # (5)
    gradient.blends = by_blend[::-1]
    blame = drop(0, delta[0] @ parameters.weights[0]) * shares[:, None]
    gradient.embedding = net.embedding.gradients(parameters.embedding, cells, blame)
    return gradient
