"""Scores of a network's outputs. Higher is better."""

import numpy as np

from deltaprop.arrays import Array


def accuracy(y: Array, prediction: Array, weights: Array | None) -> float:
    if y.ndim == 1:
        return float(np.average(prediction.argmax(axis=1) == y, weights=weights))
    return float(np.average(((prediction > 0.5) == y).all(axis=1), weights=weights))


def r_squared(y: Array, prediction: Array, weights: Array | None) -> float:
    """As sklearn.metrics.r2_score, whose checks would take longer than a small epoch."""
    residual = np.average((y - prediction).astype(np.float64) ** 2, axis=0, weights=weights)
    spread = np.average((y - np.average(y, axis=0, weights=weights)) ** 2, axis=0, weights=weights)
    return float(np.where(spread > 0, 1 - residual / spread, residual == 0).mean())
