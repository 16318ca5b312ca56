"""When to stop, and which epoch to keep."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import final

from deltaprop.maths.layers import Parameters


@final
@dataclass
class Patience:
    """Counts epochs in a row whose score has not beaten the best by `tolerance`."""

    tolerance: float = 0.0
    limit: float = math.inf
    best: float = -math.inf
    count: int = 0

    @property
    def assured(self) -> float:
        """At least so many epochs are to come, whatever their scores. It may be infinite."""
        return self.limit - self.count + 1

    def runs_out(self, score: float) -> bool:
        self.count = 0 if score >= self.best + self.tolerance else self.count + 1
        self.best = max(self.best, score)
        return self.count > self.limit


@final
@dataclass
class Validation:
    """Scores each epoch on held-out rows and, if it `decides`, remembers the best one."""

    evaluate: Callable[[Parameters], tuple[float, float]]
    """Gives the loss and a score; higher scores are better."""
    decides: bool = True
    best_score: float = -math.inf
    best: Parameters | None = None

    def judge(self, parameters: Parameters) -> tuple[float, float]:
        loss, score = self.evaluate(parameters)
        if score > self.best_score:
            self.best_score = score
            self.best = parameters.copy() if self.decides else None
        return loss, score
