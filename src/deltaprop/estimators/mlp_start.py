"""How a call that trains an MLP starts: it reads the data, and makes or takes up the weights."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from deltaprop import checks
from deltaprop.arrays import Array, Rows
from deltaprop.engines.interface import Samples
from deltaprop.errors import warn
from deltaprop.estimators import mlp_memory
from deltaprop.estimators.inputs import read_rows, require_target
from deltaprop.estimators.mlp_files import SavedMLP
from deltaprop.maths.activations import named
from deltaprop.maths.layers import Architecture, Parameters
from deltaprop.training.initialisation import like_scikit_learn


@dataclass(frozen=True)
class Given:
    """The data of one call, as the user passed it."""

    X: Any
    y: Any
    sample_weight: Any
    classes: Any = None


class StartingMLP(SavedMLP):
    n_iter_: int
    t_: int

    @abstractmethod
    def _samples(
        self, rows: Rows, given: Given, weights: Array | None, role: str
    ) -> tuple[Samples, int]:
        """The engine's data and the number of outputs.

        `role` is "new", "warm", "partial" or "validation".
        """

    @contextmanager
    def _unchanged_if_refused(self) -> Iterator[None]:
        before = dict(self.__dict__)
        try:
            yield
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise

    def _begin(self, given: Given, role: str) -> Samples:
        """Read the data, and make new weights or take up the present ones."""
        widths, hidden = self._hidden_layers(self.hidden_layer_sizes, self.activation)
        structure = mlp_memory.structure_of(widths, hidden)
        old = None if role == "new" else self._model()
        samples, outputs = self._read(given, role, old[1].dtype if old else None)
        dtype = samples.inputs.dtype
        # L-BFGS may move to float64, and must go on with the same loss there.
        output, loss = self._loss(
            outputs, np.dtype(np.float64) if self.solver == "lbfgs" else dtype
        )
        structure["loss"] = output
        memory = None if role == "new" else getattr(self, "_memory", None)
        if memory and old:
            mlp_memory.check_unchanged(memory, structure, old[0])
        sizes = old[0].sizes if old else (samples.inputs.shape[1], *widths, outputs)
        if (sizes[0], sizes[-1]) != (samples.inputs.shape[1], outputs):
            raise ValueError(
                f"The network has {sizes[0]} inputs and {sizes[-1]} outputs, but this X and y need "
                f"{samples.inputs.shape[1]} and {outputs}. Call fit with warm_start=False."
            )
        # L-BFGS may keep 25 float64 vectors; the others, moments here and in the engine.
        checks.memory(sizes, 8 * 30 if self.solver == "lbfgs" else 8 * dtype.itemsize, "training")
        hidden = old[0].activations[:-1] if old else hidden
        self._architecture = Architecture(sizes, (*hidden, named(output)), loss)
        random = self._generator(memory)
        structure["random_state"] = mlp_memory.seed_of(self.random_state)
        if old:
            parameters = old[1].writable()
        else:
            # The output layer follows the last hidden one, or the one activation that was named.
            names = [str(h) for h in hidden] or [str(self.activation)]
            narrow = [
                name in ("sigmoid", "logistic") for name in (*names[: len(hidden)], names[-1])
            ]
            parameters = like_scikit_learn(self._architecture, random, dtype, narrow)
        self._memory = mlp_memory.continued(memory, parameters, random, structure)
        self._show(parameters)
        self.n_layers_, self.n_outputs_, self.out_activation_ = len(sizes), outputs, output
        self.n_iter_, self.t_ = 0, self._memory.state.rows_seen
        return samples

    def _show(self, parameters: Parameters) -> None:
        self.coefs_, self.intercepts_ = [w.T for w in parameters.weights], list(parameters.biases)

    def _take_up_edits(self) -> None:
        """Training holds on to its own arrays, which a callback may have put others in place of."""
        live, (net, edited) = self._memory.state.parameters, self._model()
        if net.sizes != self._architecture.sizes:
            return warn(
                f"A callback changed the layer sizes from {self._architecture.sizes} to "
                f"{net.sizes}, so this fit trains its weights no further. Return True to stop it."
            )
        live.assign(edited.copy())  # One layer's new weights may be another's old ones.
        self._show(live)

    def _generator(self, memory: mlp_memory.Memory | None) -> np.random.RandomState:
        seed = memory.structure["random_state"] if memory else None
        if memory and seed == mlp_memory.seed_of(self.random_state):
            return memory.state.random
        random: np.random.RandomState = check_random_state(self.random_state)
        if seed == mlp_memory.FROM_FILE and self.early_stopping:
            # Past the starting weights' draws, a seed gives the split that the saved fit had.
            random.random_sample(
                self._architecture.weight_count + sum(self._architecture.sizes[1:])
            )
        return random

    def _read(self, given: Given, role: str, dtype: Any) -> tuple[Samples, int]:
        suffix = "_val" if role == "validation" else ""
        require_target(self, given.y)
        rows = read_rows(self, given.X, reset=role == "new", dtype=dtype, name="X" + suffix)
        weights = checks.sample_weights(
            "sample_weight" + suffix, given.sample_weight, rows.shape[0]
        )
        return self._samples(rows, given, weights, role)
