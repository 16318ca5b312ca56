"""The settings of one network, and how long it trains on a table of a given size."""

import math
from dataclasses import dataclass
from typing import final

from deltaprop.columns.encoder import Encoder
from deltaprop.maths.activations import named
from deltaprop.maths.layers import Architecture
from deltaprop.tabular.objectives.objective import Objective

BATCH_SIZES = ((400, 32), (6000, 128), (math.inf, 256))
"""Each size is for tables of fewer rows than its limit. Small tables need more steps an epoch."""
USUAL_EPOCHS, MIN_EPOCHS, MAX_EPOCHS = 48, 3, 200
"""The first was tuned on real tables. Large tables get fewer epochs, and small ones more."""
MIN_STEPS, MAX_ROWS_SEEN = 1200, 3_000_000
"""Adam needs about so many steps to settle, and past so many rows a fit takes too long."""


@final
@dataclass(frozen=True)
class Hyperparameters:
    hidden: tuple[int, ...] = (64, 64, 64)
    activation: str = "silu"
    bins: int = 128
    """A number's embedding is a piecewise linear curve with at most so many segments."""
    waves: float = 0.0
    """If this is not 0, the curves start as waves with about so many turns, and otherwise flat."""
    common: bool = False
    """This says whether a number's common values also count as categories."""
    rate: float = 1.0
    """The learning rate is this multiple of the objective's."""
    scale_rate: float = 4.0
    curve_rate: float = 0.1
    level_rate: float = 0.02
    """The embedding's three learning rates are these multiples of the network's."""
    dropout: float = 0.03
    decay: float = 0.02
    length: float = 1.0
    """Training takes this multiple of the usual number of steps for the table's size."""
    epochs: int | None = None
    """If the user gives the number of epochs, it takes the place of `length`."""

    def architecture(self, encoder: Encoder, objective: Objective) -> Architecture:
        embedding = encoder.embedding(self.bins, self.common)
        sizes = (embedding.outputs, *self.hidden, objective.outputs)
        activations = (*[named(self.activation)] * len(self.hidden), named(objective.output))
        directions = (encoder.directions, objective.directions) if encoder.monotone else None
        return Architecture(sizes, activations, objective.loss, embedding, directions)

    def batch_size(self, rows: int) -> int:
        return min(rows, next(size for limit, size in BATCH_SIZES if rows < limit))

    def steps(self, rows: int) -> int:
        batch = self.batch_size(rows)
        if self.epochs:
            return math.ceil(self.epochs * rows / batch)
        least = max(MIN_EPOCHS * rows, min(MIN_STEPS * batch, MAX_EPOCHS * rows))
        return math.ceil(self.length * max(min(USUAL_EPOCHS * rows, MAX_ROWS_SEEN), least) / batch)

    def __str__(self) -> str:
        shape = "-".join(map(str, self.hidden)) or "no hidden layer"
        curves = f"{self.bins} bins{', waves' * bool(self.waves)}{', common values' * self.common}"
        scales = f", input scales ×{self.scale_rate:g}"
        return (
            f"{shape} {self.activation}, {curves}, rate ×{self.rate:g}, dropout {self.dropout:g}"
            + scales * (self.scale_rate != Hyperparameters.scale_rate)
        )
