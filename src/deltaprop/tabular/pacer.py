"""Cuts a schedule into runs, and lengthens their strides if a deadline would be missed."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import final


@final
@dataclass
class Pacer:
    """A network that has gone through its whole schedule quickly beats one that was cut off."""

    runs: int
    deadline: float = math.inf
    reserve: float = 0.0
    """The time to leave at the end, in runs."""
    reached: float = 0.0
    stride: float = 1.0

    def spans(self) -> Iterator[tuple[float, float]]:
        """The fractions of the schedule at which each run starts and ends."""
        started, taken = time.time(), 0
        while self.reached < self.runs:
            start, self.reached = self.reached, min(self.reached + self.stride, self.runs)
            yield start / self.runs, self.reached / self.runs
            now, taken = time.time(), taken + 1
            affordable = (self.deadline - now) * taken / max(now - started, 1e-9) - self.reserve
            self.stride = max(
                1.0, (self.runs - self.reached) / max(min(affordable, self.runs) // 1, 1)
            )
