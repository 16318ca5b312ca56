"""Compares new rows with the training data, a piece at a time."""

from collections import Counter
from typing import Any, final

import numpy as np

from deltaprop.arrays import Array
from deltaprop.columns.category import Category
from deltaprop.columns.cells import Cells
from deltaprop.columns.column import Column
from deltaprop.columns.date import Date
from deltaprop.columns.encoder import Encoder
from deltaprop.columns.piece import Piece
from deltaprop.errors import InputError
from deltaprop.tabular.intervals.unusual import as_measurement
from deltaprop.tabular.model.profiles import MIN_DRIFT_ROWS, Comparison, Profile, in_words, measured
from deltaprop.tabular.model.table_model import TableModel
from deltaprop.text import quoted

MIN_DRIFT_IMPORTANCE = 0.01
"""A change in a column that matters less than this hardly moves a prediction."""
MAX_DRIFT_ROWS = 2000
"""So many rows of a piece give each share to about 1%, and keep the check cheap."""
_EXPECTED = {
    "later times": "; later times are expected",
    "new levels": "; new levels are expected in a column of many levels, such as customers",
    "seasons": "; it changed over time in training too, so only new values count as drift",
    "any series": "; a forecast may be for any of the series, so only new values count as drift",
    None: "",
}


@final
class Drift:
    """Watches the columns that matter or, to give a `table`, `every` column that is used."""

    def __init__(self, model: TableModel, every: bool = False) -> None:
        if every and not model.review:
            raise InputError(
                "This model is from an earlier release, which kept too little about the training "
                "data to check for drift. Train it again."
            )
        self._model, self._every, self._rows, self._compared = model, every, 0, 0
        forecast = model.forecast
        self._clocks = {each.column for each in forecast.stopped} if forecast else set()
        # Shuffling does not measure what an exposure or a forecast's columns do.
        self._main = {model.encoder.exposure, *(forecast.columns if forecast else ())}
        for index in np.flatnonzero(model.importance >= MIN_DRIFT_IMPORTANCE):
            self._main.add(model.encoder.columns[index].name)
        self._watched = [column for column in model.main_columns if column.name in self._main]
        self._counts: dict[str, Array] = {}
        self._examples: dict[str, str] = {}
        self._unusual: dict[str, list[str]] = {}
        self._varied: set[str] = set()

    def add(self, piece: Piece, encoder: Encoder) -> None:
        """`encoder` is adapted to the piece."""
        for each in self._watched:
            if not self._unusual.get(each.name):
                self._unusual[each.name] = each.warnings(encoder, piece)
        if (forecast := self._model.forecast) and not self._unusual.get(forecast.column):
            self._unusual[forecast.column] = forecast.warnings(piece, encoder)
        rows = len(piece.lines)
        if not rows or (rows < MIN_DRIFT_ROWS and not (self._every or piece.file)):
            return
        piece = piece.sample(MAX_DRIFT_ROWS)
        self._rows, self._compared = self._rows + rows, self._compared + len(piece.lines)
        for column in encoder.used:
            if (self._every or column.name in self._main) and (profile := self._profile(column)):
                measures = measured(column, cells := Cells(piece, column.name, encoder.missing))
                counts = profile.counts(measures) * (rows / len(measures))
                self._counts[column.name] = self._counts.get(column.name, 0) + counts
                if not (measures == measures[0]).all():
                    self._varied.add(column.name)
                if type(column) is Category and (unknown := measures == 0).any():
                    names, places = cells.levels()
                    commonest = names[np.bincount(places[unknown]).argmax()]
                    self._examples.setdefault(column.name, f", such as {quoted(commonest)}")

    def table(self) -> list[dict[str, Any]]:
        """Return a row for each of the model's columns."""
        if not self._rows:
            raise InputError("There are no rows to compare with the training data.")
        rows = []
        for column, share in zip(self._model.encoder.columns, self._model.importance, strict=True):
            found = self._comparison(column)
            rows.append(
                {
                    "column": column.name,
                    "drifted": bool(found and found.drifted),
                    "change": abs(found.now - found.then) if found else 0.0,
                    "reason": self._reason(column, found) if found else "the model does not use it",
                    "importance": float(share),
                    "matters": column.name in self._main,
                }
            )
        return rows

    def warnings(self) -> list[str]:
        """Return at most one for a column: that it has drifted, or else about one of its cells.

        A column that is held at one familiar value, as for one shop or a what-if, gets none.
        """
        warnings = {name: texts[0] for name, texts in self._unusual.items() if texts}
        for column in map(self._model.encoder.__getitem__, self._counts):
            if (found := self._comparison(column)) and found.drifted:
                is_familiar = found.then > 0 and found.low != 0
                if column.name in self._varied or not is_familiar:
                    reason = self._reason(column, found)
                    warnings[column.name] = f"Column {quoted(column.name)} has drifted: {reason}."
        return list(warnings.values())

    def _comparison(self, column: Column) -> Comparison | None:
        if column.name not in self._counts or not (profile := self._profile(column)):
            return None
        return profile.compare(self._counts[column.name] / self._rows, self._compared)

    def _reason(self, column: Column, found: Comparison) -> str:
        if self._compared < MIN_DRIFT_ROWS:
            return f"it takes at least {MIN_DRIFT_ROWS} rows to detect drift"
        remark = "" if found.drifted else _EXPECTED[found.expected]
        if not found.drifted and not (remark and found.low == 0 and found.now > found.then):
            return f"no clear change{remark}"
        which = in_words(column, found.low, found.high)
        which += self._examples.get(column.name, "") if found.low == 0 else ""
        return f"{found.now:.0%} of rows {which}, against {found.then:.0%} in training{remark}"

    def _profile(self, column: Column) -> Profile | None:
        if review := self._model.review:
            return review.profiles.get(column.name)
        number = as_measurement(column)
        is_time = isinstance(column, Date) or column.name in self._clocks
        return Profile.of_range(number, self._model.rows) if number and not is_time else None


def count_unknown_levels(piece: Piece, encoder: Encoder) -> Counter[str]:
    """Count the cells of each category whose level was rare or absent in training."""
    return Counter(
        {
            column.name: int(
                (measured(column, Cells(piece, column.name, encoder.missing)) == 0).sum()
            )
            for column in encoder.used
            if type(column) is Category
        }
    )
