"""A file or a folder as training data."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import final

import msgspec
import numpy as np
import pyarrow as pa

from deltaprop.arguments import argument
from deltaprop.atomic import PathLike
from deltaprop.columns.context import Conventions
from deltaprop.columns.grammar import CLOCK, DECIMALS
from deltaprop.columns.number import Number
from deltaprop.columns.piece import Piece
from deltaprop.errors import InputError
from deltaprop.memory import free_bytes
from deltaprop.readers.options import Options, Origin
from deltaprop.readers.source import Source
from deltaprop.tabular.dataset import Dataset, DatasetStatistics, Schema, Survey
from deltaprop.tabular.encoded import Validation
from deltaprop.tabular.part import Part
from deltaprop.tabular.roles import groups_in, weights_in
from deltaprop.tabular.settings import declared_kinds
from deltaprop.text import quoted

COPIES = 5
"""In memory: the table, its encoding, the held-out rows of that, and working space."""


@final
class TrainingFile(Dataset):
    def __init__(
        self,
        path: PathLike,
        target: object,
        options: Options,
        conventions: Conventions,
        drop: Sequence[object] = (),
        categorical: Sequence[object] = (),
        labelled: bool = False,
        in_memory: bool = False,
        weight: str | None = None,
        groups: str | None = None,
        text: Sequence[object] = (),
        exposure: str | None = None,
    ) -> None:
        """`labelled` says that the target is known to hold classes."""
        wanted = frozenset(str(each).strip() for each in (target, *drop, *categorical, *text))
        self.source = source = Source(path, options, Origin(), wanted)
        self.target = source.column(target, argument("target"))
        self.dropped = source.columns(drop, argument("drop"))
        chosen = frozenset(source.columns(categorical, argument("categorical")))
        if self.target in self.dropped:
            raise InputError(f"The target {quoted(self.target)} cannot also be dropped.")
        self._weight = weight and source.column(weight, argument("weight"))
        self._groups = groups and source.column(groups, argument("groups"))
        if self.target == self._weight:
            raise InputError(f"The target {quoted(self.target)} cannot also be the weight.")
        self._apart = [*dict.fromkeys(filter(None, (self.target, self._weight, self._groups)))]
        self._features = [n for n in source.names if n not in (*self._apart, *self.dropped)]
        source.wanted = {*self._features, *self._apart}
        if any(
            quoted(self.target) in remark.partition(", so")[0]
            for remark in source.notes()
            if remark.startswith("Several")
        ):
            raise InputError(f"{source.name} has more than one column named {quoted(self.target)}.")
        if not self._features:
            raise InputError(
                f"{source.name} has no column besides the target. "
                f"If its cells were not told apart, give {argument('delimiter')}."
            )
        # Labels keep their spelling: times do, and so does whatever Parquet stores as text.
        stored = source.common_type(self.target) if labelled and source.is_typed else None
        forms = () if self.target in chosen or stored == pa.string() else DECIMALS
        forms += (CLOCK,) if forms and not labelled else ()
        exposure = exposure and source.column(exposure, argument("exposure"))
        if exposure and exposure not in self._features:
            raise InputError(f"The exposure {quoted(exposure)} cannot have another role too.")
        declared = declared_kinds(chosen, source.columns(text, argument("text")), exposure)
        self.survey = Survey(conventions.missing, declared, forms, sample_room=2 * (not in_memory))
        self.conventions, self.delimiter = conventions, source.delimiter
        self.origin = Origin(
            self.target,
            names=tuple(source.names),
            header=source.has_header,
            encoding=options.encoding,
            sheet=options.sheet,
        )
        self.in_memory = in_memory
        self.loaded = [*map(self._part, self._load())] if in_memory else []

    def parts(self) -> Iterator[Part]:
        return iter(self.loaded) if self.in_memory else map(self._part, self.source.pieces())

    def as_validation(self, schema: Schema) -> Validation:
        schema.encoder.require_columns(self._features, self.source.name)
        also = [Number(self.target, "", schema.origin.target_style)] if schema.target_form else []
        pieces = self.source.pieces()
        encoder = schema.encoder.adapted(
            pieces, self.conventions, schema.messages, self.delimiter, also
        )
        form = last.form if also and isinstance(last := encoder.columns[-1], Number) else None
        parts, ys = zip(*map(replace(schema, target_form=form).labelled, self.loaded), strict=True)
        if not len(y := np.concatenate(ys)):
            raise InputError(f"{self.source.name} has no row with a {quoted(self.target)}.")
        encoder = msgspec.structs.replace(
            encoder, columns=encoder.columns[: len(schema.encoder.columns)]
        )
        return Validation(encoder, [part.features for part in parts], y)

    def _part(self, piece: Piece) -> Part:
        features, target = piece.table.select(self._features), piece.table.select([self.target])
        return Part(
            piece._replace(table=features),
            piece._replace(table=target),
            weights_in(piece, self._weight, self.conventions, self.delimiter)
            if self._weight
            else None,
            groups_in(piece, self._groups) if self._groups else None,
        )

    def gather(self, survey: Survey) -> DatasetStatistics:
        if found := super().gather(survey):
            return found
        raise InputError(f"{self.source.name} has a header but no rows.")

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for path in self.source.paths:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def _load(self) -> list[Piece]:
        """One piece a file, whose statistics are then those of the same table in a frame."""
        room, pieces = free_bytes() / COPIES, []
        for piece in self.source.pieces():
            pieces.append(piece._replace(table=piece.table.select(self._features + self._apart)))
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
