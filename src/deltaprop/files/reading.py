"""How a file is to be read: what the user said, and what training found, for new data to follow."""

from dataclasses import dataclass, field
from itertools import compress
from typing import Any, NamedTuple, final

import numpy as np
import pyarrow as pa

from deltaprop import checks
from deltaprop.arrays import Array
from deltaprop.files import spellings
from deltaprop.text import printable

MOST_CELL = 100_000
MOST_LINE = 16 << 20


@final
@dataclass(frozen=True)
class Options:
    """The command's flags of the same names. None leaves it to the file."""

    encoding: str | None = None
    delimiter: str | None = None
    header: bool | None = None
    skip: int | None = None
    sheet: str | None = None
    decimal: str | None = None
    dates: str | None = None
    missing: tuple[str, ...] = ()
    skip_bad_rows: bool = False

    def __post_init__(self) -> None:
        words = [self.missing] if isinstance(self.missing, str) else self.missing or ()
        object.__setattr__(self, "missing", tuple(str(word).strip() for word in words))


@final
@dataclass(frozen=True)
class Reading:
    """What a model remembers of its training file."""

    target: str | None = None
    names: tuple[str, ...] = ()
    """All its columns, in order."""
    header: bool = True
    encoding: str | None = None
    missing: tuple[str, ...] = ()
    forms: dict[str, str] = field(default_factory=dict)
    """The decimal mark or the order of the date, for each column that showed one."""
    units: dict[str, str] = field(default_factory=dict)
    """The symbol, such as %, or "time", of each column that had one."""
    delimiter: str = ""
    sheet: str | None = None
    missing_in_all_types: bool = False
    """If not, training took some `missing` words for values, and the model has learned them."""

    def missing_in(self, dtype: pa.DataType) -> tuple[str, ...]:
        """The words that were gaps in a column of this type, which is not text."""
        if self.missing_in_all_types or pa.types.is_integer(dtype) or dtype == pa.float64():
            return self.missing
        if not pa.types.is_floating(dtype):
            return ()
        numbers = spellings.read(".", pa.array(self.missing, pa.string()))
        with np.errstate(over="ignore"):
            exact = numbers.astype(f"f{dtype.byte_width}") == numbers
        return tuple(compress(self.missing, exact))

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> "Reading":
        target, encoding, sheet = (
            None if saved[name] is None else str(saved[name])
            for name in ("target", "encoding", "sheet")
        )
        "".encode(encoding or "utf-8")  # Refuses an unknown one.
        names, missing = (tuple(map(str, saved[name])) for name in ("names", "missing"))
        forms = {
            str(name): checks.choice("form", form, (".", ",", "dmy", "mdy", "ymd"))
            for name, form in saved["forms"].items()
        }
        units = {str(name): str(unit) for name, unit in saved["units"].items()}
        return cls(
            target,
            names,
            bool(saved["header"]),
            encoding,
            missing,
            forms,
            units,
            str(saved["delimiter"]),
            sheet,
            bool(saved["missing_in_all_types"]),
        )


class Piece(NamedTuple):
    """Some rows as they stand in a file: text is trimmed, and a blank is null."""

    table: pa.Table
    lines: Array
    source: str
    unit: str = "line"

    def place(self, row: int) -> str:
        return f"{self.source}, {self.unit} {self.lines[row]}"


def quoted(text: object) -> str:
    return f"'{printable(text, 60)}'"
