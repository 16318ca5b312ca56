"""What an MLP estimator keeps between calls, so that training can go on where it left off."""

import zlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from deltaprop.arrays import Array
from deltaprop.engines.interface import Samples
from deltaprop.maths.layers import Parameters
from deltaprop.training.loop import State


@dataclass
class Memory:
    """What a call leaves for the next, besides the loop's own state."""

    state: State
    structure: dict[str, Any]
    """The settings that shaped the network, which cannot change while it trains on."""
    layout: tuple[object, ...] = ()
    """What the row order and the validation split were made for."""
    held_out: Array = field(default_factory=lambda: np.arange(0))
    adaptive: tuple[object, int, float, int] | None = None
    """An unfinished adaptive schedule: its data's checksum, its cuts, best score and count."""


def seed_of(random_state: object) -> object:
    """Comparable across a pickle, as a generator itself is not."""
    return "generator" if isinstance(random_state, np.random.RandomState) else random_state


def writable(parameters: Parameters) -> Parameters:
    """Arrays that joblib has memory-mapped are read-only."""
    return parameters.like([np.require(array, requirements="W") for array in parameters.arrays])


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
    state = replace(
        old,
        parameters=parameters,
        random=random,
        order=np.require(old.order, requirements="W"),
        moments=[writable(moment) for moment in old.moments] if fits else [],
    )
    return replace(memory, state=state, structure=structure)


def checksum(samples: Samples) -> int:
    inputs = samples.inputs.data if sparse.issparse(samples.inputs) else samples.inputs
    return zlib.crc32(
        np.ascontiguousarray(inputs).data, zlib.crc32(np.ascontiguousarray(samples.targets).data)
    )
