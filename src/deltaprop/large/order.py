"""What a fit on large data is asked to do."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import final

import pyarrow as pa

from deltaprop.arrays import Array
from deltaprop.engines.interface import Samples
from deltaprop.large.buckets import Dealer
from deltaprop.large.rounds import Rounds, Timetable
from deltaprop.tabular.encoder import Encoder
from deltaprop.tabular.recipes import Recipe
from deltaprop.tabular.target import Classes, Target


@final
@dataclass(frozen=True)
class Order:
    encoder: Encoder
    target: Target
    rows: int
    recipe: Recipe
    members: int
    seed: int
    engine: str
    deadline: float

    def timetable(self, lanes: int) -> Timetable:
        target, net = self.target, self.recipe.architecture(self.encoder, self.target)
        weighted = isinstance(target, Classes) and target.factors is not None
        lanes = max(1, min(lanes, self.rows // 4))
        dealer = Dealer(
            self.rows,
            self.encoder.width,
            target.outputs,
            isinstance(target, Classes),
            weighted,
            self.seed,
            lanes,
        )
        return Timetable(self.recipe, net, dealer, self.engine)

    def samples(self, table: pa.Table, y: Array) -> Samples:
        return self.target.samples(self.encoder.encode(table), y, None)

    def rounds(self, timetable: Timetable, held_records: Array) -> Rounds:
        return Rounds(timetable, self.encoder, self.target, self.members, held_records)


Progress = Callable[[float], None]
