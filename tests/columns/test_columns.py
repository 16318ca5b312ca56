"""Tables as they come: every library, dtype and defect gives the same cells or a clear error."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import REPEATS, with_common_values
from numpy.testing import assert_allclose, assert_array_equal
from tables import QUICK, houses

from deltaprop import TabularRegressor
from deltaprop.columns.context import Conventions
from deltaprop.columns.distribution import Distribution
from deltaprop.columns.piece import Piece
from deltaprop.columns.scale import Scale
from deltaprop.readers.frames import as_table
from deltaprop.tabular.data.frame import Frame
from deltaprop.tabular.data.roles import RoleArguments
from deltaprop.tabular.data.schema import read_schema

X, Y = houses()


def piece(cells):
    return Piece.of_frame(as_table({"c": cells})[0])


def schema_of(cells):
    y = np.zeros((len(cells), 1))
    return read_schema(Frame({"c": cells}, y, lambda _, y: y, RoleArguments(), Conventions()))


@pytest.fixture(scope="module")
def model():
    return TabularRegressor(**QUICK).fit(X, Y)


FORMS = {
    "polars": pl.from_pandas,
    "lazy polars": lambda frame: pl.from_pandas(frame).lazy(),
    "polars categories": lambda frame: pl.from_pandas(frame).cast(
        {"town": pl.Categorical, "sold": pl.Date}
    ),
    "arrow": pa.table,
    "nullable": pd.DataFrame.convert_dtypes,
    "categories": lambda frame: frame.astype({"town": "category"}),
    "objects": lambda frame: frame.astype(object),
    "text": lambda frame: frame.astype({"area": str, "sold": str}),
    "dict": lambda frame: frame.to_dict("list"),
    "records": lambda frame: frame.to_dict("records"),
    "array": pd.DataFrame.to_numpy,
    "lists": lambda frame: frame.to_numpy().tolist(),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_a_table_gives_one_model(model, form):
    expected = model.predict(X)
    assert_array_equal(model.predict(form(X)), expected)
    assert_array_equal(TabularRegressor(**QUICK).fit(form(X), Y).predict(form(X)), expected)


def test_columns_are_matched_by_name(model):
    shuffled = X.iloc[:, ::-1].drop(columns="id").assign(extra=[[{}]] * len(X))
    assert_array_equal(model.predict(shuffled), model.predict(X))
    with pytest.raises(
        ValueError, match=r"needs the column 'area', which this table lacks\. Did you mean 'areas'"
    ):
        model.predict(X.rename(columns={"area": "areas"}))
    with pytest.raises(ValueError, match="Column 'area' has 'big' at row 2"):
        model.predict(X[:3].assign(area=["1", "?", "big"]))
    with pytest.raises(ValueError, match="'sold' held dates in training"):
        model.predict(X.assign(sold=1))


@pytest.mark.filterwarnings("error:.* has drifted")
def test_a_column_with_no_learned_level_is_pointed_out(model):
    with pytest.warns(UserWarning, match="'town' has drifted: 100% .* not learned, such as '[A-Z]"):
        model.predict(X.assign(town=X.town.str.upper() + "!"))
    model.predict(X.assign(id=X.id + "!"))


def test_unseen_levels_and_new_gaps(model):
    assert model.score(X.assign(town="Wick", sold=None), Y) > 0.5
    assert np.isfinite(model.predict({name: [None] for name in X})).all()
    assert model.predict(X[:0]).shape == (0,)


@pytest.mark.parametrize("trained", [int, float, str])
@pytest.mark.parametrize(
    "asked", [int, np.float32, str, lambda k: f"{k}.0", Decimal, lambda k: f" 0{k}"]
)
def test_a_category_in_another_dtype_is_the_same(trained, asked):
    codes = [3, 10, 7, 42] * 30
    model = TabularRegressor(**QUICK, categorical=["code"]).fit(
        {"code": [*map(trained, codes)]}, [1, 9, 2, 5] * 30
    )
    assert_array_equal(
        model.predict({"code": [*map(asked, codes)]}),
        model.predict({"code": [*map(trained, codes)]}),
    )
    assert np.ptp(model.predict({"code": [*map(asked, codes)]})) > 4


@pytest.mark.parametrize(
    ("cells", "kind", "note"),
    [
        ([2024] * 4, "number", "same in every row"),
        ([None] * 4, "empty", "empty"),
        ([np.nan] * 4, "empty", "empty"),
        (["a", "b", "c", "d"], "category", "different in every row"),
        (["01234", "01234", "99999", "99999"], "category", "2 levels"),
        (["1.5", " ", "NA", "2"], "number", "2 missing"),
        ([1, "a", "a", 1.0], "category", "2 levels"),
        ([True, None, False, True], "number", "1 missing"),
        ([datetime.time(1), datetime.time(2)] * 2, "time", "from about 3500 to about 7300"),
        (pd.to_timedelta([1, 2, 3, None], "min"), "time", "from about 50 to about 190"),
        (
            pd.date_range("2020", periods=4, freq="3001h"),
            "date",
            "trend, time of day, day of week, day of year",
        ),
        (pd.period_range("2020-01", periods=4, freq="M").to_series(), "date", "trend"),
        (np.arange("2020-01", "2020-05", dtype="datetime64[M]"), "date", "trend"),
        ([datetime.date(2024, 1, 1), datetime.datetime(2024, 1, 1, 8)], "date", "trend"),
        (np.ma.masked_equal([1.0, 2, -999], -999), "number", "1 missing"),
        (pd.cut([1, 2, 8, 9], 2).to_numpy(), "category", "2 levels"),
        (pd.Series(pd.cut([1, 2, 8, 9], 2)), "category", "2 levels"),
    ],
)
def test_how_a_column_is_read(cells, kind, note):
    (column,) = schema_of(cells).encoder.columns
    assert column.kind == kind
    assert note in column.note


def test_one_word_among_numbers_is_not_passed_over():
    with pytest.raises(ValueError, match=r"'area' has 'big' at row 0.*missing=\['big'\]"):
        TabularRegressor(**QUICK).fit(X.assign(area=["big", *X.area[1:]]), Y)


@pytest.mark.parametrize("first", [2**60, -(2**62), 10**25])
@pytest.mark.parametrize("written", [int, str, Decimal])
def test_long_codes_are_not_merged_in_silence(first, written):
    level = np.arange(300) % 3
    frame = pd.DataFrame({"code": [written(first + k) for k in level.tolist()], "area": X.area})
    with pytest.warns(UserWarning, match=r"'code' is read as numbers, so .* to 16 digits"):
        TabularRegressor(**QUICK).fit(frame, level)
    model = TabularRegressor(**QUICK, categorical=["code"]).fit(frame, level)
    assert model.score(frame, level) > 0.9


@pytest.mark.parametrize("written", [int, str])
def test_times_in_nanoseconds_are_numbers_without_a_warning(written):
    times = 1_700_000_000 * 10**9 + np.arange(1000) * 10**6
    times[1] = times[0] + 1
    schema = schema_of([written(time) for time in times.tolist()])
    assert (schema.encoder.columns[0].kind, schema.messages.warnings) == ("number", [])


@pytest.mark.parametrize("trained", [np.float32, np.float64])
def test_common_values_are_known_in_either_precision(trained):
    rows = REPEATS / 10
    model = with_common_values(rows.astype(trained))
    assert_allclose(model.predict(rows.astype(np.float32)), model.predict(rows), atol=1e-3)


def test_common_values_are_known_whatever_their_last_bits():
    model = with_common_values(REPEATS / 7.3)
    expected = model.predict(REPEATS / 7.3)
    for rows in (REPEATS * (1 / 7.3), (REPEATS / 7.3).round(10)):
        assert_allclose(model.predict(rows), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("common", "others"),
    [
        ([0.3, 0.1 + 0.2, 40.712776], [0.31, 40.71279, 1e300]),
        ([2**24 + 1, 1_700_000_001, 1e300], [2**24, 1_700_000_000]),
        ([5, 10**6, 2**24], [5.00001, 10**6 + 0.01, 2**24 + 1]),
        ([1_700_000_000.5], [1_700_000_001.5, -1e300]),
        ([0.5, 2], [0.5001, 1e300]),
    ],
)
def test_common_values_stay_apart_from_their_neighbours(common, others):
    number = Scale("value", 0, 1, np.array([0.0, 1.0]), False, np.array(common, float))
    codes = number.code(np.array([*common, *others], float))
    assert codes.tolist() == [*range(1, len(common) + 1), *[0] * len(others)]


def test_outliers_do_no_harm():
    wild = X.copy()
    wild.loc[:3, "area"] = 1e30, -1e30, np.inf, 1e308
    assert TabularRegressor(**QUICK).fit(wild, Y).score(X, Y) > 0.9


def test_a_hundred_thousand_levels():
    level = np.arange(300_000) % 100_000
    frame = pd.DataFrame(
        {"user": pd.Categorical(level), "x": np.random.default_rng(0).normal(size=len(level))}
    )
    model = TabularRegressor(**QUICK | {"epochs": 1, "n_members": 1}).fit(frame, frame.x)
    assert "100,000 levels" in model.summary()
    assert model.oof_score_ > 0.95


@given(
    st.lists(st.floats() | st.none(), min_size=2, max_size=30), st.lists(st.floats(), min_size=1)
)
def test_any_numbers_become_bounded_cells(seen, new):
    assert np.abs(schema_of(seen).encoder.encode(piece(new))).max() <= 30


def test_a_merged_distribution_has_the_quantiles_of_the_whole():
    values, merged = (
        np.sort(np.random.default_rng(0).normal(size=400_000)),
        Distribution.of(np.empty(0)),
    )
    for part in np.split(values, 20):
        merged = merged.merged(Distribution.of(part))
    shares = np.linspace(0.01, 0.99, 50)
    assert_allclose(
        np.searchsorted(values, merged.quantiles(shares)) / len(values), shares, atol=1e-3
    )


def test_numbered_columns_are_matched_by_their_numbers():
    frame = X[["area", "rooms", "town"]].set_axis(range(3), axis=1)
    model = TabularRegressor(**QUICK).fit(frame, Y)
    assert_array_equal(model.predict(frame[[2, 0, 1]]), model.predict(frame.to_numpy()))


DAYS = pd.Series(pd.date_range("2024", periods=3, tz="UTC"))


@pytest.mark.parametrize(
    ("trained", "asked"),
    [
        (np.float32([0.1, 0.2, 0.3]), np.float32([0.1, 0.2, 0.3]).astype(float)),
        (DAYS, DAYS.dt.tz_convert("Asia/Tokyo")),
        (DAYS, ["2024-01-01", "2024-01-02T00:00", "2024-01-03"]),
    ],
)
def test_fractions_and_dates_as_categories(trained, asked):
    model = TabularRegressor(**QUICK, categorical="c").fit(
        {"c": pd.concat([pd.Series(trained)] * 9)}, [1, 5, 9] * 9
    )
    assert_array_equal(model.predict({"c": asked}), model.predict({"c": trained}))
