"""deltaprop's own errors and warnings."""

import inspect
import warnings
from pathlib import Path


class InputError(ValueError):
    """Something that the user gave cannot be used. The command shows these with no traceback."""


class InvalidParameterError(InputError, TypeError):
    """A setting of the wrong type or value. It is both kinds of error, as in scikit-learn."""


class DivergenceError(InputError):
    """Training diverged: the loss or the weights stopped being finite.

    It is also raised if a layer of a `Network` dies at the default rate. The model keeps its last
    finite epoch. Lower the rate, or standardise the data. This is a `ValueError`.
    """


class ModelFileError(InputError):
    """A file is truncated or altered, is no model file, or is from a newer release.

    `load` raises it. This is a `ValueError`.
    """


class DataWarning(UserWarning):
    """Something in the data may have been misread, or may make a poor model."""


class ScaleWarning(DataWarning):
    """An MLP was given a column or a target in units that it learns badly.

    The message names the column and the cure. This is a `DataWarning`.
    """


class EngineWarning(UserWarning):
    """The native engine is missing, so training uses the slower NumPy one. It is said once."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn from the first frame outside deltaprop, so that the user sees their own line."""
    package = str(Path(__file__).parent)
    frame, level = inspect.currentframe(), 1
    while frame is not None and (
        frame.f_code.co_filename.startswith(package)
        or frame.f_globals.get("__name__", "").startswith(("sklearn.callback", "contextlib"))
    ):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
