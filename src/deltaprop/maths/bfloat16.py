"""Training in mixed precision: some layers round the operands of their products to bfloat16.

A bfloat16 is the upper half of a float32. It has the same range, and 8 of its 24 significant bits.
The product of two is exact in float32, and the sums of those products stay in float32.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias, final

import numpy as np

from deltaprop.arrays import Array

Rounding: TypeAlias = Callable[[int, Array], Array]
"""Given l and an operand of one of layer l's products, returns it as the product sees it."""


def no_rounding(layer: int, values: Array) -> Array:
    return values


def to_bfloat16(values: Array) -> Array:
    """Round float32 numbers to the nearest bfloat16, and ties to even. The dtype stays float32."""
    bits = values.view(np.uint32)
    nearest = (bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000
    # The carry could turn a NaN into a number.
    return np.where(np.isnan(values), values, nearest.view(np.float32))


@final
@dataclass(frozen=True)
class MixedPrecision:
    """The `Rounding` of a network in which these layers run in bfloat16."""

    layers: tuple[int, ...]

    def __call__(self, layer: int, values: Array) -> Array:
        return to_bfloat16(values) if layer in self.layers else values
