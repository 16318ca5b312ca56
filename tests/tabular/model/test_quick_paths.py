"""The shortcuts give what the general path does, and the plans what the parameters say."""

import subprocess
import sys
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from models import MODELS, outputs
from numpy.testing import assert_allclose, assert_array_equal
from tables import QUICK, houses, products

from deltaprop import TabularRegressor
from deltaprop.columns import search
from deltaprop.columns.distribution import Distribution
from deltaprop.columns.encoder import Encoder
from deltaprop.columns.scale import Scale
from deltaprop.tabular.members.plans import plan_for
from deltaprop.tabular.settings import Settings

NUMBERS = st.floats(-1e6, 1e6) | st.integers(-5, 40).map(float) | st.floats(-1e300, 1e300)


@given(arrays(float, st.integers(1, 50), elements=NUMBERS), arrays(float, 30, elements=NUMBERS))
def test_ranks_are_those_of_a_binary_search(knots, values):
    knots = np.unique(knots)
    values = np.resize(np.concatenate([values, knots, np.nextafter(knots, -np.inf)]), 5000)
    assert_array_equal(search.ranks(knots, values), np.searchsorted(knots, values, "right"))


@given(st.lists(NUMBERS, min_size=2, max_size=30), st.lists(NUMBERS | st.just(np.nan), max_size=9))
def test_one_value_is_encoded_as_many_are(seen, new):
    common = np.arange(40) / 10
    scale = Scale.of("value", Distribution.of(np.append(seen, np.repeat(common, 10))), True)
    values = np.array([*new, *seen, *common, *common.astype(np.float32)])
    one_by_one = [scale.encode_one(value) for value in values.tolist()]
    assert_allclose(one_by_one, np.transpose(scale.encode(values)), rtol=1e-12)


def with_identifiers():
    """This is the text table without its text and its vector, which have no shortcut."""
    X, y = products(1500)
    X = X.drop(columns=["review", "vector"])
    return TabularRegressor(**QUICK).fit(X, y), X[:20].assign(code=X.code[:20] + np.arange(20))


TABLES = {name: make for name, make in MODELS.items() if name.startswith("table")}
TABLES["identifiers"] = with_identifiers


def as_plain_values(rows):
    """Returns the rows with numbers in place of the cells that would have to be parsed."""
    if "power" in getattr(rows, "columns", ()):
        return rows.assign(power=rows.power.str.removesuffix(" kW").astype(float))
    if "opens" in getattr(rows, "columns", ()):
        return rows.assign(opens=pd.to_timedelta(rows.opens + ":00").dt.total_seconds())
    return rows


@pytest.mark.parametrize("name", TABLES)
def test_one_row_is_predicted_as_it_is_among_others(name, monkeypatch):
    model, rows = TABLES[name]()
    together, rows = outputs(model, rows), as_plain_values(rows)
    shortcuts, encode_one = [], Encoder.encode_one

    def watched(self, cells):
        shortcuts.append(encode_one(self, cells))
        return shortcuts[-1]

    monkeypatch.setattr(Encoder, "encode_one", watched)
    for i in range(0, min(len(rows), 30), 2):
        forms = [rows[i : i + 1]]
        if isinstance(rows, pd.DataFrame):
            row = rows.iloc[i]
            forms += [
                row,
                dict(row),
                [dict(row)],
                pl.from_pandas(forms[0]),
                forms[0].to_dict("list"),
            ]
        for form in forms:
            for method, got in outputs(model, form).items():
                if got.dtype.kind == "f":
                    assert_allclose(got, together[method][i : i + 1], rtol=1e-4, atol=1e-6)
                else:
                    assert got.tolist() == together[method][i : i + 1].tolist()
    # Without this, the general path could be compared with itself. Text has only that path.
    taken = np.mean([each is not None for each in shortcuts])
    assert taken == 0 if name == "table_text" else taken > 0.5


def test_a_plain_row_needs_no_arrow(monkeypatch):
    X, y = houses()
    model = TabularRegressor(**QUICK).fit(X, y)
    monkeypatch.delattr("deltaprop.tabular.data.frame.as_table")
    assert model.predict(X[1:2]) == model.predict(X.iloc[1].to_dict())


def test_the_command_predicts_without_scikit_learn(tmp_path):
    model, rows = MODELS["table_classes"]()
    model.save(tmp_path / "m")
    rows.to_csv(tmp_path / "d.csv", index=False)
    command = [sys.executable, "-X", "importtime", "-m", "deltaprop", "predict", "m", "d.csv"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "deltaprop.tabular.model" in done.stderr
    assert "sklearn" not in done.stderr


@pytest.mark.parametrize("count", [1, 3, 7, 12])
def test_so_many_members_all_count_the_same(count):
    model = TabularRegressor(**QUICK | {"n_members": count, "epochs": 2}).fit(*houses())
    assert [member.share for member in model._model.members] == pytest.approx([1 / count] * count)


def test_epochs_leave_the_search_in_place():
    settings = (Settings.of(TabularRegressor(effort="best", epochs=n)) for n in (None, 3))
    table = mock.Mock(distinct=range(10_000), **{"objective.outputs": 1, "encoder.width": 9})
    usual, brief = (plan_for(each, table, 5) for each in settings)
    assert [r.hidden for r in brief.hyperparameters] == [r.hidden for r in usual.hyperparameters]
    assert {recipe.epochs for recipe in brief.hyperparameters} == {3}
    assert brief.finalists == usual.finalists > 0
