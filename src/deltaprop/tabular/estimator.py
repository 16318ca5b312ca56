"""What both Tabular estimators are: their parameters, and the ways in and out."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from deltaprop import checks
from deltaprop.arrays import Array
from deltaprop.atomic import PathLike
from deltaprop.columns.cells import Cells
from deltaprop.columns.context import Conventions, Messages
from deltaprop.columns.encoder import Encoder
from deltaprop.columns.piece import Piece
from deltaprop.docstrings import completed_from
from deltaprop.engines import native
from deltaprop.errors import DataWarning, InputError, warn
from deltaprop.modelfile.envelope import Contents
from deltaprop.readers.frames import as_table, like, single_row, table_like
from deltaprop.readers.options import Origin, split_reading
from deltaprop.readers.source import closing_on_failure
from deltaprop.tabular.data import partitions, validation
from deltaprop.tabular.data.file import TrainingFile
from deltaprop.tabular.data.frame import Frame, matched_columns
from deltaprop.tabular.data.roles import FrameColumns, RoleArguments, weights_in
from deltaprop.tabular.data.source import TrainingData
from deltaprop.tabular.fit import fit
from deltaprop.tabular.glossary import TABULAR_GLOSSARY
from deltaprop.tabular.model.drift import Drift
from deltaprop.tabular.model.evaluation import segments_of
from deltaprop.tabular.model.file_predictions import FilePredictions
from deltaprop.tabular.model.stored import StoredTable
from deltaprop.tabular.model.summary import summary_of
from deltaprop.tabular.model.table_model import TableModel
from deltaprop.tabular.objectives.objective import Outcomes
from deltaprop.tabular.objectives.tasks import Task
from deltaprop.tabular.report.progress import with_notebook_bar
from deltaprop.tabular.settings import Progress, Reporter, Settings
from deltaprop.text import for_console

if TYPE_CHECKING:
    from deltaprop.tabular.report.report import Report


@completed_from(TABULAR_GLOSSARY)
@dataclass(kw_only=True, eq=False, repr=False)
class BaseTabular(BaseEstimator, ABC):
    effort: str = "normal"
    time_limit: float | None = None
    kinds: dict[Any, str] | None = None
    categorical: Any = None
    text: Any = None
    monotonic_cst: Any = None
    decimal: str | None = None
    dates: str | None = None
    missing: Any = None
    hidden_layer_sizes: Any = None
    activation: str | None = None
    epochs: int | None = None
    n_members: int | None = None
    distil: bool = False
    cv: Any = None
    random_state: int | np.random.RandomState | None = None
    n_jobs: int | None = None
    engine: str = "auto"
    verbose: bool = False

    @abstractmethod
    def _task(self, conventions: Conventions) -> Task:
        """Check the parameters that only this estimator has, and return what they ask for."""

    def _fit(self, X: Any, y: Any, X_val: Any, y_val: Any, **roles: Any) -> Self:
        settings, given = Settings.of(self), self._role_arguments(**roles)
        task = self._task(settings.conventions)
        if partitions.is_dask_frame(X):
            if any(each is not None for each in (given.weight, X_val, y_val, given.groups)):
                raise InputError(
                    "sample_weight, X_val, y_val and groups cannot be used with a Dask DataFrame."
                )
            data = partitions.Partitions(X, y, task.read_y, given, settings.conventions)
            return self._run(data, task, settings)
        if (X_val is None) != (y_val is None):
            raise InputError("A validation set needs both X_val and y_val.")
        if X_val is not None and (self.cv is not None or given.groups is not None):
            raise InputError("X_val takes the place of cv and groups. Give one or the other.")
        if X_val is not None and not isinstance(given.exposure, str | None):
            raise InputError("With X_val, exposure= must name a column that both tables have.")
        checks.target_given(self, y)
        frame, name = Frame(X, y, task.read_y, given, settings.conventions), type(self).__name__
        read_validation = partial(validation.from_frame, X_val, y_val, task.read_y, frame, name)
        return self._run(frame, task, settings, None if X_val is None else read_validation)

    @closing_on_failure()
    def fit_stream(
        self,
        path: PathLike,
        target: str | int,
        *,
        drop: Iterable[str] = (),
        checkpoint: PathLike | None = None,
        time: str | None = None,
        series: Any = None,
        exposure: str | None = None,
        **reading: Any,
    ) -> Self:
        """Train on a file or a folder of any length, in bounded memory, and return the estimator.

        Parameters
        ----------
        path : str or path-like
            A file, or a folder of files with the same columns.
        target : str or int
            The name or position of the column to predict. Rows without a target are left out.
        drop : list of str, default=()
            The columns to leave out. Positions still count all the file's columns.
        checkpoint : str or path-like, default=None
            A folder for saving progress. The same call then resumes a fit that was killed.
        """
        settings, (options, said) = Settings.of(self, checkpoint), split_reading(**reading)
        task = self._task(conventions := settings.conventions.updated(said))
        given = self._role_arguments(
            target=target, drop=drop, time=time, series=series, exposure=exposure
        )
        data = TrainingFile(path, given, options, conventions, is_classifier(self))
        self._run(data, task, settings)
        self._stream_parameters = conventions.parameters() if said != Conventions() else {}
        return self

    @closing_on_failure()
    def predict_stream(self, path: PathLike, **reading: Any) -> Iterator[Array]:
        """Return an iterator over the predictions for each piece of a file or folder, in order.

        Parameters
        ----------
        path : str or path-like
            A file, or a folder of files with the same columns.
        """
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
        """Return text on how each column was read, which networks were chosen, and the scores."""
        return for_console(summary_of(self._fitted()))

    def report(
        self, X: Any = None, y: Any = None, sample_weight: Any = None, *, by: Any = None
    ) -> "Report":
        """Return a `Report` of scores and pictures, which you can save or show in a notebook.

        Parameters
        ----------
        X : table, default=None
            New rows to report on. By default the report is on the rows that the fit held out.
        y : array-like, default=None
            The targets of those new rows.
        by : str or array-like, default=None
            A column of X, or a value for each row. Each of its segments is also scored alone.
        """
        from deltaprop.tabular.report.report import Report  # Jinja is slow to import.

        stored = self._stored()
        if X is None and y is None and by is None and sample_weight is None:
            return Report(stored)
        if X is None or y is None:
            raise InputError("The model keeps no rows, so give both X and y, or no argument.")
        if partitions.is_dask_frame(X):
            raise InputError("A report needs its rows in memory. Compute X and y, or a sample.")
        (piece, encoder), model = self._new_rows(X), stored.model
        weights = checks.sample_weights(
            "sample_weight", self._weights(X, sample_weight), len(piece.lines)
        )
        actual = self._actual(y)
        checks.same_length(piece.table, actual)
        if not len(actual):
            raise InputError("X has no rows to report on.")
        values, _, exposure = model.predict(piece, encoder, self.engine, self._threads())[:3]
        self._warn_of_drift(piece, encoder)
        outcomes = Outcomes(
            actual, values, np.ones(len(actual)) if weights is None else weights, exposure
        )
        name, segments = (None, None) if by is None else _segments(X, by, encoder.missing)
        checks.same_length(piece.table, actual if segments is None else segments, y_name="by")
        return Report(stored, model.scored(piece, encoder, self.engine, outcomes, segments), name)

    def drift(self, X: Any) -> Any:
        """Compare new rows with the training data, and return a table with a row for each column.

        Its fields are the "column", whether it has "drifted", the "change" as a share of the rows,
        the "reason" in words, the column's "importance", and whether it "matters" to the model. It
        is a frame if X is one, and otherwise a dict of arrays.
        """
        drift = Drift(self._fitted(), every=True)
        for part in (p.compute() for p in X.partitions) if partitions.is_dask_frame(X) else [X]:
            drift.add(*self._new_rows(part))
        return table_like(part, drift.table())

    def save(self, path: PathLike) -> None:
        """Write a model file for `deltaprop.load` and the command."""
        self._stored().write(path)

    def to_onnx(self, path: PathLike, coverage: float | None = None) -> None:
        """Write the preprocessing and the ensemble as ONNX, with an input for each column.

        Parameters
        ----------
        coverage : float, default=None
            For a regressor, it adds the outputs ``lower`` and ``upper``: such an interval's limits.
        """
        from deltaprop.tabular.model.export import export  # ONNX is an optional dependency.

        if coverage is not None:
            self._fitted().check_coverage(coverage, "coverage")
        export(self._fitted(), coverage).save(path)

    def __getstate__(self) -> dict[str, Any]:
        """Out-of-fold predictions are as long as the training data, and are not saved."""
        state = dict(super().__getstate__())
        return state | dict.fromkeys(state.keys() & {"oof_predictions_", "oof_probabilities_"})

    @property
    def _repr_html_(self) -> Callable[[], str]:
        """A notebook shows a fitted model's summary, and otherwise scikit-learn's diagram."""
        from deltaprop.tabular.report.page import summary_table

        usual: Callable[[], str] = super()._repr_html_
        return partial(summary_table, self._model) if self.__sklearn_is_fitted__() else usual

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        html = {"text/html": self._repr_html_()} if hasattr(self, "_repr_html_") else {}
        return {"text/plain": repr(self)} | html

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.non_deterministic = self.time_limit is not None
        return tags

    # Fitting.

    def _role_arguments(self, **roles: Any) -> RoleArguments:
        kinds = {"categorical": self.categorical, "text": self.text, "kinds": self.kinds}
        return RoleArguments(monotonic_cst=self.monotonic_cst, **kinds, **roles)

    def _run(
        self,
        data: TrainingData,
        task: Task,
        settings: Settings,
        read_validation: validation.ValidationReader | None = None,
    ) -> Self:
        with with_notebook_bar(self._reporter()) as progress:
            reporter = Reporter(progress, _warn)
            result = fit(data, lambda schema: task, settings, reporter, read_validation)
        self._adopt(result.model, data.named, result.schema.origin)
        self._keep_out_of_fold(result.out_of_fold)
        _warn(result.warnings)
        return self

    def _reporter(self) -> Progress:
        started, tenths = monotonic(), {0}

        def progress(done: float) -> None:
            if self.verbose and (tenth := int(10 * done)) not in tenths:
                tenths.add(tenth)
                seconds = monotonic() - started
                print(f"{tenth / 10:4.0%} trained after {seconds:.1f} s", file=sys.stderr)

        return progress

    @abstractmethod
    def _keep_out_of_fold(self, predictions: Array | None) -> None: ...

    @classmethod
    def _restored(cls, contents: Contents) -> Self:
        file = StoredTable.read(contents)
        estimator: Self = file.settings.applied_to(cls())
        Settings.of(estimator)
        return estimator._adopt(file.model, file.named, file.origin)

    def _adopt(self, model: TableModel, named: bool, origin: Origin) -> Self:
        self._model, self._origin, self._stream_parameters = model, origin, dict[str, Any]()
        self.n_features_in_ = len(model.encoder.columns)
        self.__dict__.pop("feature_names_in_", None)
        if named:
            self.feature_names_in_ = np.array([each.name for each in model.encoder.columns], object)
        self.feature_importances_, self.n_members_ = model.importance, len(model.members)
        self._keep_scores(model)
        self._keep_out_of_fold(None)
        self.engine_ = "numpy" if self.engine == "numpy" or native.unavailable else "native"
        return self

    def _keep_scores(self, model: TableModel) -> None:
        scores, forward = model.scores.at(model.objective), model.forward
        self.oof_score_, self.baseline_score_ = scores.score, scores.baseline_score
        self.oof_loss_, self.baseline_loss_ = scores.loss, scores.baseline_loss
        self.forward_score_ = forward.at(model.objective).score if forward else None
        self.forward_loss_ = forward.loss if forward else None

    def _stored(self) -> StoredTable:
        model, named = self._fitted(), hasattr(self, "feature_names_in_")
        parameters = self.get_params(deep=False) | self._stream_parameters
        return StoredTable.of(model, parameters, named, self._origin)

    # Predicting.

    @abstractmethod
    def _actual(self, y: Any) -> Array:
        """Read the true values of new rows, as the objective scores them."""

    @abstractmethod
    def _decision(self) -> Callable[[Array], Array]:
        """Return the function that turns the objective's predictions into those of `predict`."""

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
        quantiles: list[float] | None = None,
    ) -> Any:
        """Apply `finish` to predictions, intervals or quantiles. A lazy result has `columns`."""
        model = self._fitted()
        if partitions.is_dask_frame(X):
            # It uses a copy, in case this estimator is fitted again before the result is computed.
            predict = partial(
                copy(self)._map, finish=finish, coverage=coverage, quantiles=quantiles
            )
            return partitions.lazily(X, predict, columns)
        if not quantiles and (quick := self._one_row(X, coverage)) is not None:
            return finish(quick)
        piece, encoder = self._new_rows(X)
        if quantiles:
            result = model.quantiles(piece, encoder, self.engine, self._threads(), quantiles)
        else:
            predicted = model.predict(piece, encoder, self.engine, self._threads(), coverage)
            result = predicted.values if predicted.limits is None else predicted.limits
        self._warn_of_drift(piece, encoder)
        return finish(result)

    def _warn_of_drift(self, piece: Piece, encoder: Encoder) -> None:
        (drift := Drift(self._model)).add(piece, encoder)
        _warn(drift.warnings())

    def _one_row(self, X: Any, coverage: float | None) -> Array | None:
        """A row whose cells need no reading is predicted ten times sooner without Arrow."""
        if self.missing is not None or (cells := single_row(X)) is None:
            return None
        if isinstance(cells, list):  # The cells are matched by position.
            names = [column.name for column in self._model.encoder.columns]
            cells = dict(zip(names, cells, strict=True)) if len(cells) == len(names) else {}
        elif "feature_names_in_" not in vars(self):
            return None
        return self._model.predict_one(cells, self.engine, coverage)

    def _by_cell(self, X: Any, method: Callable[..., Array], which: int | None) -> Any:
        """Return a table like X from a method of `TableModel`. An unused column gets 0."""
        model = self._fitted()
        if partitions.is_dask_frame(X):
            meta = dict.fromkeys(X.columns, float)
            return X.map_partitions(copy(self)._by_cell, method, which, meta=meta)
        piece, encoder = self._new_rows(X)
        values = np.zeros((len(piece.lines), len(encoder.columns)))
        used = [column.used for column in encoder.columns]
        values[:, used] = method(model, piece, encoder, self.engine, which)
        return like(X, [column.name for column in encoder.columns], values)

    def _file_predictions(self, path: PathLike, reading: dict[str, Any]) -> FilePredictions:
        model, (options, said) = self._fitted(), split_reading(**reading)
        conventions = self._conventions().updated(said)
        return FilePredictions(
            model, self._origin, path, options, conventions, self.engine, self._threads()
        )

    def _outcomes(self, X: Any, y: Any, sample_weight: Any) -> list[Any]:
        """Return the targets, the predictions and the weights, row for row."""
        sample_weight = self._weights(X, sample_weight)
        if not partitions.is_dask_frame(X):
            return [y, self.predict(X), sample_weight]
        X, y = partitions.split_target(X, y)
        return partitions.computed_together(y, self.predict(X), sample_weight)

    def _weights(self, X: Any, given: Any) -> Any:
        """Return the weights, which may be `given` by the name of their column."""
        if not isinstance(given, str):
            return given
        if partitions.is_dask_frame(X):
            return X[given]
        return weights_in(_named_column(X, given, "sample_weight"), given, self._conventions())

    def _new_rows(self, X: Any) -> tuple[Piece, Encoder]:
        encoder, by_name = self._fitted().encoder, hasattr(self, "feature_names_in_")
        piece, messages = matched_columns(X, "X", encoder, by_name, type(self).__name__), Messages()
        encoder = encoder.adapted([piece], self._conventions(), messages)
        messages.warn()
        return piece, encoder


def _named_column(X: Any, name: str, parameter: str) -> Piece:
    table = as_table(X, "X", {name.casefold()})[0]
    FrameColumns(table.column_names).column(name, f"{parameter}=")
    return Piece.of_frame(table)


def _segments(X: Any, by: Any, missing: tuple[str, ...]) -> tuple[str, Array]:
    """Return the segments' name, and each row's segment. `by` is a name, or the values."""
    if isinstance(by, str):
        return by, segments_of(Cells(_named_column(X, by, "by"), by, missing))
    name = str(getattr(by, "name", None) or "segment")
    return name, segments_of(Cells(Piece.of_frame(as_table({name: by}, "by")[0]), name, missing))


def _warn(warnings: list[str]) -> None:
    Messages(warnings=warnings).warn()
