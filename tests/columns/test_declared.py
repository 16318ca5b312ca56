"""The user may fix the kind of any column."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from learning import learned, piece_of, values_of
from numpy.testing import assert_array_equal

from deltaprop.columns.context import Context, Conventions, Messages
from deltaprop.columns.encoder import Encoder
from deltaprop.columns.kinds import KIND_NAMES, TableStatistics
from deltaprop.columns.piece import Piece

N = np.arange(60)
DAYS = pd.date_range("2020-03-01", periods=60, freq="5D")
TEXT_CELLS = {
    "number": [f"{n % 6:05}" for n in N],
    "date": list(DAYS.strftime("%d %b %Y")),
    "time": [f"9:{n:02}" for n in N],
    "category": [str(n % 6) for n in N],
    "quantity": [f"{n} kg" if n % 3 else str(n) for n in N],
    "text": [f"red car {n % 3}" for n in N],
    "identifier": [f"{n % 6:05}" for n in N],
    "vector": [f"[{n}, {n % 7}]" for n in N],
}
TYPED_CELLS = {
    "number": N / 2,
    "date": DAYS,
    "time": pd.to_timedelta(N, "min"),
    "category": N % 6,
    "quantity": N / 2,
    "text": [[n % 3, n % 5] for n in N.tolist()],
    "identifier": N % 6,
    "vector": [[n, n % 7] for n in N.tolist()],
}


def test_every_kind_that_a_user_may_ask_for_has_a_name():
    assert KIND_NAMES.keys() == {*TEXT_CELLS, "ignore"}


@pytest.mark.parametrize("pieces", [1, 3])
@pytest.mark.parametrize("kind", TEXT_CELLS)
def test_a_declared_kind_is_learned_from_any_dtype(kind, pieces):
    texts = [None, *TEXT_CELLS[kind]]
    for cells in (texts, pd.Series(texts, dtype="category"), TYPED_CELLS[kind]):
        encoder = learned(cells, kind, pieces)
        assert (encoder["c"].kind, encoder["c"].used) == (kind, True)
        assert encoder["c"].note == learned(cells, kind)["c"].note
        assert np.ptp(encoder.encode(piece_of(cells)), axis=0).any()
        assert encoder.relearned([piece_of(cells).slice(0, 50)])["c"].kind == kind


@pytest.mark.parametrize("kind", TEXT_CELLS)
def test_a_declared_column_without_cells_is_left_out(kind):
    assert not learned([None] * 9, kind)["c"].used


@pytest.mark.parametrize("pieces", [1, 2])
@pytest.mark.parametrize(
    ("kind", "cell"),
    [
        ("number", "many"),
        ("date", "12"),
        ("time", "noon"),
        ("quantity", "500 g"),
        ("identifier", "AB1"),
        ("vector", "[1, 2, 3]"),
        ("vector", "7"),
    ],
)
def test_a_cell_that_is_not_of_the_declared_kind_is_named(kind, cell, pieces):
    with pytest.raises(ValueError, match=r"Column 'c' has .* at row 60 ") as caught:
        learned([*TEXT_CELLS[kind], cell], kind, pieces)
    assert cell in str(caught.value)


@pytest.mark.parametrize(
    ("kind", "cells"),
    [
        ("number", [None, *DAYS]),
        ("identifier", [None, *DAYS]),
        ("quantity", [None, *DAYS]),
        ("date", [None, 20240305]),
        ("time", [np.nan, 1.5]),
        ("vector", [None, 1.5]),
    ],
)
def test_a_dtype_that_is_not_of_the_declared_kind_is_named(kind, cells):
    with pytest.raises(ValueError, match=r"Column 'c' has .* at row 1 "):
        learned(cells, kind)


def test_a_declared_quantity_has_its_unit():
    encoder = learned(TEXT_CELLS["quantity"], "quantity")
    assert encoder["c"].unit == "kg"
    assert_array_equal(values_of(encoder, TEXT_CELLS["quantity"]), N)


@pytest.mark.parametrize("written", [float, str])
def test_the_levels_of_a_declared_identifier_are_whole_and_recur(written):
    numbers = [*[7] * 5, *[8] * 4, *[2.5] * 9, *np.repeat(np.arange(100, 20_100), 5).tolist()]
    column = learned([*map(written, numbers)], "identifier", pieces=3)["c"]
    assert column.levels.tolist() == [7, *range(100, 20_100)]
    assert "so it has no levels" in learned(N, "identifier")["c"].note


def test_an_ignored_column_is_never_read():
    table = pa.table({"c": [{"a": 1}] * 60, "x": N})
    statistics = TableStatistics.of(Piece.of_frame(table), declared={"c": KIND_NAMES["ignore"]})
    assert not statistics.incomplete()
    encoder = Encoder.learn(statistics, Context(Conventions(), Messages(), frozenset()))
    assert (encoder["c"].kind, encoder["c"].note) == ("ignore", "left out, as asked")
    encoder.require_columns(["x"], "X")
    assert len(encoder.encode(Piece.of_frame(table.select(["x"])))) == 60
