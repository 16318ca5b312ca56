"""`deltaprop.load`."""

from typing import Any

import deltaprop
from deltaprop.files import container
from deltaprop.files.atomic import PathLike

KINDS = ("Network", "MLPClassifier", "MLPRegressor", "TabularClassifier", "TabularRegressor")


def load(path: PathLike) -> Any:
    """The network or estimator whose `save` wrote this file. Loading runs no code from the file.

    A truncated, altered, foreign or newer file raises `ModelFileError`.
    """
    with container.opened(path) as (kind, body, tensors):
        if kind not in KINDS:
            raise ValueError(f"it holds a {kind}, not a model")
        return getattr(deltaprop, kind)._restored(body, tensors)
