"""How a call that trains an MLP starts: it reads the data, and makes or takes up the weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils import check_random_state

from deltaprop import checks
from deltaprop.engines.interface import Samples
from deltaprop.errors import warn
from deltaprop.maths.activations import named
from deltaprop.maths.layers import Architecture, Parameters
from deltaprop.memory import require_room
from deltaprop.mlp import continuation
from deltaprop.mlp.inputs import read_rows
from deltaprop.mlp.prediction import current_network
from deltaprop.mlp.settings import hidden_layers, required_dtype
from deltaprop.training.initialisation import like_scikit_learn

if TYPE_CHECKING:
    from deltaprop.mlp.base import BaseMLP


@dataclass(frozen=True)
class Given:
    """The data of one call, as the user passed it."""

    X: Any
    y: Any
    sample_weight: Any
    classes: Any = None


@contextmanager
def unchanged_if_refused(model: "BaseMLP") -> Iterator[None]:
    before = dict(model.__dict__)
    try:
        yield
    except BaseException:
        model.__dict__.clear()
        model.__dict__.update(before)
        raise


def begin(model: "BaseMLP", given: Given, role: str) -> Samples:
    """Read the data, and make new weights or take up the present ones."""
    widths, hidden = hidden_layers(model, model.hidden_layer_sizes, model.activation)
    structure = continuation.structure_of(widths, hidden)
    old = None if role == "new" else current_network(model)
    required = required_dtype(model)
    if old and required is not None and old[1].dtype != required:
        old = old[0], old[1].copy(required)
    samples, outputs = read(model, given, role, old[1].dtype if old else required)
    dtype = samples.inputs.dtype
    # L-BFGS may move to float64, and must go on with the same loss there.
    output, loss = model._loss(outputs, np.dtype(np.float64) if model.solver == "lbfgs" else dtype)
    structure["loss"] = output
    memory = None if role == "new" else getattr(model, "_memory", None)
    if memory and old:
        continuation.check_unchanged(memory, structure, old[0])
    sizes = old[0].sizes if old else (samples.inputs.shape[1], *widths, outputs)
    if (sizes[0], sizes[-1]) != (samples.inputs.shape[1], outputs):
        raise ValueError(
            f"The network has {sizes[0]} inputs and {sizes[-1]} outputs, but this X and y need "
            f"{samples.inputs.shape[1]} and {outputs}. Call fit with warm_start=False."
        )
    # L-BFGS may keep 25 float64 vectors; the others, moments here and in the engine.
    require_room(sizes, 8 * 30 if model.solver == "lbfgs" else 8 * dtype.itemsize, "training")
    hidden = old[0].activations[:-1] if old else hidden
    model._architecture = Architecture(sizes, (*hidden, named(output)), loss)
    random = _generator(model, memory)
    structure["random_state"] = continuation.seed_of(model.random_state)
    if old:
        parameters = old[1].writable()
    else:
        # The output layer follows the last hidden one, or the one activation that was named.
        names = [str(h) for h in hidden] or [str(model.activation)]
        narrow = [name in ("sigmoid", "logistic") for name in (*names[: len(hidden)], names[-1])]
        parameters = like_scikit_learn(model._architecture, random, dtype, narrow)
    model._memory = continuation.continued(memory, parameters, random, structure)
    _show(model, parameters)
    model.n_layers_, model.n_outputs_, model.out_activation_ = len(sizes), outputs, output
    model.n_iter_, model.t_ = 0, model._memory.state.rows_seen
    return samples


def _show(model: "BaseMLP", parameters: Parameters) -> None:
    model.coefs_, model.intercepts_ = [w.T for w in parameters.weights], list(parameters.biases)


def take_up_edits(model: "BaseMLP") -> None:
    """Training holds on to its own arrays, which a callback may have put others in place of."""
    live, (net, edited) = model._memory.state.parameters, current_network(model)
    if net.sizes != model._architecture.sizes:
        return warn(
            f"A callback changed the layer sizes from {model._architecture.sizes} to "
            f"{net.sizes}, so this fit trains its weights no further. Return True to stop it."
        )
    live.assign(edited.copy())  # One layer's new weights may be another's old ones.
    _show(model, live)


def _generator(model: "BaseMLP", memory: continuation.Memory | None) -> np.random.RandomState:
    seed = memory.structure["random_state"] if memory else None
    if memory and seed == continuation.seed_of(model.random_state):
        return memory.state.random
    random: np.random.RandomState = check_random_state(model.random_state)
    if seed == continuation.FROM_FILE and model.early_stopping:
        # Past the starting weights' draws, a seed gives the split that the saved fit had.
        random.random_sample(model._architecture.weight_count + sum(model._architecture.sizes[1:]))
    return random


def read(model: "BaseMLP", given: Given, role: str, dtype: Any) -> tuple[Samples, int]:
    suffix = "_val" if role == "validation" else ""
    checks.target_given(model, given.y)
    # Weights that came from a Network have met no table yet, so the first one names their inputs.
    unnamed = not hasattr(model, "t_") and not hasattr(model, "feature_names_in_")
    reset = role == "new" or unnamed
    rows = read_rows(model, given.X, reset=reset, dtype=dtype, name="X" + suffix)
    weights = checks.sample_weights("sample_weight" + suffix, given.sample_weight, rows.shape[0])
    return model._samples(rows, given, weights, role)
