"""Every number of a forward or backward pass, and a layout of them for reading."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from deltaprop.arrays import Array
from deltaprop.maths import backprop
from deltaprop.maths.layers import Architecture, Parameters
from deltaprop.network.samples import read_inputs, read_like_outputs, read_samples
from deltaprop.text import for_console


def labelled(label: str, values: Array) -> str:
    """One indented entry of a printed network or trace. Large arrays are abbreviated."""
    prefix = f"  {label:<6}= "
    return prefix + np.array2string(
        values, precision=4, suppress_small=True, threshold=64, edgeitems=3, prefix=prefix
    )


@dataclass(frozen=True, repr=False, eq=False)
class Trace:
    """Every number of a forward pass, as `Network.forward` returns it. Print it to see them all.

    Each array is a vector for one sample, and has a row for each sample of a batch.

    Attributes
    ----------
    z : list of ndarray
        Each layer's weighted sums. ``weights[l]`` takes ``x[l]`` to ``z[l]``.
    x : list of ndarray
        The input, and then each layer's output.
    activations : list of str
        The name of each layer's activation.
    output : ndarray
        The prediction ŷ, which is the last of `x`.
    """

    z: list[Array]
    x: list[Array]
    activations: list[str]

    @property
    def output(self) -> Array:
        """The prediction ŷ."""
        return self.x[-1]

    def __repr__(self) -> str:
        lines = ["input", labelled("x", self.x[0])]
        for layer, name in enumerate(self.activations):
            lines += [f"layer {layer + 1} ({name})", *self._layer_lines(layer)]
        return for_console("\n".join(lines))

    def _layer_lines(self, layer: int) -> list[str]:
        return [labelled("z", self.z[layer]), labelled("x", self.x[layer + 1])]


@dataclass(frozen=True, repr=False, eq=False)
class BackwardTrace(Trace):
    """Every number of both passes, as `Network.backward` returns it. Print it to see them all.

    Attributes
    ----------
    z, x, activations, output
        The forward pass, as in a `Trace`.
    loss, total_loss : float
        The mean of the samples' losses, and their sum.
    delta : list of ndarray
        Each sample's own ∂L/∂z, shaped like `z`.
    weight_gradients, bias_gradients : list of ndarray
        Each layer's ∂L/∂W and ∂L/∂b. For a batch, they are means over its samples.
    augmented_gradients : list of ndarray
        The same as one matrix for each layer, shaped like the network's `augmented_weights`.
    input_gradient : ndarray
        Each sample's own ∂L/∂x⁰.
    """

    loss: float
    total_loss: float
    delta: list[Array]
    weight_gradients: list[Array]
    bias_gradients: list[Array]
    input_gradient: Array

    @property
    def augmented_gradients(self) -> list[Array]:
        """Each layer's [∂L/∂b | ∂L/∂W], shaped like the network's `augmented_weights`."""
        pairs = zip(self.bias_gradients, self.weight_gradients, strict=True)
        return [np.column_stack(pair) for pair in pairs]

    def __repr__(self) -> str:
        return super().__repr__() + f"\nloss = {self.loss:.6g}" * (not np.isnan(self.loss))

    def _layer_lines(self, layer: int) -> list[str]:
        return [
            *super()._layer_lines(layer),
            labelled("δ", self.delta[layer]),
            labelled("∂L/∂W", self.weight_gradients[layer]),
            labelled("∂L/∂b", self.bias_gradients[layer]),
        ]


def forward_trace(net: Architecture, parameters: Parameters, x: ArrayLike) -> Trace:
    inputs, single = read_inputs(net, x)
    z, values = backprop.forward(net, parameters, inputs)
    return Trace(_own(z, single), _own(values, single), [*map(str, net.activations)])


def backward_trace(
    net: Architecture,
    parameters: Parameters,
    x: ArrayLike,
    y: ArrayLike | None,
    output_gradient: ArrayLike | None,
) -> BackwardTrace:
    if (y is None) == (output_gradient is None):
        raise ValueError("Give either the target y, or ∂L/∂ŷ as output_gradient.")
    inputs, single = read_inputs(net, x)
    z, values = backprop.forward(net, parameters, inputs)
    if y is None:
        losses = np.full(len(inputs), np.nan)
        last = net.output.backward(
            z[-1], read_like_outputs("output_gradient", output_gradient, z[-1])
        )
    else:
        targets = read_samples(net, x, y)[0].dense_targets(net.sizes[-1])
        losses, last = (f(net.output, z[-1], targets) for f in (net.loss.value, net.loss.delta))
    delta, _ = backprop.backward(net, parameters, z, last)
    gradient = backprop.gradients(values, delta, np.full(len(inputs), 1 / len(inputs)))
    return BackwardTrace(
        _own(z, single),
        _own(values, single),
        [*map(str, net.activations)],
        loss=float(losses.mean()),
        total_loss=float(losses.sum()),
        delta=_own(delta, single),
        weight_gradients=gradient.weights,
        bias_gradients=gradient.biases,
        input_gradient=_own([delta[0] @ parameters.weights[0]], single)[0],
    )


def _own(arrays: list[Array], single: bool) -> list[Array]:
    """Copies, so that a trace shares no memory with the user's data or with itself."""
    return [np.array(array[0] if single else array) for array in arrays]
