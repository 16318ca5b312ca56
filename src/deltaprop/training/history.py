"""What a fit records."""

from dataclasses import dataclass, field
from typing import final

from deltaprop.text import for_console


@final
@dataclass
class History:
    """The losses of a fit, as `Network.fit` returns them. Its length is the number of epochs.

    Attributes
    ----------
    loss : list of float
        For each epoch, the mean of its batches' losses. Each was taken before the batch's update.
    validation_loss, validation_score : list of float
        The loss and the score of a validation set after each epoch. Without one, they are empty.
    """

    loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    validation_score: list[float] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.loss)

    def __repr__(self) -> str:
        change = f", loss {self.loss[0]:.4g} → {self.loss[-1]:.4g}" if self.loss else ""
        return for_console(f"<History of {len(self)} epochs{change}>")
