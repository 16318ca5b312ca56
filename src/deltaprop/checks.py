"""Checks on what users pass in. Each error says what was expected, what came, and where."""

import math
import reprlib
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, NoReturn

import numpy as np
from scipy import sparse

from deltaprop.arrays import Array, Rows
from deltaprop.errors import InputError, InvalidParameterError

OTHER_NAMES = {
    "lrelu": "leaky_relu",
    "prelu": "leaky_relu",
    "leaky": "leaky_relu",
    "swish": "silu",
    "mse": "squared_error",
    "l2": "squared_error",
    "mae": "absolute_error",
    "l1": "absolute_error",
    "bce": "binary_cross_entropy",
    "logloss": "cross_entropy",
    "pinball": "quantile",
}
"""What books and other libraries call our choices. The nearest spelling would mislead for these."""


def refuse(name: str, expected: str, value: object, hint: str = "") -> NoReturn:
    raise InvalidParameterError(
        f"The {name!r} parameter must be {expected}. Got {reprlib.repr(value)} instead.{hint}"
    )


def suggestion(word: object, known: Collection[str]) -> str:
    """ " Did you mean ...?" if a known word is near, else nothing."""
    folded = {name.casefold(): name for name in known}
    near = get_close_matches(str(word).casefold(), folded, n=1)
    return f" Did you mean {folded[near[0]]!r}?" if near else ""


def choice(name: str, value: object, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        meant = OTHER_NAMES.get("".join(filter(str.isalnum, str(value).casefold())), "")
        hint = suggestion(meant if meant in options else value, options)
        refuse(name, "one of " + ", ".join(map(repr, options)), value, hint)
    return value


def integer(name: str, value: object, least: int = 1, most: float = math.inf) -> int:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        limits = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        refuse(name, f"an integer {limits}", value)
    return int(value)


def number(name: str, value: object, interval: str) -> float:
    """A real number within an interval that is written like "[0, 1)"."""
    low, high = map(float, interval[1:-1].split(","))
    if isinstance(value, Real):
        real = float(value)
        above = real >= low if interval[0] == "[" else real > low
        below = real <= high if interval[-1] == "]" else real < high
        if above and below:
            return real
    refuse(name, f"a number in the range {interval}", value)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        refuse(name, "True or False", value)
    return bool(value)


def place(index: Sequence[int], columns: Sequence[object] | None = None) -> str:
    """ "row 3, column 'age'", counting from 0."""
    if len(index) != 2:
        return "position " + ", ".join(map(str, index or [0]))
    row, column = map(int, index)
    return f"row {row}, column {column if columns is None else columns[column]!r}"


def column_names(table: object) -> list[object] | None:
    names = getattr(table, "column_names", getattr(table, "columns", None))
    return None if names is None else list(names)


def finite(
    name: str, values: Rows, columns: Sequence[object] | None = None, cure: str = ""
) -> None:
    cells = values.data if sparse.issparse(values) else values
    with np.errstate(all="ignore"):
        # A sum is finite only if every cell is, and needs no second array.
        if np.isfinite(cells.sum()) or (sound := np.isfinite(cells)).all():
            return
    first = int(sound.argmin())
    index: Sequence[Any] = np.unravel_index(first, cells.shape)
    kind = "NaN" if np.isnan(cells[index]) else f"infinity or a value too large for {cells.dtype}"
    if sparse.issparse(values):
        index = np.searchsorted(values.indptr, first, side="right") - 1, values.indices[first]
    raise InputError(
        f"Input {name} contains {kind} at {place(index, columns)} (counting from 0). Expected "
        f"finite numbers; {np.count_nonzero(~sound):,} of {math.prod(values.shape):,} "
        f"are not.{cure}"
    )


def find_text(name: str, values: Any, cure: str = "") -> None:
    """After a failed conversion to numbers, name the cell in an error, if one is at fault."""
    cells = values.to_numpy() if hasattr(values, "to_numpy") else values
    cells = cells if isinstance(cells, np.ndarray) else np.asarray(cells, dtype=object)
    if cells.ndim not in (1, 2) or cells.dtype.kind in "biuf":
        return
    for index, cell in np.ndenumerate(cells.astype(object)):
        if isinstance(cell, list | tuple | np.ndarray | complex):
            return
        try:
            float(cell)
        except (ValueError, TypeError) as error:
            where = place(index, column_names(values))
            raise type(error)(
                f"Input {name} has {reprlib.repr(cell)} at {where} (counting from 0), where a "
                f"number was expected: {str(error)[:200]}.{cure}"
            ) from None


def numbers(name: str, values: Any) -> Array:
    """A finite float64 array, copied only if it has to be."""
    if sparse.issparse(values):
        raise TypeError(f"Expected {name} to be dense, got a sparse matrix. Use .toarray().")
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"its dtype is {array.dtype}")
        array = np.require(array, np.float64, ["A", "E"])
    except (ValueError, TypeError) as error:
        find_text(name, values)
        raise InputError(f"Expected {name} to be an array of real numbers, but {error}") from None
    if array.size == 0:
        raise InputError(f"Expected {name} to hold at least one number, got shape {array.shape}.")
    finite(name, array, column_names(values))
    return array


def within(
    name: str, values: Array, low: float, high: float, expected: str, hint: str = ""
) -> None:
    if values.min() < low or values.max() > high:
        index = np.unravel_index(np.argmax((values < low) | (values > high)), values.shape)
        where = place([int(i) for i in index])
        raise InputError(f"Expected {expected}, but {name} has {values[index]:g} at {where}.{hint}")


def sample_weights(name: str, weights: Any, rows: int) -> Array | None:
    if weights is None:
        return None
    array = numbers(name, weights)
    if array.ndim == 0:
        array = np.full(rows, array)
    if array.shape != (rows,):
        raise InputError(f"Expected {name} to have shape ({rows},), got {array.shape}.")
    within(name, array, 0, math.inf, "weights that are not negative")
    if not array.any():
        raise InputError(
            f"Sample weights must contain at least one non-zero number; {name} is all 0."
        )
    return np.ascontiguousarray(array)


def same_length(rows: Rows, y: Any, x_name: str = "X", y_name: str = "y") -> None:
    if rows.shape[0] != len(y):
        raise InputError(
            f"Found input variables with inconsistent numbers of samples: {x_name} has "
            f"{rows.shape[0]} rows and {y_name} has {len(y)}."
        )


def target_given(estimator: object, y: object) -> None:
    if y is None:
        raise InputError(
            f"This {type(estimator).__name__} estimator requires y to be passed, but the "
            "target y is None."
        )
