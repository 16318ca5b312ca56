"""`deltaprop.load`."""

from typing import Any

import deltaprop
from deltaprop.atomic import PathLike
from deltaprop.errors import InputError
from deltaprop.modelfile import envelope

KINDS = ("Network", "MLPClassifier", "MLPRegressor", "TabularClassifier", "TabularRegressor")


def load(path: PathLike) -> Any:
    """Open a model file. Loading runs no code from the file.

    Parameters
    ----------
    path : str or path-like
        A file that a model's ``save`` method or the command ``deltaprop train`` wrote.

    Returns
    -------
    Network or estimator
        The model, of the class that saved it.

    Raises
    ------
    ModelFileError
        If the file is truncated or altered, is no model file, or is from a newer release.
    """
    with envelope.opened(path) as contents:
        if contents.kind not in KINDS:
            raise InputError(f"it holds a {contents.kind}, not a model")
        return getattr(deltaprop, contents.kind)._restored(contents)
