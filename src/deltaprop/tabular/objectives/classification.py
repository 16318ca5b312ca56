"""The objective of classification."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, final

import msgspec
import numpy as np
from scipy import special

from deltaprop import checks
from deltaprop.arguments import argument
from deltaprop.arrays import Array
from deltaprop.columns.category import Category
from deltaprop.columns.grammar import spelled
from deltaprop.engines.interface import Samples
from deltaprop.errors import InputError
from deltaprop.labels import class_numbers, classes_of, label_array, weight_of_each_class
from deltaprop.maths.losses import Loss
from deltaprop.modelfile.values import Labels
from deltaprop.tabular.data.target_statistics import MAX_CLASSES, TargetValues
from deltaprop.tabular.objectives.objective import Metric, Objective, Outcomes, Predictions
from deltaprop.text import one_form, quoted, usual_spellings

if TYPE_CHECKING:
    from deltaprop.onnx.graph import Graph

MIN_PROBABILITY = 1e-7
"""A loss counts no probability as lower than this, which is the precision of float32."""
TEMPERATURE_PRIOR_ROWS = 15
"""The temperature is drawn towards 1 as if by so many rows, so that a few cannot move it far."""
RARE_CLASS_SHARE = 0.25
"""A class with less of the rows is taken to be the one of interest, even if it comes first."""
MAX_ENCODED_CLASSES = 256
"""Target encodings follow only the commonest classes, which bounds their memory."""


@final
class Classification(Objective, frozen=True, tag="classification"):
    """The targets are the indices of the labels among the classes, and the outputs softmaxes."""

    classes: Labels
    shares: Array
    """This is each class's share of the training rows' weight, without the class weights."""
    temperature: Annotated[float, msgspec.Meta(ge=0.01, le=100)] = 1.0
    """A temperature above 1 makes the probabilities less sure, and keeps their order."""
    class_weights: Array | None = None
    threshold: Annotated[float, msgspec.Meta(gt=0, lt=1)] | None = None
    """With two classes, the positive one is predicted from this probability on."""
    positive_index: Literal[0, 1] | None = None
    """This is the class that `pos_label` names, or else 1 or True. Without it, one is guessed."""

    output: ClassVar[str] = "softmax"
    loss: ClassVar[Loss] = Loss("cross_entropy")
    peak_rate: ClassVar[float] = 0.03
    metrics: ClassVar[tuple[Metric, Metric]] = (
        Metric("accuracy", "accuracy", "the majority class", "{:.1%}".format),
        Metric("log_loss", "log loss", "the classes' shares"),
    )
    loss_name: ClassVar[str] = "log_loss"
    row_loss_name: ClassVar[str] = "log loss"

    def __post_init__(self) -> None:
        by_class = (each for each in (self.shares, self.class_weights) if each is not None)
        if any(each.shape != self.labels.shape for each in by_class):
            raise ValueError("the shares do not fit the classes")
        if (self.threshold, self.positive_index) != (None, None) and self.outputs != 2:
            raise ValueError("a threshold and a positive class need two classes")

    @classmethod
    def learn(
        cls, target: TargetValues, class_weight: object, from_cells: bool
    ) -> "Classification":
        if from_cells and target.labels.dtype.kind == "f":  # To scikit-learn, those are no labels.
            target = TargetValues.of(target.labels.astype(str).astype(object), target.totals)
        if target.labels.dtype.kind in "OU" and len(target.labels) <= MAX_CLASSES:
            usual = usual_spellings(dict(zip(target.labels.tolist(), target.totals, strict=True)))
            merged = np.array([*map(usual.get, target.labels.tolist())], target.labels.dtype)
            target = TargetValues.of(merged, target.totals)
        labels, totals, class_weights = target.labels, target.totals, None
        if np.count_nonzero(totals) < 2:
            raise InputError(
                f"The target has only one class, {labels.tolist()[totals.argmax()]!r}, so there "
                "is nothing to learn."
            )
        if len(labels) > MAX_CLASSES:
            raise InputError(
                f"The target has more than the limit of {MAX_CLASSES:,} classes. If it is a "
                "quantity, use regression. If it is an identifier, choose another target."
            )
        if class_weight is not None:
            class_weights = weight_of_each_class(class_weight, labels, totals)
            if not (totals * class_weights).any():
                raise InputError("class_weight gives every row a weight of 0.")
        return cls(Labels(labels), totals / totals.sum(), class_weights=class_weights)

    @property
    def labels(self) -> Array:
        return self.classes.array

    @property
    def outputs(self) -> int:
        return len(self.labels)

    @property
    def title(self) -> str:
        return f"Classification into {self.outputs:,} classes"

    @property
    def takes_numbers(self) -> bool:
        return self.labels.dtype.kind in "iuf"

    @property
    def weighs_rows(self) -> bool:
        return self.class_weights is not None

    def samples(self, rows: Array, y: Array, weights: Array | None = None) -> Samples:
        if y.dtype.kind in "iuf" and self.labels.dtype == object:  # See `learn`.
            y = y.astype(np.float64).astype(str).astype(object)
        y = self.spelled_alike(y)
        if unseen := set(classes_of(y).tolist()) - set(self.labels.tolist()):
            raise InputError(f"The label {min(unseen)!r} is not among the training data's classes.")
        indices = class_numbers("y", y, self.labels)
        if self.class_weights is not None:
            weights = self.class_weights[indices] * (1 if weights is None else weights)
        return Samples(rows, indices, weights)

    def row_losses(self, targets: Array, outputs: Array) -> Array:
        if targets.ndim == 2:  # A student's targets are probabilities.
            return np.asarray(-(targets * np.log(outputs.clip(min=MIN_PROBABILITY))).sum(axis=1))
        given = outputs[np.arange(len(targets)), targets].clip(min=MIN_PROBABILITY)
        return np.asarray(-np.log(given, dtype=np.float64))

    def calibrated(self, targets: Array, outputs: Array, weights: Array) -> Self:
        from scipy import optimize  # It is slow to import, and only training needs it.

        def loss(log_temperature: float) -> float:
            losses = self.row_losses(targets, _tempered(outputs, np.exp(log_temperature)))
            prior = TEMPERATURE_PRIOR_ROWS * log_temperature**2 / len(losses)
            return float(np.average(losses, weights=weights)) + prior

        best = optimize.minimize_scalar(loss, bounds=(-1, 1.5), options={"xatol": 0.005}).x
        return msgspec.structs.replace(self, temperature=float(np.exp(best)))

    def summary_lines(self) -> list[str]:
        if self.positive is None:
            return []
        label, lines = quoted(self.labels[self.positive]), []
        if self.positive_index is None:
            lines.append(
                f"The positive class is taken to be {label}. To choose the other class, give "
                f"{argument('pos_label')}."
            )
        if self.threshold is not None:
            lines.append(
                f"It predicts {label} if its probability is at least {self.threshold:.3g}."
            )
        return lines

    @property
    def positive(self) -> int | None:
        """The guess is the second class, unless the first is rare."""
        if self.positive_index is None and self.outputs == 2:
            return int(self.shares[0] >= RARE_CLASS_SHARE)
        return self.positive_index

    @property
    def decision_rule(self) -> tuple[Literal[0, 1], float | None] | None:
        return None if self.positive is None else (1 if self.positive else 0, self.threshold)

    @property
    def commonest(self) -> Array:
        return np.argsort(-self.shares, kind="stable")

    def deciding(self, threshold: float | str | None, pos_label: object) -> Self:
        """Return the objective with this positive class, and this threshold if it is a number."""
        check_threshold(threshold)
        for name, value in (("threshold", threshold), ("pos_label", pos_label)):
            if value is not None and self.outputs != 2:
                raise InputError(
                    f"{argument(name)} is for two classes, but there are {self.outputs:,}."
                )
        spellings = [spelled(each).lower() for each in self.labels.tolist()]
        default = 1 if spellings in (["0", "1"], ["false", "true"]) else None
        index = default if pos_label is None else self.index_of(pos_label)
        objective = msgspec.structs.replace(self, positive_index=index, threshold=None)
        if isinstance(threshold, str | None):
            return objective
        objective.require_positive("threshold")
        return msgspec.structs.replace(objective, threshold=float(threshold))

    def require_positive(self, parameter: str) -> int:
        """Return the positive class for a `parameter` that a guess could turn round."""
        if self.positive_index is None:
            either = " or ".join(argument("pos_label", str(label)) for label in self.labels)
            raise InputError(
                f"{argument(parameter)} applies to the positive class, so name it: {either}."
            )
        return self.positive_index

    @property
    def directions(self) -> tuple[int, ...]:
        return (-1, 1) if self.positive else (1, -1)

    @property
    def subject(self) -> str:
        return f"the probability of {quoted(self.labels[self.positive or 0])}"

    def spelled_alike(self, y: Any) -> Any:
        """Give each label its class's spelling, where the two differ only in Unicode form."""
        labels = np.asarray(y)
        if labels.ndim != 1 or not {labels.dtype.kind, self.labels.dtype.kind} <= {"O", "U"}:
            return y
        own = {one_form(label): label for label in self.labels.tolist()}
        unknown = set(labels.tolist()) - {*own.values()}
        others = {l: own[form] for l in unknown if (form := one_form(str(l))) in own}
        return np.array([others.get(l, l) for l in labels.tolist()], object) if others else y

    def index_of(self, label: object) -> int:
        if (index := int(self.actual_values(np.array([label], object))[0])) < 0:
            hint = checks.suggestion(label, [*map(str, self.labels)])
            raise InputError(f"The label {quoted(label)} is not among the classes.{hint}")
        return index

    def decisions(self, probabilities: Array) -> Array:
        if self.threshold is None or (positive := self.positive) is None:
            return np.asarray(probabilities.argmax(axis=1))
        return np.where(probabilities[:, positive] >= self.threshold, positive, 1 - positive)

    def explained_outputs(self, predictions: Array) -> Array:
        if self.positive is None:
            return self.decisions(predictions)
        return np.full(len(predictions), self.positive)

    def numeric_targets(self, targets: Array) -> Array:
        commonest = self.commonest[:MAX_ENCODED_CLASSES]
        return np.asarray(targets[:, None] == (commonest if self.outputs > 2 else [1]), np.float32)

    def explained(self, predictions: Array) -> Array:
        # 1 − p has lost its digits for the likeliest class, but the others' sum has not.
        likeliest = predictions.argmax(axis=1)[:, None] == np.arange(self.outputs)
        others = (predictions * ~likeliest).sum(axis=1, keepdims=True)
        rest = np.where(likeliest, others, 1 - predictions)
        return np.asarray(np.log(predictions.clip(min=1e-300)) - np.log(rest.clip(min=1e-300)))

    def explained_slope(self, z: Array, which: Array) -> Array:
        chosen = np.arange(self.outputs) == which[:, None]
        others = special.softmax(np.where(chosen, -np.inf, z / self.temperature), axis=1)
        return np.asarray((chosen - others) / self.temperature)

    def predictions(self, outputs: Array) -> Array:
        return _tempered(outputs, self.temperature)

    def prediction_slope(self, outputs: Array, which: Array) -> Array:
        p, chosen = self.predictions(outputs), np.arange(self.outputs) == which[:, None]
        by_log = p[chosen][:, None] * (chosen - p) / self.temperature
        return np.asarray(by_log / outputs.clip(min=1e-30))

    def export(self, graph: "Graph", outputs: str) -> str:
        logs = graph("Div", graph("Log", graph("Max", outputs, 1e-30)), self.temperature)
        return graph("Softmax", logs)

    def export_outputs(self, graph: "Graph", predictions: str) -> None:
        graph.classes(predictions, np.float64, self.labels, self.threshold, self.positive)

    def check_coverage(self, coverage: float, name: str) -> None:
        raise InputError(
            f"{argument(name)} is for regression. This model gives each class's probability."
        )

    def columns(self, predictions: Predictions) -> dict[str, Array]:
        labels = self.classes.values()
        names = [f"probability_{spelled(label)}" for label in labels]
        likeliest = label_array(labels)[self.decisions(predictions.values)]
        return {"prediction": likeliest, **dict(zip(names, predictions.values.T, strict=True))}

    def actual_values(self, y: Array) -> Array:
        """A label that training never saw gets the index −1."""
        if self.labels.dtype == np.float64 and y.dtype.kind in "iu":
            y = y.astype(np.float64)  # The model's own labels were rounded like this.
        levels, seen = tuple(map(spelled, self.labels.tolist())), classes_of(y)
        codes = Category("", "", levels, tables=1).codes([spelled(label) for label in seen])
        return np.asarray(codes[class_numbers("y", y, seen)] - 1)

    def with_baseline_of(self, samples: Samples) -> Self:
        totals = np.bincount(samples.targets, self._row_weights(samples), self.outputs)
        return msgspec.structs.replace(self, shares=totals / totals.sum())

    def errors(self, outcomes: Outcomes) -> tuple[Array, Array]:
        """The probabilities follow the class weights, so they are judged with those."""
        weights = np.ones(self.outputs) if self.class_weights is None else self.class_weights
        shares = self.shares * weights / (self.shares @ weights)
        terms = msgspec.structs.replace(self, shares=shares).score_terms(outcomes)
        return terms[:, 1] * weights[outcomes.actual], terms[:, 3] * weights[outcomes.actual]

    def outcomes(self, samples: Samples, predictions: Array) -> Outcomes:
        """Scores and thresholds are for the rows as they come, without the class weights."""
        return Outcomes(samples.targets, predictions, self._row_weights(samples))

    def _row_weights(self, samples: Samples) -> Array:
        if self.class_weights is None:
            return samples.row_weights
        return np.asarray(
            samples.row_weights / self.class_weights[samples.targets].clip(min=1e-300)
        )

    def mismatch(self, targets: Array, others: Array) -> float:
        return float(np.mean(targets != others))

    def count_unseen_labels(self, actual: Array) -> int:
        return int((actual < 0).sum())

    def score_terms(self, outcomes: Outcomes) -> Array:
        actual, predicted = outcomes[:2]
        given = predicted[np.arange(len(actual)), actual], self.shares[actual]
        # A label at the index −1 was given no probability.
        ours, trivial = (-np.log((p * (actual >= 0)).clip(min=MIN_PROBABILITY)) for p in given)
        right = self.decisions(predicted) == actual, self.shares.argmax() == actual
        return np.column_stack([right[0], ours, right[1], trivial])

    def scores(self, means: Array) -> list[float]:
        return [float(mean) for mean in means]


def check_threshold(threshold: object) -> None:
    if isinstance(threshold, str):
        checks.choice("threshold", threshold, ("f1", "balanced_accuracy"))
    elif threshold is not None:
        checks.number("threshold", threshold, "(0, 1)")


def _tempered(probabilities: Array, temperature: float) -> Array:
    logs = np.log(probabilities.clip(min=1e-30), dtype=np.float64)
    return np.asarray(special.softmax(logs / temperature, axis=1))
