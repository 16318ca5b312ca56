"""What each column is for: the target, a weight, a group, the time, an exposure or a feature.

Frames, files and Dask partitions differ only in how they find a column that the user names.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, final

import numpy as np

from deltaprop import checks
from deltaprop.arguments import argument
from deltaprop.arrays import Array
from deltaprop.columns.cells import HUGE, Cells
from deltaprop.columns.column import Column
from deltaprop.columns.context import Conventions
from deltaprop.columns.date import Date
from deltaprop.columns.encoder import Encoder
from deltaprop.columns.exposure import Exposure
from deltaprop.columns.kinds import KIND_NAMES
from deltaprop.columns.numeric import Numeric, Style
from deltaprop.columns.piece import Piece
from deltaprop.errors import InputError
from deltaprop.tabular.data.target import number_form
from deltaprop.tabular.settings import listed
from deltaprop.text import quoted


class ColumnFinder(Protocol):
    """Turns what the user gave for an argument, which `purpose` names, into columns' names."""

    @property
    def names(self) -> Sequence[str]: ...

    def column(self, given: object, purpose: str, /) -> str: ...

    def columns(self, given: Iterable[object], purpose: str, /) -> list[str]: ...


@final
class FrameColumns(NamedTuple):
    """Finds the columns of a frame by name or position, or several of them by a mask."""

    names: Sequence[str]

    def column(self, given: object, purpose: str) -> str:
        if str(given) in self.names:
            return str(given)
        if (
            str(given).isdecimal()
            and not isinstance(given, str)
            and given in range(len(self.names))
        ):
            return self.names[int(str(given))]
        hint = checks.suggestion(given, self.names)
        raise InputError(f"X has no column {quoted(given)} for {purpose}.{hint}")

    def columns(self, given: Iterable[object], purpose: str) -> list[str]:
        entries = list(given)
        if len(entries) == len(self.names) and all(isinstance(e, bool | np.bool_) for e in entries):
            return [name for name, marked in zip(self.names, entries, strict=True) if marked]
        return [self.column(entry, purpose) for entry in entries]


@final
class RoleArguments(NamedTuple):
    """The user's arguments that name columns, before they are looked up in the data."""

    target: object = None
    weight: object = None
    groups: object = None
    time: object = None
    exposure: object = None
    drop: Any = None
    categorical: Any = None
    text: Any = None
    kinds: Any = None
    series: Any = None
    monotonic_cst: Any = None
    increasing: Any = None
    decreasing: Any = None


@final
@dataclass(frozen=True)
class Roles:
    """The names of the columns in each role. One column may have several roles."""

    target: str | None
    weight: str | None
    groups: str | None
    time: str | None
    exposure: str | None
    dropped: list[str]
    features: list[str]
    """The model reads these columns. The time and the exposure are among them."""
    declared: dict[str, str]
    """These columns are read as the kinds that the user named, whatever their cells look like."""
    monotone: dict[str, int]
    """Predictions must rise with the columns that have 1, and fall with those that have −1."""
    series: list[str] | None = None
    """These columns name a row's series. With None they are found, and with none there is one."""

    @classmethod
    def resolve(cls, given: RoleArguments, finder: ColumnFinder) -> "Roles":
        parameters = ("target", "sample_weight", "groups", "time", "exposure")
        target, weight, groups, time, exposure = (
            None if name is None else finder.column(name, argument(parameter))
            for name, parameter in zip(given, parameters, strict=False)
        )
        dropped = finder.columns(listed(given.drop), argument("drop"))
        if target in dropped:
            raise InputError(f"The target {quoted(target)} cannot also be dropped.")
        if target is not None and target == weight:
            raise InputError(f"The target {quoted(target)} cannot also be the weight.")
        for role, name in (("time", time), ("exposure", exposure)):
            if name is not None and name in (target, *dropped):
                raise InputError(f"The {role} {quoted(name)} cannot be the target, or be dropped.")
        series = None if given.series is None else _series(given, finder, [target, *dropped])
        # Weights and groups are no features, but `predict` needs the other roles' columns.
        left_out = {target, weight, groups, *dropped} - {time, exposure, *(series or ())}
        features = [name for name in finder.names if name not in left_out]
        declared = _declared_kinds(given, finder)
        for role, name, allowed in (
            ("target", target, "category"),
            ("exposure", exposure, "number"),
        ):
            if (kind := declared.get(name or "", allowed)) != allowed:
                raise InputError(f"The {role} {quoted(name)} cannot be of the kind {kind}.")
        monotone = _directions(given, finder)
        return cls(
            target, weight, groups, time, exposure, dropped, features, declared, monotone, series
        )

    def with_exposure(self, name: str) -> "Roles":
        """Return the roles with one more column, the last, which holds the exposure."""
        return replace(self, exposure=name, features=[*self.features, name])

    @property
    def kinds(self) -> dict[str, type[Column]]:
        kinds = {name: KIND_NAMES[kind] for name, kind in self.declared.items()}
        return kinds if self.exposure is None else kinds | {self.exposure: Exposure}

    @property
    def needed(self) -> list[str]:
        """These are all the columns that must be read."""
        others = (name for name in (self.target, self.weight, self.groups) if name is not None)
        return list(dict.fromkeys([*self.features, *others]))


