"""Reads a file or a folder of files as pieces, as many times as the caller needs."""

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
from deltaprop.readers import compression, formats
from deltaprop.readers.body import Levels
from deltaprop.readers.options import Options, Origin
from deltaprop.readers.typed_file import TypedFile
from deltaprop.text import printable, quoted

_TYPED_SUFFIXES = (*formats.PARQUET_SUFFIXES, *formats.ARROW_SUFFIXES, *formats.JSON_LINES_SUFFIXES)
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".data", ".dat", ".xlsx", ".xls", ".ods")
SUFFIXES = (*_TEXT_SUFFIXES, *_TYPED_SUFFIXES, *compression.COMPRESSED_SUFFIXES)
"""The files of a folder are read if their names end in one of these."""
MAX_RENAMING_NOTES = 5
"""This many notes show how repeated names were changed, and more would bury the other notes."""
MAX_LISTED_NAMES = 12
"""This many column names fit in about two lines of an error message."""
_LEFT_OUT_NOTES = {
    "title": "Lines skipped above the table: {:,}.",
    "units": "Rows of units skipped under the header: {:,}.",
    "header": "Repeated headers skipped: {:,}.",
    "blank": "Blank rows skipped: {:,}.",
    "bad": "Bad rows left out: {:,}.",
    "unnamed": "A column that has no name in the header is left out.",
}


class _TemporaryPath(type(Path())):  # type: ignore[misc]
    """Names a temporary file that is removed when the last reference to this path is dropped.

    Windows cannot remove the file any sooner, while a reader may have it open.
    """


@contextmanager
def closing_on_failure() -> Iterator[None]:
    """Closes the readers' files when an error passes through, by clearing its traceback's frames.

    A traceback holds the readers that were at work, and so their open files. Windows would let
    nobody mend or remove those files while a notebook keeps the error.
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
    """Reads a file, a folder of files, or standard input if the path is "-".

    `wanted` holds names that help to find the header. A last row that begins with one of its
    column's known `levels`, such as "Average", is read as data and not as a total.
    """

    def __init__(
        self,
        path: PathLike,
        options: Options,
        origin: Origin,
        wanted: frozenset[str],
        levels: Levels | None = None,
    ) -> None:
        self._levels = levels or {}
        self.name = "standard input" if str(path) == "-" else printable(path)
        self._ignored: list[str] = []
        self.options, self.paths = options, self._paths(Path(path))
        folder = Path(path).is_dir()
        self._files = [
            formats.reader_for(
                each, printable(each) if folder else self.name, options, origin, wanted
            )
            for each in self.paths
        ]
        first = self._files[0]
        self.names, self.has_header, self.delimiter = first.names, first.has_header, first.delimiter
        self.wanted = set(self.names)
        """The caller needs these columns, and a piece may lack the others."""
        self.repeated_names = {old for old, _ in first.renamed}
        """More than one column of the file had each of these names."""
        self.is_typed = isinstance(first, TypedFile)
        self.description = first.description + (f", {len(self._files):,} files" if folder else "")
        for each, file in zip(self.paths, self._files, strict=True):
            where = printable(each) if folder else self.name
            if file.delimiter and self.delimiter and file.delimiter != self.delimiter:
                raise InputError(
                    f"{where} has a different delimiter from {printable(self.paths[0])}, so its "
                    "numbers may be written differently too. Save both files in the same format."
                )
            if odd := sorted(set(file.names) ^ set(self.names)):
                raise InputError(
                    f"{where} has other columns than {printable(self.paths[0])}: "
                    f"only one of them has {quoted(odd[0])}."
                )

    def pieces(self) -> Iterator[Piece]:
        """Yields all rows from the start, in pieces."""
        for file in self._files:
            yield from file.pieces(self._levels, self.wanted)

    def common_type(self, name: str) -> pa.DataType:
        """Returns a type that holds the column's cells from every file, which is text at worst."""
        schemas = [pa.schema({name: file.types[name]}) for file in self._files]
        first = schemas[0].types[0]
        if len(set(schemas)) == 1:
            return first
        try:
            widest = pa.unify_schemas(schemas, promote_options="permissive").types[0]
        except pa.ArrowException:
            return pa.string()
        # A float cannot hold long integers exactly, so each type is tried on the cells.
        for dtype in (first, widest) if pa.types.is_integer(first) else (widest,):
            with suppress(pa.ArrowException):
                for piece in self.pieces():
                    piece.table[name].cast(dtype)
                return dtype
        return pa.string()

    def left_out(self) -> Counter[str]:
        """Counts what the last pass through the files left out, by the reason."""
        return sum((file.left_out for file in self._files), Counter[str]())

    def notes(self) -> list[str]:
        """Returns notes for the user on what the last pass left out or renamed."""
        counts = self.left_out()
        ignored = [
            f"Files that are not read: {len(self._ignored):,}, such as {quoted(name)}."
            for name in self._ignored[:1]
        ]
        renamed = [
            f"Several columns are named {quoted(old)}, so one is read as {quoted(new)}."
            for old, new in self._files[0].renamed[:MAX_RENAMING_NOTES]
        ]
        omitted = [text.format(counts[key]) for key, text in _LEFT_OUT_NOTES.items() if counts[key]]
        return ignored + renamed + self._files[0].messages + omitted

    def column(self, given: object, purpose: str) -> str:
        """Returns the name of the column that is `given` by name, in any case, or by position."""
        name = str(given).strip()
        if name in self.names:
            return name
        if len(alike := [each for each in self.names if each.casefold() == name.casefold()]) == 1:
            return alike[0]
        if name.isdecimal() and int(name) < len(self.names):
            return self.names[int(name)]
        listed = ", ".join(map(quoted, self.names[:MAX_LISTED_NAMES]))
        known = f" Its columns are {listed}{', …' * (len(self.names) > MAX_LISTED_NAMES)}."
        error = f"{self.name} has no column {quoted(name)} for {purpose}."
        hint = checks.suggestion(name, self.names) or known
        # The file's own notes say if the workbook has other sheets, which may hold the column.
        raise InputError(" ".join([error + hint, *self._files[0].messages]))

    def columns(self, given: Iterable[object], purpose: str) -> list[str]:
        """Returns the names of the `given` columns. An entry may list several, with commas."""
        lists = ([c] if str(c).strip() in self.names else str(c).split(",") for c in given)
        return list(dict.fromkeys(self.column(part, purpose) for parts in lists for part in parts))

    def _paths(self, path: Path) -> list[Path]:
        """Returns the files to read: a folder's tables, the file itself, or a copy of a pipe."""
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
        # A pipe can be read only once, so it is copied to a file. The copy is closed before it
        # is read, because Windows cannot open a file again while it is being written.
        handle, name = tempfile.mkstemp()
        weakref.finalize(copied := _TemporaryPath(name), Path(name).unlink, missing_ok=True)
        with (
            os.fdopen(handle, "wb") as copy,
            sys.stdin.buffer if str(path) == "-" else path.open("rb") as pipe,
        ):
            shutil.copyfileobj(pipe, copy)
        return [copied]
