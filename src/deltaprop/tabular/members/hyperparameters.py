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
PRECISE_ROWS_SEEN, PRECISE_BATCH_RATIO = 800_000, 8
"""Without noise, the error goes on falling for about a thousand epochs of small batches."""


@final
@dataclass(frozen=True)
class Hyperparameters:
    purpose: str = "for sharp changes"
    """These words tell the network from the others in the summary."""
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
    precise: bool = False
    """A precise network takes many small steps, at a rate that falls to 0."""

    @property
    def stops_early(self) -> bool:
        return not (self.epochs or self.precise)

    @property
    def extrapolates(self) -> bool:
        """A smooth or a linear member stays right for a little way beyond the training rows."""
        return self.precise or not self.hidden

    def architecture(self, encoder: Encoder, objective: Objective) -> Architecture:
        embedding = encoder.embedding(self.bins, self.common)
        sizes = (embedding.outputs, *self.hidden, objective.outputs)
        activations = (*[named(self.activation)] * len(self.hidden), named(objective.output))
        directions = (encoder.directions, objective.directions) if encoder.monotone else None
        return Architecture(sizes, activations, objective.loss, embedding, directions)

    def batch_size(self, rows: int) -> int:
        scaled = rows / PRECISE_BATCH_RATIO if self.precise else rows
        return min(rows, next(size for limit, size in BATCH_SIZES if scaled < limit))

    def steps(self, rows: int) -> int:
        batch = self.batch_size(rows)
        if self.epochs:
            return math.ceil(self.epochs * rows / batch)
        least = max(MIN_EPOCHS * rows, min(MIN_STEPS * batch, MAX_EPOCHS * rows))
        least = max(least, PRECISE_ROWS_SEEN * self.precise)
        return math.ceil(self.length * max(min(USUAL_EPOCHS * rows, MAX_ROWS_SEEN), least) / batch)

    def __str__(self) -> str:
        shape = "-".join(map(str, self.hidden))
        return f"layers of {shape} {self.activation} units, {self.purpose}" if shape else "linear"