def _series(given: RoleArguments, finder: ColumnFinder, barred: list[str | None]) -> list[str]:
    names = finder.columns(listed(given.series), argument("series"))
    for name in set(names).intersection(barred):
        raise InputError(f"The series column {quoted(name)} cannot be the target, or be dropped.")
    return list(dict.fromkeys(names))


def _declared_kinds(given: RoleArguments, finder: ColumnFinder) -> dict[str, str]:
    if not isinstance(given.kinds, Mapping | None):
        checks.refuse("kinds", "a dict from a column to its kind", given.kinds)
    declared = [(finder.column(n, argument("kinds")), k) for n, k in (given.kinds or {}).items()]
    for parameter, kind in (("categorical", "category"), ("text", "text")):
        names = finder.columns(listed(getattr(given, parameter)), argument(parameter))
        declared += [(name, kind) for name in names]
    kinds: dict[str, str] = {}
    for name, kind in declared:
        checks.choice("kinds", kind, KIND_NAMES)
        if kinds.setdefault(name, kind) != kind:
            raise InputError(f"Column {quoted(name)} is named as both {kinds[name]} and {kind}.")
    return kinds


def _directions(given: RoleArguments, finder: ColumnFinder) -> dict[str, int]:
    """As in scikit-learn, `monotonic_cst` is a dict, or a list with an entry for each column."""
    constraints = given.monotonic_cst
    if not isinstance(constraints, Mapping | None):
        if len(entries := listed(constraints)) != len(finder.names):
            expected = f"a dict, or a list with an entry for each of {len(finder.names):,} columns"
            checks.refuse("monotonic_cst", expected, constraints)
        constraints = dict(zip(finder.names, entries, strict=True))
    purpose = argument("monotonic_cst")
    pairs = [(finder.column(key, purpose), value) for key, value in (constraints or {}).items()]
    for flag, direction in (("increasing", 1), ("decreasing", -1)):
        names = finder.columns(listed(getattr(given, flag)), argument(flag))
        pairs += [(name, direction) for name in names]
    directions: dict[str, int] = {}
    for name, direction in pairs:
        if not np.isscalar(direction) or direction not in (-1, 0, 1):
            checks.refuse("monotonic_cst", f"1, -1 or 0 for column {quoted(name)}", direction)
        if directions.setdefault(name, int(direction)) != direction:
            raise InputError(f"Column {quoted(name)} cannot be both increasing and decreasing.")
    return {name: direction for name, direction in directions.items() if direction}


def weights_in(piece: Piece, name: str, conventions: Conventions, delimiter: str = "") -> Array:
    cells = Cells(piece, name, conventions.missing)
    weights = cells.numbers(number_form(cells, Style(), conventions, delimiter))
    if not (valid := (weights >= 0) & (weights < HUGE)).all():
        row = int(valid.argmin())
        found = piece.has(row, name, quoted(piece.table[name][row].as_py() or ""))
        raise InputError(f"{found}, but a weight must be a finite number, and not negative.")
    return weights


def groups_in(piece: Piece, name: str) -> Array:
    """Return each row's group. A row that has none is a group of its own."""
    levels, indices = Cells(piece, name).levels()
    groups = np.array(levels, object)[indices]
    for row in np.flatnonzero(np.array([level is None for level in levels])[indices]):
        groups[row] = f"\0{piece.place(int(row))}"
    return groups


def find_time(encoder: Encoder, named: str | None) -> tuple[str | None, list[str]]:
    """Return the column that orders the rows, and any notes for the summary.

    Unless the user has named one, it is the only date column that has no missing values, and no
    monotone constraint.
    """
    if named is not None:
        if not isinstance(column := encoder[named], Numeric) or not column.used:
            raise InputError(
                f"{argument('time')} needs dates or numbers that vary, but column {quoted(named)} "
                f"is of the kind {column.kind} ({column.note})."
            )
        return named, []
    dates = [c for c in encoder.used if isinstance(c, Date) and c.name not in encoder.monotone]
    complete = [column.name for column in dates if not column.scales[0].has_missing]
    if len(complete) == 1 or not dates:
        return next(iter(complete), None), []
    question = (
        f"Which of {', '.join(map(quoted, complete[:5]))} orders the rows? Name"
        if complete
        else f"{quoted(dates[0].name)} has missing values. If it orders the rows, name"
    )
    return None, [
        f"{question} it with {argument('time')}, so that the model is scored and calibrated for "
        "later rows."
    ]
