"""What both Tabular estimators are: their parameters, and the ways in and out."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from deltaprop import checks
from deltaprop.arrays import Array
from deltaprop.atomic import PathLike
from deltaprop.columns.context import Conventions, Messages
from deltaprop.columns.encoder import Encoder
from deltaprop.columns.piece import Piece
from deltaprop.engines import native
from deltaprop.errors import DataWarning, InputError, warn
from deltaprop.modelfile.envelope import Contents
from deltaprop.modelfile.values import Values
from deltaprop.readers.frames import as_batch, as_table, like, single_row
from deltaprop.readers.options import Origin, split_reading
from deltaprop.readers.source import closing_on_failure
from deltaprop.tabular import drift
from deltaprop.tabular.assembly import Trained
from deltaprop.tabular.dataset import Dataset, Schema
from deltaprop.tabular.encoded import Validation
from deltaprop.tabular.file_predictions import FilePredictions
from deltaprop.tabular.files import TrainingFile
from deltaprop.tabular.frame import Frame
from deltaprop.tabular.in_memory import InMemory
from deltaprop.tabular.model import AnyObjective, TableModel
from deltaprop.tabular.outofcore import partitions
from deltaprop.tabular.outofcore.checkpoint import Checkpoint
from deltaprop.tabular.outofcore.stream import train_streamed
from deltaprop.tabular.roles import require_column, weights_in
from deltaprop.tabular.settings import Fit, Report, Settings, listed
from deltaprop.tabular.stored import StoredTable
from deltaprop.tabular.summary import summary_of
from deltaprop.tabular.target import new_quantities
from deltaprop.text import for_console


@dataclass(kw_only=True, eq=False, repr=False)
class BaseTabular(BaseEstimator, ABC):
    effort: str = "normal"
    time_limit: float | None = None
    categorical: Any = None
    text: Any = None
    decimal: str | None = None
    dates: str | None = None
    missing: Any = None
    hidden_layer_sizes: Any = None
    activation: str | None = None
    epochs: int | None = None
    n_members: int | None = None
    cv: Any = None
    random_state: int | np.random.RandomState | None = None
    n_jobs: int | None = None
    engine: str = "auto"
    verbose: bool = False

    @abstractmethod
    def _read_target(self, name: str, y: Any) -> Array | Piece:
        """Checked: labels, a (rows, outputs) array, or a column of cells for the grammar."""

    @abstractmethod
    def _objective(self, schema: Schema) -> AnyObjective: ...

    def _fit(
        self,
        X: Any,
        y: Any,
        weights: Any,
        X_val: Any,
        y_val: Any,
        groups: Any,
        time: Any,
        exposure: Any = None,
    ) -> Self:
        settings = Settings.of(self)
        if partitions.is_dask_frame(X):
            if any(each is not None for each in (weights, X_val, y_val, groups)):
                raise InputError(
                    "A Dask DataFrame is fitted without sample_weight, X_val, y_val and groups."
                )
            if not all(isinstance(each, str | None) for each in (time, exposure)):
                raise InputError("With a Dask DataFrame, time= and exposure= must name a column.")
            data = partitions.Partitions(X, y, self, settings.conventions, exposure)
            fit = self._planned(data, settings, time)
            return self._finish(data.train(fit), data.named, fit.schema.origin)
        if (X_val is None) != (y_val is None):
            raise InputError("A validation set needs both X_val and y_val.")
        if X_val is not None and (self.cv is not None or groups is not None):
            raise InputError("X_val takes the place of cv and groups. Give one or the other.")
        if X_val is not None and not isinstance(exposure, str | None):
            raise InputError("With X_val, exposure= must name a column that both tables have.")
        checks.target_given(self, y)
        frame = Frame(
            X, y, self._read_target, settings.conventions, self, weights, groups, exposure
        )
        fit = self._planned(frame, settings, time)
        validation = None if X_val is None else self._validation_set(fit, X_val, y_val, frame.named)
        times = None if isinstance(time, str | None) else frame.times(time)
        trained = InMemory(fit, frame.loaded, validation, times, X).train()
        if frame.added:
            trained = trained._replace(model=trained.model.for_rates())
        return self._finish(trained, frame.named, fit.schema.origin)

    @closing_on_failure()
    def fit_stream(
        self,
        path: PathLike,
        target: str | int,
        *,
        drop: Iterable[str] = (),
        checkpoint: PathLike | None = None,
        time: str | None = None,
        exposure: str | None = None,
        **reading: Any,
    ) -> Self:
        """Fit a file or a folder of files, of any length, in bounded memory.

        Rows with no `target` are left out. Positions count all the file's columns. With a
        `checkpoint` folder, a fit that was killed goes on to the same model. `reading` takes the
        command's flags for files: `encoding`, `delimiter`, `header`, `skip`, `sheet`, `decimal`,
        `dates`, `missing` and `skip_bad_rows`.
        """
        settings, (options, said) = Settings.of(self), split_reading(**reading)
        data = TrainingFile(
            path,
            target,
            options,
            settings.conventions.updated(said),
            listed(drop),
            listed(self.categorical),
            is_classifier(self),
            text=listed(self.text),
            exposure=exposure,
        )
        time = time and data.source.column(time, "time=")
        fit = self._planned(data, settings, time)
        saved = None if checkpoint is None else Checkpoint(checkpoint, self, data, time)
        return self._finish(train_streamed(fit, data.parts(), saved), True, fit.schema.origin)

    @closing_on_failure()
    def predict_stream(self, path: PathLike, **reading: Any) -> Iterator[Array]:
        """`predict` for each piece of a file or folder, in order. `reading` is as in training."""
        file, decide = self._file_predictions(path, reading), self._decision()
        file.check()
        file.messages.warn()
        if blank := file.source.left_out()["blank"]:
            warn(f"Blank rows, which get no prediction: {blank:,}.", DataWarning)

        def results() -> Iterator[Array]:
            yield from (decide(predictions.values) for predictions, _ in file.predictions())
            file.messages.warn()

        return results()

    def summary(self) -> str:
        """How each column was read, which networks were chosen, and the held-out score."""
        return for_console(summary_of(self._fitted()))

    def save(self, path: PathLike) -> None:
        """Write a model file for `deltaprop.load` and the command."""
        # A list of splits would be as long as the training data.
        settings = self.get_params(deep=False) | ({} if np.isscalar(self.cv) else {"cv": None})
        named = hasattr(self, "feature_names_in_")
        body = StoredTable(self._fitted(), Values(settings), named, self._origin)
        kind = "TabularClassifier" if is_classifier(self) else "TabularRegressor"
        Contents.of(kind, body).write(path)

    def to_onnx(self, path: PathLike, coverage: float | None = None) -> None:
        """Write the preprocessing and the ensemble as ONNX, with an input for each column.

        With a `coverage`, a regression also has the outputs `lower` and `upper`.
        """
        if coverage is not None:
            self._fitted().objective.check_coverage(coverage, "coverage")
        self._fitted().export(coverage).save(path)

    def __getstate__(self) -> dict[str, Any]:
        """Out-of-fold predictions are as long as the training data, and are not saved."""
        state = dict(super().__getstate__())
        return state | dict.fromkeys(state.keys() & {"oof_predictions_", "oof_probabilities_"})

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.non_deterministic = self.time_limit is not None
        return tags

    # Fitting.

    def _planned(self, data: Dataset, settings: Settings, time: Any) -> Fit:
        schema = self._screened(data, data.schema())
        schema.messages.warn()
        return Fit.of(schema, self._objective(schema), settings, self._reporter(), time)

    @abstractmethod
    def _screened(self, data: Dataset, schema: Schema) -> Schema:
        """With the target checked for what would mislead this task."""

    def _finish(self, trained: Trained, named: bool, origin: Origin) -> Self:
        self._adopt(trained.model, named, origin)
        if trained.out_of_fold is not None:
            self._keep_out_of_fold(trained.out_of_fold)
        Messages(warnings=trained.warnings).warn()
        return self

    @abstractmethod
    def _keep_out_of_fold(self, predictions: Array | None) -> None: ...

    def _validation_set(self, fit: Fit, X: Any, y: Any, named: bool) -> Validation:
        piece, encoder = self._read_rows(X, "X_val", fit.schema.encoder, named)
        values = new_quantities(
            self._read_target("y_val", y), fit.schema.origin.target_style, self._conventions()
        )
        checks.same_length(piece.table, values, "X_val", "y_val")
        if not len(values) or values.shape[1:] not in ((), (fit.objective.outputs,)):
            raise InputError(
                f"Expected y_val to have rows like those of y, got shape {values.shape}."
            )
        return Validation(encoder, [piece], values)

    def _reporter(self) -> Report:
        started, tenths = monotonic(), {0}

        def report(done: float) -> None:
            if self.verbose and (tenth := int(10 * done)) not in tenths:
                tenths.add(tenth)
                seconds = monotonic() - started
                print(f"{tenth / 10:4.0%} trained after {seconds:.1f} s", file=sys.stderr)

        return report

    @classmethod
    def _restored(cls, contents: Contents) -> Self:
        file = StoredTable.of(contents)
        estimator: Self = file.settings.applied_to(cls())
        Settings.of(estimator)
        return estimator._adopt(file.model, file.named, file.origin)

    def _adopt(self, model: TableModel, named: bool, origin: Origin) -> Self:
        self._model, self._origin = model, origin
        self.n_features_in_ = len(model.encoder.columns)
        self.__dict__.pop("feature_names_in_", None)
        if named:
            self.feature_names_in_ = np.array([each.name for each in model.encoder.columns], object)
        self.feature_importances_, self.n_members_ = model.importance, len(model.members)
        self.oof_score_, self.baseline_score_ = model.scores.score, model.scores.baseline_score
        self.oof_loss_, self.baseline_loss_ = model.scores.loss, model.scores.baseline_loss
        self.forward_score_ = model.forward.score if model.forward else None
        self.forward_loss_ = model.forward.loss if model.forward else None
        self._keep_out_of_fold(None)
        self.engine_ = "numpy" if self.engine == "numpy" or native.unavailable else "native"
        return self

    # Predicting.

    @abstractmethod
    def _decision(self) -> Callable[[Array], Array]:
        """Turns the objective's predictions into what `predict` returns."""

    def _fitted(self) -> TableModel:
        if "_model" not in vars(self):
            check_is_fitted(self)
        return self._model

    def _conventions(self) -> Conventions:
        return Conventions.checked(self.decimal, self.dates, self.missing)

    def _threads(self) -> int | None:
        return self.n_jobs if self.n_jobs and self.n_jobs > 0 else None

    def _map(
        self,
        X: Any,
        finish: Callable[[Array], Array],
        columns: Any = None,
        coverage: float | None = None,
    ) -> Any:
        """`finish` of the predictions, or of their intervals. `columns` name a lazy result's."""
        model = self._fitted()
        if partitions.is_dask_frame(X):
            # A copy, in case this one is fitted again before the result is computed.
            return partitions.lazily(
                X, partial(copy(self)._map, finish=finish, coverage=coverage), columns
            )
        if (quick := self._one_row(X, coverage)) is not None:
            return finish(quick)
        piece, encoder = self._new_rows(X)
        values, limits, _ = model.predict(piece, encoder, self.engine, self._threads(), coverage)
        if len(values) >= drift.LEAST_ROWS:
            (seen := drift.Drift(model, encoder)).add(piece)
            Messages(warnings=seen.warnings()).warn()
        return finish(values if limits is None else limits)

    def _one_row(self, X: Any, coverage: float | None) -> Array | None:
        """A row whose cells need no reading is predicted ten times sooner without Arrow."""
        if self.missing is not None or (cells := single_row(X)) is None:
            return None
        if isinstance(cells, list):  # By position.
            columns = self._model.encoder.columns
            cells = (
                {c.name: cell for c, cell in zip(columns, cells, strict=False)}
                if len(cells) == len(columns)
                else {}
            )
        elif "feature_names_in_" not in vars(self):
            return None
        return self._model.predict_one(cells, self.engine, coverage)

    def _explained(self, X: Any, which: int | None) -> Any:
        model = self._fitted()
        if partitions.is_dask_frame(X):
            return X.map_partitions(
                copy(self)._explained, which, meta=dict.fromkeys(X.columns, float)
            )
        piece, encoder = self._new_rows(X)
        values = np.zeros((len(piece.lines), len(encoder.columns)))
        values[:, [c.used for c in encoder.columns]] = model.explain(
            piece, encoder, self.engine, which
        )
        return like(X, [column.name for column in encoder.columns], values)

    def _file_predictions(self, path: PathLike, reading: dict[str, Any]) -> FilePredictions:
        model, (options, said) = self._fitted(), split_reading(**reading)
        conventions = self._conventions().updated(said)
        return FilePredictions(
            model, self._origin, path, options, conventions, self.engine, self._threads()
        )

    def _outcomes(self, X: Any, y: Any, sample_weight: Any) -> list[Any]:
        """The targets, the predictions and the weights, row for row."""
        if isinstance(name := sample_weight, str) and partitions.is_dask_frame(X):
            sample_weight = X[name]
        elif isinstance(name, str):
            table = as_table(X, "X", {name.casefold()})[0]
            require_column(name, table.column_names, "sample_weight")
            sample_weight = weights_in(Piece.of_frame(table), name, self._conventions())
        if not partitions.is_dask_frame(X):
            return [y, self.predict(X), sample_weight]
        X, y = partitions.apart(X, y)
        return partitions.computed_together(y, self.predict(X), sample_weight)

    def _new_rows(self, X: Any) -> tuple[Piece, Encoder]:
        return self._read_rows(X, "X", self._fitted().encoder, hasattr(self, "feature_names_in_"))

    def _read_rows(
        self, X: Any, name: str, encoder: Encoder, by_name: bool
    ) -> tuple[Piece, Encoder]:
        """Columns are matched by name if both sides have names, and otherwise by position."""
        columns = [column.name for column in encoder.columns]
        X = as_batch(X, [column.name for column in encoder.columns if column.kind == "vector"])
        table, named = as_table(X, name, {each.casefold() for each in columns} if by_name else None)
        if named and by_name:
            table = table.rename_columns(encoder.own_names(table.column_names))
        numbered = hasattr(type(X), "columns") and set(table.column_names) == set(columns)
        if not numbered and not (named and (by_name or set(table.column_names) <= set(columns))):
            if table.num_columns != len(columns):
                raise InputError(
                    f"{name} has {table.num_columns} features, but {type(self).__name__} is "
                    f"expecting {len(columns)} features as input."
                )
            table = table.rename_columns(columns)
        encoder.require_columns(table.column_names, "this table")
        piece, messages = Piece.of_frame(table), Messages()
        encoder = encoder.adapted([piece], self._conventions(), messages)
        messages.warn()
        return piece, encoder
