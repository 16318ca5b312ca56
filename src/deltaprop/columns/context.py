"""What helps to settle how a column is written, and what the user is told about it."""

from dataclasses import dataclass, field, replace
from typing import Any, final

import numpy as np

from deltaprop.arguments import argument
from deltaprop.columns.grammar import DECIMALS, ORDERS, Form, spelled
from deltaprop.errors import DataWarning, InvalidParameterError, warn
from deltaprop.text import quoted


@final
@dataclass(frozen=True)
class Conventions:
    """What the user has said about how cells are written. None leaves it to the cells."""

    decimal: str | None = None
    dates: str | None = None
    missing: tuple[str, ...] = ()

    @classmethod
    def checked(cls, decimal: Any = None, dates: Any = None, missing: Any = None) -> "Conventions":
        for name, value, forms in (("decimal", decimal, DECIMALS), ("dates", dates, ORDERS)):
            known = [form.name for form in forms]
            if value is not None and not (isinstance(value, str) and value in known):
                raise InvalidParameterError(
                    f"{argument(name)} must be {' or '.join(map(repr, known))}; "
                    f"got {quoted(value)}."
                )
        if isinstance(missing, str) or not np.iterable(missing):
            missing = [] if missing is None else [missing]
        return cls(decimal, dates, tuple(spelled(word).strip() for word in missing))

    def updated(self, other: "Conventions") -> "Conventions":
        missing = tuple(dict.fromkeys(self.missing + other.missing))
        return Conventions(other.decimal or self.decimal, other.dates or self.dates, missing)

    def parameters(self) -> dict[str, Any]:
        """Returns the conventions as the parameters of an estimator."""
        return {"decimal": self.decimal, "dates": self.dates, "missing": list(self.missing) or None}


@final
@dataclass
class Messages:
    """What the user is to be told about how a table was read."""

    notes: list[str] = field(default_factory=list)
    """These say how cells were read, and the command prints them."""
    warnings: list[str] = field(default_factory=list)
    """These say what may have been misread, and every caller passes them on."""
    discreet: dict[str, str] = field(default_factory=dict)
    """A warning that quotes single cells has a version without them here, for a model to keep."""

    def to_keep(self) -> list[str]:
        return [self.discreet.get(warning, warning) for warning in self.warnings]

    def warn(self) -> None:
        """Issues each warning once."""
        while self.warnings:
            warn(self.warnings.pop(0), DataWarning)


@final
@dataclass(frozen=True)
class Context:
    """What a column may consult, besides its own cells, to settle how it is written."""

    conventions: Conventions
    messages: Messages
    proven: frozenset[Form]
    """Each of these forms is the only one that fits some column of this table."""
    delimiter: str = ""
    trained: frozenset[str] = frozenset()
    """For new data, these are the names of the forms that the training data proved."""
    trained_delimiter: str = ""

    def silenced(self) -> "Context":
        """Returns a context whose notes reach nobody. Its warnings still do."""
        return replace(self, messages=Messages(warnings=self.messages.warnings))
