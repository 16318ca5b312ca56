"""A Tabular model's file. The command uses it without the estimators, which are slow to import."""

from typing import Any

import msgspec
import numpy as np

from deltaprop.atomic import PathLike
from deltaprop.columns.context import Conventions
from deltaprop.engines import check_choice
from deltaprop.errors import InputError
from deltaprop.modelfile.envelope import Contents
from deltaprop.modelfile.values import Values
from deltaprop.readers.options import Origin
from deltaprop.tabular.model.table_model import TableModel

ESTIMATORS = {"classification": "TabularClassifier", "regression": "TabularRegressor"}


class StoredTable(msgspec.Struct):
    model: TableModel
    settings: Values
    """These are the estimator's parameters."""
    named: bool
    """This says whether the columns had names, or only positions."""
    origin: Origin

    @classmethod
    def of(
        cls, model: TableModel, parameters: dict[str, Any], named: bool, origin: Origin
    ) -> "StoredTable":
        # A list of splits would be as long as the training data.
        cv = parameters["cv"] if np.isscalar(parameters["cv"]) else None
        return cls(model, Values(parameters | {"cv": cv}), named, origin)

    @classmethod
    def read(cls, contents: Contents) -> "StoredTable":
        stored = contents.decoded(cls)
        if stored.kind != contents.kind:
            raise InputError("the target does not fit the kind of model")
        check_choice(stored.engine, None)
        stored.conventions()
        return stored

    def write(self, path: PathLike) -> None:
        Contents.of(self.kind, self).write(path)

    @property
    def kind(self) -> str:
        return ESTIMATORS[self.model.objective.task]

    @property
    def engine(self) -> str:
        return str(self.settings.named.get("engine", "auto"))

    def deciding(self, changes: dict[str, Any]) -> "StoredTable":
        """Return the model with another `threshold` or `pos_label`, or both."""
        settings = self.settings.named | changes
        model = self.model.deciding(settings.get("threshold"), settings.get("pos_label"))
        return msgspec.structs.replace(self, model=model, settings=Values(settings))

    def conventions(self) -> Conventions:
        return Conventions.checked(*map(self.settings.named.get, ("decimal", "dates", "missing")))
