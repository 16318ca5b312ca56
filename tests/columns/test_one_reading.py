"""A cell means the same in a frame, a file, a stream and a partition."""

import datetime
import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from tables import QUICK

import deltaprop
from deltaprop import DataWarning, TabularClassifier, TabularRegressor
from deltaprop.columns.context import Conventions
from deltaprop.readers.options import Options
from deltaprop.tabular.data.file import TrainingFile
from deltaprop.tabular.data.frame import Frame
from deltaprop.tabular.data.partitions import Partitions
from deltaprop.tabular.data.roles import RoleArguments
from deltaprop.tabular.data.schema import read_schema

FIRST, LAST = datetime.datetime(1950, 1, 1), datetime.datetime(2060, 1, 1)
VALUES = [
    st.integers(-(10**12), 10**12),
    st.integers(0, 3),
    st.integers(-(10**7), 10**7).map(lambda n: n / 1000),
    st.booleans(),
    st.sampled_from(["red", "NA", "None", "Köln, Süd", 'a "b"', "two\nlines", "中"]),
    st.sampled_from(["01234", "00501", "99999", "10001"]),
    st.dates(FIRST.date(), LAST.date()),
    st.datetimes(FIRST, LAST).map(lambda moment: moment.replace(microsecond=0)),
    st.times().map(lambda time: time.replace(microsecond=0)),
]


@st.composite
def tables(draw):
    rows, kinds = draw(st.integers(6, 24)), draw(st.lists(st.sampled_from(VALUES), min_size=1))
    cells = [st.lists(kind | kind | st.none(), min_size=rows, max_size=rows) for kind in kinds[:5]]
    columns = {f"c{i}": draw(each) for i, each in enumerate(cells)}
    return columns | {"y": [float(row % 5) + 0.5 for row in range(rows)]}


def as_numbers(name, y):
    return np.asarray(y, float)[:, None]


def in_memory(frame):
    return Frame(frame.drop(columns="y"), frame.y, as_numbers, RoleArguments(), Conventions())


def on_disk(path, **options):
    return TrainingFile(path, RoleArguments("y"), Options(), Conventions(), **options)


def reading_of(data):
    schema = read_schema(data)
    rows = np.concatenate([schema.read(part)[0] for part in data.pieces()])
    return [(c.name, c.kind, c.note) for c in schema.encoder.columns], rows


@settings(max_examples=60)
@given(tables())
def test_every_source_gives_the_same_kinds_and_rows(columns):
    typed, objects = pa.table(columns), pd.DataFrame(columns, dtype=object)
    strings = objects.map(str, na_action="ignore")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "parts").mkdir()
        strings.to_csv(folder / "d.csv", index=False)
        objects.to_excel(folder / "d.xlsx", index=False)
        pyarrow.parquet.write_table(typed, folder / "d.parquet")
        strings[:2].to_csv(folder / "parts" / "1.csv", index=False)
        pyarrow.parquet.write_table(typed[2:4], folder / "parts" / "2.parquet")
        strings[4:].to_csv(folder / "parts" / "3.csv", index=False)
        partitioned = dd.from_pandas(strings, npartitions=3)
        sources = {
            "strings": in_memory(strings),
            "objects": in_memory(objects),
            **{f: on_disk(folder / f, in_memory=True) for f in ("d.csv", "d.xlsx", "d.parquet")},
            "stream": on_disk(folder / "parts"),
            "Dask": Partitions(partitioned, "y", as_numbers, RoleArguments(), Conventions()),
        }
        kinds, rows = reading_of(in_memory(typed.to_pandas()))
        for source, data in sources.items():
            got_kinds, got_rows = reading_of(data)
            assert got_kinds == kinds, source
            assert_array_equal(got_rows, rows, source)


N = np.arange(60)
DAYS = pd.date_range("2020-03-01", periods=60, freq="5D")


