"""`Network`, the textbook face: every z, x, δ and gradient is there to look at."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from deltaprop import checks
from deltaprop.arrays import Array
from deltaprop.atomic import PathLike
from deltaprop.docstrings import completed_from
from deltaprop.engines import make_engine
from deltaprop.errors import DivergenceError
from deltaprop.maths import backprop
from deltaprop.maths.activations import Activation
from deltaprop.maths.gradient_check import GradientGap, gradient_gap
from deltaprop.maths.layers import Architecture, Parameters
from deltaprop.maths.optimizers import SGD, Adam
from deltaprop.memory import require_room
from deltaprop.modelfile.envelope import Contents
from deltaprop.network import conversions, fitting, saving
from deltaprop.network.augmented import AugmentedWeights
from deltaprop.network.default_rate import USUAL_RATE
from deltaprop.network.description import (
    Hidden,
    describe,
    read_augmented,
    read_parameters,
    sizes_of,
)
from deltaprop.network.glossary import NETWORK_GLOSSARY
from deltaprop.network.own_loss import Loss
from deltaprop.network.samples import holds_classes, one_class_a_row, read_inputs, read_samples
from deltaprop.network.trace import BackwardTrace, Trace, backward_trace, forward_trace, labelled
from deltaprop.text import for_console
from deltaprop.training import callbacks, metrics
from deltaprop.training.history import History
from deltaprop.training.initialisation import textbook
from deltaprop.training.loop import LoopSettings, State
from deltaprop.training.schedules import Classic


@completed_from(NETWORK_GLOSSARY)
class Network:
    """A fully connected feed-forward network that shows every number of backpropagation.

    It computes in float64, in the notation of the guide "Backpropagation by hand". A layer starts
    from He's random weights before a rectifier, and from Glorot's otherwise.

    Parameters
    ----------
    sizes : sequence of int
        The number of units in each layer, from the inputs to the outputs.

    Attributes
    ----------
    weights, biases : list of ndarray
        Each layer's parameters, first layer first. ``weights[l]`` has the shape (outputs, inputs).
        You may edit or replace them.
    augmented_weights : list of ndarray
        Each layer's matrix [b | W], which you may also edit or replace.
    sizes, hidden, output, loss
        The network's structure, with activations and the loss given by name.
    engine_ : {"native", "numpy"}
        The engine that ran the last `fit`.
    rate_ : float
        The learning rate that the last `fit` used.

    Examples
    --------
    >>> net = Network.from_weights([[[1, -2], [-1, 1]]], [[1, 0]], output="sigmoid")
    >>> net.forward([1, -1])
    input
      x     = [ 1. -1.]
    layer 1 (sigmoid)
      z     = [ 4. -2.]
      x     = [0.982  0.1192]
    """

    engine_: str
    rate_: float

    def __init__(
        self,
        sizes: Sequence[int],
        hidden: Hidden = "relu",
        output: str | Activation = "linear",
        loss: str | Loss | None = None,
        seed: int | None = None,
        *,
        leaky_slope: float = 0.01,
        huber_delta: float = 1.0,
        quantile: float = 0.5,
    ) -> None:
        architecture = describe(sizes, hidden, output, loss, leaky_slope, huber_delta, quantile)
        require_room(architecture.sizes, 8, "holding")
        random = _random(seed)
        self._adopt(architecture, textbook(architecture, random), random)

    @classmethod
    def from_weights(
        cls,
        weights: Sequence[ArrayLike],
        biases: Sequence[ArrayLike] | None = None,
        hidden: Hidden | None = None,
        output: str | Activation = "linear",
        loss: str | Loss | None = None,
        seed: int | None = None,
        *,
        leaky_slope: float = 0.01,
        huber_delta: float = 1.0,
        quantile: float = 0.5,
    ) -> Self:
        """Return a network with copies of your own weights.

        Parameters
        ----------
        weights : list of array-like
            Each layer's matrix, of shape (outputs, inputs). With no `biases`, each is [b | W].
        biases : list of array-like, default=None
            Each layer's biases.
        hidden : str, Activation or list, default=None
            The activation of the hidden layers, or one for each. By default it is "relu".
        """
        parameters = read_augmented(weights) if biases is None else read_parameters(weights, biases)
        sizes = sizes_of(parameters)
        if len(sizes) == 2 and hidden and str(output) == "linear" != str(hidden):
            raise ValueError(
                f"A network of one layer has only an output layer, so hidden={hidden!r} would do "
                f"nothing. Give output={hidden!r}, or leave hidden out."
            )
        hidden = "relu" if hidden is None else hidden
        architecture = describe(sizes, hidden, output, loss, leaky_slope, huber_delta, quantile)
        return cls._from_parts(architecture, parameters, seed)

    @classmethod
    def from_sklearn(cls, mlp: Any) -> "Network":
        """Return a copy of a fitted MLP estimator.

        Parameters
        ----------
        mlp : MLPClassifier or MLPRegressor
            The estimator, which may be scikit-learn's or deltaprop's.
        """
        own: Network | None = getattr(mlp, "network_", None)
        return own or cls._from_parts(*conversions.of_sklearn(mlp), conversions.seed_of(mlp))

    @classmethod
    def from_torch(cls, sequential: Any) -> Self:
        """Return a copy of a PyTorch network.

        Parameters
        ----------
        sequential : torch.nn.Sequential
            Linear layers and built-in activations. Dropout is left out; other layers are refused.
        """
        return cls._from_parts(*conversions.of_torch(sequential))

    @classmethod
    def _from_parts(
        cls, architecture: Architecture, parameters: Parameters, seed: int | None = None
    ) -> Self:
        network = cls.__new__(cls)
        copies = [np.array(array, np.float64, order="C") for array in parameters.arrays]
        network._adopt(architecture, parameters.like(copies), _random(seed))
        return network

    def _adopt(
        self, architecture: Architecture, parameters: Parameters, random: np.random.RandomState
    ) -> None:
        self._architecture = architecture
        self.weights, self.biases = parameters.weights, parameters.biases
        self._state = State(parameters, random, order=np.arange(0))
        self._default_rates: dict[object, float] = {}

    @property
    def sizes(self) -> list[int]:
        return list(self._architecture.sizes)

    @property
    def hidden(self) -> list[str]:
        """The name of each hidden layer's activation."""
        return [str(h) for h in self._architecture.activations[:-1]]

    @property
    def output(self) -> str:
        return str(self._architecture.output)

    @property
    def loss(self) -> str:
        return self._architecture.loss.name

    @property
    def augmented_weights(self) -> list[Array]:
        """Each layer's [b | W], which multiplies [1; x]. You may edit or replace them.

        From here on `weights` and `biases` are views of these, so copy what you want to keep.
        """
        return AugmentedWeights(self)

    @augmented_weights.setter
    def augmented_weights(self, matrices: Sequence[ArrayLike]) -> None:
        AugmentedWeights(self).replace_all(matrices)

    def forward(self, x: ArrayLike) -> Trace:
        """Run the forward pass, and return a `Trace` with every layer's z and x."""
        return forward_trace(self._architecture, self._parameters(), x)

    def backward(
        self, x: ArrayLike, y: ArrayLike | None = None, *, output_gradient: ArrayLike | None = None
    ) -> BackwardTrace:
        """Run both passes, and return a `BackwardTrace` with every δ and gradient. No weight moves.

        Parameters
        ----------
        y : array-like, default=None
            The targets. After a softmax or several sigmoids, they may be class labels.
        output_gradient : array-like, default=None
            Each sample's ∂L/∂ŷ, in place of `y`. The loss itself is then not known.
        """
        return backward_trace(self._architecture, self._parameters(), x, y, output_gradient)

    def step(self, x: ArrayLike, y: ArrayLike, rate: float = 0.01) -> BackwardTrace:
        """Take one step of gradient descent, and return the `BackwardTrace` that led to it.

        Parameters
        ----------
        rate : float, default=0.01
            The learning rate. Each parameter moves against its gradient by this multiple of it.
        """
        rate = checks.number("rate", rate, "[0, inf)")
        trace, parameters = self.backward(x, y), self._parameters()
        gradients = trace.weight_gradients + trace.bias_gradients
        with np.errstate(all="ignore"):
            moved = [p - rate * g for p, g in zip(parameters.arrays, gradients, strict=True)]  # (6)
        if not all(np.isfinite(array).all() for array in moved):
            raise DivergenceError(
                f"A step at rate={rate:g} would overflow, so it was not taken. {fitting.RATE_CURE}"
            )
        parameters.assign(parameters.like(moved))
        return trace

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        epochs: int = 100,
        rate: float | None = None,
        batch_size: int = 1,
        callback: callbacks.Callback | None = None,
        *,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        solver: str = "sgd",
        momentum: float = 0.0,
        weight_decay: float = 0.0,
        dropout: float = 0.0,
        shuffle: bool = True,
        engine: str = "auto",
        n_threads: int | None = None,
    ) -> History:
        """Train from the present weights, and return a `History` of this call's losses.

        Two calls of 50 epochs give the same network as one call of 100.

        Parameters
        ----------
        epochs : int, default=100
            The number of passes through the samples.
        rate : float, default=None
            The learning rate. By default it is 0.01, or lower if the data's numbers are large and
            short trials show that it must be. On such data, the default also gives a bias to a new
            network's ReLUs that no sample turns on. A rate that you give is followed exactly.
        batch_size : int, default=1
            The number of samples whose gradients are averaged for each step.
        callback : callable, default=None
            It is given a `Progress` after each epoch, and stops the fit by returning True.
        X_val : array-like, default=None
            The inputs of a validation set, whose loss is recorded after each epoch.
        y_val : array-like, default=None
            The targets of the validation set.
        solver : {"sgd", "adam"}, default="sgd"
            The optimiser.
        momentum : float, default=0.0
            The momentum of SGD.
        weight_decay : float, default=0.0
            Each step multiplies the weights by 1 − rate · weight_decay.
        dropout : float, default=0.0
            The share of the hidden units that is dropped at random for each sample.
        shuffle : bool, default=True
            Whether to take the samples in a new order in each epoch.
        engine : {"auto", "native", "numpy"}, default="auto"
            Which engine does the arithmetic. "auto" takes the native one wherever it can.
        n_threads : int, default=None
            The number of threads. By default it is as many as help.
        """
        momentum = checks.number("momentum", momentum, "[0, 1)")
        if checks.choice("solver", solver, ("sgd", "adam")) == "adam" and momentum:
            checks.refuse("momentum", "0 with solver='adam', which has its own momentum", momentum)
        if checks.number("dropout", dropout, "[0, 1)") and not self.hidden:
            checks.refuse("dropout", "0 for a network with no hidden layer", dropout)
        weight_decay = checks.number("weight_decay", weight_decay, "[0, inf)")
        if (X_val is None) != (y_val is None):
            raise ValueError("A validation set needs both X_val and y_val.")
        samples, _ = read_samples(self._architecture, X, y)
        held = None if X_val is None else read_samples(self._architecture, X_val, y_val)[0]
        settings = LoopSettings(
            Adam() if solver == "adam" else SGD(momentum),
            Classic(USUAL_RATE, weight_decay=weight_decay, hidden_dropout=float(dropout)),
            checks.integer("epochs", epochs),
            min(checks.integer("batch_size", batch_size), len(samples.targets)),
            checks.flag("shuffle", shuffle),
        )
        rate = None if rate is None else checks.number("rate", rate, "(0, inf)")
        require_room(self.sizes, 8 * 7, "training")
        runner = make_engine(
            self._architecture, np.dtype(np.float64), engine, n_threads, training=True
        )
        return fitting.fit(self, runner, samples, held, settings, rate, callback)

    def predict(self, X: ArrayLike) -> Array:
        """Return the outputs ŷ. After a sigmoid or a softmax, they are probabilities."""
        return self._run(self._architecture, self._parameters(), X)

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Return the accuracy if the targets are classes, and otherwise R², as in scikit-learn.

        The targets are classes after a softmax, and after a sigmoid if they are labels or are all 0
        or 1. A row that may have several labels counts only if all of them are right.
        """
        inputs, targets, _ = read_samples(self._architecture, X, y)[0]
        outputs = self.predict(inputs)
        if not holds_classes(self._architecture, targets):
            with np.errstate(all="ignore"):
                return metrics.r_squared(targets, outputs, None)
        if targets.ndim == 2 and targets.shape[1] > 1 and one_class_a_row(targets):
            targets = targets.argmax(axis=1)
        return metrics.accuracy(targets, outputs, None)

    def features(self, X: ArrayLike, layer: int | None = None) -> Array:
        """Return the output of a hidden layer for each sample.

        Parameters
        ----------
        layer : int, default=None
            The layer, counted from 1. Layer 0 is the input. By default it is the last hidden one.
        """
        depth = len(self.hidden)
        layer = depth if layer is None else checks.integer("layer", layer, 0, depth)
        if layer < depth or not depth:
            return self.forward(X).x[layer]
        return self._run(self._architecture.hidden_part(), self._parameters().hidden_part(), X)

    def jacobian(self, x: ArrayLike) -> Array:
        """Return ∂ŷ/∂x, of shape (outputs, inputs), or (samples, outputs, inputs) for a batch."""
        net, parameters = self._architecture, self._parameters()
        inputs, single = read_inputs(net, x)
        z, _ = backprop.forward(net, parameters, inputs)
        slopes = np.eye(net.sizes[-1])
        for layer in reversed(range(len(z))):
            slopes = (
                net.activations[layer].backward(z[layer][:, None], slopes)
                @ parameters.weights[layer]
            )
        return slopes[0] if single else slopes

    def check_gradients(
        self, x: ArrayLike, y: ArrayLike, *, step: float = 1e-5, limit: int = 200
    ) -> GradientGap:
        """Compare the gradients of backpropagation with finite differences.

        Parameters
        ----------
        step : float, default=1e-05
            How far each parameter is moved to take a difference.
        limit : int, default=200
            The largest number of entries to try in each array.

        Returns
        -------
        float
            The largest gap, relative to its layer's largest gradient. Expect less than 1e-6. Its
            attribute ``layer`` says where it is, from 1, and ``layers`` has every layer's gap.
        """
        net = self._architecture
        samples, _ = read_samples(net, x, y)
        return gradient_gap(
            net,
            self._parameters().copy(),
            samples.inputs,
            samples.dense_targets(net.sizes[-1]),
            checks.number("step", step, "(0, inf)"),
            checks.integer("limit", limit),
        )

    def to_torch(self) -> Any:
        """Return a ``torch.nn.Sequential`` with copies of the weights, in float64."""
        return conversions.as_torch(self._architecture, self._parameters())

    def save(self, path: PathLike) -> None:
        """Write a model file for `deltaprop.load`."""
        saving.save(self._architecture, self._parameters(), self._state.random, path)

    def to_onnx(self, path: PathLike) -> None:
        """Write an ONNX file with the float64 input `x` and the output `prediction`."""
        from deltaprop.onnx.network import plain_network

        graph, output = plain_network(self._architecture, self._parameters())
        graph.output("prediction", output, np.float64, self.sizes[-1])
        graph.save(path)

    @classmethod
    def _restored(cls, contents: Contents) -> Self:
        architecture, parameters, random = saving.restored(contents)
        network = cls._from_parts(architecture, parameters)
        network._state.random = random
        return network

    def __repr__(self) -> str:
        hidden = self.hidden[0] if len(set(self.hidden)) == 1 else self.hidden
        return (
            f"Network({self.sizes}, hidden={hidden!r}, output={self.output!r}, loss={self.loss!r})"
        )

    def __str__(self) -> str:
        parameters = self._parameters()
        lines = [f"{self!r} with {sum(array.size for array in parameters.arrays):,} parameters"]
        for layer, (inputs, outputs) in enumerate(pairwise(self.sizes)):
            lines += [
                (
                    f"layer {layer + 1}: {inputs} → {outputs} "
                    f"({self._architecture.activations[layer]})"
                ),
                labelled("W", parameters.weights[layer]),
                labelled("b", parameters.biases[layer]),
            ]
        return for_console("\n".join(lines))

    def _parameters(self) -> Parameters:
        """The weights as they are now, checked, since the user may have replaced any of them."""
        parameters = read_parameters(self.weights, self.biases)
        if (sizes := sizes_of(parameters)) != self.sizes:
            raise ValueError(
                f"Expected weights for layer sizes {self.sizes}, got them for {sizes}."
            )
        if not (isinstance(self.weights, list) and isinstance(self.biases, list)):
            self.weights, self.biases = [], []
        # The lists stay the same ones, so that a user who holds them can still replace a layer.
        self.weights[:], self.biases[:] = parameters.weights, parameters.biases
        return parameters

    def _run(self, architecture: Architecture, parameters: Parameters, x: ArrayLike) -> Array:
        inputs, single = read_inputs(architecture, x)
        outputs = make_engine(architecture, inputs.dtype).predict(parameters, inputs)
        return outputs[0] if single else outputs


def _random(seed: int | None) -> np.random.RandomState:
    return np.random.RandomState(
        None if seed is None else checks.integer("seed", seed, 0, 2**32 - 1)
    )
