"""A file or a folder as training data."""

import hashlib
from collections.abc import Iterator
from dataclasses import asdict
from itertools import groupby
from typing import Any, final

import numpy as np
import pyarrow as pa

from deltaprop.arguments import argument
from deltaprop.atomic import PathLike
from deltaprop.columns.category import Category
from deltaprop.columns.context import Conventions
from deltaprop.columns.grammar import DECIMALS
from deltaprop.columns.piece import Piece
from deltaprop.errors import InputError
from deltaprop.memory import free_bytes
from deltaprop.readers.options import Options, Origin
from deltaprop.readers.source import Source
from deltaprop.tabular.data.roles import RoleArguments, Roles
from deltaprop.tabular.data.sample import MAX_SAMPLE_GROWTH
from deltaprop.tabular.data.source import TrainingData, TrainingPiece
from deltaprop.tabular.settings import listed
from deltaprop.text import quoted

MEMORY_PER_BYTE = 5
"""A fit in memory holds the table, its encoding, the held-out rows and some working space."""


@final
class TrainingFile(TrainingData):
    """`has_labels` says that the target is already known to hold classes."""

    def __init__(
        self,
        path: PathLike,
        given: RoleArguments,
        options: Options,
        conventions: Conventions,
        has_labels: bool = False,
        in_memory: bool = False,
    ) -> None:
        mentioned = [[given.target], given.drop, given.categorical, given.text, given.kinds]
        mentioned += [given.increasing, given.decreasing]
        wanted = frozenset(str(name).strip() for each in mentioned for name in listed(each))
        self.source = source = Source(path, options, Origin(), wanted)
        self.roles = roles = Roles.resolve(given, source)
        self.target, source.wanted = str(roles.target), set(roles.needed)
        if self.target in source.repeated_names:
            raise InputError(f"{source.name} has more than one column named {quoted(self.target)}.")
        if not roles.features:
            raise InputError(
                f"{source.name} has no column besides the target. If its columns were not "
                f"separated correctly, give {argument('delimiter')}."
            )
        # Labels keep their spelling: times do, and so does whatever Parquet stores as text.
        stored = source.common_type(self.target) if has_labels and source.is_typed else None
        if roles.kinds.get(self.target) is Category or stored == pa.string():
            self.target_forms = ()
        elif has_labels:
            self.target_forms = DECIMALS
        self.conventions, self.delimiter = conventions, source.delimiter
        self.origin = Origin(
            self.target,
            names=tuple(source.names),
            header=source.has_header,
            encoding=options.encoding,
            sheet=options.sheet,
        )
        if in_memory:
            self.loaded = [*map(self._training_piece, self._load())]
        else:
            self.sample_share = MAX_SAMPLE_GROWTH

    def pieces(self) -> Iterator[TrainingPiece]:
        piece = None
        for piece in self.loaded or map(self._training_piece, self.source.pieces()):
            yield piece
        if piece is None:
            raise InputError(f"{self.source.name} has a header but no rows.")

    def identity(self) -> dict[str, Any]:
        digest = hashlib.sha256()
        for path in self.source.paths:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        reading = asdict(self.source.options) | asdict(self.conventions)
        roles = {"target": self.target, "time": self.roles.time, "drop": sorted(self.roles.dropped)}
        return reading | roles | {"exposure": self.roles.exposure, "data": digest.hexdigest()}

    def _training_piece(self, piece: Piece) -> TrainingPiece:
        return self.split_by_role(piece, piece._replace(table=piece.table.select([self.target])))

    def _load(self) -> list[Piece]:
        """Return one piece for each file, so that its statistics are those of the same frame."""
        room, pieces = free_bytes() / MEMORY_PER_BYTE, []
        for piece in self.source.pieces():
            pieces.append(piece._replace(table=piece.table.select(self.roles.needed)))
            if (room := room - pieces[-1].table.nbytes) < 0:
                raise MemoryError(
                    f"{self.source.name} does not fit in memory. Train on it in pieces, with "
                    f"{argument('stream', True)}."
                )
        files = (list(group) for _, group in groupby(pieces, lambda piece: piece.file))
        return [
            file[0]._replace(
                table=pa.concat_tables(piece.table for piece in file),
                lines=np.concatenate([piece.lines for piece in file]),
            )
            for file in files
        ]
