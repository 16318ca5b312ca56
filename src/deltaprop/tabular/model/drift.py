"""Notices when new data is unlike the training data, a piece at a time."""

from typing import final

from deltaprop.columns.cells import Cells
from deltaprop.columns.column import Unseen
from deltaprop.columns.encoder import Encoder
from deltaprop.columns.piece import Piece
from deltaprop.tabular.model.table_model import TableModel
from deltaprop.text import quoted

MIN_DRIFT_ROWS = 20
"""Fewer rows may all be unusual by chance."""
MIN_DRIFT_IMPORTANCE = 0.01
"""A change in a column that matters less than this hardly moves a prediction."""


@final
class Drift:
    """`encoder` is adapted to the new data. With `counting`, it watches every category too."""

    def __init__(self, model: TableModel, encoder: Encoder, counting: bool = False) -> None:
        clocks = [each.column for each in model.forecast.stopped] if model.forecast else []
        self._forecast = model.forecast
        customers = model.unseen_levels and model.unseen_levels.column
        self._encoder, self._seen, self._rows = encoder, dict[str, Unseen](), 0
        self._unusual: dict[str, list[str]] = {}
        self._main = [
            column
            for column, share in zip(encoder.columns, model.importance, strict=False)
            if share >= MIN_DRIFT_IMPORTANCE and column.name not in (*clocks, customers)
        ]
        main = {column.name for column in self._main}
        self._watched = [column for column in model.main_columns if column.name in main]
        self._counted = [column for column in encoder.used if counting and column.known_words]

    def add(self, piece: Piece) -> None:
        for each in self._watched:
            if not self._unusual.get(each.name):
                self._unusual[each.name] = each.warnings(self._encoder, piece)
        if (forecast := self._forecast) and not self._unusual.get(forecast.column):
            self._unusual[forecast.column] = forecast.warnings(piece, self._encoder)
        self._rows += len(piece.lines)
        if self._rows < MIN_DRIFT_ROWS and not self._counted:
            return
        for name, column in {column.name: column for column in self._main + self._counted}.items():
            new = column.unseen(Cells(piece, name, self._encoder.missing))
            self._seen[name] = self._seen.get(name, Unseen([], 0, 0)).merged(new)

    def warnings(self) -> list[str]:
        """A column that has drifted as a whole gets no warnings about its single cells."""
        found = dict(self._unusual)
        for column in self._main:
            new = self._seen.get(column.name)
            if new and new.filled >= MIN_DRIFT_ROWS and (text := column.drift(new)):
                found[column.name] = [text]
        return [text for texts in found.values() for text in texts]

    def notes(self) -> list[str]:
        return [
            f"In column {quoted(column.name)}, cells with a level that was rare or absent in "
            f"training: {new.rows:,}."
            for column in self._counted
            if (new := self._seen.get(column.name)) and new.rows
        ]
