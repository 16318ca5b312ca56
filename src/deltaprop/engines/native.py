"""The fast engine, and the only importer of the extension module."""

import os
from collections.abc import Callable
from importlib import import_module
from typing import Any, final

import numpy as np

from deltaprop import checks
from deltaprop.arrays import Array, Rows
from deltaprop.engines.interface import Controls, Engine, NonFiniteInputError, Samples, carry_on
from deltaprop.engines.threads import allowed_threads, recently_allowed_threads
from deltaprop.maths.activations import BuiltIn
from deltaprop.maths.curvature import Secant
from deltaprop.maths.layers import Architecture, Parameters
from deltaprop.maths.optimizers import Adam

unavailable: str | None = None
"""Why the extension cannot be used, if it cannot."""
REFUSALS: tuple[type[Exception], ...] = ()
"""What `predict` raises for arrays that it cannot take as they are."""
try:
    _core: Any = import_module("deltaprop.engines._core")
    REFUSALS = (NonFiniteInputError, _core.ArgumentError)
except ModuleNotFoundError:
    unavailable = "deltaprop was installed without it, as DELTAPROP_NATIVE=0 asks"
except ImportError as error:
    unavailable = f"its extension module does not load: {error}"

# In multiply-adds. A step's share must outweigh two barriers, and a call's a thread's start.
WORK_PER_STEP_AND_THREAD = 250_000
WORK_PER_CALL_AND_THREAD = 8_000_000
# A prediction's share must outweigh waking a thread or, if that is still awake, a few barriers.
WORK_PER_PREDICTION_AND_THREAD = 16_000_000
WORK_PER_PREDICTION_AND_AWAKE_THREAD = 400_000
# Epochs share a call up to these, which bound what Ctrl-C can undo and the memory of the orders.
EPOCHS_PER_CALL = 32
WORK_PER_CALL = 4_000_000_000
ROWS_PER_CALL = 2**18


def instruction_sets() -> list[str]:
    """Those that this processor can run, fastest first."""
    return [] if unavailable else list(_core.instruction_sets())


def instruction_set() -> str:
    known = instruction_sets()
    return checks.choice("DELTAPROP_ISA", os.environ.get("DELTAPROP_ISA") or known[0], known)


def has_bfloat16() -> bool:
    """Whether the instruction set in use can multiply in bfloat16."""
    return not unavailable and instruction_set() in _core.instruction_sets(with_bfloat16=True)


def _inputs(rows: Rows) -> Any:
    if isinstance(rows, np.ndarray):
        return rows
    return (
        np.require(rows.data, requirements=["A", "C"]),
        np.require(rows.indices, np.int32, ["A", "C"]),
        np.require(rows.indptr, np.int64, ["A", "C"]),
    )


def _samples(samples: Samples) -> tuple[Any, ...]:
    """The extension takes matrices with any strides, but labels and weights only without gaps."""
    inputs, targets, weights = samples
    weights = None if weights is None else np.ascontiguousarray(weights)
    if targets.ndim == 1:
        return _inputs(inputs), None, np.ascontiguousarray(targets), weights
    return _inputs(inputs), targets, None, weights


