"""The linear member: a ridge or lasso regression, stored as a network with no hidden layer.

Some tables are nearly linear, or have more columns than rows, and there it beats any deep network.
Its penalty is chosen on the held-out rows of all the folds together.
"""

import warnings
from collections.abc import Iterator
from typing import NamedTuple, final

import numpy as np
from scipy import optimize
from sklearn.linear_model import lars_path

from deltaprop.arrays import Array
from deltaprop.engines import make_engine
from deltaprop.engines.interface import Samples
from deltaprop.engines.threads import one_blas_thread
from deltaprop.maths.activations import named
from deltaprop.maths.layers import Architecture, Parameters
from deltaprop.modelfile.network import StoredNetwork
from deltaprop.tabular.features.folds import Fold
from deltaprop.tabular.features.table import EncodedTable
from deltaprop.tabular.members.early_stopping import Candidate, report_on
from deltaprop.tabular.members.initialisation import FLOAT
from deltaprop.tabular.members.linear_design import Design
from deltaprop.tabular.objectives.objective import Objective

MAX_LINEAR_ROWS, MAX_LINEAR_RANK = 6000, 1000
"""With more rows the networks learn a line as well, and a larger system takes too long to solve."""
RIDGE_PENALTIES = 3 * 0.25 ** np.arange(13)
"""For standardised columns, these reach from heavy shrinkage down to what spectra need."""
LASSO_SIZES = (1, 2, 3, 4, 5, 6, 8, 10, 13, 17, 22, 30, 40)
"""The lasso keeps so many columns. Where more than that matter, the ridge does as well."""
MAX_ROWS_PER_LASSO_COLUMN, MIN_LASSO_COLUMNS = 10, 20
"""Leaving columns out pays only if they are many, and have few rows each."""
RIDGE_PATIENCE = 2
"""The held-out loss has one valley along the penalties, so the search ends soon after it."""
MAX_SOLVER_STEPS = 25
"""The problems are preconditioned and start from the last solution, so they need few steps."""


class LinearModels(NamedTuple):
    candidates: list[Candidate]
    """Each fold has a model, which gives its held-out predictions."""
    network: StoredNetwork
    """This model has learned from all the training rows, and is the one that is shipped."""


def fit_linear(table: EncodedTable, folds: list[Fold], engine: str) -> LinearModels | None:
    """Return None if the table is too large for a linear member to be worth its time."""
    objective, everything = table.objective, table.samples.take(table.counted)
    if (rows := len(everything.targets)) > MAX_LINEAR_ROWS:
        return None
    design = Design(table.encoder, everything.inputs, objective)
    if min(rows, design.width) > MAX_LINEAR_RANK:
        return None
    held = [fold.take(table.samples, fold.held) for fold in folds]
    matrices, net = [design.matrix(each.inputs) for each in held], design.architecture

    def losses(solutions: tuple[Array, ...]) -> Array:
        """Return the loss of all the held-out rows, of the even ones and of the odd ones."""
        totals = np.zeros(3)
        for samples, matrix, weights in zip(held, matrices, solutions, strict=False):
            outputs = net.output.value(matrix @ weights[1:] + weights[0])
            each = objective.row_losses(samples.targets, outputs) * samples.row_weights
            totals += each.sum(), each[::2].sum(), each[1::2].sum()
        return np.nan_to_num(totals, nan=np.inf)

    with one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):
        training = [*(fold.take(table.samples, fold.train) for fold in folds), everything]
        problems = [_Problem(design, s, objective, engine) for s in training]
        tried: list[tuple[Array, tuple[Array, ...]]] = []
        for solutions in zip(*(each.ridge_path() for each in problems), strict=True):
            tried.append((losses(solutions), solutions))
            if len(tried) - np.argmin([loss[0] for loss, _ in tried]) > RIDGE_PATIENCE:
                break
        if design.width >= max(MIN_LASSO_COLUMNS, rows / MAX_ROWS_PER_LASSO_COLUMN):
            paths = zip(*(each.lasso_path() for each in problems), strict=False)
            tried += [(losses(solutions), solutions) for solutions in paths]
        chosen = [tried[i][1] for i in np.argmin([loss for loss, _ in tried], axis=0)]
        predictor, candidates = make_engine(net, FLOAT, engine, 1), []
        columns = list(table.encoder.dependent_indices.values())
        for number, samples in enumerate(held):
            best = [design.parameters(solutions[number]) for solutions in chosen]
            candidates.append(report_on(predictor, objective, samples, columns, best))
        return LinearModels(candidates, StoredNetwork.of(net, design.parameters(chosen[0][-1])))


