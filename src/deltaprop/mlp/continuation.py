"""What an MLP estimator keeps between calls, so that training can go on where it left off."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from deltaprop.arrays import Array
from deltaprop.engines.interface import Samples
from deltaprop.errors import warn
from deltaprop.maths.activations import Activation
from deltaprop.maths.layers import Architecture, Parameters
from deltaprop.training.history import History
from deltaprop.training.loop import State
from deltaprop.training.stopping import Patience

FROM_FILE = "file"
"""In place of the seed, until a loaded model first trains."""


@dataclass
class Memory:
    """What a call leaves for the next, besides the loop's own state."""

    state: State
    structure: dict[str, Any]
    """The settings that shaped the network, which cannot change while it trains on."""
    layout: tuple[object, ...] = ()
    """What the row order and the validation split were made for."""
    held_out: Array = field(default_factory=lambda: np.arange(0))
    split_state: list[int] | None = None
    """The generator's, before it drew `held_out`. A model file keeps it."""
    adaptive: tuple[object, int, Patience] | None = None
    """An unfinished adaptive schedule: its data's checksum, its cuts and its progress."""


def seed_of(random_state: object) -> object:
    """Comparable across a pickle, as a generator itself is not."""
    return "generator" if isinstance(random_state, np.random.RandomState) else random_state


def structure_of(widths: Sequence[int], hidden: Sequence[Activation]) -> dict[str, Any]:
    return {
        "hidden_layer_sizes": tuple(widths),
        "activation": [(str(h), getattr(h, "leak", 0)) for h in hidden],
    }


def check_unchanged(memory: Memory, structure: dict[str, Any], net: Architecture) -> None:
    """A setting may change only so as to describe the network as it is, as after pruning."""
    actual = structure_of(net.sizes[1:-1], net.activations[:-1])
    for name, value in structure.items():
        if value in (memory.structure.get(name, value), actual.get(name)):
            continue
        setting = name + " or leaky_slope" * (name == "activation")
        cure = "Set it back, or call fit with warm_start=False."
        if memory.structure["random_state"] != FROM_FILE or name == "loss":
            raise ValueError(
                f"{setting} has changed since the last fit, so training cannot go on from its "
                f"weights. {cure}"
            )
        warn(f"{setting} has changed, but training goes on from the saved layers. {cure}")


def restored(structure: dict[str, Any], rows_seen: int, history: History) -> Memory:
    """As much as a model file tells. The first call finds its own generator."""
    state = State(Parameters([], []), np.random.RandomState(), np.arange(0))
    state.rows_seen, state.history = rows_seen, history
    return Memory(state, structure | {"random_state": FROM_FILE})


def continued(
    memory: Memory | None,
    parameters: Parameters,
    random: np.random.RandomState,
    structure: dict[str, Any],
) -> Memory:
    """A new Memory, so that a call which is then refused has changed nothing."""
    if memory is None:
        return Memory(State(parameters, random, order=np.arange(0)), structure)
    old = memory.state
    fits = [(a.shape, a.dtype) for a in old.parameters.arrays] == [
        (a.shape, a.dtype) for a in parameters.arrays
    ]
    state = replace(old, parameters=parameters, random=random, moments=old.moments if fits else [])
    return replace(memory, state=state, structure=structure)


def checksum(samples: Samples) -> int:
    inputs = samples.inputs.data if sparse.issparse(samples.inputs) else samples.inputs
    return zlib.crc32(
        np.ascontiguousarray(inputs).data, zlib.crc32(np.ascontiguousarray(samples.targets).data)
    )
