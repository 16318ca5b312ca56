"""Splits delimited text into cells. Arrow splits well-formed blocks, and `csv` splits the rest."""

import codecs
import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TextIO, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from deltaprop.arguments import argument
from deltaprop.arrays import Array
from deltaprop.columns.grammar import looks_like_values, matches
from deltaprop.errors import InputError
from deltaprop.readers.compression import unpacked
from deltaprop.readers.options import DELIMITERS, MAX_CELL_CHARACTERS, MAX_LINE_CHARACTERS

TEXT_BLOCK_CHARACTERS = 4 << 20
"""A block of this size takes little memory, and makes the cost of each call to Arrow negligible."""
FIRST_BLOCK_CHARACTERS = 1 << 16
"""The first block is split in Python, so it is only as long as finding the header needs."""
MIN_FIRST_BLOCK_LINES = 20
"""Even if lines are very long, the header is judged against this many of them."""
MAX_BLOCK_RECORDS = 1 << 16
"""A record takes over 100 bytes in Python even if its line is blank, so a list holds this many."""
MAX_CELLS_PER_BYTE = 2
"""Full rows have at most one cell per byte, and a blank line after each row only doubles that."""
QUOTE_LOOKAHEAD_CHARACTERS = 1000
"""Most quoted cells end within this many characters, and `csv` reads on for a longer one."""
MAX_COINCIDENT_DELIMITERS = 5
"""A real cell of several lines seldom mimics the table's rows with more delimiters than this."""
MAX_DELIMITER_SEARCH_LINES = 300
"""This many lines outnumber any title, and are quick to split with every delimiter."""
MAX_HEADER_SEARCH_ROWS = 50
"""Titles and remarks above a table's header seldom take more rows than this."""
DELIMITER_SAMPLE_ROWS = 20
"""Parsing is slow, and this many rows show which delimiter leaves the numbers whole."""
DELIMITER_SAMPLE_COLUMNS = 200
"""This many cells of each row keep the comparison of delimiters quick in a very wide table."""
NO_DELIMITER = "\x1f"
"""A file of one column is split at this control character, which text does not contain."""

_BLANK_LINES = re.compile(r"[\r\n]+")


class Record(NamedTuple):
    """Holds one row's cells and the number of the line on which the row starts."""

    line: int
    cells: list[str]


class Grid(NamedTuple):
    """Holds rows of equal width as an Arrow table, with the line on which each row starts."""

    lines: Array
    table: pa.Table


Block: TypeAlias = list[Record] | Grid


@contextmanager
def opened(path: Path, source: str, encoding: str | None) -> Iterator[TextIO]:
    """Opens a file as text. Bytes that do not fit the encoding give an error with advice."""
    try:
        codec = codecs.lookup(encoding or "utf-8").name
        codec = "utf-8-sig" if codec == "utf-8" else codec
        with unpacked(path, source) as raw, io.TextIOWrapper(raw, codec, newline="") as text:
            yield text
    except UnicodeError as error:
        bad = getattr(error, "object", b"")[getattr(error, "start", 0) :][:2]
        hint = (
            f"It seems to be UTF-16, so try {argument('encoding', 'utf-16')}. Other common "
            "encodings are cp1252 and gb18030."
            if bad in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
            else f"Name its encoding, as in {argument('encoding', 'cp1252')} or "
            f"{argument('encoding', 'gb18030')}."
        )
        raise InputError(
            f"{source} is not {encoding or 'UTF-8'} text (at the bytes {bad.hex(' ')}). {hint}"
        ) from None


def whole_lines(text: TextIO, size: int, source: str) -> str:
    """Reads `size` characters, and then on to the end of the line."""
    block = text.read(size)
    rest = text.readline(MAX_LINE_CHARACTERS)
    if len(rest) == MAX_LINE_CHARACTERS:
        raise InputError(
            f"{source} has a line past the limit of {MAX_LINE_CHARACTERS:,} characters."
        )
    if "\0" in (block := block + rest):
        raise InputError(
            f"{source} holds NUL characters, so it does not seem to be a text table. If it is "
            f"UTF-16 text, give {argument('encoding', 'utf-16-le')}."
        )
    return block


