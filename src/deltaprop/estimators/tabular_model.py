"""What a fitted Tabular estimator is: its attributes, its predictions and its files."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import asdict
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from deltaprop.arrays import Array
from deltaprop.engines import native
from deltaprop.errors import warn
from deltaprop.estimators.settings_format import restore_values, store_values
from deltaprop.estimators.tabular_settings import TabularSettings
from deltaprop.files import container
from deltaprop.files.atomic import PathLike
from deltaprop.files.container import Json, Tensors
from deltaprop.files.datasets import source_for_model, survey_for_model
from deltaprop.files.reading import Options, Reading
from deltaprop.files.table_format import restore_table_model, store_table_model
from deltaprop.large import frames
from deltaprop.tabular.model import TableModel
from deltaprop.tabular.table import as_table
from deltaprop.tabular.target import Classes


class FittedTabular(TabularSettings, BaseEstimator):
    def summary(self) -> str:
        """How each column was read, which networks were chosen, and the held-out score."""
        return self._fitted().summary()

    def predict_stream(self, path: PathLike, **reading: Any) -> Iterator[Array]:
        """`predict` for each piece of a file or folder, in order. `reading` is as in training."""
        own = self._fitted().encoder
        encoder = own.trimmed()
        survey = survey_for_model(
            source_for_model(path, encoder, self._reading, Options(**reading)),
            encoder,
            self._reading,
        )
        for caution in survey.cautions:
            warn(caution)
        if blank := survey.source.left_out()["blank"]:
            warn(f"Blank rows, which get no prediction: {blank:,}.")
        return (
            self.predict(table.rename_columns(list(own.places))) for table, _ in survey.pieces()
        )

    def save(self, path: PathLike) -> None:
        """Write a model file for `deltaprop.load` and the command."""
        tensors: Tensors = {}
        body = {
            "model": store_table_model(self._fitted(), tensors),
            # A list of splits would be as long as the training data.
            "settings": store_values(
                self.get_params(deep=False) | ({} if np.isscalar(self.cv) else {"cv": None})
            ),
            "named": hasattr(self, "feature_names_in_"),
            "reading": asdict(self._reading),
        }
        container.write(
            path, "TabularClassifier" if is_classifier(self) else "TabularRegressor", body, tensors
        )

    def to_onnx(self, path: PathLike) -> None:
        """Write the preprocessing and the ensemble as ONNX, with a (rows, 1) input a column."""
        from deltaprop.files.onnx_table import table_graph

        table_graph(self._fitted()).save(path)

    @classmethod
    def _restored(cls, body: Json, tensors: Tensors) -> Self:
        estimator, model = (
            cls(**restore_values(body["settings"])),
            restore_table_model(body["model"], tensors),
        )
        estimator._own_recipe()
        if is_classifier(estimator) != isinstance(model.target, Classes):
            raise ValueError("the target does not fit the kind of model")
        estimator._adopt(model, bool(body["named"]), Reading.restored(body["reading"]))
        return estimator

    def _adopt(self, model: TableModel, named: bool, reading: Reading) -> None:
        self._model, self._reading = model, reading
        self.n_features_in_ = len(model.encoder.columns)
        self.__dict__.pop("feature_names_in_", None)
        if named:
            self.feature_names_in_ = np.array(
                [column.name for column in model.encoder.columns], object
            )
        self.feature_importances_ = model.importance
        self.oof_score_, self.oof_loss_, self.baseline_score_, self.baseline_loss_, _ = model.scores
        self.n_members_ = len(model.members)
        self.engine_ = "numpy" if self.engine == "numpy" or native.unavailable else "native"

    def _fitted(self) -> TableModel:
        check_is_fitted(self)
        return self._model

    def _map(
        self, X: Any, finish: Callable[[Array], Array], columns: list[Any] | None = None
    ) -> Any:
        """`finish` of the probabilities or quantities. A lazy result's `columns` are named so."""
        model = self._fitted()
        if frames.is_dask_frame(
            X
        ):  # A copy, in case this one is fitted again before the result is.
            return frames.lazily(X, partial(copy(self)._map, finish=finish), columns)
        table = self._matched(
            X,
            "X",
            [column.name for column in model.encoder.columns],
            hasattr(self, "feature_names_in_"),
        )
        outputs = model.predict(
            table, self.engine, self.n_jobs if self.n_jobs and self.n_jobs > 0 else None
        )
        model.warn_of_renamed_levels(table)
        return finish(outputs)

    def _outcomes(self, X: Any, y: Any, sample_weight: Any) -> list[Any]:
        """The targets, the predictions and the weights, row for row."""
        if not frames.is_dask_frame(X):
            return [y, self.predict(X), sample_weight]
        X, y = frames.apart(X, y)
        return frames.computed_together(y, self.predict(X), sample_weight)

    def _matched(self, X: Any, name: str, columns: list[str], by_name: bool) -> pa.Table:
        """Columns are matched by name if both sides have names, and otherwise by position."""
        table, named = as_table(X, name, set(columns) if by_name else None)
        numbered = hasattr(type(X), "columns") and set(table.column_names) == set(columns)
        if numbered or (named and (by_name or set(table.column_names) <= set(columns))):
            return table
        if table.num_columns != len(columns):
            raise ValueError(
                f"{name} has {table.num_columns} features, but {type(self).__name__} is expecting "
                f"{len(columns)} features as input."
            )
        return table.rename_columns(columns)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.non_deterministic = self.time_limit is not None
        return tags
