"""Finds the table among a file's first records: where it starts, and whether it has a header."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from typing import final

import numpy as np

from deltaprop.arguments import argument
from deltaprop.columns.grammar import MISSING_WORDS, looks_like_values
from deltaprop.errors import InputError
from deltaprop.readers.delimited import MAX_HEADER_SEARCH_ROWS, Record
from deltaprop.readers.options import MAX_TABLE_COLUMNS, Options
from deltaprop.text import quoted

MAJORITY_SHARE = 0.5
"""Where a rule asks about "most" rows or cells, it means more than this share of them."""
MAX_LAYOUT_ROWS = 500
"""Among this many rows the data outnumbers any title, so their usual width is the table's."""
MAX_COMPARED_ROWS = 100
"""A header and the rows below it, this many in all, show what each column usually holds."""
MAX_COMPARED_COLUMNS = 100
"""This many columns settle whether a row is a header, and keep a very wide table quick."""
MAX_COMPARED_CELLS = 20
"""Parsing is slow, and this many cells show whether a column holds numbers or words."""
MAX_UNIT_ROWS = 3
"""Data loggers write up to this many rows of units and remarks under the header."""
MIN_UNIT_CELLS = 2
"""Among several filled cells, one word above numbers may be a typing error, but two are units."""
MAX_UNIT_CHARACTERS = 30
"""Even a unit that is spelled out, such as "micrograms per cubic metre", is no longer than this."""
MIN_NUMBERED_COLUMNS = 3
"""A first row of only 0 and 1 is likely to be data, but 0, 1, 2 is likely to be a header."""


@final
@dataclass(frozen=True)
class Layout:
    """Describes where a table lies in its file."""

    first_line: int
    """The data starts on this line."""
    header: list[str] | None
    width: int
    titles: int
    """This many lines above the table are not blank."""
    units: int = 0
    """This many rows of units lie between the header and the data."""


def filled_count(cells: list[str]) -> int:
    """Counts the cells that are not empty."""
    return sum(map(bool, cells))


def _trimmed(records: list[Record]) -> list[Record]:
    """Returns the records without the spaces around their cells."""
    return [Record(line, [cell.strip() for cell in cells]) for line, cells in records]


def find_layout(
    head: list[Record],
    source: str,
    options: Options,
    wanted: frozenset[str],
    is_sheet: bool,
    headerless: bool,
    delimiter: str,
    numbered_rows: bool,
) -> Layout:
    """Finds the header and the first row of data among a file's first records.

    `wanted` holds names that a header would have. If the file is expected to be `headerless`, a
    first row of numbers is data, whatever the numbers are. `numbered_rows` says that each row
    starts with a number in quotes, as R writes them.
    """
    unskipped = [row for row in head if row.line > (options.lines_above or 0)]
    filled = (row for row in unskipped if any(map(str.strip, row.cells)))
    rows = _trimmed(list(islice(filled, MAX_LAYOUT_ROWS)))
    if not rows:
        raise InputError(f"{source} has no rows.")
    # A Campbell data logger describes itself on a line above the header.
    if logged := rows[0].cells[0] == "TOA5" and len(rows) > 1:
        rows = rows[1:]
    widths = Counter(len(row.cells) for row in rows)
    width = max(widths) if is_sheet else max(widths, key=lambda each: (widths[each], each))
    if max(width, len(rows[0].cells)) > MAX_TABLE_COLUMNS:
        raise InputError(f"{source} has more than the limit of {MAX_TABLE_COLUMNS:,} columns.")
    usual = int(np.median([filled_count(row.cells) for row in rows]))
    names = {name for name in wanted if not name.isdecimal()}
    matches = [
        len(names.intersection(row.cells)) * (filled_count(row.cells) > usual * MAJORITY_SHARE)
        for row in rows[:MAX_HEADER_SEARCH_ROWS]
    ]
    start = 0
    numbers_first = (
        len(rows[0].cells) == width and looks_like_values([*filter(None, rows[0].cells)]).all()
    )
    if options.lines_above is None and not (headerless and numbers_first):
        fitting = (
            i
            for i, row in enumerate(rows)
            if filled_count(row.cells) > usual * MAJORITY_SHARE
            and (is_sheet or len(row.cells) >= width or filled_count(row.cells) >= usual)
        )
        start = int(np.argmax(matches)) if any(matches) else next(fitting, 0)
    first, below = rows[start], [row.cells for row in rows[start + 1 : start + MAX_COMPARED_ROWS]]
    header = options.header
    if header is None:
        header = (
            any(matches[start : start + 1])
            or (not headerless and _is_numbered_header(first.cells, wanted))
            or _is_header(first.cells, below)
        )
    if start and not header and len(rows[start - 1].cells) == width - 1 > 1 and not is_sheet:
        header, start = True, start - 1
        first, below = rows[start], [first.cells, *below]
    if start and not header and filled_count(rows[start - 1].cells) > 1:
        above = rows[start - 1]
        raise InputError(
            f"{source}, line {above.line} has {filled_count(above.cells)} cells, but the rows "
            f"below it have {width}. Correct it, or skip it with {argument('skip', above.line)} "
            f"and {argument('header', False)}."
        )
    if not header:
        return Layout(first.line, None, width, start)
    cells = first.cells + [""] * (width - len(first.cells) if is_sheet else 0)
    overlong = sum(any(row[len(cells) :]) for row in below)
    if not is_sheet and overlong > len(below) * MAJORITY_SHARE:
        if delimiter == "," and not numbered_rows and has_split_number(below[0]):
            raise decimal_comma_error(f"{source}, line {rows[start + 1].line}", below[0])
        has_row_names = len({row[0] for row in below}) == len(below)
        if has_row_names and {len(row) for row in below} == {len(cells) + 1}:
            cells = ["", *cells]  # R's write.table gives the column of row names no header.
    units, descriptions = _rows_under_header(below)
    if descriptions and options.skip is None:
        lines = f"{rows[start + 1].line}-{rows[start + descriptions].line}"
        raise InputError(
            f"{source}, line {rows[start + 1].line} seems to describe the columns, as a survey's "
            f"questions do. Skip such rows with {argument('skip', lines)}, or read them as data "
            f"with {argument('skip', first.line - 1)}."
        )
    last = rows[start + units].line
    return Layout(last + 1, cells, len(cells), start + logged, units)


