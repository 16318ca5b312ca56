"""How the MLP estimators fit: from scikit-learn's conventions to the training loop and back."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import _safe_indexing, indexable

from deltaprop import checks
from deltaprop.arrays import Array
from deltaprop.engines import make_engine
from deltaprop.engines.interface import Engine, Samples
from deltaprop.engines.precision import choose_bfloat16_layers
from deltaprop.errors import DivergenceError, ScaleWarning, warn
from deltaprop.maths.optimizers import SGD
from deltaprop.mlp import continuation, diagnosis, settings, start, validation
from deltaprop.mlp.reporter import Reporter
from deltaprop.mlp.start import Given
from deltaprop.modelfile.generators import generator_at, state_of
from deltaprop.training import callbacks, lbfgs, metrics
from deltaprop.training.diagnosis import is_dead, some_rows
from deltaprop.training.loop import Loop, LoopSettings, Outcome, State
from deltaprop.training.stopping import Patience, Validation

if TYPE_CHECKING:
    from deltaprop.mlp.base import BaseMLP


def fit(
    model: "BaseMLP",
    given: Given,
    held: Given | None,
    callback: callbacks.Callback | None,
    partial: bool,
) -> None:
    settings.check(model)
    if partial and model.early_stopping:
        raise ValueError("partial_fit does not support early_stopping=True")
    if held and model.solver == "lbfgs":
        raise ValueError("X_val and y_val need solver='sgd' or 'adam', not 'lbfgs'.")
    new = not (hasattr(model, "coefs_") and (partial or model.warm_start))
    with start.unchanged_if_refused(model):
        samples = start.begin(model, given, "new" if new else "partial" if partial else "warm")
        loop = None if model.solver == "lbfgs" else _loop(model, samples, given, held, partial)
        state = model._memory.state
        watcher = (
            None
            if callback is None
            else callbacks.watcher_for(
                callback, model, state, samples, lambda: start.take_up_edits(model)
            )
        )
    badness, advice = 0.0, ""
    if new or not partial:
        names = checks.column_names(given.X)
        badness, advice = diagnosis.awkward_units(
            samples, names, model.out_activation_ == "identity"
        )
    if badness > diagnosis.HOPELESS:
        warn(advice, ScaleWarning)
    context = model._init_callback_context(max_subtasks=1 if partial else model.max_iter)
    reporter = Reporter(model, context, given.X, given.y, given.sample_weight, watcher)
    try:
        if loop:
            outcome = _train(model, loop, reporter, partial)
            if outcome is Outcome.CONVERGED and badness <= diagnosis.SUSPECT:
                _warn_if_dead(model, loop)
        else:
            _minimise(model, samples, reporter)
    finally:
        callbacks.close(callback)
    reporter.finish()
    if diagnosis.SUSPECT < badness <= diagnosis.HOPELESS and not partial:
        trivial = diagnosis.trivial_loss(model._architecture, samples) * loss_scale(model)
        if model.loss_ > trivial / 2:
            warn(advice, ScaleWarning)


def _warn_if_dead(model: "BaseMLP", loop: Loop) -> None:
    """A dead network's loss is flat, so the fit seems to have converged."""
    if is_dead(loop.engine, loop.state.parameters, some_rows(loop.samples)):
        warn(
            "The network gives nearly every row the same answer: its units have died, or a penalty "
            f"holds its weights at 0. {diagnosis.rate_advice(model.learning_rate_init)}",
            ConvergenceWarning,
        )


def loss_scale(model: "BaseMLP") -> float:
    """scikit-learn reports the mean of the outputs' squared errors, but descends their sum."""
    return 1 / model.n_outputs_ if model.out_activation_ == "identity" else 1.0


