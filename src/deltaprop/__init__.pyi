from . import plot as plot
from .errors import DataWarning as DataWarning
from .errors import DivergenceError as DivergenceError
from .errors import EngineWarning as EngineWarning
from .errors import ModelFileError as ModelFileError
from .errors import ScaleWarning as ScaleWarning
from .loading import load as load
from .maths.activations import Activation as Activation
from .mlp.classifier import MLPClassifier as MLPClassifier
from .mlp.regressor import MLPRegressor as MLPRegressor
from .network.network import Network as Network
from .network.own_loss import Loss as Loss
from .network.trace import BackwardTrace as BackwardTrace
from .network.trace import Trace as Trace
from .tabular.classifier import TabularClassifier as TabularClassifier
from .tabular.regressor import TabularRegressor as TabularRegressor
from .tabular.report.report import Report as Report
from .training.callbacks import Progress as Progress
from .training.history import History as History

__version__: str
