"""A file or a folder of files, as pieces that can be gone through again and again."""

import shutil
import sys
import tempfile
import weakref
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import final

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from deltaprop import checks
from deltaprop.files import delimited, sheets
from deltaprop.files.atomic import PathLike
from deltaprop.files.layout import Body, Levels, find_layout, require_short_cells, tidied
from deltaprop.files.reading import Options, Piece, Reading, quoted
from deltaprop.tabular.table import MOST_COLUMNS
from deltaprop.text import printable

SUFFIXES = (".csv", ".tsv", ".txt", ".data", ".dat", ".gz", ".parquet", ".pq", ".xlsx")
CELLS_A_PIECE = 1 << 20
_LEFT_OUT = {
    "title": "Lines passed over above the table: {:,}.",
    "header": "Repeated headers passed over: {:,}.",
    "blank": "Blank rows passed over: {:,}.",
    "bad": "Bad rows left out: {:,}.",
    "unnamed": "A column that has no name in the header is left out.",
}


@final
class _TextOrSheet:
    def __init__(
        self,
        path: Path,
        source: str,
        is_sheet: bool,
        options: Options,
        earlier: Reading,
        wanted: frozenset[str],
    ) -> None:
        self._path, self._source, self._is_sheet, self._options = path, source, is_sheet, options
        self._encoding, self._usual_sheet = options.encoding or earlier.encoding, earlier.sheet
        self.remarks: list[str] = []
        self.delimiter = delimited.DELIMITERS.get(options.delimiter or "", options.delimiter or "")
        if not is_sheet and not self.delimiter:
            with delimited.opened(path, source, self._encoding) as text:
                self.delimiter = delimited.find_delimiter(text, source, wanted)
        with closing(self._blocks()) as blocks:
            head = next(blocks, [])
        assert isinstance(head, list)
        self._layout = layout = find_layout(
            head, source, options, wanted, is_sheet, options.header is False or not earlier.header
        )
        self.has_header = layout.header is not None
        self._names = (
            [name or None for name in layout.header] if layout.header else self._positions(earlier)
        )
        self.names = [name for name in self._names if name is not None]
        self.types = dict.fromkeys(self.names, pa.string())
        self.left_out: Counter[str] = Counter()
        kind = next(
            (
                f"{name}-separated"
                for name, mark in delimited.DELIMITERS.items()
                if mark == self.delimiter
            ),
            "text",
        )
        self.description = ("xlsx" if is_sheet else kind) + (
            "" if self.has_header else ", no header, so columns are numbered from 0"
        )

    def _positions(self, earlier: Reading) -> list[str | None]:
        """New data with no header has the training file's columns, with or without the target."""
        width = self._layout.width
        if not earlier.names:
            return [str(position) for position in range(width)]
        for names in (
            list(earlier.names),
            [name for name in earlier.names if name != earlier.target],
        ):
            if len(names) == width and (not earlier.header or self._options.header is False):
                return list(names)
        if earlier.header and self._options.header is None:
            raise ValueError(
                f"{self._source} has no header that names the model's columns. "
                "If they are in the training file's order, give --no-header."
            )
        raise ValueError(
            f"{self._source} has no header and {width} columns, but the training file had "
            f"{len(earlier.names)}, with the target."
        )

    def _blocks(self) -> Generator[delimited.Block, None, None]:
        if self._is_sheet:
            yield from sheets.blocks(
                self._path, self._source, self._options.sheet, self._usual_sheet, self.remarks
            )
            return
        with delimited.opened(self._path, self._source, self._encoding) as text:
            yield from delimited.blocks(text, self._source, self.delimiter)

    def pieces(self, levels: Levels) -> Iterator[Piece]:
        body = Body(
            self._source,
            self._layout,
            self._names,
            self._is_sheet,
            self._options.skip_bad_rows,
            levels,
        )
        yield from body.pieces(self._blocks())
        self.left_out = body.left_out + Counter(title=self._layout.titles)


def _is_string(dtype: pa.DataType) -> bool:
    return str(dtype).startswith(("string", "large_string"))


