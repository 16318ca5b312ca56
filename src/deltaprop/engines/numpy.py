"""The reference engine: it runs maths/ as written."""

from collections.abc import Callable
from typing import final

import numpy as np
from scipy import sparse

from deltaprop.arrays import Array, Rows
from deltaprop.engines.interface import Controls, Engine, NonFiniteInputError, Samples, carry_on
from deltaprop.maths import backprop, extended
from deltaprop.maths.dropout import Dropout, Masks, no_dropout
from deltaprop.maths.layers import Parameters

BLOCK_ROWS = 4096


@final
class NumpyEngine(Engine):
    name = "numpy"

    @np.errstate(all="ignore")
    def predict(self, parameters: Parameters, inputs: Rows) -> Array:
        outputs = np.empty((inputs.shape[0], self.architecture.sizes[-1]), parameters.dtype)
        for start in range(0, len(outputs), BLOCK_ROWS):
            block = inputs[start : start + BLOCK_ROWS]
            if not sparse.issparse(block) and not np.isfinite(block).all():
                raise NonFiniteInputError
            _, x = self._forward(parameters, block, no_dropout)
            outputs[start : start + BLOCK_ROWS] = x[-1]
        return outputs

    @np.errstate(all="ignore")
    def loss_and_gradient(
        self, parameters: Parameters, samples: Samples, l2: float, drop: Masks = no_dropout
    ) -> tuple[float, float, Parameters]:
        net = self.architecture
        weights = np.ones(len(samples.targets)) if samples.weights is None else samples.weights
        total = float(weights.sum())
        shares = (weights / total).astype(parameters.dtype)
        y = samples.dense_targets(net.sizes[-1])

        z, x = self._forward(parameters, samples.inputs, drop)
        # A row of weight 0 does not count, even if its loss overflows.
        z[-1], y = (np.where(shares[:, None] > 0, each, 0) for each in (z[-1], y))
        if net.embedding:
            gradient = extended.gradients(net, parameters, samples.inputs, (z, x), y, shares, drop)
        else:
            gradient = backprop.gradients(x, backprop.backward(net, parameters, z, y, drop), shares)
        loss = float(shares @ net.loss.value(net.output, z[-1], y))

        squares = 0.0
        for w, g in zip(parameters.weights, gradient.weights, strict=True):
            if l2:
                g += l2 / total * w
                squares += float(np.square(w).sum())
        return loss, l2 * squares / (2 * total), gradient

    @np.errstate(all="ignore")
    def run(
        self,
        parameters: Parameters,
        moments: list[Parameters],
        samples: Samples,
        order: Array,
        batch_size: int,
        controls: Controls,
        poll: Callable[[], None] = carry_on,
    ) -> Array | None:
        originals = [parameters, *moments]
        working = [each.copy() for each in originals]
        starts = range(0, len(order), batch_size)
        pace = np.array([np.broadcast_to(each, len(starts)) for each in controls.pace])
        losses = np.empty((2, len(starts)))
        for step, start in enumerate(starts):
            poll()
            rate, decay, *dropout = pace[:, step].tolist()
            drop = Dropout(controls.seed, controls.first_place + start, *dropout)
            batch = samples.take(order[start : start + batch_size])
            loss, penalty, gradient = self.loss_and_gradient(working[0], batch, controls.l2, drop)
            if not np.isfinite(loss + penalty):
                return None
            losses[:, step] = loss, penalty
            for i, g in enumerate(gradient.arrays):
                p, *state = (each.arrays[i] for each in working)
                p *= 1 - decay * controls.decay_factors[i]
                controls.optimizer.update(p, g, state, rate * controls.rate_factors[i])
        if not all(np.isfinite(array).all() for array in working[0].arrays):
            return None
        for original, result in zip(originals, working, strict=True):
            original.assign(result)
        return losses

    def _forward(
        self, parameters: Parameters, inputs: Rows, drop: Masks
    ) -> tuple[list[Array], list[Rows]]:
        maths = extended if self.architecture.embedding else backprop
        z, x = maths.forward(self.architecture, parameters, inputs, drop)
        return z, x