def _reader(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    """Returns a `csv` reader. It accepts faulty quoting, so `_well_quoted` checks each record."""
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


@cache
def _well_quoted(delimiter: str) -> re.Pattern[str]:
    """Returns a pattern that matches a correctly quoted record.

    Spaces around a quoted cell are allowed, and so is a quote within an unquoted cell.
    """
    marks = " \t" if delimiter == " " else re.escape(delimiter)
    cell = rf'(?: *"(?:[^"]++|"")*+"(?: *(?![^{marks}\r\n]))?|(?! *")[^{marks}\r\n]*+)'
    return re.compile(
        rf"{cell}(?:[{marks}]{cell})*[\r\n]*"
        if delimiter != " "
        else rf"\s*+(?:{cell}(?:\s++|$))*+"
    )


def _line_count(text: str) -> int:
    """Counts the lines of a text, whether they end in LF, CRLF or CR."""
    ends = text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)
    return ends + (not text.endswith(("\n", "\r")))


def blocks(text: TextIO, source: str, delimiter: str) -> Iterator[Block]:
    """Yields the text's rows in blocks. The first is a short list, in which to find the header."""
    line, size = 1, FIRST_BLOCK_CHARACTERS
    while block := whole_lines(text, size, source):
        if line > 1 and block.count('"') % 2:  # The block may end within a quoted cell.
            block += whole_lines(text, QUOTE_LOOKAHEAD_CHARACTERS, source)
        count = _line_count(block)
        if line > 1 and (grid := _grid(block, delimiter, line, count)):
            yield grid
            line += count
            continue
        rest = iter(lambda: whole_lines(text, 0, source), "")
        lines = chain(buffer := io.StringIO(block, newline=""), rest)
        end = line + count
        while line < end:
            min_lines = min(end - line, MAX_BLOCK_RECORDS)
            if line == 1:
                min_lines = max(min_lines, MIN_FIRST_BLOCK_LINES)
            records, count = _records(lines, delimiter, source, line, min_lines)
            yield records
            line, size = line + count, TEXT_BLOCK_CHARACTERS
            # Blank lines are passed over in bulk, unless they may be one column's missing values.
            if delimiter != NO_DELIMITER and (blank := _BLANK_LINES.match(block, buffer.tell())):
                buffer.seek(blank.end())
                line += _line_count(blank[0])


def without_lines(block: Block, skipped: range) -> Block:
    """Returns a block without the rows that start on the skipped lines."""
    if isinstance(block, list):
        return [record for record in block if record.line not in skipped]
    kept = (block.lines < skipped.start) | (block.lines >= skipped.stop)
    return block if kept.all() else Grid(block.lines[kept], block.table.filter(kept))


def _records(
    lines: Iterator[str], delimiter: str, source: str, first: int, min_lines: int
) -> tuple[list[Record], int]:
    """Returns the records that start within `min_lines` lines, and how many lines they span."""
    pending: list[str] = []
    requeued: deque[str] = deque()

    def recorded() -> Iterator[str]:
        while line := requeued.popleft() if requeued else next(lines, ""):
            pending.append(line)
            yield line

    records, done, reader = list[Record](), 0, _reader(recorded(), delimiter)
    while done < min_lines or requeued:
        try:
            cells = next(reader, None)
        except csv.Error:  # A cell is longer than `csv` allows.
            cells = []
        if cells is None:
            break
        raw = "".join(pending)
        if (not cells and raw.strip()) or (
            '"' in raw and _is_misquoted(raw, pending, cells, delimiter)
        ):
            if delimiter != "\t" or len(pending[0]) > MAX_CELL_CHARACTERS:
                raise _quote_error(raw, f"{source}, line {first + done}")
            # Many programs write tabs with no quoting at all.
            cells, reader = pending[0].rstrip("\r\n").split("\t"), _reader(recorded(), delimiter)
            requeued.extendleft(pending[:0:-1])
            del pending[1:]
        records.append(Record(first + done, cells))
        done += len(pending)
        pending.clear()
    return records, done


def _is_misquoted(raw: str, lines: list[str], cells: list[str], delimiter: str) -> bool:
    """Says whether a record's quotes are faulty, or seem to have swallowed other rows."""
    if not _well_quoted(delimiter).fullmatch(raw):
        return True
    # Two stray quotes, such as ditto marks, make one cell of all the rows between them.
    marks = len(cells) - 1
    if len(lines) < 2 or marks < 1 or any(line.count(delimiter) != marks for line in lines):
        return False
    numbers = looks_like_values([cell.strip() for cell in cells])
    if not all(
        looks_like_values([c.strip() for c in line.split(delimiter)])[numbers].all()
        for line in lines
    ):
        return False
    ditto = any(_line_count(cell) > 1 and cell[:1] in delimiter + "\r\n" for cell in cells if cell)
    return ditto or marks * (len(lines) - 1) > MAX_COINCIDENT_DELIMITERS


