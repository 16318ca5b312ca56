"""The validation set of an MLP estimator: how it is split off, and how it is scored."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from sklearn.metrics import check_scoring
from sklearn.model_selection import train_test_split

from deltaprop.arrays import Array
from deltaprop.engines.interface import Engine, Samples
from deltaprop.maths.activations import named
from deltaprop.maths.layers import Architecture, Parameters
from deltaprop.maths.losses import Loss
from deltaprop.training.metrics import r_squared

SCORING_BLOCK_ROWS = 8192

Metric: TypeAlias = Callable[[Array, Array, Array | None], float]
"""Of the targets, the predictions and the rows' weights. Higher is better."""


def split(
    samples: Samples, fraction: float, stratify: bool, random: np.random.RandomState
) -> tuple[Array, Array]:
    """The training rows and the validation rows, the same ones as scikit-learn draws."""
    training, held_out = train_test_split(
        np.arange(len(samples.targets)),
        test_size=fraction,
        random_state=random,
        # The strings that scikit-learn would make of a column, one slow row at a time.
        stratify=np.where(samples.targets.ravel(), "True", "False") if stratify else None,
    )
    if len(held_out) < 2:
        raise ValueError(
            "The validation set is too small. "
            "Increase 'validation_fraction' or the size of your dataset."
        )
    return training, held_out


def d_squared(loss: Loss, y: Array, prediction: Array, weights: Array | None) -> float:
    """R²'s counterpart: the share of this loss that is saved over the median or the quantile."""
    share = loss.parameter if loss.name == "quantile" else 0.5
    constant = np.quantile(y, share, axis=0, weights=weights, method="inverted_cdf")
    residual, spread = (
        np.average(loss.value(named("linear"), z.astype(np.float64), y), weights=weights)
        for z in (prediction, constant)
    )
    return float(1 - residual / spread if spread > 0 else residual == 0)


def stopping_metric(loss: Loss) -> Metric:
    """R² rewards the mean, so it would stop a fit on its way to a median or a quantile."""
    aims_at_mean = loss.name in ("squared_error", "poisson")
    return r_squared if aims_at_mean else partial(d_squared, loss)


def own_metric(estimator: Any, X: Any, y: Any, rows_weighed: bool) -> Metric:
    """The estimator's `scoring`. One that takes no weights may do without those of the classes."""
    scorer = check_scoring(estimator, estimator.scoring)
    function = getattr(scorer, "_score_func", scorer)  # make_scorer's wrapper takes any argument.
    takes_weights = rows_weighed or any(
        each.name == "sample_weight" or each.kind is each.VAR_KEYWORD
        for each in inspect.signature(function).parameters.values()
    )

    def metric(_y: Array, _prediction: Array, weights: Array | None) -> float:
        weighed = {"sample_weight": weights} if takes_weights and weights is not None else {}
        return float(scorer(estimator, X, y, **weighed))

    return metric


def evaluator(
    architecture: Architecture,
    before_output: Engine,
    samples: Samples,
    rows: Array,
    loss_scale: float,
    metric: Metric,
) -> Callable[[Parameters], tuple[float, float]]:
    """A function from parameters to the loss, without the penalty, and the score on these rows."""
    held = Samples(samples.inputs[:1], samples.targets[rows], None)
    weights = None if samples.weights is None else samples.weights[rows]
    if weights is not None and not weights.any():
        raise ValueError(
            "Every validation row has weight 0. Give a validation set as X_val and y_val."
        )
    y = held.dense_targets(architecture.sizes[-1])
    blocks = np.array_split(rows, len(rows) // SCORING_BLOCK_ROWS + 1)

    @np.errstate(all="ignore")
    def evaluate(parameters: Parameters) -> tuple[float, float]:
        z = np.concatenate(
            [before_output.predict(parameters, samples.inputs[block]) for block in blocks]
        )
        loss = np.average(architecture.loss.value(architecture.output, z, y), weights=weights)
        return float(loss) * loss_scale, metric(held.targets, architecture.output.value(z), weights)

    return evaluate
