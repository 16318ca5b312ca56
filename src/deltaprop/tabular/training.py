"""What a fit needs from its way of training, whether or not the rows are in memory."""

from abc import ABC, abstractmethod

from deltaprop.arrays import Array
from deltaprop.tabular.features.folds import Splits
from deltaprop.tabular.features.table import EncodedTable
from deltaprop.tabular.members.ensemble import Trained
from deltaprop.tabular.members.held_out import HeldOut
from deltaprop.tabular.members.hyperparameters import Hyperparameters
from deltaprop.tabular.members.runner import Runner
from deltaprop.tabular.model.table_model import TableModel


class Training(ABC):
    """Making one chooses the folds. Nothing is trained until `train` is called."""

    table: EncodedTable
    """This holds all the rows, or a sample of them if they are not in memory."""
    splits: Splits
    """Target encodings are cross-fitted on these splits of the table, if it is large enough."""
    seed: int
    hyperparameters: Hyperparameters
    """These are the settings of the first network, which the backtest uses too."""
    notes: list[str]
    """These sentences go into the model's summary."""
    networks: int = 0
    """The runner will be asked for so many networks."""
    allows_means: bool = True
    """This says whether categories may get target encodings."""
    has_own_folds: bool = False
    """This is true if the user chose the held-out rows, by groups, `cv` or a validation set."""

    @abstractmethod
    def train(self, runner: Runner) -> Trained:
        """The runner's table has the same rows as `table`, with the features that were chosen."""

    def places(self, held_out: HeldOut) -> Array | None:
        """Return where the held-out rows are in the training data, or in the validation set."""
        return None

    def out_of_fold(
        self, runner: Runner, trained: Trained, held_out: HeldOut, model: TableModel
    ) -> Array | None:
        """Return a prediction for each row, from networks that did not train on it."""
        return None
