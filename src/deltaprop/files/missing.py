"""Applies --missing to a column that has a type of its own, as in Parquet."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deltaprop.files import spellings


def without_missing(column: pa.Array, words: tuple[str, ...]) -> pa.Array:
    dtype, numbers = column.type, spellings.read(".", pa.array(words, pa.string()))
    if pa.types.is_dictionary(dtype):
        gaps = without_missing(column.dictionary, words).is_null().take(column.indices)
        indices = pc.if_else(gaps, None, column.indices)
        return pa.DictionaryArray.from_arrays(indices, column.dictionary)
    if pa.types.is_string(dtype) or pa.types.is_large_string(dtype):
        return pc.if_else(pc.is_in(column, pa.array(words, dtype)), None, column)
    if pa.types.is_decimal(dtype):  # By way of text, it rounds as the flag's number did.
        values = column.cast(pa.string()).cast(pa.float64()).to_numpy(zero_copy_only=False)
    elif pa.types.is_integer(dtype) or pa.types.is_floating(dtype):
        values = column.to_numpy(zero_copy_only=False)
    else:
        return column
    if pa.types.is_floating(dtype):
        with np.errstate(over="ignore"):
            numbers = numbers.astype(values.dtype)
    return pc.if_else(np.isin(values, numbers), None, column)
