"""Names for the kinds of array that pass between modules."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

Rows: TypeAlias = Any
"""A 2-D array or a SciPy CSR matrix, with one sample a row."""