def has_split_number(cells: list[str]) -> bool:
    """Says whether two neighbouring cells could be the halves of one number."""
    return bool(re.search(r"(?:^|\0)[-+]?[\d.]*\d\0\d+%?(?:\0|$)", "\0".join(cells)))


def decimal_comma_error(place: str, cells: list[str]) -> InputError:
    """Returns the error for a row in which a comma seems to have split a number."""
    return InputError(
        f"{place} has more cells than the header has names: {quoted(','.join(cells))}. A decimal "
        "comma or a thousands separator may have split a number. Put such numbers in quotes, or "
        "save the file with semicolons. If the extra cell is a real column, name it in the "
        "header."
    )


def unique_names(names: list[str]) -> tuple[list[str], list[tuple[str, str]]]:
    """Returns the names made unique, and the old and new name of each column that was renamed.

    As in pandas, the second column of a name gets the suffix .1, and the third gets .2.
    """
    taken, seen, result = set(names), Counter[str](), []
    for name in names:
        new = name
        while seen[name] and name and new in taken:
            new = f"{name}.{seen[name]}"
            seen[name] += new in taken
        seen[name] += 1
        taken.add(new)
        result.append(new)
    return result, [(old, new) for old, new in zip(names, result, strict=True) if old != new]


def _rows_under_header(rows: list[list[str]]) -> tuple[int, int]:
    """Counts the rows of units at the start of `rows`, and the rows up to the last description.

    Neither kind of row has a number. Units are short words above columns of numbers, and occur
    nowhere in the data. A description, such as a survey's questions, has other words above each
    column of numbers, or has JSON in every cell.
    """
    data = rows[MAX_UNIT_ROWS:][:MAX_COMPARED_CELLS]
    if len(data) < 2 or len({len(row) for row in data}) > 1:
        return 0, 0
    columns = [
        [cell for cell in cells if cell.lower() not in MISSING_WORDS]
        for cells in zip(*data, strict=True)
    ]
    units = descriptions = 0
    for count, row in enumerate(rows[:MAX_UNIT_ROWS]):
        pairs = zip(row, columns, strict=False)
        filled = [(cell, below) for cell, below in pairs if cell.lower() not in MISSING_WORDS]
        has_values = looks_like_values([cell for cell, _ in filled]).any()
        if len(row) != len(data[0]) or not filled or has_values:
            break
        words = [cell for cell, below in filled if below and looks_like_values(below).all()]
        is_new = not any(cell in below for cell, below in filled)
        is_short = all(len(cell) <= MAX_UNIT_CHARACTERS for cell, _ in filled)
        has_units = is_new and is_short and len(words) >= min(MIN_UNIT_CELLS, len(filled))
        has_questions = is_new and len(set(words)) >= MIN_UNIT_CELLS
        if has_units and units == count:
            units += 1
        elif has_questions or (_is_json(row) and not _is_json(data[0])):
            descriptions = count + 1
    return units, descriptions


def _is_json(cells: list[str]) -> bool:
    """Says whether every cell starts as a JSON object does."""
    return all(cell.startswith('{"') for cell in cells)


def _is_numbered_header(first: list[str], wanted: frozenset[str]) -> bool:
    """Says whether a row of numbers is a header: 0, 1, 2 and so on, or years with a wanted one."""
    filled = [cell for cell in first if cell]
    if len(filled) >= MIN_NUMBERED_COLUMNS and filled == [str(i) for i in range(len(filled))]:
        return True
    return len(set(filled)) == len(filled) and any(
        name.isdecimal() and int(name) >= len(first) and name in first for name in wanted
    )


def _is_header(first: list[str], below: list[list[str]]) -> bool:
    """Says whether the first row differs from the rows below it in the way that names would."""
    columns = [
        [row[i] for row in below if i < len(row) and row[i].lower() not in MISSING_WORDS]
        for i in range(min(len(first), MAX_COMPARED_COLUMNS))
    ]
    samples = enumerate(cells[:MAX_COMPARED_CELLS] for cells in columns)
    valued = [
        i for i, cells in samples if cells and looks_like_values(cells).mean() > MAJORITY_SHARE
    ]
    above = [first[i] for i in valued if first[i].lower() not in MISSING_WORDS]
    if above:
        return not looks_like_values(above).all()
    if not below:
        return not looks_like_values(first).any()
    return not valued and not any(
        name in cells for name, cells in zip(first, columns, strict=False)
    )