def _loop(
    model: "BaseMLP", samples: Samples, given: Given, held: Given | None, partial: bool
) -> Loop:
    memory, state = model._memory, model._memory.state
    splits = model.early_stopping and not held
    layout = (
        len(samples.targets),
        splits,
        model.validation_fraction if splits else model.shuffle,
    )
    # Keeping the split keeps a warm fit from validating on rows that it has trained on.
    if layout != memory.layout:
        loaded = not memory.layout and len(state.history) > 0
        memory.layout, state.order = layout, np.arange(len(samples.targets))
        if splits:
            random = _splitting_generator(model, loaded)
            stratify = is_classifier(model) and model.n_outputs_ == 1
            state.order, memory.held_out = validation.split(
                samples, model.validation_fraction, stratify, random
            )
    loop_settings = LoopSettings(
        settings.update_rule(model),
        settings.new_schedule(model, first_epoch=len(state.history) if partial else 0),
        1 if partial else int(model.max_iter),
        settings.batch_rows(model, len(state.order)),
        bool(model.shuffle),
        float(model.alpha),
        loss_scale(model),
    )
    dtype = state.parameters.dtype
    bfloat16_layers: tuple[int, ...] = ()
    if model.precision == "bfloat16":
        bfloat16_layers = choose_bfloat16_layers(
            model._architecture.sizes, loop_settings.batch_size, sparse.issparse(samples.inputs)
        )
    engine = _training_engine(model, dtype, bfloat16_layers)
    scoring = None
    if held:
        extra, _ = start.read(model, held, "validation", dtype)
        scoring = _validation(model, extra, np.arange(len(extra.targets)), held)
    elif splits:
        scoring = _validation(model, samples, memory.held_out, given)
    patience = Patience(float(model.tol), float(model.n_iter_no_change))
    loop = Loop(
        engine, state, samples, loop_settings, patience, scoring, verbose=bool(model.verbose)
    )
    if (model.dropout or model.input_dropout) and not model.early_stopping:
        patience.steady_score = lambda: -_loss_under_fixed_masks(loop)
    return loop


def _training_engine(
    model: "BaseMLP", dtype: np.dtype[Any], bfloat16_layers: tuple[int, ...] = ()
) -> Engine:
    """Makes the engine, and records in the model what will run."""
    engine = make_engine(
        model._architecture,
        dtype,
        model.engine,
        model.n_threads,
        training=True,
        bfloat16_layers=bfloat16_layers,
    )
    model.engine_ = engine.name
    unrounded = dtype.type.__name__  # `dtype.name` would add a few percent to a short partial_fit.
    model.precisions_ = [
        "bfloat16" if layer in bfloat16_layers else unrounded for layer in range(len(model.coefs_))
    ]
    return engine


def _loss_under_fixed_masks(loop: Loop) -> float:
    """The training loss, with the same units dropped each time, so that only the weights move it.

    It is that of an epoch at a rate of 0.
    """
    schedule: Any = loop.settings.schedule
    still = replace(
        loop.settings, optimizer=SGD(), schedule=replace(schedule, rate=0), epochs=1, shuffle=False
    )
    state = State(loop.state.parameters.copy(), np.random.RandomState(0), np.sort(loop.state.order))
    Loop(loop.engine, state, loop.samples, still).train()
    return min(state.history.loss, default=math.inf)


def _splitting_generator(model: "BaseMLP", loaded: bool) -> np.random.RandomState:
    """For a model from a file, the one that drew its held-out rows."""
    memory = model._memory
    if loaded and memory.split_state:
        return generator_at(memory.split_state)
    if (
        loaded
        and getattr(model, "validation_scores_", None)
        and not isinstance(model.random_state, int | np.integer)
    ):
        raise ValueError(
            "This model's file does not say which rows early stopping held out, so it would be "
            "judged on rows that it trained on. Give X_val and y_val."
        )
    memory.split_state = state_of(memory.state.random)
    return memory.state.random


def _validation(model: "BaseMLP", samples: Samples, rows: Array, given: Given) -> Validation:
    net = model._architecture
    if model.scoring is not None:
        X, y = (_safe_indexing(each, rows) for each in indexable(given.X, given.y))
        metric = validation.own_metric(model, X, y, given.sample_weight is not None)
    elif is_classifier(model):
        metric = metrics.accuracy
    elif model.early_stopping:
        metric = validation.stopping_metric(net.loss)
    else:
        metric = metrics.r_squared
    engine = make_engine(net.before_output(), samples.inputs.dtype, model.engine, model.n_threads)
    evaluate = validation.evaluator(net, engine, samples, rows, loss_scale(model), metric)
    return Validation(evaluate, decides=bool(model.early_stopping))


