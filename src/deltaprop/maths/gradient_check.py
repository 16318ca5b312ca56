"""Backpropagation checked against finite differences of the loss."""

from collections.abc import Callable

import numpy as np

from deltaprop.arrays import Array


def largest_error(
    loss: Callable[[], float], arrays: list[Array], gradients: list[Array], step: float, limit: int
) -> float:
    """The worst disagreement, over the largest gradient. Nudges `arrays` and puts them back.

    Of an array with more than `limit` entries, that many are drawn, the same ones every time.
    """
    random = np.random.default_rng(0)
    centre, worst, scale = loss(), 0.0, 0.0
    for array, gradient in zip(arrays, gradients, strict=True):
        for entry in random.choice(array.size, min(limit, array.size), replace=False):
            original, around = array.flat[entry], []
            for nudge in (-2 * step, -step, step, 2 * step):
                array.flat[entry] = original + nudge
                around.append(loss())
            array.flat[entry] = original
            far_left, left, right, far_right = around
            central = (right - left) / (2 * step)
            # Across a kink, as ReLU has at 0, only a one-sided difference is a slope.
            from_left = (3 * centre - 4 * left + far_left) / (2 * step)
            from_right = (4 * right - 3 * centre - far_right) / (2 * step)
            claimed = gradient.flat[entry]
            errors = np.abs(np.array([central, from_left, from_right]) - claimed)
            worst = np.maximum(worst, errors.min())  # Unlike max, this passes on a NaN.
            scale = max(scale, abs(claimed), abs(central))
    # Below this, a difference of two losses is mostly rounding.
    return float(worst / max(scale, 1e-3 * abs(centre), 1e-12))