@final
class NativeEngine(Engine):
    """With `n_threads=None` it times itself, and uses as many allowed threads as are fastest.

    `sharing` forces one of the ways in cpp/train/plan.h, for tests.
    """

    name = "native"

    def __init__(
        self,
        architecture: Architecture,
        dtype: np.dtype[Any],
        n_threads: int | None,
        sharing: str | None = None,
        bfloat16_layers: tuple[int, ...] = (),
    ):
        super().__init__(architecture, bfloat16_layers)
        loss, embedding = architecture.loss, architecture.embedding
        self._model = _core.Model(
            instruction_set(),
            dtype == np.float32,
            architecture.sizes,
            [
                (_core.Function[h.name], h.leak)
                for h in architecture.activations
                if isinstance(h, BuiltIn)
            ],
            _core.Loss[loss.name],
            loss.parameter,
            loss.floor,
            embedding and _core.Embedding(embedding.direct, embedding.curves, embedding.categories),
            bfloat16_layers,
        )
        self._n_threads, self._sharing = n_threads, sharing and _core.Sharing[sharing]
        self._trainer: Any = None
        self._settled = False
        self._work_done = 0

    def plan(self, batch_size: int, **workload: Any) -> Any:
        """What the engine would choose."""
        return self._model.plan(batch_size, self._n_threads or 1, **workload)

    @property
    def last_plan(self) -> Any:
        return self._trainer.plan()

    def shuffle(self, order: Array, random: np.random.RandomState) -> None:
        if len(order) > 2**32:  # NumPy draws 64 bits a place for these.
            return random.shuffle(order)
        bits = random._bit_generator
        with bits.lock:
            _core.shuffle(order, bits.capsule)

    def most_epochs(self, rows: int, batch_size: int) -> int:
        work = -(-rows // batch_size) * self._step_work(batch_size)
        return max(1, min(EPOCHS_PER_CALL, WORK_PER_CALL // work, ROWS_PER_CALL // rows))

    def newton_step(self, gradient: Array, secants: list[Secant], scale: float) -> Array:
        direction = np.empty_like(gradient)
        (self._trainer or self._trainer_for(0, 1)).newton_step(gradient, direction, secants, scale)
        return direction

    def predict(self, parameters: Parameters, inputs: Rows) -> Array:
        rows = inputs.shape[0]
        outputs = np.empty((rows, self.architecture.sizes[-1]), inputs.dtype)
        threads = self._prediction_threads(inputs)
        if not self._model.predict(parameters.arrays, _inputs(inputs), outputs, *threads):
            raise NonFiniteInputError
        return outputs

    def loss_and_gradient(
        self, parameters: Parameters, samples: Samples, l2: float
    ) -> tuple[float, float, Parameters]:
        gradient = parameters.zeros()
        return *self.write_gradient(parameters, samples, l2, gradient), gradient

    def write_gradient(
        self, parameters: Parameters, samples: Samples, l2: float, out: Parameters
    ) -> tuple[float, float]:
        rows, losses = len(samples.targets), np.empty((2, 1))
        self._trainer_for(rows, rows).gradient(
            parameters.arrays, out.arrays, _samples(samples), l2, losses, carry_on
        )
        return float(losses[0, 0]), float(losses[1, 0])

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
        optimizer = controls.optimizer
        if isinstance(optimizer, Adam):
            rule = _core.Rule.adam, optimizer.beta1, optimizer.beta2, optimizer.epsilon
        else:
            kind = (
                "plain"
                if not optimizer.momentum
                else "nesterov"
                if optimizer.nesterov
                else "momentum"
            )
            rule = _core.Rule[kind], optimizer.momentum, 0, 0
        rows = order.shape[-1]
        losses = np.empty((2, order.size // rows * -(-rows // batch_size)))
        done = [] if done is None else done
        self._trainer_for(order.size, batch_size).run(
            parameters.arrays,
            [moment.arrays for moment in moments],
            _samples(samples),
            order,
            batch_size,
            *rule,
            controls.l2,
            controls.rates,
            controls.rate_factors,
            controls.decay_factors,
            controls.seed,
            controls.first_place,
            losses,
            poll,
            done,
        )
        return losses if done else None

    def _prediction_threads(self, inputs: Rows) -> tuple[int, int]:
        """How many are worth using if they are asleep, and how many if they are awake."""
        if self._n_threads:
            return self._n_threads, self._n_threads
        work = self._prediction_work(inputs)
        if work < 2 * WORK_PER_PREDICTION_AND_AWAKE_THREAD:
            return 1, 1
        from_sleep = work // WORK_PER_PREDICTION_AND_THREAD or 1
        allowed = allowed_threads() if from_sleep > 1 else recently_allowed_threads()
        return min(from_sleep, allowed), min(work // WORK_PER_PREDICTION_AND_AWAKE_THREAD, allowed)

    def _prediction_work(self, inputs: Rows) -> int:
        """Reading the weights costs about as much as four rows. A sparse row reads its own."""
        weights, rows = self.architecture.weight_count, inputs.shape[0]
        if isinstance(inputs, np.ndarray):
            return int(weights * (rows + 4))
        columns, units = self.architecture.sizes[:2]
        return int((weights - columns * units) * (rows + 4) + inputs.nnz * units * 5)

    def _step_work(self, batch_size: int) -> int:
        """Three products a row, and an update that costs about as much as eight rows."""
        return 3 * self.architecture.weight_count * (batch_size + 8)

    def _trainer_for(self, rows: int, batch_size: int) -> Any:
        """One thread until there has been enough work to be worth starting more."""
        if self._settled:
            return self._trainer
        step_work = self._step_work(batch_size)
        self._work_done += step_work * rows // batch_size
        useful = step_work // WORK_PER_STEP_AND_THREAD
        if self._n_threads or useful < 2:
            self._trainer = _core.Trainer(self._model, self._n_threads or 1, False, self._sharing)
            self._settled = True
        elif self._work_done >= 2 * WORK_PER_CALL_AND_THREAD:
            threads = min(useful, allowed_threads(), 64)
            self._trainer, self._settled = _core.Trainer(self._model, threads, True), True
        elif self._trainer is None:
            self._trainer = _core.Trainer(self._model, 1, False)
        return self._trainer
