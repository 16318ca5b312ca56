"""Both passes of backpropagation. The numbers are the equations of docs/guides/backpropagation.md.

Samples are rows, so the book's W x is written x @ W.T. Lists start at the first layer:
weights[l] takes x[l] to z[l], delta[l] is ∂L/∂z[l], and upstream[l] is ∂L/∂x[l].
`drop` and `rounded` change nothing, unless a fit has dropout or trains in bfloat16.
"""

from deltaprop.arrays import Array, Rows
from deltaprop.maths.bfloat16 import Rounding, no_rounding
from deltaprop.maths.dropout import Masks, no_dropout
from deltaprop.maths.layers import Architecture, Parameters


def forward(
    net: Architecture, parameters: Parameters, inputs: Rows, drop: Masks = no_dropout
) -> tuple[list[Array], list[Rows]]:
    """Every z and every x. The last x is the prediction ŷ."""
    z, x = [], [inputs]  # (1)
    for l, h in enumerate(net.functions(parameters)):
        x[l] = drop(l, x[l])
        z.append(x[l] @ parameters.weights[l].T + parameters.biases[l])  # (2)
        x.append(h.value(z[l]))  # (3)
    return z, x


def backward(
    net: Architecture,
    parameters: Parameters,
    z: list[Array],
    last: Array,
    drop: Masks = no_dropout,
    rounded: Rounding = no_rounding,
) -> tuple[list[Array], dict[int, Array]]:
    """Every δ, and the gradient that reached each hidden layer. The `last` δ is (4a) or (4b)."""
    h, delta, upstream = net.functions(parameters), [last], {}
    for l in reversed(range(1, len(z))):
        upstream[l] = drop(l, rounded(l, delta[0]) @ parameters.weights[l])
        delta.insert(0, upstream[l] * h[l - 1].slope(z[l - 1]))  # (4)
    return delta, upstream


def gradients(
    x: list[Rows], delta: list[Array], shares: Array, rounded: Rounding = no_rounding
) -> Parameters:
    """The gradient of Σ shares · L. For the mean loss, each sample's share is 1 / samples."""
    weighted = [d * shares[:, None] for d in delta]
    return Parameters(
        weights=[rounded(l, d).T @ x[l] for l, d in enumerate(weighted)],  # (5)
        biases=[d.sum(axis=0) for d in weighted],  # (5)
    )
