"""Reads JSON lines, in which each line is an object that holds one row."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import final

import pyarrow as pa
import pyarrow.json

from deltaprop.errors import InputError
from deltaprop.readers import delimited
from deltaprop.readers.typed_file import TypedFile
from deltaprop.text import printable

_STRING_OR_NAN = re.compile(rb'("(?:[^"\\\n]|\\.)*+")|NaN')


@final
class JsonLinesFile(TypedFile):
    """Finds the columns in a pass of its own, since any line may bring a new key or type."""

    description = "JSON lines"

    def __init__(self, path: Path, source: str, encoding: str | None) -> None:
        self._encoding = encoding
        super().__init__(path, source)

    def _read_schema(self) -> pa.Schema:
        schema = pa.schema([])
        for table in self._tables(None):
            # Arrow takes text for times without noting their zones, so columns/ reads it instead.
            fields = [
                field.with_type(pa.string()) if pa.types.is_timestamp(field.type) else field
                for field in table.schema
            ]
            schema = pa.unify_schemas([schema, pa.schema(fields)], promote_options="permissive")
        if not schema:
            raise InputError(f"{self._source} has no rows.")
        return schema

    def _batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        for table in self._tables(pa.schema(self._fields[name][1] for name in names)):
            yield from table.to_batches()

    def _tables(self, schema: pa.Schema | None) -> Iterator[pa.Table]:
        """Yields a table for each block of lines. With no schema, each has its own types."""
        parsing = pyarrow.json.ParseOptions(schema, False, "infer" if schema is None else "ignore")
        rows = 0
        with delimited.opened(self._path, self._source, self._encoding) as text:
            while block := delimited.whole_lines(
                text, delimited.TEXT_BLOCK_CHARACTERS, self._source
            ).encode():
                if b"NaN" in block:  # Python writes this for a missing number, but it is not JSON.
                    block = _STRING_OR_NAN.sub(lambda found: found[1] or b"null", block)
                reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1)
                try:
                    table = pyarrow.json.read_json(pa.py_buffer(block), reading, parsing)
                except pa.ArrowInvalid as error:
                    row, fault = _find_fault(block, str(error))
                    raise InputError(f"{self._source}, row {rows + row + 1} {fault}.") from None
                rows += table.num_rows
                yield table


def _find_fault(block: bytes, message: str) -> tuple[int, str]:
    """Returns the row of a block, counted from 0, that Arrow refused, and what is wrong with it."""
    # Arrow's message gives the row of a change of type, but not always that of bad syntax.
    for row, line in enumerate(filter(bytes.strip, block.splitlines())):
        try:
            json.loads(line)
        except (ValueError, RecursionError):
            return row, "is not one valid JSON object"
    fault, _, number = message.partition(" in row ")
    advice = "Give each key one type, and write null for a missing value"
    return int(re.sub(r"\D", "", number) or 0), f"cannot be read: {printable(fault, 200)}. {advice}"
