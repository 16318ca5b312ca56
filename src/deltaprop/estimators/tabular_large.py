"""How the Tabular estimators fit data that is not in memory: files, and Dask DataFrames."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.base import clone, is_classifier
from sklearn.utils import check_random_state

import deltaprop
from deltaprop.arrays import Array
from deltaprop.errors import warn
from deltaprop.estimators.tabular_model import FittedTabular
from deltaprop.files.atomic import PathLike
from deltaprop.files.datasets import TrainingFile
from deltaprop.files.reading import Options, Reading
from deltaprop.large import frames
from deltaprop.large.checkpoint import Checkpoint
from deltaprop.large.cluster import train_on_cluster
from deltaprop.large.order import Order, Progress
from deltaprop.large.overview import Overview, TargetCensus
from deltaprop.large.stream import train_streamed
from deltaprop.tabular.assembly import HeldOut
from deltaprop.tabular.encoder import Encoder
from deltaprop.tabular.ensemble import workers_for
from deltaprop.tabular.plans import plan_for_large
from deltaprop.tabular.table import as_table
from deltaprop.tabular.target import Target


def overview_of(pieces: Iterable[tuple[pa.Table, Array]], categorical: frozenset[str]) -> Overview:
    overview = Overview()
    for table, y in pieces:
        overview.merge(Overview.of(table, y, categorical))
    return overview


class LargeTabular(FittedTabular, ABC):
    @abstractmethod
    def _read_target(self, name: str, y: Any) -> Array:
        """Checked, as labels or as a (rows, outputs) array."""

    @abstractmethod
    def _target_from(self, census: TargetCensus) -> Target: ...

    def fit_stream(
        self,
        path: PathLike,
        target: str | int,
        *,
        drop: Iterable[str] = (),
        checkpoint: PathLike | None = None,
        **reading: Any,
    ) -> Self:
        """Fit a file or a folder of files, of any length, in bounded memory.

        Rows with no `target` are left out. Positions count all the file's columns. With a
        `checkpoint` folder, a fit that was killed goes on to the same model. `reading` takes the
        command's flags for files: `encoding`, `delimiter`, `header`, `skip`, `sheet`, `decimal`,
        `dates`, `missing` and `skip_bad_rows`.
        """
        deadline = self._deadline()
        self._own_recipe()
        data = TrainingFile(
            path,
            target,
            Options(**reading),
            [drop] if isinstance(drop, str) else list(drop),
            self._listed_categorical(),
            labelled=is_classifier(self),
        )
        for caution in data.survey.cautions:
            warn(caution)
        saved = self._checkpoint(data, checkpoint)
        self._fit_file(
            data, overview_of(data.pieces(), data.categorical), saved, deadline, self._reporter()
        )
        return self

    def _checkpoint(self, data: TrainingFile, folder: PathLike | None) -> Checkpoint | None:
        if folder is None:
            return None
        if self.time_limit is not None:
            raise ValueError(
                "A fit with a time limit cannot be repeated exactly, so it cannot have "
                "a checkpoint."
            )
        settings = (
            self.get_params()
            | asdict(data.source.options)
            | {"target": data.target, "drop": sorted(data.dropped)}
        )
        settings |= {
            "categorical": sorted(data.categorical),
            "task": type(self).__name__,
            "release": deltaprop.__version__,
        }
        if isinstance(self.random_state, np.random.RandomState):
            settings["random_state"] = None
        identity = {
            name: repr(value)
            for name, value in settings.items()
            if name not in ("n_jobs", "verbose")
        }
        return Checkpoint(folder, {"data": data.fingerprint(), **identity})

    def _fit_file(
        self,
        data: TrainingFile,
        overview: Overview,
        checkpoint: Checkpoint | None,
        deadline: float,
        progress: Progress,
    ) -> HeldOut:
        order = self._order(overview, deadline, checkpoint.seed if checkpoint else None)
        model, held_out = train_streamed(
            order, data.pieces(), checkpoint, workers_for(self.n_jobs), progress
        )
        self._adopt(model, True, data.reading)
        return held_out

    def _fit_dask(self, X: Any, y: Any) -> None:
        """With no cluster, the partitions are streamed through this process."""
        from dask.delayed import delayed

        deadline = self._deadline()
        self._own_recipe()
        labels, partitions = frames.partitions_with_target(X, y)
        named = set(labels) != set(range(len(labels)))
        categorical = self._categorical([str(label) if named else f"x{label}" for label in labels])
        read = delayed(clone(self)._read_partition)
        pieces = [read(number, *pair) for number, pair in enumerate(partitions)]
        if client := frames.current_client():
            overview, lengths = Overview(), []
            futures = client.compute(
                [delayed(overview_of)([piece], categorical) for piece in pieces]
            )
            while futures:  # One at a time, and in order, so that the result is always the same.
                overview.merge(part := futures.pop(0).result())
                lengths.append(part.target.rows)
            pieces, lengths = (
                [p for p, n in zip(pieces, lengths, strict=True) if n],
                [n for n in lengths if n],
            )
            lanes = self.n_jobs if self.n_jobs and self.n_jobs > 0 else None
            model, _ = train_on_cluster(
                self._order(overview, deadline), client, pieces, lengths, lanes, self._reporter()
            )
        else:
            order = self._order(
                overview_of((piece.compute() for piece in pieces), categorical), deadline
            )
            filled = (pair for piece in pieces if len((pair := piece.compute())[1]))
            model, _ = train_streamed(
                order, filled, None, workers_for(self.n_jobs), self._reporter()
            )
        self._adopt(model, named, Reading(y if isinstance(y, str) else None))

    def _read_partition(self, number: int, X: Any, y: Any) -> tuple[pa.Table, Array]:
        table, name = as_table(X)[0], f"y (partition {number})"
        if not X.index.equals(y.index):
            raise ValueError(f"The rows of {name} are not those of X, in the same order.")
        return table, self._read_target(name, y) if len(y) else np.empty(0, object)

    def _order(self, overview: Overview, deadline: float, seed: int | None = None) -> Order:
        rows = overview.target.rows
        if rows < 2:
            raise ValueError(f"At least 2 rows with a target are needed, but there are {rows}.")
        if self.cv is not None:
            raise ValueError(
                "Data that is not in memory is judged on a held-out sample, so cv must be None."
            )
        recipe, members = plan_for_large(self.effort, self._own_recipe(), self.n_members)
        if seed is None:
            seed = int(check_random_state(self.random_state).randint(2**32, dtype=np.uint32))
        return Order(
            Encoder.from_census(overview.columns),
            self._target_from(overview.target),
            rows,
            recipe,
            members,
            seed,
            self.engine,
            deadline,
        )
