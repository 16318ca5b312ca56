"""What the user asks to predict, before any data is read. A task gives a fit its objective."""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, final

import msgspec
import numpy as np
import pyarrow as pa
from scipy import sparse

from deltaprop import checks
from deltaprop.arguments import argument
from deltaprop.arrays import Array
from deltaprop.columns.cells import TEXT, Cells
from deltaprop.columns.context import Conventions
from deltaprop.columns.grammar import EXACT, WORDED
from deltaprop.columns.numeric import Style
from deltaprop.columns.piece import Piece
from deltaprop.errors import InputError
from deltaprop.labels import read_labels
from deltaprop.readers.frames import as_column
from deltaprop.tabular.data.exposure import Exposure
from deltaprop.tabular.data.outliers import OUTLIER_POLICIES, Tails, are_outliers, check_outliers
from deltaprop.tabular.data.schema import Schema, read_schema, without_outliers
from deltaprop.tabular.data.source import TrainingData
from deltaprop.tabular.data.target import new_quantities, read_target, several_labels_error
from deltaprop.tabular.data.validation import Validation
from deltaprop.tabular.objectives.classification import Classification, check_threshold
from deltaprop.tabular.objectives.criterion import Criterion
from deltaprop.tabular.objectives.objective import Objective, Outcomes
from deltaprop.tabular.objectives.ranking import Ranking
from deltaprop.tabular.objectives.regression import Regression
from deltaprop.text import one_form, quoted


class Task(ABC):
    @abstractmethod
    def read_y(self, name: str, y: Any) -> Array | Piece:
        """Check a y from Python. Return labels, a (rows, outputs) array, or cells to be parsed."""

    @abstractmethod
    def screened(self, data: TrainingData, schema: Schema) -> Schema:
        """Check the target for what would mislead this task. That may take another pass."""

    def screened_validation(self, validation: Validation, schema: Schema) -> Validation:
        return validation

    @abstractmethod
    def objective(self, schema: Schema) -> Objective: ...

    def with_threshold(self, objective: Objective, held_out: Outcomes) -> Objective:
        """Return the objective with the decision threshold that the held-out rows favour."""
        return objective


@final
@dataclass(frozen=True)
class ClassificationTask(Task):
    conventions: Conventions
    class_weight: Any = None
    threshold: float | str | None = None
    pos_label: Any = None

    def __post_init__(self) -> None:
        check_threshold(self.threshold)

    def read_y(self, name: str, y: Any) -> Array:
        if _has_several_labels(y):
            raise several_labels_error(name)
        labels = read_labels(name, _plain_labels(name, y))
        if labels.ndim != 1:
            raise InputError(f"Expected {name} to hold one label a row, got shape {labels.shape}.")
        if missing := self.conventions.missing:
            # This refuses a label that the user has declared to be a missing value.
            read_target(Cells(_one_column(name, labels), name, missing), None)
        return labels

    def screened(self, data: TrainingData, schema: Schema) -> Schema:
        texts, name = sorted(schema.target_spellings), schema.origin.target or "y"
        numbers = schema.target_form.parse(pa.array(texts, TEXT)) if schema.target_form else ()
        first: dict[float, str] = {}
        for text, number in zip(texts, numbers, strict=False):
            if first.setdefault(number, text) != text and abs(number) < EXACT:
                raise InputError(
                    f"The target {quoted(name)} has the labels {quoted(first[number])} and "
                    f"{quoted(text)}, which are the same number. Write them alike, or keep them "
                    f"apart with {argument('categorical', [name])}."
                )
        # Labels such as 3-, 1.10 and 4 stars would change as numbers, so they keep their spelling.
        would_change = any(re.search(r"[-)]$|\.\d*[1-9]0+$", text) for text in texts)
        has_unit = schema.origin.target_style.suffix or schema.target_form == WORDED
        if has_unit or (would_change and not any("," in text for text in texts)):
            schema = read_schema(data, as_labels=True)
        alike = defaultdict[str, dict[str, str]](dict)
        for label in schema.target.labels.tolist():
            if isinstance(label, str) and len(label) > 1:
                alike[one_form(label).casefold()].setdefault(one_form(label), label)
        cases = [" and ".join(map(quoted, s.values())) for s in alike.values() if len(s) > 1]
        if cases:
            schema.messages.warnings.append(
                f"The target {quoted(name)} has labels that differ only in case, which are kept "
                f"as separate classes: {'; '.join(cases[:3])}. If they mean the same, write them "
                "alike."
            )
        return schema

    def objective(self, schema: Schema) -> Classification:
        from_cells = schema.target_form is not None
        objective = Classification.learn(schema.target, self.class_weight, from_cells)
        if schema.roles.exposure is not None:
            raise InputError(f"{argument('exposure')} is for counts and amounts, not for classes.")
        objective = objective.deciding(self.threshold, self.pos_label)
        if schema.roles.monotone:
            if objective.outputs != 2:
                raise InputError(
                    f"Column {quoted(min(schema.roles.monotone))} cannot be constrained by "
                    f"{argument('monotonic_cst')}: there are {objective.outputs:,} classes, and "
                    "constraints need a regression or two classes."
                )
            objective.require_positive("monotonic_cst")
        return objective

    def with_threshold(self, objective: Objective, held_out: Outcomes) -> Objective:
        if not isinstance(self.threshold, str):
            return objective
        (ranking := Ranking()).add(*held_out[:3])
        best = ranking.fine().best_threshold(self.threshold, objective.positive or 0)
        return msgspec.structs.replace(objective, threshold=best)


