"""Pictures of networks and of their learning, on matplotlib.

Each function draws on `ax`, or on a new figure, and returns the axes. A model is a `Network` or a
fitted MLP estimator, or for `effects` and `explanation` a Tabular one.
"""

from deltaprop.plot.curves import activations, learning_curves
from deltaprop.plot.diagram import network
from deltaprop.plot.images import weights
from deltaprop.plot.layers import features, gradients
from deltaprop.plot.live import LiveFit
from deltaprop.plot.reasons import effects, explanation
from deltaprop.plot.regions import boundary

__all__ = [
    "LiveFit",
    "activations",
    "boundary",
    "effects",
    "explanation",
    "features",
    "gradients",
    "learning_curves",
    "network",
    "weights",
]
