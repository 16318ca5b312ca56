"""A fitted ensemble, with its preprocessing and what was learned about it. It holds no rows."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, final

import msgspec
import numpy as np
import pyarrow as pa

from deltaprop import checks
from deltaprop.arguments import argument
from deltaprop.arrays import Array
from deltaprop.columns.encoder import Encoder
from deltaprop.columns.piece import Piece
from deltaprop.errors import InputError, InvalidParameterError
from deltaprop.tabular.data.exposure import Exposure
from deltaprop.tabular.forecast.forecast import Forecast, Future
from deltaprop.tabular.forecast.record import BacktestRecord
from deltaprop.tabular.intervals.intervals import Intervals
from deltaprop.tabular.intervals.unusual import MainColumn, widening
from deltaprop.tabular.members.averaging import Networks, equally, mean_output
from deltaprop.tabular.members.ensemble import Member
from deltaprop.tabular.model.evaluation import REPORTED_COVERAGES, ScoredRows
from deltaprop.tabular.model.explanation import Explainer, Reference
from deltaprop.tabular.model.review import Review
from deltaprop.tabular.model.slopes import column_slopes, feature_slopes
from deltaprop.tabular.objectives.classification import Classification
from deltaprop.tabular.objectives.objective import Objective, Outcomes, Predictions
from deltaprop.tabular.objectives.regression import Regression
from deltaprop.tabular.objectives.scores import Scores
from deltaprop.tabular.settings import listed

BLOCK_CELLS, EXPLAINED_BLOCK_CELLS = 1 << 22, 1 << 12
"""Rows are taken in blocks, which bounds the memory. Explaining is fastest within the cache."""
STALE_SCORES = (
    "The scores are for the threshold and the positive class that the model was trained with."
)

if TYPE_CHECKING:
    AnyObjective: TypeAlias = Objective
else:  # To read a model file, msgspec needs the subclasses.
    AnyObjective = Classification | Regression


@final
class UnseenLevels(msgspec.Struct, frozen=True):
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
    """Each column has a share. The shares add up to 1, unless no column helps."""
    rows: int
    intervals: Intervals | None = None
    forward: Scores | None = None
    """These scores are on the latest rows, from networks that never saw them."""
    backtest: BacktestRecord | None = None
    forecast: Forecast | None = None
    unseen_levels: UnseenLevels | None = None
    reference: Reference | None = None
    main_columns: list[MainColumn] = []
    notes: tuple[str, ...] = ()
    validated: bool = False
    """This is true if the `scores` are of a validation set."""
    review: Review | None = None
    """Files before format 5 have none."""

    def __post_init__(self) -> None:
        intervals, forecast, outputs = self.intervals, self.forecast, self.objective.outputs
        spread = intervals and intervals.spread
        others = [network for each in (spread, forecast) if each for network in each.networks]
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
        if (intervals is None) != (self.objective.labels is not None):
            raise ValueError("a regression has intervals, and a classification has none")
        by_output: list[Any] = [each.effect for each in self.main_columns]
        by_output += [intervals.residuals, intervals.for_unseen_levels] if intervals else []
        by_output += [spread and spread.powers]
        if not all(each.fits(self.encoder) for each in self.main_columns):
            raise ValueError("a main column does not fit the encoder")
        if any(each is not None and len(each) != outputs for each in by_output):
            raise ValueError("the intervals do not fit the outputs")
        if {
            each.column for each in (forecast, self.unseen_levels) if each
        } - self.encoder.feature_indices.keys():
            raise ValueError("a column that is named is not in use")
        if (exposure := self.objective.exposure.column) != self.encoder.exposure:
            raise ValueError(f"the exposure {exposure} does not fit the columns")
        if forecast:
            forecast.check(self.encoder, outputs if intervals else 0)
        if self.unseen_levels and self.unseen_levels.column not in self.encoder.code_indices:
            raise ValueError("only a category has new levels")
        if self.review and self.review.effects.keys() - self.encoder.feature_indices.keys():
            raise ValueError("a column that has an effect is not in use")
        if reference := self.reference:
            shapes = [
                array.shape for array in (*reference.centres, reference.base, reference.usual)
            ]
            inputs = [member.network.sizes[:1] for member in self.members]
            if shapes != [*inputs, (outputs,), (outputs, len(self.encoder.used))]:
                raise ValueError("the reference for explanations does not fit the networks")

    def without_unread_features(self, predicts_rates: bool) -> "TableModel":
        """Leave out the common values if no network reads them, which makes encoding quicker.

        If the model `predicts_rates`, also leave out the last column, which held the exposure.
        """
        replace, encoder, reference = msgspec.structs.replace, self.encoder, self.reference
        networks = [member.network for member in self.members]
        codes = encoder.embedding(1, False).categories
        if all(each.embedding and each.embedding.categories == codes for each in networks):
            encoder = encoder.without_common_values(encoder.feature_indices)
        if not predicts_rates:
            return replace(self, encoder=encoder)
        return replace(
            self,
            encoder=replace(encoder, columns=encoder.columns[:-1]),
            objective=replace(self.objective, exposure=Exposure(), is_count=False),
            importance=self.importance[:-1],
            reference=reference and replace(reference, usual=reference.usual[:, :-1]),
        )

    def deciding(self, threshold: float | str | None, pos_label: Any) -> "TableModel":
        """Return the model with another threshold or positive class. Its scores follow them."""
        if not isinstance(self.objective, Classification):
            raise InputError(
                f"{argument('threshold')} and {argument('pos_label')} need a classifier of two "
                "classes."
            )
        objective, notes = self.objective.deciding(threshold, pos_label), self.notes
        if self.encoder.monotone and objective.positive != self.objective.positive:
            raise InputError(
                "The positive class cannot change, because the monotone constraints apply to it."
            )
        if isinstance(threshold, str):
            if not (two := self.scores.two_classes):
                raise InputError(
                    "This model is from an earlier release, so it cannot choose a threshold by "
                    f"{threshold}. Give a number, or train it again."
                )
            best = two.histogram.best_threshold(threshold, objective.positive or 0)
            objective = msgspec.structs.replace(objective, threshold=best)
        if not self.scores.two_classes and objective.decision_rule != self.objective.decision_rule:
            notes = (*dict.fromkeys((*notes, STALE_SCORES)),)
        return msgspec.structs.replace(self, objective=objective, notes=notes)

    @property
    def networks(self) -> Networks:
        return [(member.share, member.network) for member in self.members]

    def check_coverage(self, coverage: float, name: str) -> None:
        """Refuse a coverage that cannot be given. `name` is that of the user's argument."""
        self.objective.check_coverage(coverage, name)
        rows = self.intervals.rows if self.intervals else None
        if rows and coverage > (most := rows / (rows + 1)):
            raise InvalidParameterError(
                f"{argument(name)} asks for {coverage:g}, but the model's {rows:,} held-out rows "
                f"are only enough for a coverage of at most {np.floor(most * 1e4) / 1e4:g}."
            )

    def checked_quantiles(self, given: Any) -> list[float]:
        """Return the user's quantiles as a list, or refuse those that cannot be given."""
        if not self.intervals:
            raise InputError(
                f"{argument('quantiles')} is for regression, but this model has classes."
            )
        shares = [checks.number("quantiles", each, "(0, 1)") for each in listed(given)]
        if not shares:
            checks.refuse("quantiles", "one or more shares between 0 and 1", given)
        rows, extreme = self.intervals.rows, max(shares, key=lambda share: abs(share - 0.5))
        if rows and abs(2 * extreme - 1) > rows / (rows + 1):
            raise InvalidParameterError(
                f"{argument('quantiles')} asks for {extreme:g}, which is too extreme to estimate "
                f"from the model's {rows:,} held-out rows."
            )
        return shares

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
        for block, rows, future in self._blocks(piece, encoder, BLOCK_CELLS):
            exposure[block] = self.objective.exposure.of_rows(rows)
            values[block] = self._rates(rows, future, engine, threads) * exposure[block]
            if limits is not None and coverage is not None:
                cells = piece.slice(block.start, len(rows))
                added = widening(self.main_columns, encoder, cells, rows, coverage)
                reach = self._reach(values[block], rows, future, added, coverage, engine, threads)
                limits[block] = self._limits(*reach)
        return Predictions(values, limits, exposure)

    def quantiles(
        self, piece: Piece, encoder: Encoder, engine: str, threads: int | None, shares: list[float]
    ) -> Array:
        """Return these quantiles of each output, with the shape (rows, outputs, shares).

        Each is a limit of an interval around the median. Those are nested, so no quantiles cross.
        """
        objective, replace = self.objective, msgspec.structs.replace
        assert self.intervals
        assert objective.units
        centred = replace(self, intervals=replace(self.intervals, around_median=True))
        result = np.empty((len(piece.lines), objective.outputs, len(shares)))
        for block, rows, future in self._blocks(piece, encoder, BLOCK_CELLS):
            values = self._rates(rows, future, engine, threads) * objective.exposure.of_rows(rows)
            cells = piece.slice(block.start, len(rows))
            for place, share in enumerate(shares):
                coverage, side = abs(2 * share - 1), np.sign(share - 0.5)
                added = widening(self.main_columns, encoder, cells, rows, coverage)
                mid, reach = centred._reach(values, rows, future, added, coverage, engine, threads)
                limit = mid + side * reach[..., int(side > 0)]
                result[block, :, place] = objective.units.possible(limit)
        return result

    def predict_one(
        self, cells: Mapping[Any, Any], engine: str, coverage: float | None
    ) -> Array | None:
        """Return one row's prediction or limits, or None if a cell is not plain and ordinary."""
        if (rows := self.encoder.encode_one(cells)) is None:
            return None
        if not all(each.is_ordinary(self.encoder, cells[each.name]) for each in self.main_columns):
            return None
        future = None
        if forecast := self.forecast:
            if forecast.is_far(forecast.time_of_one(cells, self.encoder)):
                return None
            if future := forecast.future_of_one(cells, self.encoder):
                forecast.stop_clocks(self.encoder, rows)
        values = self._rates(rows, future, engine, 1) * self.objective.exposure.of_rows(rows)
        if coverage is None:
            return values
        return self._limits(*self._reach(values, rows, future, 0.0, coverage, engine, 1))

    def scored(
        self,
        piece: Piece,
        encoder: Encoder,
        engine: str,
        outcomes: Outcomes,
        segments: Array | None,
    ) -> ScoredRows:
        """Add to the `outcomes` of new rows what else a report needs to know of them."""
        coverages = REPORTED_COVERAGES if self.intervals else ()
        limits = [
            np.asarray(self.predict(piece, encoder, engine, None, c).limits) for c in coverages
        ]
        times = self.forecast.times_in(piece, encoder) if self.forecast else None
        return ScoredRows.of(outcomes, limits)._replace(segments=segments, times=times)

    def explain(self, piece: Piece, encoder: Encoder, engine: str, which: int | None) -> Array:
        """Return each used column's contribution to one output, or else to the usual one."""
        objective, names, reference = (
            self.objective,
            list(encoder.feature_indices),
            self.starting_point,
        )
        explainer = Explainer(encoder, objective, self.members)
        result = np.empty((len(piece.lines), len(names)))
        for block, rows, future in self._blocks(piece, encoder, EXPLAINED_BLOCK_CELLS):
            flat = self._rates(rows, None, engine, None)
            own = objective.explained_outputs(flat)
            chosen = own if which is None else np.full(len(rows), which)
            result[block] = explainer.contributions(reference, rows, flat, chosen)
            output = which or 0
            rate, base = flat[:, output], reference.base[output]
            if self.forecast and self.forecast.components and future:
                rate = self._rates(rows, future, engine, None)[:, output]
                added = (rate - flat[:, output])[future.rows]
                self.forecast.rescale_contributions(result[block], names, future, output, added)
            objective.exposure.split_contributions(result[block], names, rows, rate, base)
        return result

    def jacobian(self, piece: Piece, encoder: Encoder, engine: str, which: int | None) -> Array:
        """Return the slope in each used column of one output, or else of the usual one."""
        objective, names = self.objective, list(encoder.feature_indices)
        forecast, units = self.forecast, objective.units
        result = np.empty((len(piece.lines), len(names)))
        for block, rows, future in self._blocks(piece, encoder, EXPLAINED_BLOCK_CELLS):
            outputs = mean_output(self.networks, rows, engine, None)
            own = objective.explained_outputs(rates := objective.predictions(outputs))
            chosen = own if which is None else np.full(len(rows), which)
            upstream = objective.prediction_slope(outputs, chosen)
            by_feature = feature_slopes(self.networks, rows, upstream)
            if forecast and future and units and forecast.networks:  # The file is of format 4.
                later, networks = future.rows, equally(forecast.networks)
                upstream = units.unit * np.eye(objective.outputs)[chosen[later]]
                by_feature[later] = feature_slopes(networks, rows[later], upstream)
                rates[later] = units.values(mean_output(networks, rows[later], engine, None))
            result[block] = column_slopes(encoder, piece.slice(block.start, len(rows)), by_feature)
            if forecast and future:
                forecast.rescale_slopes(result[block], names, future, units, rates, which or 0)
                rates = self._rates(rows, future, engine, None)
            objective.exposure.scale_slopes(result[block], names, rows, rates[:, which or 0])
        return result

    @property
    def base_values(self) -> Array:
        """The contributions to each output start from these."""
        return self.starting_point.base * self.objective.exposure.mean

    @property
    def starting_point(self) -> Reference:
        """A model of format 3 has no means, and starts from a row of missing values."""
        if self.reference:
            return self.reference
        blank = Piece.of_frame(pa.table({c.name: pa.nulls(1) for c in self.encoder.columns}))
        rows = self.encoder.encode(blank)
        predicted = self._rates(rows, None, "auto", 1)
        explainer = Explainer(self.encoder, self.objective, self.members)
        return Reference.of(explainer, rows, predicted, np.zeros(len(self.encoder.used)))

    def _blocks(
        self, piece: Piece, encoder: Encoder, cells: int
    ) -> Iterator[tuple[slice, Array, Future | None]]:
        """Yield each block's slice, its encoded rows, and those of them that are forecast."""
        size = max(cells // (encoder.width + self.objective.outputs), 256)
        for start in range(0, len(piece.lines), size):
            rows, future = encoder.encode(block := piece.slice(start, size)), None
            if self.forecast and (future := self.forecast.future_in(block, encoder)):
                self.forecast.stop_clocks(encoder, rows, future.rows)
            yield slice(start, start + size), rows, future

    def _rates(self, rows: Array, future: Future | None, engine: str, threads: int | None) -> Array:
        """Return the predictions, before they are multiplied by any exposure."""
        values = self.objective.predictions(mean_output(self.networks, rows, engine, threads))
        forecast, units = self.forecast, self.objective.units
        if not (forecast and future and units):
            return values
        signal = values[future.rows]
        if forecast.networks:
            own = equally(forecast.networks)
            signal = units.values(mean_output(own, rows[future.rows], engine, threads))
        values[future.rows] = forecast.extrapolate(units, signal, future)
        return values

    def _limits(self, centres: Array, offsets: Array) -> Array:
        assert self.objective.units
        return self.objective.units.limits(centres, offsets)

    def _reach(
        self,
        values: Array,
        rows: Array,
        future: Future | None,
        added: Array | float,
        coverage: float,
        engine: str,
        threads: int | None,
    ) -> tuple[Array, Array]:
        """Return the intervals' centres and offsets. Unusual cells have `added` to the offsets."""
        objective, unseen = self.objective, None
        assert self.intervals
        if self.unseen_levels:
            unseen = rows[:, self.encoder.code_indices[self.unseen_levels.column]] == 0
        centres, offsets = self.intervals.offsets(values, rows, unseen, coverage, engine, threads)
        exposure = objective.exposure.of_rows(rows)
        if self.forecast and future:
            centres[future.rows] = self.forecast.centres(values, centres, future)
            self.forecast.widen(offsets, future, exposure, coverage)
        return centres, np.hypot(offsets, (added * exposure)[..., None])