def _quote_error(raw: str, place: str) -> InputError:
    """Returns the error for a record whose quotes are faulty."""
    if '\\"' in raw[:MAX_CELL_CHARACTERS].partition("\n")[0]:
        return InputError(
            f'{place} has a quote after a backslash (\\"). In CSV, a quote in a cell is doubled '
            '(""). Save the file without backslashes.'
        )
    long = f"a cell past the limit of {MAX_CELL_CHARACTERS:,} characters, or " * (
        len(raw) > MAX_CELL_CHARACTERS
    )
    return InputError(f'{place} has {long}a quote (") that is not closed or not doubled.')


def _grid(block: str, delimiter: str, first_line: int, lines: int) -> Grid | None:
    """Splits a block with Arrow, or returns None if Arrow might be more lenient than `csv`."""
    if delimiter == " " or not delimiter.isascii() or delimiter not in block:
        return None
    if "\r" in block and block.count("\r") != block.count("\r\n"):
        return None
    content, mark = block.encode(), f"\\x{ord(delimiter):02x}"
    cell = f'(?:[^"{mark}\\n]*|"(?:[^"]|"")*"\\r?)'
    if '"' in block and not matches(pa.array([content]), f"^(?:{cell}[{mark}\\n])*{cell}$")[0]:
        return None
    first_record = re.sub(r'"[^"]*"', "", re.split(r'(?s)^((?:[^"\n]+|"[^"]*")*).*', block)[1])
    names = [str(i) for i in range(first_record.count(delimiter) + 1)]
    # Arrow gives a blank line a cell in every column, which could take any amount of memory.
    if lines * len(names) > MAX_CELLS_PER_BYTE * len(content):
        return None
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(content),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(content) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), null_values=[]
            ),
        )
    except pa.ArrowInvalid:
        return None
    heights = np.ones(table.num_rows, int)
    for column in table.columns if table.num_rows < lines else ():
        breaks = pc.count_substring(column, "\n").to_numpy()
        marks = pc.count_substring(column, delimiter).to_numpy()
        # Such a cell may be several rows between stray quotes, which `_is_misquoted` decides.
        if ((breaks > 0) & (marks == breaks * (len(names) - 1))).any():
            return None
        heights += breaks
    return Grid(first_line + heights.cumsum() - heights, table)


def first_lines(text: TextIO, source: str) -> list[str]:
    """Returns the first lines that are not blank, from which the delimiter is detected."""
    lines = re.split("[\r\n]", whole_lines(text, FIRST_BLOCK_CHARACTERS, source))
    return [line for line in lines if line.strip()][:MAX_DELIMITER_SEARCH_LINES]


def find_delimiter(lines: list[str], wanted: frozenset[str]) -> str:
    """Returns the delimiter that fits the lines best.

    The best one reveals the most `wanted` names. Ties go to the one that gives rows of the most
    equal width, and then to the one that gives the most numbers and dates.
    """
    # Excel lets a first line such as sep=; name the delimiter.
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?', lines[0])):
        return declared[1]

    def score(delimiter: str) -> tuple[float, ...]:
        try:
            rows = [[cell.strip() for cell in row] for row in _reader(lines, delimiter)]
        except csv.Error:
            return ()
        named = max(map(len, map(names.intersection, rows[:MAX_HEADER_SEARCH_ROWS])), default=0)
        width, count = max(
            Counter(map(len, rows)).items(), key=lambda pair: pair[::-1], default=(1, 0)
        )
        if width == 1:
            return (named,)
        cells = [c for row in rows[-DELIMITER_SAMPLE_ROWS:] for c in row[:DELIMITER_SAMPLE_COLUMNS]]
        return named, round(count / len(rows), 1), float(np.mean(looks_like_values(cells)))

    names = frozenset(name for name in wanted if not name.isdecimal())
    scores = {delimiter: score(delimiter) for delimiter in DELIMITERS.values()}
    # A first line that is one wanted name means one column, whose commas are decimal commas.
    if len(names) <= 2 and lines and lines[0].strip(' "') in names:
        return NO_DELIMITER
    best = max(scores, key=lambda delimiter: scores[delimiter])
    return best if len(scores[best]) > 1 else NO_DELIMITER