@final
@dataclass(frozen=True)
class RegressionTask(Task):
    conventions: Conventions
    criterion: Criterion
    outliers: str = "auto"

    def __post_init__(self) -> None:
        checks.choice("outliers", self.outliers, OUTLIER_POLICIES)

    def read_y(self, name: str, y: Any) -> Array | Piece:
        cells = np.asarray(y, object if isinstance(y, list) else None)
        if cells.ndim not in (1, 2):
            raise InputError(f"Expected {name} to have 1 or 2 dimensions, got shape {cells.shape}.")
        is_text = cells.dtype.kind in "OUT" and any(isinstance(cell, str) for cell in cells.flat)
        values = (cells if is_text else checks.numbers(name, y)).reshape(len(cells), -1)
        if not is_text and not self.conventions.missing:
            return values
        pieces = [_one_column(name, output) for output in values.T]
        if len(pieces) == 1:
            return pieces[0]  # The other columns may yet settle its decimal mark.
        return np.hstack([new_quantities(piece, Style(), self.conventions) for piece in pieces])

    def screened(self, data: TrainingData, schema: Schema) -> Schema:
        if self._seeks_outliers(schema):
            schema = without_outliers(data, schema, self.outliers)
        schema.messages.warnings += [
            f"The target {quoted(schema.origin.target or 'y')} is {code[0]:g} in {code[1]:,} rows, "
            "far from all the others. If that means a missing value, leave those rows out."
            for tails in schema.target.tails
            if (code := tails.missing_code())
        ]
        return schema

    def screened_validation(self, validation: Validation, schema: Schema) -> Validation:
        """A validation target is an outlier if it would be one among the training targets."""
        y = validation.y.reshape(len(validation.y), -1).astype(np.float64)
        both = map(Tails.merged, schema.target.tails, Tails.of_each(y, None))
        far = are_outliers(y, np.array([tails.limits() for tails in both]))
        if not (far.any() and self._seeks_outliers(schema)):
            return validation
        rows = np.flatnonzero(far)
        examples = [f"{np.squeeze(y[row])} at row {row} of the validation set" for row in rows[:3]]
        name = schema.origin.target or "y"
        check_outliers(name, len(rows), examples, self.outliers, schema.messages)
        return validation._replace(weights=np.where(far, 0.0, 1.0))

    def _seeks_outliers(self, schema: Schema) -> bool:
        """Counts and amounts have honest heavy tails, so they are left alone unless asked."""
        heavy_tailed = self.criterion.for_amounts or schema.roles.exposure is not None
        return self.outliers == "drop" or (self.outliers == "auto" and not heavy_tailed)

    def objective(self, schema: Schema) -> Regression:
        return Regression.learn(schema.target, self.criterion, Exposure(schema.roles.exposure))


def _one_column(name: str, values: Array) -> Piece:
    return Piece.of_frame(pa.table({name: as_column(values, name)}))


def _has_several_labels(y: Any) -> bool:
    """Return whether y is a matrix, or has lists or sets for its cells."""
    if sparse.issparse(y):
        return bool(y.shape[1] > 1)
    cells = np.asarray(y, object if isinstance(y, list | tuple) else None)
    if cells.ndim != 1 or cells.dtype != object:
        return cells.ndim == 2 and cells.shape[1] > 1
    if len({len(cell) for cell in cells if isinstance(cell, tuple)}) > 1:
        return True  # Tuples of one length may be labels, as pairs of a make and a model are.
    return any(
        issubclass(kind, list | set | frozenset | np.ndarray) for kind in {*map(type, cells)}
    )


def _plain_labels(name: str, y: Any) -> Any:
    """Objects that are not all whole numbers or all booleans, such as intervals, become text."""
    if (labels := np.asarray(y)).dtype.kind != "O" or labels.ndim != 1:
        return y
    if set(map(type, labels)) == {str}:
        return labels
    column = as_column(labels, name)
    if column.null_count:
        raise InputError(
            f"Input {name} contains NaN or no label at position "
            f"{column.is_null().to_numpy().argmax()}."
        )
    if column.type in (pa.int64(), pa.bool_(), pa.float64()):
        return np.asarray(column.to_numpy())
    return np.array([*map(str, labels)], object)
