"""How the MLP estimators fit: from scikit-learn's conventions to the training loop and back."""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.metaestimators import available_if

from deltaprop import callbacks, checks
from deltaprop.arrays import Array
from deltaprop.engines import make_engine
from deltaprop.engines.interface import Engine, Samples
from deltaprop.errors import DivergenceError, ScaleWarning, warn
from deltaprop.estimators import diagnosis, mlp_memory, validation
from deltaprop.estimators.mlp_start import Given, StartingMLP
from deltaprop.estimators.reporter import Reporter
from deltaprop.training import lbfgs
from deltaprop.training.loop import Course, Loop, Outcome
from deltaprop.training.stopping import Patience, Validation


def _is_stochastic(estimator: "BaseMLP") -> bool:
    if estimator.solver == "lbfgs":
        raise AttributeError("partial_fit needs solver='sgd' or 'adam', not 'lbfgs'.")
    return True


only_if_stochastic: Callable[[Any], Any] = available_if(_is_stochastic)


class BaseMLP(CallbackSupportMixin, StartingMLP):
    loss_: float
    best_loss_: float | None
    loss_curve_: list[float]
    validation_scores_: list[float] | None
    validation_loss_curve_: list[float] | None
    best_validation_score_: float | None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        callback: callbacks.Callback | None = None,
    ) -> Self:
        """Fit the network to a dense or sparse X and its targets y.

        `X_val` and `y_val` are scored after each epoch. With `early_stopping=True` they take the
        place of the random split. `callback` is given a `Progress` after each epoch, and stops the
        fit by returning True.
        """
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise ValueError("A validation set needs both X_val and y_val.")
        held = None if X_val is None else Given(X_val, y_val, sample_weight_val)
        self._fit(Given(X, y, sample_weight), held, callback, partial=False)
        return self

    @with_callbacks  # type: ignore[untyped-decorator]
    def _fit(
        self, given: Given, held: Given | None, callback: callbacks.Callback | None, partial: bool
    ) -> None:
        self._check_settings()
        if partial and self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True")
        if held and self.solver == "lbfgs":
            raise ValueError("X_val and y_val need solver='sgd' or 'adam', not 'lbfgs'.")
        new = not (hasattr(self, "coefs_") and (partial or self.warm_start))
        with self._unchanged_if_refused():
            samples = self._begin(given, "new" if new else "partial" if partial else "warm")
            loop = None if self.solver == "lbfgs" else self._loop(samples, given, held, partial)
            state = self._memory.state
            watcher = (
                None
                if callback is None
                else callbacks.watcher_for(callback, self, state, samples, self._take_up_edits)
            )
        badness, advice = 0.0, ""
        if new or not partial:
            names = checks.column_names(given.X)
            badness, advice = diagnosis.awkward_units(
                samples, names, self.out_activation_ == "identity"
            )
        if badness > diagnosis.HOPELESS:
            warn(advice, ScaleWarning)
        context = self._init_callback_context(max_subtasks=1 if partial else self.max_iter)
        reporter = Reporter(self, context, given.X, given.y, given.sample_weight, watcher)
        try:
            if loop:
                self._train(loop, reporter, partial)
            else:
                self._minimise(samples, reporter)
        finally:
            callbacks.close(callback)
        reporter.finish()
        if diagnosis.SUSPECT < badness <= diagnosis.HOPELESS and not partial:
            trivial = diagnosis.trivial_loss(self._architecture, samples) * self._loss_scale()
            if self.loss_ > trivial / 2:
                warn(advice, ScaleWarning)

    def _loss_scale(self) -> float:
        """scikit-learn reports the mean of the outputs' squared errors, but descends their sum."""
        return 1 / self.n_outputs_ if self.out_activation_ == "identity" else 1.0

    def _loop(self, samples: Samples, given: Given, held: Given | None, partial: bool) -> Loop:
        memory, state = self._memory, self._memory.state
        splits = self.early_stopping and not held
        layout = (
            len(samples.targets),
            splits,
            self.validation_fraction if splits else self.shuffle,
        )
        # Keeping the split keeps a warm fit from validating on rows that it has trained on.
        if layout != memory.layout:
            memory.layout, state.order = layout, np.arange(len(samples.targets))
            if splits:
                stratify = is_classifier(self) and self.n_outputs_ == 1
                state.order, memory.held_out = validation.split(
                    samples, self.validation_fraction, stratify, state.random
                )
        course = Course(
            self._update_rule(),
            self._new_schedule(first_epoch=len(state.history) if partial else 0),
            1 if partial else int(self.max_iter),
            self._batch_rows(len(state.order)),
            bool(self.shuffle),
            float(self.alpha),
            self._loss_scale(),
        )
        dtype = state.parameters.dtype
        engine = make_engine(self._architecture, dtype, self.engine, self.n_threads, training=True)
        self.engine_ = engine.name
        judge = None
        if held:
            extra, _ = self._read(held, "validation", dtype)
            judge = self._validation(extra, np.arange(len(extra.targets)), held)
        elif splits:
            judge = self._validation(samples, memory.held_out, given)
        patience = Patience(float(self.tol), float(self.n_iter_no_change))
        return Loop(engine, state, samples, course, patience, judge, verbose=bool(self.verbose))

    def _validation(self, samples: Samples, rows: Array, given: Given) -> Validation:
        net = self._architecture
        if self.scoring is not None:
            X, y = (_safe_indexing(each, rows) for each in indexable(given.X, given.y))
            metric = validation.own_metric(self, X, y, given.sample_weight is not None)
        elif is_classifier(self):
            metric = validation.accuracy
        elif self.early_stopping:
            metric = validation.stopping_metric(net.loss)
        else:
            metric = validation.r_squared
        engine = make_engine(net.before_output(), samples.inputs.dtype, self.engine, self.n_threads)
        evaluate = validation.evaluator(net, engine, samples, rows, self._loss_scale(), metric)
        return Validation(evaluate, decides=bool(self.early_stopping))

    def _train(self, loop: Loop, reporter: Reporter, partial: bool) -> None:
        memory, history = self._memory, loop.state.history
        schedule: Any = loop.course.schedule
        earlier = len(history)
        # Progress is judged afresh, except that an adaptive rate goes on with the very same data.
        checksum = mlp_memory.checksum(loop.samples) if schedule.kind == "adaptive" else None
        if memory.adaptive and memory.adaptive[0] == (checksum, schedule.rate, self.early_stopping):
            _, schedule.cuts, loop.patience.best, loop.patience.count = memory.adaptive
        memory.adaptive = None

        # Kept as it goes: partial_fit may be called millions of times, and each adds to the curve.
        known = getattr(self, "best_loss_", None) if earlier else None
        best, counted = (math.inf, 0) if known is None else (known, earlier)

        def publish() -> None:
            nonlocal best, counted
            best, counted = min([best, *history.loss[counted:]]), len(history)
            self.n_iter_, self.t_ = len(history) - earlier, loop.state.rows_seen
            self.loss_curve_ = history.loss
            self.loss_ = history.loss[-1] if history.loss else math.nan
            self.best_loss_ = None if self.early_stopping else best
            judge = loop.validation
            self.validation_scores_ = history.validation_score if judge else None
            self.validation_loss_curve_ = history.validation_loss if judge else None
            self.best_validation_score_ = judge.best_score if judge else None

        loop.watcher = reporter.watcher(publish)
        try:
            outcome = loop.train()
            if outcome is Outcome.DIVERGED and self.early_stopping:
                for curve in (history.loss, history.validation_loss, history.validation_score):
                    curve.append(math.nan)
        finally:
            publish()
        if checksum is not None and outcome in (Outcome.FINISHED, Outcome.STOPPED):
            key = (checksum, schedule.rate, self.early_stopping)
            memory.adaptive = key, schedule.cuts, loop.patience.best, loop.patience.count
        self._account_for(outcome, loop, partial)

    def _account_for(self, outcome: Outcome, loop: Loop, partial: bool) -> None:
        advice = diagnosis.rate_advice(self.learning_rate_init)
        if outcome is Outcome.DIVERGED:
            loop.state.moments = []
            if not self.early_stopping:
                raise DivergenceError(
                    f"{diagnosis.NON_FINITE} Training diverged in epoch {self.n_iter_ + 1}. "
                    f"{advice}"
                )
            kept = "best epoch before it" if self.n_iter_ > 1 else "weights that it started from"
            warn(
                f"Training diverged in epoch {self.n_iter_}; the model has the {kept}. {advice}",
                ConvergenceWarning,
            )
        elif (
            self.loss_ > 1000 * loop.state.first_loss
            and self.loss_ > 1000 * diagnosis.trivial_loss(self._architecture, loop.samples) > 0
        ):
            warn(
                f"Training diverged: the loss rose from {loop.state.first_loss:.3g} to "
                f"{self.loss_:.3g}. {advice}",
                ConvergenceWarning,
            )
        # A cosine is meant to run its whole length.
        elif outcome is Outcome.FINISHED and not partial and self.learning_rate != "cosine":
            warn(
                f"Stochastic Optimizer: Maximum iterations ({self.max_iter}) reached and the "
                "optimization hasn't converged yet.",
                ConvergenceWarning,
            )

    def _minimise(self, samples: Samples, reporter: Reporter) -> None:
        for name in _STOCHASTIC_ATTRIBUTES:
            self.__dict__.pop(name, None)
        state = self._memory.state
        state.moments = []
        watcher = reporter.watcher(lambda: None)

        def engine_for(dtype: np.dtype[Any]) -> Engine:
            engine = make_engine(
                self._architecture, dtype, self.engine, self.n_threads, training=True
            )
            self.engine_ = engine.name
            return engine

        def record(loss: float) -> None:
            self.n_iter_, self.loss_ = self.n_iter_ + 1, loss
            state.steps += 1

        def watch(loss: float) -> bool:
            return watcher is not None and watcher.call(self.n_iter_ - 1, loss, True)

        self.loss_, ending = lbfgs.minimise(
            engine_for,
            state.parameters,
            samples,
            l2=float(self.alpha),
            loss_scale=self._loss_scale(),
            limits=lbfgs.Limits(self.max_iter, self.max_fun, self.tol),
            record=record,
            watch=watch,
        )
        if not math.isfinite(self.loss_):
            raise DivergenceError(
                f"{diagnosis.NON_FINITE} L-BFGS diverged in iteration {self.n_iter_ + 1}."
            )
        status, reason = ending.value
        if status != 0 and not reporter.stopped:
            warn(
                f"lbfgs failed to converge after {self.n_iter_} iteration(s) "
                f"(status={status}):\n"
                f"{reason}\n\nRaise max_iter, which is {self.max_iter}, or scale the data.",
                ConvergenceWarning,
            )


_STOCHASTIC_ATTRIBUTES = (
    "loss_curve_",
    "best_loss_",
    "validation_scores_",
    "validation_loss_curve_",
    "best_validation_score_",
)
