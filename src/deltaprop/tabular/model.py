"""A fitted ensemble, with its preprocessing and what was learned about it. It holds no rows."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, final

import msgspec
import numpy as np
import pyarrow as pa

from deltaprop.arrays import Array
from deltaprop.columns.encoder import Encoder
from deltaprop.columns.piece import Piece
from deltaprop.errors import InputError
from deltaprop.modelfile.network import StoredNetwork
from deltaprop.tabular.averaging import Networks, export_mean_output, mean_output
from deltaprop.tabular.classes import Classes
from deltaprop.tabular.explanation import Explainer, Reference
from deltaprop.tabular.intervals import Intervals
from deltaprop.tabular.later import Later
from deltaprop.tabular.monitor import Curve
from deltaprop.tabular.objective import Predictions
from deltaprop.tabular.quantities import Quantities
from deltaprop.tabular.scores import Scores

if TYPE_CHECKING:
    from deltaprop.onnx.graph import Graph

BLOCK_CELLS = 1 << 22

AnyObjective: TypeAlias = Classes | Quantities


@final
class Member(msgspec.Struct, frozen=True, eq=False):
    recipe: str
    share: Annotated[float, msgspec.Meta(ge=0, le=1)]
    network: StoredNetwork
    curve: Curve


@final
class Newcomers(msgspec.Struct, frozen=True):
    """A column that names customers or the like, and the scores for those that are new."""

    column: str
    scores: Scores


@final
class TableModel(msgspec.Struct, frozen=True, eq=False):
    encoder: Encoder
    objective: AnyObjective
    members: Annotated[list[Member], msgspec.Meta(min_length=1)]
    scores: Scores
    importance: Array
    """Of each column. They add up to 1, unless no column helps."""
    rows: int
    intervals: Intervals | None = None
    forward: Scores | None = None
    """On the latest rows, from networks that never saw them."""
    later: Later | None = None
    newcomers: Newcomers | None = None
    reference: Reference | None = None
    notes: tuple[str, ...] = ()
    validated: bool = False
    """Whether the `scores` are of a validation set."""

    def __post_init__(self) -> None:
        intervals, later, outputs = self.intervals, self.later, self.objective.outputs
        spread, trend = intervals and intervals.spread, later and later.trend
        others = [network for each in (spread, trend) if each for network in each.networks]
        for network in (*(member.network for member in self.members), *others):
            bins = max(network.embedding.curves if network.embedding else (), default=2) - 1
            if (
                network.embedding not in [self.encoder.embedding(bins, c) for c in (False, True)]
                or network.sizes[-1] != outputs
                or network.parameters.dtype != np.float32
            ):
                raise ValueError("a network does not fit the columns or the target")
        if self.importance.shape != (len(self.encoder.columns),):
            raise ValueError("the importances do not fit the columns")
        if (intervals is None) != (self.objective.labels is not None) or (trend and not intervals):
            raise ValueError("a regression has intervals, and a classification has none")
        by_output: list[Any] = [later and later.drift, trend and trend.slope]
        by_output += [intervals.residuals, intervals.for_newcomers] if intervals else []
        by_output += [spread and spread.powers]
        if any(each is not None and len(each) != outputs for each in by_output):
            raise ValueError("the intervals or the trend do not fit the outputs")
        if {
            each.column for each in (later, self.newcomers) if each
        } - self.encoder.feature_indices.keys():
            raise ValueError("a column that is named is not in use")
        if later:
            later.time_of(self.encoder)
        if self.newcomers and self.newcomers.column not in self.encoder.code_indices:
            raise ValueError("only a category has new levels")
        if reference := self.reference:
            shapes = [
                array.shape for array in (*reference.centres, reference.base, reference.usual)
            ]
            inputs = [member.network.sizes[:1] for member in self.members]
            if shapes != [*inputs, (outputs,), (outputs, len(self.encoder.used))]:
                raise ValueError("the reference for explanations does not fit the networks")

    def for_rates(self) -> "TableModel":
        """Without the last column, which held an exposure that was given as values."""
        replace, reference = msgspec.structs.replace, self.reference
        return replace(
            self,
            encoder=replace(self.encoder, columns=self.encoder.columns[:-1]),
            objective=replace(self.objective, exposure=None),
            importance=self.importance[:-1],
            reference=reference and replace(reference, usual=reference.usual[:, :-1]),
        )

    @property
    def networks(self) -> Networks:
        return [(member.share, member.network) for member in self.members]

    def predict(
        self,
        piece: Piece,
        encoder: Encoder,
        engine: str,
        threads: int | None,
        coverage: float | None = None,
    ) -> Predictions:
        """`encoder` is adapted to the data. With a `coverage`, it also gives intervals."""
        values = np.empty((len(piece.lines), self.objective.outputs))
        limits = None if coverage is None else np.empty((*values.shape, 2))
        exposure = np.ones((len(values), 1))
        for block, rows, ahead in self._blocks(piece, encoder, BLOCK_CELLS):
            exposure[block] = self.objective.exposures(rows)
            values[block] = self._rates(rows, ahead, engine, threads) * exposure[block]
            if limits is not None and coverage is not None:
                limits[block] = self._limits(values[block], rows, ahead, coverage, engine, threads)
        return Predictions(values, limits, exposure)

    def predict_one(
        self, cells: Mapping[Any, Any], engine: str, coverage: float | None
    ) -> Array | None:
        """Its prediction or its limits, unless a cell needs reading."""
        if (rows := self.encoder.encode_one(cells)) is None:
            return None
        ahead = np.zeros((1, 1))
        if later := self.later:
            time = later.time_of(self.encoder).plain_value(cells[later.column])
            ahead = later.set_back(np.array([time]), self.encoder, rows)
        values = self._rates(rows, ahead, engine, 1) * self.objective.exposures(rows)
        return (
            values if coverage is None else self._limits(values, rows, ahead, coverage, engine, 1)
        )

    def explain(self, piece: Piece, encoder: Encoder, engine: str, which: int | None) -> Array:
        """(rows, used columns), for one output, or else for each row's predicted class."""
        objective, names, reference = (
            self.objective,
            list(encoder.feature_indices),
            self.starting_point,
        )
        explainer = Explainer(encoder, objective, self.networks)
        result = np.empty((len(piece.lines), len(names)))
        for block, rows, ahead in self._blocks(piece, encoder, 1 << 12):
            flat, rates = (self._rates(rows, a, engine, None) for a in (0 * ahead, ahead))
            chosen = np.full(len(rows), which or 0)
            if which is None and isinstance(objective, Classes):
                chosen = objective.decisions(flat)
            result[block] = explainer.contributions(reference, rows, flat, chosen)
            if self.later and self.later.trend:
                result[block, names.index(self.later.column)] += (rates - flat)[:, which]
            if encoder.exposure and isinstance(objective, Quantities):
                # Shapley's split of a product: each factor's change, times the other's midpoint.
                exposure, usual = rows[:, -1], objective.exposure or 1
                result[block] *= (exposure + usual)[:, None] / 2
                midpoint = (rates[:, which] + reference.base[which]) / 2
                result[block, names.index(encoder.exposure)] += (exposure - usual) * midpoint
        return result

    @property
    def base_values(self) -> Array:
        """What the contributions to each output start from."""
        exposure = self.objective.exposure if isinstance(self.objective, Quantities) else None
        return self.starting_point.base * (exposure or 1)

    @property
    def starting_point(self) -> Reference:
        """A model of format 3 has no means, and starts from a row of missing values."""
        if self.reference:
            return self.reference
        blank = Piece.of_frame(pa.table({c.name: pa.nulls(1) for c in self.encoder.columns}))
        rows, explainer = (
            self.encoder.encode(blank),
            Explainer(self.encoder, self.objective, self.networks),
        )
        predicted = self._rates(rows, np.zeros((1, 1)), "auto", 1)
        return Reference.of(explainer, rows, predicted, np.zeros(len(self.encoder.used)))

    def _blocks(
        self, piece: Piece, encoder: Encoder, cells: int
    ) -> Iterator[tuple[slice, Array, Array]]:
        """Each with its encoded rows, and how much later than the training data they are."""
        size = max(cells // (encoder.width + self.objective.outputs), 256)
        for start in range(0, len(piece.lines), size):
            rows = encoder.encode(block := piece.slice(start, size))
            later = self.later
            ahead = later.distances(block, encoder, rows) if later else np.zeros((len(rows), 1))
            yield slice(start, start + size), rows, ahead

    def _rates(self, rows: Array, ahead: Array, engine: str, threads: int | None) -> Array:
        """The predictions, but for any exposure."""
        values = self.objective.predictions(mean_output(self.networks, rows, engine, threads))
        if self.later:
            self.later.carry_on(self.objective, values, rows, ahead, engine, threads)
        return values

    def _limits(
        self,
        values: Array,
        rows: Array,
        ahead: Array,
        coverage: float,
        engine: str,
        threads: int | None,
    ) -> Array:
        objective = self.objective
        assert self.intervals
        assert isinstance(objective, Quantities)
        new = (
            rows[:, self.encoder.code_indices[self.newcomers.column]] == 0
            if self.newcomers
            else None
        )
        offsets = self.intervals.offsets(values, rows, new, coverage, engine, threads)
        if self.later and self.later.drift is not None:
            added = self.later.widening(ahead, coverage) * objective.exposures(rows)
            offsets = np.hypot(offsets, added[..., None])
        limits = np.maximum(values[..., None] + offsets * [-1, 1], objective.floors[:, None])
        if objective.whole:  # But they still hold the prediction.
            limits = np.minimum(
                limits.round() * [1, -1], np.stack([np.floor(values), -np.ceil(values)], -1)
            ) * [1, -1]
        return np.asarray(limits + 0.0)

    def export(self, coverage: float | None) -> "Graph":
        """`predict` in ONNX, with an input for each column."""
        from deltaprop.onnx.graph import Graph

        encoder, objective, later = self.encoder, self.objective, self.later
        if not all(column.name for column in encoder.columns):
            raise InputError("An ONNX input needs a name, but one of the columns has none.")
        graph = Graph(
            {column.name: (column.onnx_dtype, column.onnx_width) for column in encoder.columns}
        )
        rows = encoder.export(graph)
        ahead, rows = later.export_distances(graph, encoder, rows) if later else ("", rows)
        values = objective.export(graph, export_mean_output(graph, self.networks, rows))
        if later and later.trend and isinstance(objective, Quantities):
            outputs = later.trend.export(graph, rows, graph("Min", ahead, later.reach))
            carried = graph("Max", objective.export_actual(graph, outputs), objective.floors)
            values = graph("Where", graph("Greater", ahead, 0.0), carried, values)
        if encoder.exposure:
            values = graph("Mul", values, encoder.exposure)
        objective.export_outputs(graph, values)
        if coverage is not None:
            self._export_limits(graph, values, rows, ahead, coverage)
        return graph

    def _export_limits(
        self, graph: "Graph", values: str, rows: str, ahead: str, coverage: float
    ) -> None:
        assert self.intervals
        assert isinstance(self.objective, Quantities)
        new = None
        if self.newcomers:
            codes = graph(
                "Gather", rows, [self.encoder.code_indices[self.newcomers.column]], axis=1
            )
            new = graph("Equal", codes, np.float32(0))
        offsets = self.intervals.export(graph, values, rows, new, coverage)
        if self.later and self.later.drift is not None:
            added = self.later.export_widening(graph, ahead, coverage)
            added = graph("Pow", graph("Mul", added, self.encoder.exposure or 1.0), 2.0)
            offsets = [graph("Sqrt", graph("Add", graph("Mul", o, o), added)) for o in offsets]
        for name, operator, offset in zip(("lower", "upper"), ("Sub", "Add"), offsets, strict=True):
            limit = graph("Max", graph(operator, values, offset), self.objective.floors)
            if self.objective.whole:
                outermost, outwards = ("Min", "Floor") if name == "lower" else ("Max", "Ceil")
                limit = graph(outermost, graph("Round", limit), graph(outwards, values))
            graph.quantities(limit, np.float64, self.objective.outputs, name)
