"""Dropout (Srivastava and others, 2014), with masks that any engine can reproduce.

A unit is dropped if a hash of the seed, the layer, the row's place in the epoch and the unit falls
below the rate. Kept units are divided by 1 − rate, so prediction needs no correction.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias, final

import numpy as np
from scipy import sparse

from deltaprop.arrays import Array, Rows

Masks: TypeAlias = Callable[[int, Rows], Rows]
"""Given l and an array shaped like x[l], applies the mask of x[l] to it."""

SPREAD = 0x9E3779B9  # 2³² over the golden ratio


def no_dropout(layer: int, values: Rows) -> Rows:
    return values


def _mix(bits: Array) -> Array:
    """MurmurHash3's finaliser, on uint32."""
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    return np.asarray(bits ^ (bits >> 16))


@final
@dataclass(frozen=True)
class Dropout:
    seed: int
    first_place: int
    input_rate: float
    hidden_rate: float

    def __call__(self, layer: int, values: Rows) -> Rows:
        rate = self.hidden_rate if layer else self.input_rate
        if not rate:
            return values
        if not sparse.issparse(values):
            rows, units = np.indices(values.shape, sparse=True)
            return values * self._factors(layer, rate, rows, units).astype(values.dtype)
        masked = values.copy()
        rows = np.repeat(np.arange(values.shape[0]), np.diff(values.indptr))
        masked.data *= self._factors(layer, rate, rows, values.indices).astype(values.dtype)
        return masked

    def _factors(self, layer: int, rate: float, rows: Array, units: Array) -> Array:
        key = _mix(np.array([self.seed + layer * SPREAD]).astype(np.uint32))
        row_keys = _mix(key + (self.first_place + rows).astype(np.uint32))
        bits = _mix(row_keys + units.astype(np.uint32) * SPREAD)
        return np.asarray((bits >> 8 >= int(rate * 2**24)) / (1 - rate))
