"""Splits delimited text into cells. Arrow does plain blocks, and the strict `csv` the rest."""

import codecs
import csv
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TextIO, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.csv

from deltaprop.files.reading import MOST_CELL, MOST_LINE
from deltaprop.files.spellings import looks_like_values

BLOCK = 4 << 20
DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
_ENCODING_HINT = "Name its encoding, as in --encoding cp1252 or --encoding gb18030."


class Record(NamedTuple):
    line: int
    cells: list[str]


class Grid(NamedTuple):
    """Records of one width, on consecutive lines."""

    line: int
    table: pa.Table


Block: TypeAlias = list[Record] | Grid


@contextmanager
def opened(path: Path, source: str, encoding: str | None) -> Iterator[TextIO]:
    try:
        codec = codecs.lookup(encoding or "utf-8").name
        with path.open("rb") as raw:
            zipped = raw.peek(2)[:2] == b"\x1f\x8b"
            text = io.TextIOWrapper(
                gzip.GzipFile(fileobj=raw) if zipped else raw,
                "utf-8-sig" if codec == "utf-8" else codec,
            )
            with text:
                yield text
    except UnicodeError as error:
        bad = getattr(error, "object", b"")[getattr(error, "start", 0) :][:2]
        hint = (
            "It starts as UTF-16 does: try --encoding utf-16. Others are cp1252 and gb18030."
            if bad in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
            else _ENCODING_HINT
        )
        raise ValueError(
            f"{source} is not {encoding or 'UTF-8'} text (at the bytes {bad.hex(' ')}). {hint}"
        ) from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{source} is a damaged gzip file: {error}.") from None


def _whole_lines(text: TextIO, size: int, source: str) -> str:
    block = text.read(size)
    rest = text.readline(MOST_LINE)
    if len(rest) == MOST_LINE:
        raise ValueError(f"{source} has a line past the limit of {MOST_LINE:,} characters.")
    if "\0" in (block := block + rest):
        raise ValueError(
            f"{source} holds NUL characters, so it is not a text table, or it needs "
            "--encoding utf-16-le."
        )
    return block


def _reader(lines: Iterable[str], delimiter: str, strict: bool = True) -> Iterator[list[str]]:
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    elif strict:  # Spaces after a closing quote are harmless, but `csv` refuses them.
        padding = re.compile(rf'" +(?={re.escape(delimiter)}|$)')
        lines = (_unpadded(padding, line) if '" ' in line else line for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _unpadded(padding: re.Pattern[str], line: str) -> str:
    return padding.sub(lambda found: found[0] if line.count('"', 0, found.end()) % 2 else '"', line)


def blocks(text: TextIO, source: str, delimiter: str) -> Iterator[Block]:
    """The first is short and a list, for finding the header in."""
    line = 1
    while block := _whole_lines(text, BLOCK if line > 1 else 1 << 16, source):
        if line > 1 and (table := _plain(block, delimiter)):
            yield Grid(line, table)
            line += table.num_rows
            continue
        # A quoted cell may run on past the block.
        count = block.count("\n") + (not block.endswith("\n"))
        reader = _reader(
            chain(io.StringIO(block), iter(lambda: _whole_lines(text, 0, source), "")), delimiter
        )
        records, done = [], 0
        try:
            for cells in reader:
                if reader.line_num > done + 1 and _holds_rows(cells, delimiter):  # type: ignore[attr-defined]
                    raise csv.Error
                records.append(Record(line + done, cells))
                if (done := reader.line_num) >= (count if line > 1 else max(count, 20)):  # type: ignore[attr-defined]
                    break
        except csv.Error as error:
            cause = (
                f"a cell past the limit of {MOST_CELL:,} characters, or "
                if "limit" in str(error)
                else ""
            )
            raise ValueError(
                f'{source}, line {line + done} has {cause}a quote (") that is not closed or '
                "not doubled."
            ) from None
        yield records
        line += done


def _holds_rows(cells: list[str], delimiter: str) -> bool:
    """Two stray quotes, such as ditto marks, make one cell of all the rows between them."""
    marks = len(cells) - 1
    return marks > 0 and any(
        "\n" in cell
        and cell.count(delimiter) == marks * cell.count("\n")
        and (cell[0] in delimiter + "\n" or marks * cell.count("\n") > 5)
        for cell in cells
    )


def _plain(block: str, delimiter: str) -> pa.Table | None:
    if '"' in block or delimiter == " " or not delimiter.isascii() or delimiter not in block:
        return None
    names = [str(i) for i in range(block.partition("\n")[0].count(delimiter) + 1)]
    content = block.encode()
    try:
        return pyarrow.csv.read_csv(
            pa.py_buffer(content),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=len(content) + 1
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, quote_char=False, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), null_values=[]
            ),
        )
    except pa.ArrowInvalid:
        return None


def find_delimiter(text: TextIO, source: str, wanted: frozenset[str]) -> str:
    """The one that gives the wanted names, then rows of one width, then the most numbers."""
    lines = [line for line in _whole_lines(text, 1 << 16, source).split("\n") if line.strip()][:300]
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?', lines[0])):  # Excel's convention.
        return declared[1]

    def merit(delimiter: str) -> tuple[float, ...]:
        try:
            rows = [
                [cell.strip() for cell in row] for row in _reader(lines, delimiter, strict=False)
            ]
        except csv.Error:
            return ()
        named = max((len(names.intersection(row)) for row in rows[:50]), default=0)
        width, count = max(
            Counter(map(len, rows)).items(), key=lambda pair: pair[::-1], default=(1, 0)
        )
        if width == 1:
            return (named,)
        cells = [cell for row in rows[-20:] for cell in row[:200]]
        return named, round(count / len(rows), 1), float(np.mean(looks_like_values(cells)))

    names = frozenset(name for name in wanted if not name.isdecimal())
    merits = {delimiter: merit(delimiter) for delimiter in DELIMITERS.values()}
    # One column of numbers with decimal commas, under its name.
    if len(names) <= 2 and lines and lines[0].strip(' "') in names:
        return "\x1f"
    best = max(merits, key=lambda delimiter: merits[delimiter])
    return best if len(merits[best]) > 1 else "\x1f"
