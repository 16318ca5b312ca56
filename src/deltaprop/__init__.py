"""Fully connected feed-forward networks: readable, fast on a CPU, and accurate on raw tables.

The names in `__all__`, `deltaprop.plot` and the command are public. All else is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from deltaprop.callbacks import Progress
    from deltaprop.errors import DivergenceError, EngineWarning, ModelFileError, ScaleWarning
    from deltaprop.estimators.mlp_classifier import MLPClassifier
    from deltaprop.estimators.mlp_regressor import MLPRegressor
    from deltaprop.estimators.tabular_classifier import TabularClassifier
    from deltaprop.estimators.tabular_regressor import TabularRegressor
    from deltaprop.loading import load
    from deltaprop.maths.activations import Activation
    from deltaprop.network import Network
    from deltaprop.trace import BackwardTrace, Trace
    from deltaprop.training.history import History

__version__ = "0.1.0"

__all__ = [
    "Activation",
    "BackwardTrace",
    "DivergenceError",
    "EngineWarning",
    "History",
    "MLPClassifier",
    "MLPRegressor",
    "ModelFileError",
    "Network",
    "Progress",
    "ScaleWarning",
    "TabularClassifier",
    "TabularRegressor",
    "Trace",
    "load",
]

# Loaded on first use: scikit-learn alone takes a second to import.
_HOMES = {
    "Activation": "maths.activations",
    "BackwardTrace": "trace",
    "DivergenceError": "errors",
    "EngineWarning": "errors",
    "History": "training.history",
    "MLPClassifier": "estimators.mlp_classifier",
    "MLPRegressor": "estimators.mlp_regressor",
    "ModelFileError": "errors",
    "Network": "network",
    "Progress": "callbacks",
    "ScaleWarning": "errors",
    "TabularClassifier": "estimators.tabular_classifier",
    "TabularRegressor": "estimators.tabular_regressor",
    "Trace": "trace",
    "load": "loading",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "plot":
            return import_module("deltaprop.plot")
        if name not in _HOMES:
            raise AttributeError(f"module 'deltaprop' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"deltaprop.{_HOMES[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
