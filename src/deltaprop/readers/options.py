"""The options for splitting a file into cells, and those that a model keeps from training."""

import codecs
import re
from dataclasses import dataclass
from typing import Any, final

import msgspec

from deltaprop.arguments import argument
from deltaprop.columns.context import Conventions
from deltaprop.columns.numeric import Style
from deltaprop.errors import InputError
from deltaprop.text import quoted

MAX_TABLE_COLUMNS = 10_000
"""Each column has its own statistics in memory, and a wider table is usually a misread one."""
MAX_CELL_CHARACTERS = 100_000
"""This holds a long article, and is below the 131,072 at which Python's `csv` module gives up."""
MAX_LINE_CHARACTERS = 16 << 20
"""This allows the widest table, yet keeps a file with no line breaks from filling the memory."""
DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}


@final
@dataclass(frozen=True)
class Options:
    """Holds the command's flags of the same names. An option that is None is detected from the
    file.
    """

    encoding: str | None = None
    delimiter: str | None = None
    header: bool | None = None
    skip: int | str | None = None
    """This is a number of lines above the table, or a range of lines such as "2-3"."""
    sheet: str | None = None
    skip_bad_rows: bool = False

    def __post_init__(self) -> None:
        _check_encoding(self.encoding)
        mark = self.delimiter
        if mark is not None and mark not in DELIMITERS and (len(mark) != 1 or mark in '"\r\n'):
            raise InputError(
                f"{argument('delimiter')} must be one character, or one of "
                f"{', '.join(DELIMITERS)}; got {quoted(mark)}."
            )
        if self.skip is not None and self.lines_above is None and not self.skipped_lines:
            raise InputError(
                f"{argument('skip')} must be a number of lines, or a range of lines such as 2-3; "
                f"got {quoted(self.skip)}."
            )

    @property
    def lines_above(self) -> int | None:
        """Returns how many lines lie above the table, if `skip` says so."""
        return int(str(self.skip)) if str(self.skip).isdecimal() else None

    @property
    def skipped_lines(self) -> range:
        """Returns the range of lines that `skip` names, which is empty if it names none."""
        found = re.fullmatch(r"(\d+)-(\d+)", str(self.skip))
        return range(int(found[1]), int(found[2]) + 1) if found else range(0)


def split_reading(
    decimal: Any = None, dates: Any = None, missing: Any = None, **options: Any
) -> tuple[Options, Conventions]:
    """Splits the user's arguments into options that find cells and conventions that parse them."""
    return Options(**options), Conventions.checked(decimal, dates, missing)


@final
class Origin(msgspec.Struct, frozen=True):
    """Records how a model's training file was read, so that new files are read the same way."""

    target: str | None = None
    target_style: Style = Style()
    names: tuple[str, ...] = ()
    """These are the names of all the training file's columns, in order."""
    header: bool = True
    encoding: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        _check_encoding(self.encoding)


def _check_encoding(encoding: str | None) -> None:
    """Raises an error unless Python knows a text encoding of this name."""
    try:
        "".encode(codecs.lookup("utf-8" if encoding is None else encoding).name)
    except LookupError:
        raise InputError(
            f"The encoding {quoted(encoding)} is not known. Examples are cp1252 and gb18030."
        ) from None
