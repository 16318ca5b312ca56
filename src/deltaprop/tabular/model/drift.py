"""Notices when new data is unlike the training data, a piece at a time."""

from typing import final

from deltaprop.arguments import argument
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
        self._forecast, self._encoder = model.forecast, encoder
        self._far, self._first_far = 0, ""
        customers = model.unseen_levels and model.unseen_levels.column
        self._missing, self._seen = encoder.missing, dict[str, Unseen]()
        self._main = [
            column
            for column, share in zip(encoder.columns, model.importance, strict=False)
            if share >= MIN_DRIFT_IMPORTANCE and column.name not in (*clocks, customers)
        ]
        self._counted = [column for column in encoder.used if counting and column.known_words]

    def add(self, piece: Piece) -> None:
        for name, column in {column.name: column for column in self._main + self._counted}.items():
            new = column.unseen(Cells(piece, name, self._missing))
            self._seen[name] = self._seen.get(name, Unseen([], 0, 0)).merged(new)
        if forecast := self._forecast:
            far = forecast.is_far(forecast.times_in(piece, self._encoder))
            if far.any() and not self._far:
                cell = piece.table[forecast.column][row := int(far.argmax())].cast("string").as_py()
                self._first_far = piece.has(row, forecast.column, quoted(cell))
            self._far += int(far.sum())

    def warnings(self) -> list[str]:
        seen = ((column, self._seen.get(column.name)) for column in self._main)
        return [
            text
            for c, new in seen
            if new and new.filled >= MIN_DRIFT_ROWS and (text := c.drift(new))
        ] + [
            f"{self._first_far}, which is far outside the times in training. If it stands for a "
            f"missing value, name it with {argument('missing')}. Rows like that: {self._far:,}."
        ] * bool(self._far)

    def notes(self) -> list[str]:
        return [
            f"In column {quoted(column.name)}, cells with a level that was rare or absent in "
            f"training: {new.rows:,}."
            for column in self._counted
            if (new := self._seen.get(column.name)) and new.rows
        ]
