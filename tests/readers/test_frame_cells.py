"""A cell of a frame, a list or a dict means the same whatever lies beside it."""

from datetime import UTC, date, datetime, time, timedelta, timezone

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from deltaprop import TabularRegressor
from deltaprop.readers.frames import as_table

NOON = datetime(2024, 3, 5, 12)
MIXED = {
    "zoned and naive": [NOON.replace(tzinfo=UTC), NOON],
    "naive and zoned": [pd.Timestamp(NOON), pd.Timestamp(NOON, tz="Asia/Tokyo")],
    "two zones": [NOON.replace(tzinfo=UTC), NOON.replace(tzinfo=timezone(timedelta(hours=2)))],
    "date and integer": [date(2024, 1, 1), 45292],
    "integer and time": [45292, NOON],
    "duration and integer": [timedelta(hours=1), np.int64(90)],
    "time of day and integer": [time(9, 30), 930],
    "date and time": [date(2024, 1, 1), NOON],
}
HOLDERS = {
    "frame": lambda cells: pd.DataFrame({"x": pd.Series(cells, dtype=object)}),
    "dict": lambda cells: {"x": cells},
    "rows": lambda cells: [[cell] for cell in cells],
}


@pytest.mark.parametrize("holder", HOLDERS.values(), ids=HOLDERS)
@pytest.mark.parametrize("cells", MIXED.values(), ids=MIXED)
def test_mixed_times_are_read_as_their_text_is(cells, holder):
    first, odd = cells
    column = as_table(holder([first] * 200 + [None, odd]))[0].column(0)
    assert column.to_pylist() == [str(first)] * 200 + [None, str(odd)]


@pytest.mark.parametrize("holder", HOLDERS.values(), ids=HOLDERS)
@pytest.mark.parametrize("cell", [NOON, NOON.replace(tzinfo=UTC), timedelta(hours=1)])
def test_times_of_one_type_stay_typed_among_gaps(cell, holder):
    column = as_table(holder([cell, None, np.nan, pd.NaT]))[0].column(0)
    assert column.to_pylist() == [cell, None, None, None]


def fitted(X, y):
    return TabularRegressor(effort="fast", random_state=0).fit(X, y)


@pytest.mark.parametrize("names", ["v", "vw"])
def test_a_dict_of_vectors_alone_is_one_row(names):
    vectors = np.random.default_rng(0).normal(size=(200, 3))
    model = fitted({name: list(vectors) for name in names}, vectors[:, 0])
    expected = model.predict({name: [[1.0, 2.0, 3.0], [0.0, 0.0, 0.0]] for name in names})[:1]
    for vector in ([1.0, 2.0, 3.0], (1, 2, 3), np.array([1, 2, 3], np.float32)):
        assert_allclose(model.predict(dict.fromkeys(names, vector)), expected, rtol=1e-5)
    assert len(as_table({name: [1.0, 2.0, 3.0] for name in names})[0]) == 3


@pytest.mark.parametrize("cell", [b"1", b"25", np.bytes_(b"7")])
def test_bytes_are_one_cell(cell):
    row, batch = {"x": cell, "unused": b"abc"}, {"x": [cell], "unused": [b"abc"]}
    assert as_table(row, wanted={"x"}) == as_table(batch, wanted={"x"})
    model = fitted({"x": np.linspace(0, 60, 200)}, np.linspace(0, 60, 200))
    assert_allclose(model.predict(row), model.predict({"x": [cell, b"3"]})[:1], rtol=1e-5)
