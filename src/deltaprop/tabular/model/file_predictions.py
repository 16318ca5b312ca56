"""A model's predictions for a file, a piece at a time: for `predict_stream` and the command."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, final

import msgspec
import numpy as np
import pyarrow as pa

from deltaprop.arguments import argument
from deltaprop.arrays import Array
from deltaprop.atomic import PathLike
from deltaprop.columns.category import Category
from deltaprop.columns.cells import Cells
from deltaprop.columns.column import Column
from deltaprop.columns.context import Conventions, Messages
from deltaprop.columns.grammar import COMMA, POINT, Form, matches
from deltaprop.columns.number import Number, rounding_warning
from deltaprop.columns.piece import Piece
from deltaprop.errors import InputError
from deltaprop.readers.options import Options, Origin
from deltaprop.readers.source import Source
from deltaprop.tabular.data.target import read_target
from deltaprop.tabular.model.drift import Drift, count_unknown_levels
from deltaprop.tabular.model.evaluation import ScoredRows, segments_of
from deltaprop.tabular.model.table_model import TableModel
from deltaprop.tabular.objectives.objective import Outcomes, Predictions
from deltaprop.tabular.objectives.scores import Scorer, Scores
from deltaprop.text import quoted

MAX_RESULT_CELLS = 1 << 21
"""The results for one piece are limited to so many numbers, which bounds the memory."""


@final
class FilePredictions:
    """The file is opened as the training file was. All its cells are checked first."""

    def __init__(
        self,
        model: TableModel,
        origin: Origin,
        path: PathLike,
        options: Options,
        conventions: Conventions,
        engine: str,
        threads: int | None,
    ) -> None:
        self._model, self._origin, self._conventions = model, origin, conventions
        self._encoder, self._engine, self._threads = model.encoder, engine, threads
        columns = {column.name.strip(): column for column in model.encoder.columns}
        origin = msgspec.structs.replace(origin, names=origin.names or tuple(columns))
        levels = {name: column.known_words for name, column in columns.items()}
        self.source = source = Source(path, options, origin, frozenset(origin.names), levels)
        self._names = dict(zip(source.names, model.encoder.own_names(source.names), strict=True))
        source.wanted = {
            name for name, own in self._names.items() if own in model.encoder.feature_indices
        }
        self._encoding_hint = (
            f"The file was read as {origin.encoding}, like the training file. If it has another "
            f"encoding, give {argument('encoding')}."
        ) * bool(origin.encoding and not options.encoding)
        hint = f" {self._encoding_hint}".rstrip()
        model.encoder.require_columns(self._names.values(), self.source.name, hint)
        self.rows, self.messages, self.objective = 0, Messages(), model.objective

    def check(self, also: Sequence[Column] = ()) -> None:
        def counted() -> Iterator[Piece]:
            for piece in self.source.pieces():
                self.rows += len(piece.lines)
                yield self._renamed(piece)

        self._encoder = self._encoder.adapted(
            counted(), self._conventions, self.messages, self.source.delimiter, also
        )
        self.messages.notes[:0] = self.source.notes()

    def predictions(self, coverage: float | None = None) -> Iterator[tuple[Predictions, Piece]]:
        """Yield predictions with their piece, under the model's names. Call `check` first."""
        drift, unknown = Drift(self._model), Counter[str]()
        size = max(
            MAX_RESULT_CELLS // (self._model.objective.outputs + len(self._encoder.used)), 256
        )
        for whole in map(self._renamed, self.source.pieces()):
            drift.add(whole, self._encoder)
            unknown += count_unknown_levels(whole, self._encoder)
            for piece in (whole.slice(start, size) for start in range(0, len(whole.lines), size)):
                engine, threads = self._engine, self._threads
                yield self._model.predict(piece, self._encoder, engine, threads, coverage), piece
        self.messages.warnings += drift.warnings()
        self.messages.notes += [
            f"In column {quoted(name)}, cells with a level that was rare or absent in training: "
            f"{count:,}."
            for name, count in unknown.items()
        ]
        if unknown and self._encoding_hint:
            self.messages.notes.append(self._encoding_hint)

    def drift(self) -> list[dict[str, Any]]:
        drift = Drift(self._model, every=True)
        self.check()
        for piece in self.source.pieces():
            drift.add(self._renamed(piece), self._encoder)
        return drift.table()

    def tables(
        self,
        keep: list[str],
        coverage: float | None,
        quantiles: list[float],
        explain: bool,
        suffix: str,
    ) -> Iterator[pa.Table]:
        """For Parquet, a kept column has one type throughout, even if a folder's files differ."""
        objective = self._model.objective
        if coverage is not None:
            self._model.check_coverage(coverage, "interval")
        if explain and objective.labels is None and objective.outputs > 1:
            raise InputError("This model has several outputs. Explain them from Python.")
        none = Piece.of_frame(pa.table({}))
        empty = self._model.predict(none, self._encoder, self._engine, 1, coverage)
        nothing = objective.columns(empty) | self._quantiles(none, quantiles)
        reasons = [
            "base_value",
            *(f"contribution_{name}" for name in self._encoder.feature_indices),
        ]
        nothing |= dict.fromkeys(reasons * explain, np.zeros(0))
        kept = self.source.columns(keep, argument("keep"))
        if clash := [name for name in kept if name in nothing]:
            raise InputError(
                f"{argument('keep')} names {quoted(clash[0])}, but the output has a column of that "
                "name. Rename it in the data."
            )
        self.source.wanted.update(kept)
        self.check()
        if not self.rows:
            return iter([pa.table({name: pa.nulls(0, pa.string()) for name in kept} | nothing)])
        to_parquet = suffix in (".parquet", ".pq")
        types = {name: self.source.common_type(name) for name in kept * to_parquet}
        to_sheet = suffix == ".xlsx" and not self.source.is_typed
        forms = {name: self._number_form(self._names[name]) for name in kept * to_sheet}

        def table(predicted: Predictions, piece: Piece) -> pa.Table:
            columns = {name: piece.table[self._names[name]] for name in kept}
            columns |= {name: columns[name].cast(dtype) for name, dtype in types.items()}
            for name, form in forms.items():
                if form:
                    numbers = Cells(piece, self._names[name]).numbers(form)
                    columns[name] = pa.array(numbers, from_pandas=True)
            columns |= objective.columns(predicted) | self._quantiles(piece, quantiles)
            if explain:
                base = self._model.base_values[objective.explained_outputs(predicted.values)]
                each = self._model.explain(piece, self._encoder, self._engine, None)
                columns |= dict(zip(reasons, [base, *each.T], strict=True))
            return pa.table(columns)

        return (table(*pair) for pair in self.predictions(coverage))

    def scores(
        self, target: str | None, kept: list[ScoredRows] | None = None, by: str | None = None
    ) -> Scores:
        """For a report, the rows are added to `kept`, with their segments `by` a column."""
        objective, notes = self._model.objective, self.messages.notes
        objective.actual_values(np.arange(0))  # This refuses at once what cannot be scored.
        if not (target := target or self._origin.target):
            raise InputError(f"Name the column of true values with {argument('target')}.")
        given = self.source.column(target, f"the true values ({argument('target')})")
        self.source.wanted |= {given, by or given}
        name = self._names[given]
        # Labels such as 2,5 and 7% are text in the model, but were read as numbers.
        style = self._origin.target_style
        numeric = objective.takes_numbers or bool(style.unit) or style.form == COMMA.name
        self.check([Number(name, "", style)] if numeric else [])
        last = self._encoder.columns[-1]
        form = last.form if numeric and isinstance(last, Number) else None
        scorer, unseen, rounded = Scorer(objective), 0, False
        for predicted, piece in self.predictions():
            read = read_target(Cells(piece, name, self._encoder.missing), form)
            actual, rows = objective.actual_values(read.values), read.present
            exposure = np.asarray(predicted.exposure)[rows]
            scorer.add(
                outcomes := Outcomes(actual, predicted.values[rows], np.ones(len(actual)), exposure)
            )
            if kept is not None:
                own, encoder = piece.filter(rows), self._encoder
                segments = (
                    None
                    if by is None
                    else segments_of(Cells(own, self._names[by], encoder.missing))
                )
                kept.append(self._model.scored(own, encoder, self._engine, outcomes, segments))
            unseen += objective.count_unseen_labels(actual)
            rounded |= read.rounded
        if not scorer.rows:
            raise InputError(f"{self.source.name} has no row with a {quoted(name)}.")
        if absent := self.rows - scorer.rows:
            notes.append(f"Rows with no {quoted(name)}, left out: {absent:,}.")
        if unseen:
            notes.append(
                f"Rows with a label that training never saw, counted as wrong: {unseen:,}."
            )
        self.messages.warnings += [rounding_warning(name)] * rounded
        return scorer.scores()

    def _quantiles(self, piece: Piece, shares: list[float]) -> dict[str, Array]:
        """Return a column for each quantile of each output."""
        if not shares:
            return {}
        model, outputs = self._model, self.objective.outputs
        shares = model.checked_quantiles(shares)
        found = model.quantiles(piece, self._encoder, self._engine, self._threads, shares)
        return {
            f"quantile_{share}" + f"_{output}" * (outputs > 1): found[:, output, place]
            for output in range(outputs)
            for place, share in enumerate(shares)
        }

    def _number_form(self, name: str) -> Form | None:
        """Return a kept column's form, if it loses nothing as numbers, as 007 or 1.10 would."""
        column = next((each for each in self._encoder.used if each.name == name), None)
        form, spellings = column.form if isinstance(column, Number) else POINT, set[str]()
        plain = rf"^-?(?:0|[1-9]\d{{0,14}})(?:[{form.name}]\d+)?(?:[eE][-+]?\d\d?)?$"
        for piece in map(self._renamed, self.source.pieces()):
            texts = piece.table[name].drop_null().unique()
            if isinstance(column, Category) or not matches(texts, plain).all():
                return None
            spellings.update(texts[: 1000 - len(spellings)].to_pylist())
        values = form.parse(pa.array(spellings, pa.string()))
        return form if column or len(np.unique(values)) == len(values) else None

    def _renamed(self, piece: Piece) -> Piece:
        names = [self._names[name] for name in piece.table.column_names]
        return piece._replace(table=piece.table.rename_columns(names))
