"""A file as the estimators want it: a table and a target, for training or for a trained model."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import final

import numpy as np
import pyarrow as pa

from deltaprop import checks
from deltaprop.arrays import Array
from deltaprop.files.atomic import PathLike
from deltaprop.files.reading import Options, Piece, Reading, quoted
from deltaprop.files.sources import Source
from deltaprop.files.survey import Survey
from deltaprop.tabular.cells import HUGE, Kind, levels_of, numbers_of
from deltaprop.tabular.encoder import Encoder


def target_values(name: str, column: pa.ChunkedArray, piece: Piece) -> tuple[Array, Array]:
    """Which rows have a target, and their values: numbers, booleans or text."""
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        raise ValueError(
            f"The target {quoted(name)} holds dates. "
            "It must hold numbers, or labels (--categorical)."
        )
    if pa.types.is_decimal(column.type) and column.type.scale == 0:
        with suppress(pa.ArrowInvalid):  # As floats, long labels would lose their last digits.
            column = column.cast(pa.int64())
    if pa.types.is_boolean(column.type) or pa.types.is_integer(column.type):
        return column.is_valid().to_numpy(), column.drop_null().to_numpy()
    if pa.types.is_dictionary(column.type) or "binary" in str(column.type):
        levels, places = levels_of(column)
        present = np.array([level is not None for level in levels], bool)[places]
        return present, np.array(levels, object)[places[present]]
    values = numbers_of(name, column)
    if (endless := np.abs(values) >= HUGE).any():
        raise ValueError(
            f"{piece.place(int(endless.argmax()))}, column {quoted(name)} has a target that is not "
            "finite. Mend it, or use --missing."
        )
    return ~np.isnan(values), values[~np.isnan(values)]


@final
class TrainingFile:
    """Making one checks every cell. Past `most_bytes` of table, that stops with a MemoryError."""

    def __init__(
        self,
        path: PathLike,
        target: object,
        options: Options,
        drop: Sequence[object] = (),
        categorical: Sequence[object] = (),
        most_bytes: float = np.inf,
        labelled: bool = False,
    ) -> None:
        self.source = source = Source(
            path,
            options,
            Reading(),
            frozenset(str(each).strip() for each in (target, *drop, *categorical)),
        )
        self.target = source.column(target, "--target")
        self.dropped = source.columns(drop, "--drop")
        self.categorical = frozenset(source.columns(categorical, "--categorical"))
        if self.target in self.dropped:
            raise ValueError(f"The target {quoted(self.target)} cannot also be dropped.")
        kinds: dict[str, Kind | None] = {
            name: "category" if name in self.categorical else None
            for name in source.names
            if name not in self.dropped
        }
        if labelled and source.description.startswith("Parquet"):  # Its text is meant as text.
            kinds[self.target] = "category"
        if len(kinds) < 2:
            raise ValueError(
                f"{source.name} has no column besides the target. "
                "If its cells were not told apart, give --delimiter."
            )
        self.survey = Survey(source, kinds, Reading(), self.target, most_bytes, labelled)
        if not self.survey.rows:
            raise ValueError(f"{source.name} has a header but no rows.")
        self.reading = Reading(
            self.target,
            tuple(source.names),
            source.has_header,
            options.encoding,
            options.missing,
            self.survey.settled,
            self.survey.units,
            source.delimiter,
            options.sheet,
            missing_in_all_types=True,
        )

    def pieces(self) -> Iterator[tuple[pa.Table, Array]]:
        """Without the rows that have no target."""
        total, largest, last, place = 0.0, 0.0, 0.0, ""
        for table, piece in self.survey.pieces():
            present, y = target_values(self.target, table[self.target], piece)
            if len(y) and y.dtype.kind in "iuf":
                above = y[:-1].astype(np.float64)
                total += last + above.sum()
                largest = np.abs(above).max(initial=max(largest, abs(last)))
                last, place = float(y[-1]), piece.place(int(np.flatnonzero(present)[-1]))
            if len(y):
                yield table.drop_columns(self.target).filter(present), y
        if abs(last) > 3 * largest > 0 and abs(total - last) < 1e-3 * abs(last):
            raise ValueError(
                f"{place} is a row of totals: its {quoted(self.target)} is the sum of those above. "
                "Remove it."
            )

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for path in self.source.paths:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()


def source_for_model(
    path: PathLike, encoder: Encoder, reading: Reading, options: Options
) -> Source:
    """New data, opened as the training file was."""
    if not reading.names:  # The model was trained in Python.
        reading = replace(reading, names=tuple(column.name for column in encoder.columns))
    levels = {column.name: column.category.levels for column in encoder.columns if column.category}
    source = Source(path, options, reading, frozenset(reading.names), levels)
    if absent := [name for name in encoder.places if name not in source.names]:
        more = f" and {len(absent) - 5} more" if len(absent) > 5 else ""
        hint = checks.suggestion(absent[0], set(source.names) - encoder.places.keys())
        if reading.encoding and not options.encoding:
            hint += (
                f" It was read as {reading.encoding}, like the training file; --encoding "
                "names another."
            )
        raise ValueError(
            f"{source.name} lacks the column{'s' * (len(absent) > 1)} "
            f"{', '.join(map(quoted, absent[:5]))}{more}, which the model needs.{hint}"
        )
    return source


def survey_for_model(
    source: Source, encoder: Encoder, reading: Reading, target: tuple[str, Kind] | None = None
) -> Survey:
    kinds = {column.name: column.kind for column in encoder.columns if column.used}
    if target is None:
        return Survey(source, kinds, reading)
    return Survey(source, dict([target]) | kinds, reading, target[0])
