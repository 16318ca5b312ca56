"""A model's predictions for a file, a piece at a time, for `predict` and `evaluate`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import final

import numpy as np
import pyarrow as pa

from deltaprop.arrays import Array
from deltaprop.estimators.tabular_model import FittedTabular
from deltaprop.files.datasets import source_for_model, survey_for_model, target_values
from deltaprop.files.reading import Options, Piece, quoted
from deltaprop.files.survey import Survey
from deltaprop.tabular.cells import levels_of, spelled
from deltaprop.tabular.features import Category
from deltaprop.tabular.scores import Scorer, Scores
from deltaprop.tabular.target import Classes, label_array


@final
class Predictions:
    def __init__(self, estimator: FittedTabular, path: Path, options: Options) -> None:
        model, self._reading = estimator._fitted(), estimator._reading
        self._model = replace(model, encoder=model.encoder.trimmed())
        self._source = source_for_model(path, self._model.encoder, self._reading, options)
        self.rows = 0
        self._notes: list[str] = []
        self._unknown: Counter[str] = Counter()

    def tables(self, keep: list[str], interval: float | None, uniform: bool) -> Iterator[pa.Table]:
        """All the checks are made before the first table is asked for.

        If `uniform`, a kept column has one type throughout, even where a folder's files differ.
        """
        if interval is not None and isinstance(self._model.target, Classes):
            raise ValueError(
                "--interval is for regression. This model gives each class's probability."
            )
        if interval is not None and not 0 < interval < 1:
            raise ValueError(
                f"--interval must be a share between 0 and 1, such as 0.9; got {interval:g}."
            )
        kept = self._source.columns(keep, "--keep")
        nothing = self._columns(np.empty((0, self._model.target.outputs)), interval)
        if clash := [name for name in kept if name in nothing]:
            raise ValueError(
                f"--keep names {quoted(clash[0])}, but the output has a column of that name. "
                "Rename it in the data."
            )
        survey = survey_for_model(self._source, self._model.encoder, self._reading)
        if not survey.rows:
            return iter([pa.table({name: pa.nulls(0, pa.string()) for name in kept} | nothing)])
        types = {name: self._source.common_type(name) for name in kept} if uniform else {}
        return (
            pa.table(
                {name: piece.table[name] for name in kept}
                | {name: piece.table[name].cast(dtype) for name, dtype in types.items()}
                | self._columns(outputs, interval)
            )
            for outputs, _, piece in self._outputs(survey)
        )

    def scores(self, name: str | None) -> Scores:
        target = self._model.target
        if not (name := name or self._reading.target) or (
            target.outputs > 1 and not isinstance(target, Classes)
        ):
            raise ValueError(
                "Name the column of true values with --target."
                if not name
                else "This model has several outputs. Score it from Python."
            )
        name = self._source.column(name, "the true values (--target)")
        worded = isinstance(target, Classes) and target.labels.dtype.kind not in "iuf"
        survey = survey_for_model(
            self._source,
            self._model.encoder,
            self._reading,
            (name, "category" if worded else "number"),
        )
        labels = (
            Category(tuple(map(spelled, target.labels.tolist())), 0)
            if isinstance(target, Classes)
            else None
        )
        scorer, strangers = Scorer(target), 0
        for outputs, table, piece in self._outputs(survey):
            present, y = target_values(name, table[name], piece)
            if labels and isinstance(target, Classes):
                if target.labels.dtype == np.float64 and y.dtype.kind in "iu":
                    y = y.astype(np.float64)  # Rounded, as the model's own labels are.
                levels, places = levels_of(pa.chunked_array([pa.array(y)]))
                y = labels.codes(levels)[places] - 1
                strangers += int((y < 0).sum())
            scorer.add(y if labels else y[:, None], outputs[present])
        if not scorer.rows:
            raise ValueError(f"{self._source.name} has no row with a {quoted(name)}.")
        self._notes += [f"Rows with no {quoted(name)}, left out: {self.rows - scorer.rows:,}."] * (
            self.rows > scorer.rows
        )
        self._notes += [
            f"Rows with a label that training never saw, counted as wrong: {strangers:,}."
        ] * (strangers > 0)
        return scorer.scores()

    def notes(self) -> list[str]:
        unknown = [
            (
                f"In column {quoted(name)}, cells with a level that was rare or absent "
                "in training: "
                f"{count:,}."
            )
            for name, count in self._unknown.items()
            if count
        ]
        if unknown and self._reading.encoding and not self._source.options.encoding:
            unknown.append(
                f"The file was read as {self._reading.encoding}, like the training file; "
                "--encoding names another."
            )
        return self._notes + unknown

    def _outputs(self, survey: Survey) -> Iterator[tuple[Array, pa.Table, Piece]]:
        self._notes += survey.notes
        for table, piece in survey.pieces():
            self.rows += len(piece.lines)
            for column in self._model.encoder.columns:
                if column.category:
                    levels, places = levels_of(table[column.name])
                    unknown = (column.category.codes(levels) == 0) & np.array(
                        [level is not None for level in levels]
                    )
                    self._unknown[column.name] += int(unknown[places].sum())
            # A model may use no column at all, but a table needs one to have rows.
            yield self._model.predict(table if table.num_columns else piece.table), table, piece

    def _columns(self, outputs: Array, interval: float | None) -> dict[str, pa.Array]:
        target = self._model.target
        if isinstance(target, Classes):
            labels = target.labels.tolist()
            shares = {
                f"probability_{spelled(label)}": pa.array(outputs[:, i])
                for i, label in enumerate(labels)
            }
            likeliest = pa.array(label_array(labels)).take(outputs.argmax(axis=1))
            return {"prediction": likeliest} | shares
        parts = {"prediction": outputs}
        if interval is not None:
            limits = self._model.interval(outputs, interval)
            parts |= {"lower": limits[..., 0], "upper": limits[..., 1]}
        return {
            name + f"_{i}" * (target.outputs > 1): pa.array(values[:, i])
            for i in range(target.outputs)
            for name, values in parts.items()
        }