@pytest.mark.parametrize(
    ("written", "typed", "kind"),
    [
        ([f"${31_766 + 97 * n:,}" for n in N], 31_766 + 97 * N, "number"),
        ([f"{n / 2}%" for n in N], N / 200, "number"),
        ([f"{n},5" for n in N], N + 0.5, "number"),
        (DAYS.strftime("%d/%m/%Y"), DAYS, "date"),
        ([f"9:{n:02}" for n in N], [datetime.time(9, n) for n in N], "time"),
        (pd.to_timedelta(N, "h").astype(str), pd.to_timedelta(N, "h"), "time"),
        ([f"{n:05}" for n in N], N, "number"),
    ],
)
def test_strings_in_a_frame_train_the_model_that_their_values_do(written, typed, kind):
    ours, expected = (TabularRegressor(**QUICK).fit({"c": each}, N) for each in (written, typed))
    assert f"c       {kind}" in ours.summary()
    for rows in (written, typed):
        assert_array_equal(ours.predict({"c": rows}), expected.predict({"c": typed}))


@pytest.mark.parametrize(
    ("cells", "message", "cure", "first"),
    [
        (["1,234", "2,500"], "decimal='.' or decimal=','", {"decimal": ","}, 1.234),
        (
            ["01/02/2024", "03/04/2024"],
            "dates='dmy' or dates='mdy'",
            {"dates": "mdy"},
            "2024-01-02",
        ),
        (["n.d.", *map(str, N[1:] / 4)], r"missing=\['n.d.'\]", {"missing": ["n.d."]}, None),
    ],
)
def test_doubt_in_a_frame_names_the_argument_that_settles_it(cells, message, cure, first):
    X = {"c": cells * (60 // len(cells))}
    with pytest.raises(ValueError, match=f"Column 'c' has .* at row 0 .*{message}"):
        TabularRegressor(**QUICK).fit(X, N)
    model = TabularRegressor(**QUICK, **cure).fit(X, N)
    assert model.predict(X)[0] == model.predict({"c": [first]})[0]


def test_a_frame_is_read_as_the_training_file_was(run):
    lines = [f"{n},5;{day:%d/%m/%Y};{n}%;{n}\n" for n, day in zip(N, DAYS, strict=True)]
    Path("d.csv").write_text("size;day;share;y\n" + "".join(lines))
    run("train d.csv --target y --hidden 8 --epochs 5 --missing=-1")
    model = deltaprop.load("d.model")
    written = {"size": ["1,250", "-1"], "day": ["01/04/2020"] * 2, "share": ["5%"] * 2}
    typed = {"size": [1.25, None], "day": [datetime.date(2020, 4, 1)] * 2, "share": [0.05] * 2}
    assert_array_equal(model.predict(written), model.predict(typed))
    with pytest.raises(ValueError, match="does not fit the order in training, day first"):
        model.predict(written | {"day": ["04/13/2020"] * 2})
    with pytest.warns(DataWarning, match="plain numbers, where training had '%'"):
        model.predict(written | {"share": ["5"] * 2})


def test_a_leading_zero_makes_codes_but_not_in_the_target(run):
    Path("d.csv").write_text("zip,y\n" + "01234,01\n99999,02\n501,10\n" * 20)
    assert "zip  category  3 levels" in run("train d.csv --target y --hidden 8 --epochs 5").err
    assert deltaprop.load("d.model").classes_.tolist() == [1, 2, 10]


@pytest.mark.parametrize(
    "cells",
    [
        ["0", "1", "2", "3+"] * 15,
        [f"PC {n // 2}" if n % 4 < 2 else str(1000 + n // 2) for n in range(120)],
    ],
)
def test_levels_that_are_partly_numbers_are_not_refused(cells):
    model = TabularRegressor(**QUICK).fit({"c": cells}, np.arange(len(cells)))
    assert "c       category" in model.summary()


def test_the_exact_spelling_of_a_level_comes_first():
    levels = ["1", "01", "1.0", "true"]
    model = TabularClassifier(**QUICK | {"epochs": 60}, categorical="c")
    model.fit({"c": levels * 30}, list("abcd") * 30)
    assert model.predict({"c": [*levels, " 01 "]}).tolist() == list("abcdb")


def test_a_target_of_text_is_read_by_the_same_grammar():
    X, written = {"x": N}, [f"${1000 * n + 500:,}" for n in N]
    model = TabularRegressor(**QUICK).fit(X, written, X_val=X, y_val=written)
    expected = TabularRegressor(**QUICK).fit(X, 1000 * N + 500, X_val=X, y_val=1000 * N + 500)
    assert model.score(X, written) == expected.score(X, 1000 * N + 500)
    for y, missing in ((["NA", *written[1:]], None), ([-999, *N[1:]], -999)):
        with pytest.raises(ValueError, match=r"at row 0 .*Every row needs a target"):
            TabularRegressor(**QUICK, missing=missing).fit(X, y)


def test_a_word_late_in_a_stream_makes_labels_of_the_numbers_before_it(tmp_path):
    pd.DataFrame({"c": ["1", "2"] * 20, "y": ["1", "NA"] * 20}).to_csv(tmp_path / "1.csv")
    pd.DataFrame({"c": ["3+"] * 40, "y": ["other"] * 40}).to_csv(tmp_path / "2.csv")
    model = TabularClassifier(**QUICK).fit_stream(tmp_path, "y")
    assert model.classes_.tolist() == ["1", "NA", "other"]
    assert model._model.encoder.columns[0].levels == ("3+", "1", "2")


def test_a_typed_number_among_text_keeps_its_point(tmp_path):
    model = TabularRegressor(**QUICK).fit({"c": [f"{n},5" for n in N]}, N)
    expected = model.predict({"c": [1.125, None]})
    assert_array_equal(model.predict({"c": [1.125, "NA"]}), expected)
    pd.DataFrame({"c": [1.125, "NA"]}).to_excel(tmp_path / "d.xlsx", index=False)
    pieces = model.predict_stream(tmp_path / "d.xlsx", decimal=",")
    assert_array_equal(np.concatenate(list(pieces)), expected)


@pytest.mark.parametrize("outputs", [1, 2])
def test_a_table_of_targets_follows_the_conventions(outputs):
    def predicted(y, **conventions):
        table = pd.DataFrame(dict.fromkeys(range(outputs), y))
        return TabularRegressor(**QUICK, **conventions).fit({"x": N % 2}, table).predict({"x": [0]})

    assert_array_equal(
        predicted(["1.250", "2.500"] * 30, decimal=","), predicted([1250, 2500] * 30)
    )
    assert_array_equal(predicted([True, False] * 30, missing="?"), predicted([1, 0] * 30))
    with pytest.raises(ValueError, match=r"has '-999\.0' at row 1"):
        predicted([1, -999] * 30, missing=-999)


@pytest.mark.parametrize(
    ("cells", "conventions"),
    [
        (pd.to_datetime(["1900-01-01", "2020-01-01", "2021-01-01"]), {"missing": "1900-01-01"}),
        ([-9.5, 1, 2], {"missing": "-9,5"}),
        (["9.999", "9,999", "1,5"], {"missing": "9.999", "decimal": ","}),
    ],
)
def test_a_missing_word_stands_for_its_value_in_any_type(cells, conventions):
    assert (
        "; 20 missing"
        in TabularRegressor(**QUICK, **conventions).fit({"c": [*cells] * 20}, N).summary()
    )


def test_amounts_with_a_leading_zero_that_hardly_recur_stay_numbers():
    cells = ["005", "005", *(f"{7 * n:03}" for n in N[2:])]
    assert "c       number" in TabularRegressor(**QUICK).fit({"c": cells}, N).summary()


@pytest.mark.parametrize("labels", [("1%", "2.5%", "7%"), ("1,5", "2,25", "3")])
@pytest.mark.parametrize("flag", ["", "--stream"])
def test_labels_that_were_read_as_fractions_are_known_again(run, labels, flag):
    Path("d.csv").write_text("x;y\n" + "".join(f"{n % 3};{labels[n % 3]}\n" for n in range(300)))
    run(f"train d.csv --target y --task classification --hidden 16 --epochs 20 {flag}")
    assert "100.0%" in run("evaluate d.model d.csv").out
