"""A cell has one meaning, whichever cells are beside it and however it is padded or composed."""

import datetime
import unicodedata

import numpy as np
import pandas as pd
import pytest
from learning import learned, piece_of, values_of
from numpy.testing import assert_array_equal
from tables import QUICK

from deltaprop import TabularRegressor
from deltaprop.columns.cells import Cells
from deltaprop.columns.context import Messages

N = np.arange(60)
FILLER = "this is a long sentence that makes the cell too long for its runs of characters"


def features(encoder, cells):
    piece = piece_of(cells)
    return np.hstack(
        [encoder.encode(piece), encoder["c"].term_weights(Cells(piece, "c")).toarray()]
    )


@pytest.mark.parametrize(
    "rewritten",
    [
        lambda text: text.ljust(40),
        lambda text: f"\t\xa0{text}\n",
        lambda text: unicodedata.normalize("NFD", text),
    ],
)
def test_padding_and_composition_do_not_change_a_text(rewritten):
    words = ["café", "thé", "crème", "한국", "が", "naïve", "tea"]
    cells = [f"{words[n % 7]} {words[n // 7 % 7]} {n % 2}" for n in range(490)]
    others, encoder = [*map(rewritten, cells)], learned(cells)
    assert_array_equal(features(encoder, others), features(encoder, cells))
    assert_array_equal(features(learned(others), cells), features(encoder, cells))


@pytest.mark.parametrize(
    "pair", [("C++", "C#"), (":)", ":("), ("🇫🇷", "🇩🇪"), ("€5", "$5"), ("A+", "A"), ("↑", "↓")]
)
def test_symbols_are_terms_in_long_cells(pair):
    encoder = learned([f"{FILLER} {pair[n % 2]}, w{n}" for n in N])
    one, other = (Cells(piece_of([f"{FILLER} {each}."]), "c") for each in pair)
    assert (encoder["c"].term_weights(one) != encoder["c"].term_weights(other)).nnz


@pytest.mark.parametrize("length", [7, 33, 100])
def test_a_list_of_tags_is_read_whole_beside_any_other(length):
    encoder = learned([[n % 3, 10, 11, 12, 13, 20 + n % 5, 30 + n % 7] for n in range(210)], "text")
    tags = [*[10] * (length - 1), 31]
    alone = features(encoder, [tags])
    assert_array_equal(features(encoder, [tags, list(range(40))])[:1], alone)
    assert (features(encoder, [[*tags[:-1], 32]])[:, 2:-1] != alone[:, 2:-1]).any()


@pytest.mark.parametrize(
    ("trained", "cell", "neighbour", "alone"),
    [
        (["2,345.6", "1.5"], "1,234", "2,5", 1234),
        (["2.345,6", "1,5"], "1.234", "2.5", 1234),
        ([2345.6, 1.5], "1.234", "2,5", 1.234),
        (["59:30", "1:00:10"], "9:30", "1:05 PM", 570),
    ],
)
def test_a_neighbour_cannot_change_what_a_cell_means(trained, cell, neighbour, alone):
    encoder = learned(trained * 9)
    assert values_of(encoder, [cell]) == [alone]
    with pytest.raises(ValueError, match=f"'{cell}' at row 0 .* Write them all as in training"):
        values_of(encoder, [cell, neighbour])


def test_the_user_may_name_another_decimal_mark_for_new_cells():
    encoder = learned(["2,345.6", "1.5"] * 9)
    assert_array_equal(values_of(encoder, ["1,234", "2,5"], decimal=","), [1.234, 2.5])


@pytest.mark.parametrize("written", [float, str])
@pytest.mark.parametrize("cell", ["12%", "9:30", "1:05 PM"])
def test_a_percentage_or_a_time_among_trained_numbers_gets_a_warning(written, cell):
    values_of(learned([*map(written, N)]), [cell], messages := Messages())
    assert "where training had plain numbers" in messages.warnings[0]


@pytest.mark.parametrize("cell", [datetime.time(9, 30), datetime.timedelta(hours=1)])
def test_a_typed_time_among_trained_numbers_is_refused(cell):
    with pytest.raises(ValueError, match="held numbers in training"):
        values_of(learned(N), [cell])


def test_typed_times_may_come_as_text():
    encoder, messages = learned(pd.to_timedelta(N, "h")), Messages()
    assert (values_of(encoder, ["9:30"], messages), messages.warnings) == ([34_200], [])


@pytest.mark.parametrize(
    ("cells", "note"),
    [
        ([*range(-2, 9)] * 5, "from -2 to 8"),
        ([*range(-2, 8)] * 5 + [8], "from -2 to about 9"),
        ([-2.5, *[0.25, 1234567] * 9], "from about -100000 to 1234567"),
    ],
)
def test_the_summary_says_which_ends_are_exact(cells, note):
    assert learned(cells)["c"].note == note


@pytest.mark.parametrize("control", ["\x1b[J", "\x07", "\u202e"])
def test_the_summary_has_no_control_characters(control):
    table = {"c": [f"{n} k{control}g" for n in N]}
    summary = TabularRegressor(**QUICK).fit(table, N).summary()
    assert "quantity" in summary
    assert summary.replace("\n", "").isprintable()
