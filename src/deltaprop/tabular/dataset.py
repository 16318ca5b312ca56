"""Training data from anywhere, and the pass that learns how to read it."""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import final

import msgspec
import numpy as np
import pyarrow as pa

from deltaprop.arguments import argument
from deltaprop.arrays import Array
from deltaprop.columns.cells import TEXT, Cells
from deltaprop.columns.column import Column
from deltaprop.columns.context import Context, Conventions, Messages
from deltaprop.columns.encoder import Encoder
from deltaprop.columns.grammar import CLOCK, DECIMALS, EXACT, Form
from deltaprop.columns.kinds import TableStatistics
from deltaprop.columns.number import rounding_warning
from deltaprop.errors import InputError
from deltaprop.readers.options import Origin
from deltaprop.tabular.outliers import without_wild
from deltaprop.tabular.part import Part
from deltaprop.tabular.sample import Sample
from deltaprop.tabular.target import TargetStatistics, TargetValues, read_target
from deltaprop.text import one_form, quoted


@final
@dataclass
class DatasetStatistics:
    columns: TableStatistics
    target: TargetStatistics
    lengths: list[int]
    """The rows of each part, with or without a target."""
    sample: Sample | None

    @classmethod
    def merged(cls, parts: Iterable["DatasetStatistics | None"]) -> "DatasetStatistics | None":
        whole = next(rest := filter(None, parts), None)
        for part in rest:
            assert whole
            whole.columns.merge(part.columns)
            whole.target.merge(part.target)
            whole.lengths += part.lengths
            if whole.sample and part.sample:
                whole.sample.merge(part.sample)
        return whole


@final
@dataclass(frozen=True)
class Survey:
    """Gathers the statistics of one part. It is small enough to send to a worker."""

    missing: tuple[str, ...]
    declared: dict[str, type[Column]]
    """The kinds that the user has named."""
    target_forms: tuple[Form, ...] = (*DECIMALS, CLOCK)
    in_full: frozenset[str] = frozenset()
    limits: Array | None = None
    """Of each output. A target beyond them counts for nothing."""
    sample_room: float = 0.0
    """For data that is not in memory: the share of a sample that one part may fill."""

    def __call__(self, part: Part) -> DatasetStatistics:
        y, weights = part.y(self.missing), part.weights
        target, counted = TargetStatistics.of(
            y, part.features, self.target_forms, weights, self.limits
        )
        features = part.features.filter(counted if weights is None else counted & (weights > 0))
        columns = TableStatistics.of(features, self.missing, self.declared, self.in_full)
        sample = Sample.of(part.filter(counted), self.sample_room) if self.sample_room else None
        return DatasetStatistics(columns, target, [len(counted)], sample)


@final
@dataclass(frozen=True)
class Schema:
    """How to read the training data, and what it holds."""

    encoder: Encoder
    target_form: Form | None
    target: TargetValues
    origin: Origin
    messages: Messages
    lengths: list[int]
    sample: Sequence[Part]
    """Of data that is not in memory."""
    spellings: Collection[str]
    """Of the target's numbers."""
    limits: Array | None = None

    def read(self, part: Part) -> tuple[Array, Array, Array | None]:
        """The encoded rows that have a target, their targets and their weights."""
        part, y = self.labelled(part)
        rows = self.encoder.encode(part.features)
        if (name := self.encoder.exposure) and len(y):
            impossible = (rows[:, -1] == 0) & y.reshape(len(y), -1).any(axis=1)
            if impossible.any():
                found = part.features.has(int(impossible.argmax()), name, "0")
                raise InputError(f"{found}, but with no exposure the target must be 0 too.")
        return rows, y, without_wild(y, part.weights, self.limits)

    def labelled(self, part: Part) -> tuple[Part, Array]:
        """The rows that have a target, and those targets."""
        if not isinstance(y := part.y(self.encoder.missing), Cells):
            return part, y
        present, values, _ = read_target(y, self.target_form)
        return part.filter(present)._replace(target=values), values


