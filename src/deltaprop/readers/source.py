"""A file or a folder of files, as pieces that can be gone through again and again."""

import os
import shutil
import sys
import tempfile
import traceback
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import final

import pyarrow as pa

from deltaprop import checks
from deltaprop.atomic import PathLike
from deltaprop.columns.piece import Piece
from deltaprop.errors import InputError
from deltaprop.interrupts import INTERRUPTS
from deltaprop.readers import compression
from deltaprop.readers.body import Levels
from deltaprop.readers.options import Options, Origin
from deltaprop.readers.sheets import is_workbook
from deltaprop.readers.text_file import TextFile
from deltaprop.readers.typed_file import TypedFile
from deltaprop.text import printable, quoted

_TYPED = (".parquet", ".pq", ".feather", ".arrow")
SUFFIXES: tuple[str, ...] = (
    ".csv",
    ".tsv",
    ".txt",
    ".data",
    ".dat",
    ".xlsx",
    ".xls",
    ".ods",
    *_TYPED,
)
SUFFIXES += compression.SUFFIXES
_LEFT_OUT = {
    "title": "Lines passed over above the table: {:,}.",
    "units": "Rows of units passed over under the header: {:,}.",
    "header": "Repeated headers passed over: {:,}.",
    "blank": "Blank rows passed over: {:,}.",
    "bad": "Bad rows left out: {:,}.",
    "unnamed": "A column that has no name in the header is left out.",
}


class _Copy(type(Path())):  # type: ignore[misc]
    """Of a temporary file, which goes with its last reader. Windows cannot remove it sooner."""


@contextmanager
def closing_on_failure() -> Iterator[None]:
    """A traceback holds the readers that were at work, and so their open files.

    Windows would let nobody mend or remove those while a notebook keeps the error.
    """
    try:
        yield
    except (InputError, OSError, MemoryError, *INTERRUPTS) as failure:
        error: BaseException | None = failure
        while error:
            traceback.clear_frames(error.__traceback__)
            error = error.__context__
        raise


@final
class Source:
    """The path "-" is standard input. `wanted` names help to find the header.

    A last row that begins with one of its column's `levels`, such as "Average", is no total.
    """

    def __init__(
        self,
        path: PathLike,
        options: Options,
        earlier: Origin,
        wanted: frozenset[str],
        levels: Levels | None = None,
    ) -> None:
        self._levels = levels or {}
        self.name = "standard input" if str(path) == "-" else printable(path)
        self._ignored: list[str] = []
        self.options, self.paths = options, self._paths(Path(path))
        folder = Path(path).is_dir()
        self._files = [
            _open(each, printable(each) if folder else self.name, options, earlier, wanted)
            for each in self.paths
        ]
        first = self._files[0]
        self.names, self.has_header, self.delimiter = first.names, first.has_header, first.delimiter
        self.wanted = set(self.names)
        """A piece may lack the other columns."""
        self.is_typed = isinstance(first, TypedFile)
        self.description = first.description + (f", {len(self._files):,} files" if folder else "")
        for each, file in zip(self.paths, self._files, strict=True):
            where = printable(each) if folder else self.name
            if file.delimiter and self.delimiter and file.delimiter != self.delimiter:
                raise InputError(
                    f"{where} has another delimiter than {printable(self.paths[0])}, so its "
                    "numbers may be written another way. Save them alike."
                )
            if odd := sorted(set(file.names) ^ set(self.names)):
                raise InputError(
                    f"{where} has other columns than {printable(self.paths[0])}: "
                    f"only one of them has {quoted(odd[0])}."
                )

    def pieces(self) -> Iterator[Piece]:
        for file in self._files:
            yield from file.pieces(self._levels, self.wanted)

    def common_type(self, name: str) -> pa.DataType:
        """One that holds the column's cells from every file. Text does, if no other will."""
        schemas = [pa.schema({name: file.types[name]}) for file in self._files]
        first = schemas[0].types[0]
        if len(set(schemas)) == 1:
            return first
        try:
            widest = pa.unify_schemas(schemas, promote_options="permissive").types[0]
        except pa.ArrowException:
            return pa.string()
        # Long identifiers fit no float, so only the cells can tell.
        for dtype in (first, widest) if pa.types.is_integer(first) else (widest,):
            with suppress(pa.ArrowException):
                for piece in self.pieces():
                    piece.table[name].cast(dtype)
                return dtype
        return pa.string()

    def left_out(self) -> Counter[str]:
        """In the last pass."""
        return sum((file.left_out for file in self._files), Counter[str]())

    def notes(self) -> list[str]:
        """What the last pass left out."""
        counts = self.left_out()
        ignored = [
            f"Files that are not read: {len(self._ignored):,}, such as {quoted(name)}."
            for name in self._ignored[:1]
        ]
        return (
            ignored
            + self._files[0].messages
            + [text.format(counts[key]) for key, text in _LEFT_OUT.items() if counts[key]]
        )

    def column(self, given: object, purpose: str) -> str:
        """The column with this name, in any case, or failing that this position."""
        name = str(given).strip()
        if name in self.names:
            return name
        if len(alike := [each for each in self.names if each.casefold() == name.casefold()]) == 1:
            return alike[0]
        if name.isdecimal() and int(name) < len(self.names):
            return self.names[int(name)]
        known = (
            " Its columns are "
            f"{', '.join(map(quoted, self.names[:12]))}{', …' * (len(self.names) > 12)}."
        )
        raise InputError(
            f"{self.name} has no column {quoted(name)} for "
            f"{purpose}.{checks.suggestion(name, self.names) or known}"
        )

    def columns(self, given: Iterable[object], purpose: str) -> list[str]:
        """Each entry is one column, or several with commas between them."""
        parts = (
            part
            for each in given
            for part in ([each] if str(each).strip() in self.names else str(each).split(","))
        )
        return list(dict.fromkeys(self.column(part, purpose) for part in parts))

    def _paths(self, path: Path) -> list[Path]:
        if path.is_dir():
            paths = []
            for each in sorted(filter(Path.is_file, path.rglob("*"))):
                hidden = any(part[0] in "._~" for part in each.relative_to(path).parts)
                if each.suffix.lower() in SUFFIXES and not hidden:
                    paths.append(each)
                elif each.suffix and each.name[0] != ".":
                    self._ignored.append(each.name)
            if not paths:
                raise InputError(
                    f"The folder {self.name} has no file that ends in {', '.join(SUFFIXES)}."
                )
            return paths
        if str(path) != "-" and (path.is_file() or not path.exists()):
            return [path]
        # A pipe can be read only once. Windows cannot open a file again while it is being written.
        handle, name = tempfile.mkstemp()
        weakref.finalize(copied := _Copy(name), Path(name).unlink, missing_ok=True)
        with (
            os.fdopen(handle, "wb") as copy,
            sys.stdin.buffer if str(path) == "-" else path.open("rb") as pipe,
        ):
            shutil.copyfileobj(pipe, copy)
        return [copied]


def _open(
    path: Path, source: str, options: Options, earlier: Origin, wanted: frozenset[str]
) -> TextFile | TypedFile:
    with path.open("rb") as file:
        start = file.read(8)
    if start.startswith((b"PAR1\x15", b"ARROW1\0\0")) or path.suffix in _TYPED:
        return TypedFile(path, source, start.startswith(b"ARROW1") or path.suffix in _TYPED[2:])
    return TextFile(path, source, is_workbook(path, start), options, earlier, wanted)