@final
class _Parquet:
    description, delimiter, has_header = "Parquet", "", True

    def __init__(self, path: Path, source: str) -> None:
        self._path, self._source = path, source
        self.remarks: list[str] = []
        self.left_out: Counter[str] = Counter()
        with self._opened() as file:
            fields = [f for f in file.schema_arrow if not f.name.startswith("__index_level_")]
        self._stored = [field.name for field in fields]
        self.names = [name.strip() for name in self._stored]
        self.types = {
            field.name.strip(): pa.string() if _is_string(field.type) else field.type
            for field in fields
        }
        if len(self.names) > MOST_COLUMNS:
            raise ValueError(f"{source} has more than the limit of {MOST_COLUMNS:,} columns.")

    @contextmanager
    def _opened(self) -> Iterator[pyarrow.parquet.ParquetFile]:
        try:
            # With a buffer, a row group need not fit in memory.
            with pyarrow.parquet.ParquetFile(
                self._path, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True
            ) as file:
                yield file
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise ValueError(
                f"{self._source} is a damaged Parquet file: {printable(error, 200)}"
            ) from None

    def pieces(self, levels: Levels) -> Iterator[Piece]:
        done = 0
        with self._opened() as file:
            for batch in file.iter_batches(
                max(CELLS_A_PIECE // len(self.names), 256), columns=self._stored, use_threads=False
            ):
                batch.validate(full=True)
                columns = [
                    tidied(c.cast(pa.string())) if _is_string(c.type) else c for c in batch.columns
                ]
                lines = np.arange(done + 1, done + batch.num_rows + 1)
                yield require_short_cells(
                    Piece(pa.table(columns, names=self.names), lines, self._source, "row")
                )
                done += batch.num_rows


@final
class Source:
    """The path "-" is standard input. `wanted` names help to find the header.

    A last row that begins with one of its column's `levels`, such as "Average", is no total.
    """

    def __init__(
        self,
        path: PathLike,
        options: Options,
        earlier: Reading,
        wanted: frozenset[str],
        levels: Levels | None = None,
    ) -> None:
        _check(options)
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
        self.description = first.description + (f", {len(self._files):,} files" if folder else "")
        for each, file in zip(self.paths, self._files, strict=True):
            where = printable(each) if folder else self.name
            if twice := [name for name, count in Counter(file.names).items() if count > 1]:
                raise ValueError(
                    f"{where} has more than one column named {quoted(twice[0])}. "
                    "Rename one, or give --no-header if that line is data."
                )
            if file.delimiter and self.delimiter and file.delimiter != self.delimiter:
                raise ValueError(
                    f"{where} has another delimiter than {printable(self.paths[0])}, so its "
                    "numbers may be written another way. Save them alike."
                )
            if odd := sorted(set(file.names) ^ set(self.names)):
                raise ValueError(
                    f"{where} has other columns than {printable(self.paths[0])}: "
                    f"only one of them has {quoted(odd[0])}."
                )

    def pieces(self) -> Iterator[Piece]:
        for file in self._files:
            yield from file.pieces(self._levels)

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
            + self._files[0].remarks
            + [text.format(counts[key]) for key, text in _LEFT_OUT.items() if counts[key]]
        )

    def column(self, given: object, flag: str) -> str:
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
        raise ValueError(
            f"{self.name} has no column {quoted(name)} for "
            f"{flag}.{checks.suggestion(name, self.names) or known}"
        )

    def columns(self, given: Iterable[object], flag: str) -> list[str]:
        """Each entry is one column, or several with commas between them."""
        parts = (
            part
            for each in given
            for part in ([each] if str(each).strip() in self.names else str(each).split(","))
        )
        return list(dict.fromkeys(self.column(part, flag) for part in parts))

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
                raise ValueError(
                    f"The folder {self.name} has no file that ends in {', '.join(SUFFIXES)}."
                )
            return paths
        if str(path) != "-" and (path.is_file() or not path.exists()):
            return [path]
        # A pipe can be read only once.
        copy = tempfile.NamedTemporaryFile()  # noqa: SIM115
        weakref.finalize(self, copy.close)
        with sys.stdin.buffer if str(path) == "-" else path.open("rb") as pipe:
            shutil.copyfileobj(pipe, copy)
        copy.flush()
        return [Path(copy.name)]


def _open(
    path: Path, source: str, options: Options, earlier: Reading, wanted: frozenset[str]
) -> _TextOrSheet | _Parquet:
    with path.open("rb") as file:
        start = file.read(8)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError(
            f"{source} is an old or password-protected Excel file. Save it as xlsx or CSV."
        )
    if start.startswith(b"PAR1\x15") or path.suffix in (".parquet", ".pq"):
        return _Parquet(path, source)
    return _TextOrSheet(path, source, start.startswith(b"PK\x03\x04"), options, earlier, wanted)


def _check(options: Options) -> None:
    if options.encoding is not None:
        try:
            "".encode(options.encoding)
        except LookupError:
            raise ValueError(
                f"--encoding {quoted(options.encoding)} is not known. "
                "Examples are cp1252 and gb18030."
            ) from None
    delimiter = options.delimiter
    if (
        delimiter is not None
        and delimiter not in delimited.DELIMITERS
        and (len(delimiter) != 1 or delimiter in '"\r\n')
    ):
        raise ValueError(
            f"--delimiter must be one character, or one of {', '.join(delimited.DELIMITERS)}; got "
            f"{quoted(delimiter)}."
        )
    for flag, value, known in (
        ("--decimal", options.decimal, (".", ",")),
        ("--dates", options.dates, ("dmy", "mdy", "ymd")),
    ):
        if value is not None and value not in known:
            raise ValueError(
                f"{flag} must be {' or '.join(map(repr, known))}; got {quoted(value)}."
            )
