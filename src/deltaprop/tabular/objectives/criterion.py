"""The losses of regression, named as in scikit-learn."""

from typing import Any, Literal, final, get_args

import msgspec
import numpy as np

from deltaprop import checks
from deltaprop.arguments import argument
from deltaprop.arrays import Array
from deltaprop.errors import InputError
from deltaprop.maths.losses import Loss, half_deviance
from deltaprop.tabular.objectives.objective import Metric

Name = Literal["squared_error", "absolute_error", "quantile", "poisson", "gamma", "tweedie"]


def _amount(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= value < 1e12 else f"{value:.4g}"


@final
class Criterion(msgspec.Struct, frozen=True):
    name: Name = "squared_error"
    quantile: float | None = None
    """This is the quantile that is predicted, or None for the mean."""
    power: float = 0.0
    """The errors' variance is taken to grow as the mean to this power."""

    def __post_init__(self) -> None:
        if (self.quantile is None) == (self.name in ("absolute_error", "quantile")):
            raise ValueError("the quantile does not fit the loss")
        if (self.power >= 1) != (self.name in ("poisson", "gamma", "tweedie")):
            raise ValueError("the power does not fit the loss")

    @classmethod
    def checked(cls, name: Any, quantile: Any, power: Any) -> "Criterion":
        checks.choice("loss", name, get_args(Name))
        owners = (("quantile", quantile, "quantile"), ("power", power, "tweedie"))
        for other, given, owner in owners:
            if given is not None and name != owner:
                raise InputError(f"{argument(other)} is for {argument('loss', owner)}.")
        if name == "quantile" and quantile is None:
            raise InputError(f"{argument('loss', name)} needs {argument('quantile')}, such as 0.9.")
        if name in ("absolute_error", "quantile"):
            quantile = 0.5 if quantile is None else quantile
            return cls(name, checks.number("quantile", quantile, "(0, 1)"))
        if name == "tweedie":
            power = 1.5 if power is None else power
            return cls(name, power=checks.number("power", power, "[1, 3]"))
        return cls(name, power={"poisson": 1.0, "gamma": 2.0}.get(name, 0.0))

    @property
    def for_amounts(self) -> bool:
        """For amounts the networks predict a logarithm, and no row is an outlier."""
        return self.power > 0

    @property
    def engine_loss(self) -> Loss:
        if self.for_amounts:
            return Loss("poisson") if self.power == 1 else Loss("tweedie", self.power)
        return Loss(self.name, self.quantile or 0.0)

    @property
    def metrics(self) -> tuple[Metric, Metric]:
        if self.name == "squared_error":
            return Metric("r2", "R²", "the mean"), Metric("rmse", "RMSE", "the mean", _amount)
        key, title, baseline = {
            "absolute_error": ("mae", "MAE", "the median"),
            "quantile": ("pinball_loss", "pinball", f"the {self.quantile} quantile"),
        }.get(self.name, ("deviance", "deviance", "the mean"))
        return Metric("d2", "D²", baseline), Metric(key, title, baseline, _amount)

    def losses(self, actual: Array, predicted: Array) -> Array:
        """Return the loss of each value."""
        actual, predicted = np.asarray(actual, np.float64), np.asarray(predicted, np.float64)
        if self.for_amounts:
            return 2 * half_deviance(actual, np.log(predicted.clip(min=1e-30)), self.power)
        errors = predicted - actual
        if self.name == "quantile" and self.quantile:
            return np.asarray(errors * np.where(errors > 0, 1 - self.quantile, -self.quantile))
        return np.asarray(errors**2 if self.name == "squared_error" else np.abs(errors))

    def check_targets(self, least: float) -> None:
        if self.for_amounts and (least < 0 or (least == 0 and self.power >= 2)):
            need = "above 0" if self.power >= 2 else "of 0 or more"
            cure = f" For amounts among zeros, use {argument('loss', 'tweedie')}." * (least == 0)
            raise InputError(
                f"{argument('loss', self.name)} needs targets {need}, but one is {least:g}.{cure}"
            )
