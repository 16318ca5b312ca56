"""Learns one column from its cells, as a fit would, without training a network."""

import numpy as np

from deltaprop.columns.cells import Cells
from deltaprop.columns.context import Context, Conventions, Messages
from deltaprop.columns.encoder import Encoder
from deltaprop.columns.kinds import KIND_NAMES, TableStatistics
from deltaprop.columns.piece import Piece
from deltaprop.readers.frames import as_table


def piece_of(cells):
    return Piece.of_frame(as_table({"c": cells})[0])


def learned(cells, kind=None, pieces=1, messages=None, **conventions):
    """Returns the encoder of a table whose one column, "c", arrives in equal pieces and a rest."""
    whole, conventions = piece_of(cells), Conventions.checked(**conventions)
    size = max(len(cells) // pieces, 1)
    declared = {"c": KIND_NAMES[kind]} if kind else {}

    def gathered(in_full):
        first, *rest = (
            TableStatistics.of(whole.slice(start, size), conventions.missing, declared, in_full)
            for start in range(0, len(cells), size)
        )
        for each in rest:
            first.merge(each)
        return first

    statistics = gathered(gathered(()).incomplete())
    assert not statistics.incomplete()
    return Encoder.learn(
        statistics, Context(conventions, messages or Messages(), statistics.proven())
    )


def values_of(encoder, cells, messages=None, **conventions):
    """Returns the numbers that new cells are read as."""
    piece = piece_of(cells)
    adapted = encoder.adapted([piece], Conventions.checked(**conventions), messages or Messages())
    return np.asarray(adapted["c"].values(Cells(piece, "c", adapted.missing)))
