"""The reference engine: it runs maths/ as written."""

from collections.abc import Callable
from dataclasses import replace
from typing import final

import numpy as np
from scipy import sparse

from deltaprop.arrays import Array, Rows
from deltaprop.engines.interface import Controls, Engine, NonFiniteInputError, Samples, carry_on
from deltaprop.interrupts import in_full
from deltaprop.maths import backprop
from deltaprop.maths.bfloat16 import MixedPrecision
from deltaprop.maths.blends import blend_gradient
from deltaprop.maths.dropout import Dropout, Masks, no_dropout
from deltaprop.maths.layers import Parameters

BLOCK_ROWS = 4096


@final
class NumpyEngine(Engine):
    name = "numpy"

    @np.errstate(all="ignore")
    def predict(self, parameters: Parameters, inputs: Rows) -> Array:
        outputs = np.empty((inputs.shape[0], self.architecture.sizes[-1]), parameters.dtype)
        # BLAS rounds a row's sums differently according to its place in the batch. In float64,
        # that is far below what a float32 result can show.
        parameters = parameters.like([np.asarray(each, np.float64) for each in parameters.arrays])
        for start in range(0, len(outputs), BLOCK_ROWS):
            block = inputs[start : start + BLOCK_ROWS].astype(np.float64, copy=False)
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
        weights = samples.row_weights
        total = float(weights.sum())
        shares = (weights / total).astype(parameters.dtype)
        y = samples.dense_targets(net.sizes[-1])

        rounded = MixedPrecision(self.bfloat16_layers)
        operands = replace(parameters, weights=[rounded(*w) for w in enumerate(parameters.weights)])
        z, x = self._forward(operands, samples.inputs, lambda l, x: rounded(l, drop(l, x)))
        # A row of weight 0 does not count, even if its loss overflows.
        z[-1], y = (np.where(shares[:, None] > 0, each, 0) for each in (z[-1], y))
        # Each row's share goes into its δ from the start, and so is rounded with it.
        last, ones = net.loss.delta(net.output, z[-1], y) * shares[:, None], np.ones_like(shares)
        delta, upstream = backprop.backward(net, operands, z, last, drop, rounded)
        gradient = backprop.gradients(x, delta, ones, rounded)
        gradient.blends = [
            blend_gradient(net.activations[l], z[l], upstream[l + 1], ones)
            for l in range(len(parameters.blends))
        ]
        if net.embedding:
            at_inputs = drop(0, rounded(0, delta[0]) @ operands.weights[0])
            gradient.embedding = net.embedding.gradients(
                parameters.embedding, samples.inputs, at_inputs
            )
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
        done: list[Array] | None = None,
    ) -> Array | None:
        originals = [parameters, *moments]
        working = [each.copy() for each in originals]
        starts = range(0, len(order), batch_size)
        rates = np.array([np.broadcast_to(each, len(starts)) for each in controls.rates])
        losses = np.empty((2, len(starts)))
        for step, start in enumerate(starts):
            poll()
            rate, decay, *dropout = rates[:, step].tolist()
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

        def commit() -> None:
            for original, result in zip(originals, working, strict=True):
                original.assign(result)
            if done is not None:
                done[:] = [losses]

        in_full(commit)
        return losses

    def _forward(
        self, parameters: Parameters, inputs: Rows, drop: Masks
    ) -> tuple[list[Array], list[Rows]]:
        if embedding := self.architecture.embedding:
            inputs = embedding.forward(parameters.embedding, inputs)
        return backprop.forward(self.architecture, parameters, inputs, drop)