def _train(model: "BaseMLP", loop: Loop, reporter: Reporter, partial: bool) -> Outcome:
    memory, history = model._memory, loop.state.history
    schedule: Any = loop.settings.schedule
    earlier = len(history)
    # Progress is judged afresh, except that an adaptive rate goes on with the very same data.
    checksum = continuation.checksum(loop.samples) if schedule.kind == "adaptive" else None
    if memory.adaptive and memory.adaptive[0] == (checksum, schedule.rate, model.early_stopping):
        _, schedule.cuts, so_far = memory.adaptive
        loop.patience = replace(
            loop.patience, best=so_far.best, count=so_far.count, best_steady=so_far.best_steady
        )
    memory.adaptive = None

    # Kept as it goes: partial_fit may be called millions of times, and each adds to the curve.
    known = getattr(model, "best_loss_", None) if earlier else None
    best, counted = (math.inf, 0) if known is None else (known, earlier)

    def publish() -> None:
        nonlocal best, counted
        best, counted = min([best, *history.loss[counted:]]), len(history)
        model.n_iter_, model.t_ = len(history) - earlier, loop.state.rows_seen
        model.loss_curve_ = history.loss
        model.loss_ = history.loss[-1] if history.loss else math.nan
        model.best_loss_ = None if model.early_stopping else best
        scoring = loop.validation
        model.validation_scores_ = history.validation_score if scoring else None
        model.validation_loss_curve_ = history.validation_loss if scoring else None
        model.best_validation_score_ = scoring.best.score if scoring else None

    loop.watcher = reporter.watcher(publish)
    try:
        outcome = loop.train()
        if outcome is Outcome.DIVERGED and model.early_stopping:
            for curve in (history.loss, history.validation_loss, history.validation_score):
                curve.append(math.nan)
    finally:
        publish()
    if checksum is not None and outcome in (Outcome.FINISHED, Outcome.STOPPED):
        key = (checksum, schedule.rate, model.early_stopping)
        memory.adaptive = key, schedule.cuts, replace(loop.patience, steady_score=None)
    _account_for(model, outcome, loop, partial)
    return outcome


def _account_for(model: "BaseMLP", outcome: Outcome, loop: Loop, partial: bool) -> None:
    advice = diagnosis.rate_advice(model.learning_rate_init)
    if outcome is Outcome.DIVERGED:
        loop.state.moments = []
        if not model.early_stopping:
            raise DivergenceError(
                f"{diagnosis.NON_FINITE} Training diverged in epoch {model.n_iter_ + 1}. {advice}"
            )
        kept = "best epoch before it" if model.n_iter_ > 1 else "weights that it started from"
        warn(
            f"Training diverged in epoch {model.n_iter_}; the model has the {kept}. {advice}",
            ConvergenceWarning,
        )
    elif (
        model.loss_ > 1000 * loop.state.first_loss
        and model.loss_ > 1000 * diagnosis.trivial_loss(model._architecture, loop.samples) > 0
    ):
        warn(
            f"Training diverged: the loss rose from {loop.state.first_loss:.3g} to "
            f"{model.loss_:.3g}. {advice}",
            ConvergenceWarning,
        )
    # A cosine is meant to run its whole length.
    elif outcome is Outcome.FINISHED and not partial and model.learning_rate != "cosine":
        warn(
            f"Stochastic Optimizer: Maximum iterations ({model.max_iter}) reached and the "
            "optimization hasn't converged yet.",
            ConvergenceWarning,
        )


def _minimise(model: "BaseMLP", samples: Samples, reporter: Reporter) -> None:
    for name in _STOCHASTIC_ATTRIBUTES:
        model.__dict__.pop(name, None)
    state = model._memory.state
    state.moments, earlier = [], state.steps
    watcher = reporter.watcher(lambda: None)

    def record(iteration: int, loss: float) -> None:
        model.n_iter_, model.loss_, state.steps = iteration, loss, earlier + iteration

    def watch(loss: float) -> bool:
        return watcher is not None and watcher.call(model.n_iter_ - 1, loss, True)

    model.loss_, ending = lbfgs.minimise(
        lambda dtype: _training_engine(model, dtype),
        state.parameters,
        samples,
        l2=float(model.alpha),
        loss_scale=loss_scale(model),
        limits=lbfgs.Limits(model.max_iter, model.max_fun, model.tol),
        record=record,
        watch=watch,
    )
    if not math.isfinite(model.loss_):
        raise DivergenceError(
            f"{diagnosis.NON_FINITE} L-BFGS diverged in iteration {model.n_iter_ + 1}."
        )
    status, reason = ending.value
    if status != 0 and not reporter.stopped:
        warn(
            f"lbfgs failed to converge after {model.n_iter_} iteration(s) "
            f"(status={status}):\n"
            f"{reason}\n\nRaise max_iter, which is {model.max_iter}, or scale the data.",
            ConvergenceWarning,
        )


_STOCHASTIC_ATTRIBUTES = (
    "loss_curve_",
    "best_loss_",
    "validation_scores_",
    "validation_loss_curve_",
    "best_validation_score_",
)
