"""The interface that classification and regression share."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

import msgspec
import numpy as np

from deltaprop.arrays import Array
from deltaprop.engines.interface import Samples
from deltaprop.maths.losses import Loss
from deltaprop.tabular.data.exposure import Exposure
from deltaprop.tabular.objectives.units import TargetUnits

if TYPE_CHECKING:
    from deltaprop.onnx.graph import Graph


class Metric(NamedTuple):
    key: str
    title: str
    baseline: str
    """This names the trivial answer that the metric is set beside."""
    format: Callable[[float], str] = lambda value: f"{round(value, 3) + 0:.3f}"


class Outcomes(NamedTuple):
    """Actual values beside their predictions, ready to be scored. No model keeps these."""

    actual: Array
    predicted: Array
    weights: Array
    exposure: Array | float = 1.0
    """Both values are already multiplied by the exposure, but the baseline is not."""

    def as_rates(self) -> "Outcomes":
        return Outcomes(self.actual / self.exposure, self.predicted / self.exposure, self.weights)


class Predictions(NamedTuple):
    values: Array
    """These are probabilities, or quantities in their own units."""
    limits: Array | None = None
    """If intervals were asked for, these have the shape (rows, outputs, 2)."""
    exposure: Array | float = 1.0


class Objective(msgspec.Struct, frozen=True, eq=False, dict=True, kw_only=True, tag_field="task"):
    """The networks learn *targets* and give *outputs*. Users have y and get *predictions*.

    Predictions are scored against *actual* values: class indices, or quantities in their units.
    """

    exposure: Exposure = Exposure()

    @property
    @abstractmethod
    def output(self) -> str:
        """This names the activation of the networks' last layer."""

    @property
    @abstractmethod
    def loss(self) -> Loss: ...

    @property
    @abstractmethod
    def loss_name(self) -> str: ...

    @property
    @abstractmethod
    def peak_rate(self) -> float: ...

    @property
    @abstractmethod
    def metrics(self) -> tuple[Metric, Metric]:
        """These are the score and the loss that are reported."""

    @property
    @abstractmethod
    def row_loss_name(self) -> str: ...

    @property
    def task(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    @abstractmethod
    def title(self) -> str: ...

    @property
    @abstractmethod
    def outputs(self) -> int: ...

    @property
    def labels(self) -> Array | None:
        """Only a classification has labels."""
        return None

    @property
    def units(self) -> TargetUnits | None:
        """Only a regression has units, and so intervals and trends."""
        return None

    @property
    def takes_numbers(self) -> bool:
        """This is false if y is text."""
        return True

    @property
    def weighs_rows(self) -> bool:
        return self.exposure.column is not None

    @property
    def directions(self) -> tuple[int, ...]:
        """These say which way each output moves as an increasing column rises."""
        return (1,) * self.outputs

    @property
    def subject(self) -> str:
        """This names, for a sentence, what monotone constraints apply to."""
        return "the prediction"

    def summary_lines(self) -> list[str]:
        return []

    # Training.

    def fitted_to(self, rows: Array, y: Array, weights: Array | None) -> Self:
        """Return the objective with what only the encoded training rows can tell it."""
        return self

    @abstractmethod
    def samples(self, rows: Array, y: Array, weights: Array | None = None) -> Samples: ...

    @abstractmethod
    def row_losses(self, targets: Array, outputs: Array) -> Array: ...

    @abstractmethod
    def numeric_targets(self, targets: Array) -> Array:
        """Return the columns of numbers that target encodings are means of."""

    @property
    def engine_loss_scale(self) -> float:
        """This factor turns the engine's loss into the mean of `row_losses`."""
        return 1.0

    @abstractmethod
    def calibrated(self, targets: Array, outputs: Array, weights: Array) -> Self:
        """Return the objective whose predictions suit these held-out outputs best."""

    def with_wider_range(self) -> Self:
        """Return the objective whose predictions may go somewhat beyond the training targets."""
        return self

    def for_student(self) -> Self:
        """Return the objective for a network whose targets are the outputs of other networks."""
        return self

    # Prediction.

    @abstractmethod
    def predictions(self, outputs: Array) -> Array:
        """Turn the members' mean output into probabilities or quantities, before any exposure."""

    @abstractmethod
    def prediction_slope(self, outputs: Array, which: Array) -> Array:
        """Return the slope of each row's prediction `which` in the members' mean outputs."""

    @abstractmethod
    def export(self, graph: "Graph", outputs: str) -> str:
        """Build `predictions` in ONNX."""

    @abstractmethod
    def export_outputs(self, graph: "Graph", predictions: str) -> None: ...

    @abstractmethod
    def check_coverage(self, coverage: float, name: str) -> None:
        """Refuse a coverage that cannot be given. `name` is that of the user's argument."""

    @abstractmethod
    def columns(self, predictions: Predictions) -> dict[str, Array]:
        """Return the columns of a file of predictions."""

    def decisions(self, predictions: Array) -> Array:
        """Return the output that stands for each row: its predicted class, or else the first."""
        return np.zeros(len(predictions), int)

    def explained_outputs(self, predictions: Array) -> Array:
        """Return the output to explain for each row. With two classes, it is the positive one."""
        return self.decisions(predictions)

    @abstractmethod
    def explained(self, predictions: Array) -> Array:
        """Return what explanations add up to: quantities, or log-odds."""

    @abstractmethod
    def explained_slope(self, z: Array, which: Array) -> Array:
        """Return the slope of `explained` in a network's last z, for each row's output `which`."""

    # Scoring.

    @property
    def positive(self) -> int | None:
        """With two classes, this is the index of the one that a threshold and scores are for."""
        return None

    @property
    def decision_rule(self) -> tuple[Literal[0, 1], float | None] | None:
        """With two classes, these are the positive one and any threshold."""
        return None

    @property
    def commonest(self) -> Array:
        """These are the outputs, with those of the commonest classes first."""
        return np.arange(self.outputs)

    @abstractmethod
    def outcomes(self, samples: Samples, predictions: Array) -> Outcomes: ...

    @abstractmethod
    def actual_values(self, y: Array) -> Array:
        """Turn the targets of a file into actual values."""

    @abstractmethod
    def with_baseline_of(self, samples: Samples) -> Self:
        """Return an objective for scoring, whose trivial answer is that of these rows."""

    @abstractmethod
    def errors(self, outcomes: Outcomes) -> tuple[Array, Array]:
        """Return each row's loss, and the baseline's."""

    @abstractmethod
    def mismatch(self, targets: Array, others: Array) -> float:
        """Return how much the targets of some pairs of rows differ, on average."""

    def count_unseen_labels(self, actual: Array) -> int:
        return 0

    @abstractmethod
    def score_terms(self, outcomes: Outcomes) -> Array:
        """Return terms for each row, whose weighted means give `scores`."""

    @abstractmethod
    def scores(self, means: Array) -> list[float]:
        """Return the two `metrics`, and then the baseline's."""

    def scores_by_output(self, means: Array) -> list[list[float]]:
        """Return the `scores` of each output alone, if there are several quantities."""
        return []