class Dataset(ABC):
    conventions: Conventions
    survey: Survey
    origin: Origin
    named: bool = True
    delimiter: str = ""
    loaded: Sequence[Part] = ()
    """The parts, if they are in memory."""

    @abstractmethod
    def parts(self) -> Iterator[Part]:
        """The same ones each time."""

    def gather(self, survey: Survey) -> DatasetStatistics | None:
        return DatasetStatistics.merged(map(survey, self.parts()))

    def schema(self) -> Schema:
        """It takes one pass, or two if a column turns out to be levels only late in the data."""
        if (found := self.gather(self.survey)) is None:
            raise InputError("At least 2 rows with a target are needed, but there are 0.")
        form, style = found.target.settle(context := self._context(found))
        survey = self.survey if form else replace(self.survey, target_forms=())
        while form not in found.target.readings or found.columns.incomplete():
            survey = replace(survey, in_full=survey.in_full | found.columns.incomplete())
            found = self.gather(survey)
            assert found
            context = replace(context, proven=context.proven | found.columns.proven())
        values, name = found.target.readings[form], self.origin.target
        if values.rows < 2:
            raise InputError(
                f"At least 2 rows with a target are needed, but there are {values.rows}."
            )
        encoder = Encoder.learn(found.columns, context)
        if self.origin.names and values.ends_in_total():
            raise InputError(
                f"{found.target.last_place} is a row of totals: its {quoted(name)} is the sum of "
                "those above. Remove it."
            )
        context.messages.warnings += [rounding_warning(name or "y")] * found.target.rounded
        if any(part.weights is not None and not part.weights.all() for part in self.loaded):
            # No statistic has checked the rows of weight 0.
            encoder.adapted([part.features for part in self.loaded], self.conventions, Messages())
        origin = msgspec.structs.replace(self.origin, target_style=style)
        sample = found.sample.parts if found.sample else ()
        return Schema(
            encoder,
            form,
            values,
            origin,
            context.messages,
            found.lengths,
            sample,
            found.target.spellings,
        )

    def for_classification(self, schema: Schema) -> Schema:
        """Labels that would change as numbers keep their spelling, which takes another pass."""
        texts, name = sorted(schema.spellings), self.origin.target or "y"
        first: dict[float, str] = {}
        for text, value in zip(
            texts,
            schema.target_form.parse(pa.array(texts, TEXT)) if schema.target_form else (),
            strict=False,
        ):
            if first.setdefault(value, text) != text and abs(value) < EXACT:
                raise InputError(
                    f"The target {quoted(name)} has the labels {quoted(first[value])} and "
                    f"{quoted(text)}, which are one number. Write them alike, or keep them apart "
                    f"with {argument('categorical', [name])}."
                )
        if any(re.search(r"[-)]$|\.\d*[1-9]0+$", text) for text in texts) and not any(
            "," in t for t in texts
        ):
            self.survey = replace(self.survey, target_forms=())
            schema = self.schema()
        alike = defaultdict[str, dict[str, str]](dict)
        for label in schema.target.labels.tolist():
            if isinstance(label, str) and len(label) > 1:
                alike[one_form(label).casefold()].setdefault(one_form(label), label)
        if cases := [
            " and ".join(map(quoted, each.values())) for each in alike.values() if len(each) > 1
        ]:
            schema.messages.warnings.append(
                f"The target {quoted(name)} has labels that differ only in case, and stay classes "
                f"of their own: {'; '.join(cases[:3])}. If they are one, write them alike."
            )
        return schema

    def for_regression(self, schema: Schema, of_amounts: bool) -> Schema:
        """Without wild targets, which takes another pass if there are any. No amount is wild."""
        name, warnings = quoted(self.origin.target or "y"), schema.messages.warnings
        limits = np.array([tails.limits() for tails in schema.target.tails])
        if np.isfinite(limits).any() and not of_amounts and not schema.encoder.exposure:
            forms = (schema.target_form,) if schema.target_form else ()
            found = self.gather(
                replace(self.survey, target_forms=forms, limits=limits, sample_room=0)
            )
            assert found
            schema = replace(
                schema, target=found.target.readings[schema.target_form], limits=limits
            )
            warnings.append(
                f"The target {name} is far beyond all the others in a few rows, which are left out "
                f"of training and scores: {'; '.join(found.target.wild)}."
            )
        warnings += [
            f"The target {name} is {code[0]:g} in {code[1]:,} rows, far from all the others. If "
            "that means a missing value, leave those rows out."
            for tails in schema.target.tails
            if (code := tails.missing_code())
        ]
        return schema

    def _context(self, found: DatasetStatistics) -> Context:
        notation = found.target.notation
        proven = found.columns.proven().union(notation.proven() if notation else ())
        return Context(self.conventions, Messages(), proven, self.delimiter)
