"""What fewer than five rows hold cannot be worked out from a model."""

import numpy as np
import pytest
from learning import learned
from numpy.testing import assert_array_equal

NOISE = np.random.default_rng(0).normal(size=200)


@pytest.mark.parametrize("usual", [0.0, 7.5, np.nan])
@pytest.mark.parametrize("rare", [[57.3], [57.3, -8.1], [57.3] * 4])
def test_a_number_that_few_rows_differ_in_is_left_out(usual, rare):
    column = learned([usual] * 200 + rare, pieces=3)["c"]
    assert (column.used, column.note) == (False, "left out: it is the same in all but a few rows")
    assert learned([usual] * 200 + [57.3] * 5)["c"].used


def test_a_lone_value_among_common_ones_leaves_no_trace_in_the_scale():
    one, other = (learned([0, 1, 2] * 50 + [rare])["c"].scales[0] for rare in (57.3, 80.1))
    assert (one.median, one.spread, *one.edges) == (other.median, other.spread, *other.edges)


@pytest.mark.parametrize("pieces", [1, 11])
@pytest.mark.parametrize("usual", [0.0, 7.5, np.nan])
def test_a_position_of_a_vector_that_few_rows_differ_in_is_left_out(usual, pieces):
    vectors = np.column_stack([NOISE, np.full(200, usual), np.arange(200) % 40 == 0])
    vectors[[3, 150], 1] = 57.3, -8.1
    column = learned(list(vectors), pieces=pieces)["c"]
    assert_array_equal(column.factors != 0, [True, False, True])
    assert column.means[1] == 0


@pytest.mark.parametrize("note", ["Call Ann about the scan", "Ann Lee", "患者需要复查血压"])
def test_a_level_of_several_words_needs_five_rows(note):
    cells = [None] * 190 + ["ok", "ok", "北京", "北京"]
    assert set(learned(cells + [note] * 4)["c"].levels) == {None, "ok", "北京"}
    assert note in learned(cells + [note] * 5)["c"].levels