@final
class _Problem:
    """One set of training rows. A solution has the intercepts and then a row for each feature."""

    def __init__(self, design: Design, samples: Samples, objective: Objective, engine: str) -> None:
        matrix, self._signs = design.matrix(samples.inputs), design.signs
        self._shares = samples.row_weights / samples.row_weights.sum()
        self._means = self._shares @ matrix
        self._matrix, self._samples = matrix - self._means, samples
        self._objective, self._engine = objective, engine

    def ridge_path(self) -> Iterator[Array]:
        return self._solutions(self._axes(slice(None)), RIDGE_PENALTIES)

    def lasso_path(self) -> Iterator[Array]:
        """For each size, yield the lasso's solution, rescaled, and a refit of its columns."""
        targets = self._objective.numeric_targets(self._samples.targets).astype(float)
        if targets.shape[1] > 1:
            return
        roots, y = np.sqrt(self._shares), targets[:, 0] - self._shares @ targets[:, 0]
        with warnings.catch_warnings(action="ignore"):  # It tells of each collinear column.
            path = lars_path(self._matrix * roots[:, None], y * roots, max_iter=LASSO_SIZES[-1])[2]
        for size in (size for size in LASSO_SIZES if size < min(path.shape[1], len(y) / 2)):
            direction = path[:, [size]] / np.abs(path[:, size]).sum().clip(min=1e-300)
            for axes in (direction, self._axes(np.flatnonzero(direction))):
                yield from self._solutions(axes, np.array([1 / len(y)]) * (axes is not direction))

    def _axes(self, columns: Array | slice) -> Array:
        """Return the principal axes of these columns, by way of the smaller Gram matrix.

        A monotone column is an axis of its own, so that a bound can keep its sign.
        """
        chosen = np.arange(len(self._signs))[columns]
        monotone, columns = chosen[self._signs[chosen, 0] != 0], chosen[self._signs[chosen, 0] == 0]
        weighted = self._matrix[:, columns] * np.sqrt(self._shares)[:, None]
        wide = weighted.shape[1] > len(weighted)
        variances, vectors = np.linalg.eigh(
            weighted @ weighted.T if wide else weighted.T @ weighted
        )
        vectors = vectors[:, kept := variances > 1e-10]
        axes = np.zeros((self._matrix.shape[1], max(kept.sum(), 1)))
        axes[columns, : kept.sum()] = (
            weighted.T @ vectors / variances[kept] ** 0.5 if wide else vectors
        )
        return np.hstack([axes, np.arange(len(axes))[:, None] == monotone])

    def _solutions(self, axes: Array, penalties: Array) -> Iterator[Array]:
        """Minimise the objective's own loss along uncorrelated axes, for each penalty in turn."""
        scores, objective = self._matrix @ axes, self._objective
        variances = self._shares @ scores**2
        spreads = np.sqrt(variances).clip(min=1e-6)
        samples = self._samples._replace(inputs=(scores / spreads).astype(FLOAT))
        net = Architecture(
            (axes.shape[1], objective.outputs), (named(objective.output),), objective.loss
        )
        engine = make_engine(net, FLOAT, self._engine, 1, training=True)
        weights = np.zeros((1 + axes.shape[1], objective.outputs))
        signs = np.vstack([weights[0], axes.T @ self._signs]).ravel()
        low, high = np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)
        bounds = optimize.Bounds(low, high) if signs.any() else None

        def loss(flat: Array, ridge: Array, steps: Array) -> tuple[float, Array]:
            now = flat.reshape(weights.shape) * steps
            parameters = Parameters([now[1:].T.astype(FLOAT, "C")], [now[0].astype(FLOAT)])
            value, _, gradient = engine.loss_and_gradient(parameters, samples, 0.0)
            slope = np.vstack([gradient.biases[0], gradient.weights[0].T]) + ridge * now
            return value + float((ridge * now**2).sum()) / 2, (slope * steps).ravel()

        for penalty in penalties:
            ridge = np.r_[0, penalty / spreads**2][:, None]
            steps = 1 / np.sqrt(1 + ridge)  # These give every direction about the same curvature.
            options = {"maxiter": MAX_SOLVER_STEPS, "gtol": 1e-4, "ftol": 1e-6}
            start = (weights / steps).ravel()
            found = optimize.minimize(
                loss, start, (ridge, steps), "L-BFGS-B", True, bounds=bounds, options=options
            )
            weights = found.x.reshape(weights.shape) * steps
            slopes = axes @ (weights[1:] / spreads[:, None])
            slopes[slopes * self._signs < 0] = 0  # These would break a monotone constraint.
            yield np.vstack([weights[0] - self._means @ slopes, slopes])
