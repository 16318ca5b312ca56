"""Typed files are read as their frames are, and other formats are refused by name."""

import gzip
import json
import sqlite3
import subprocess
import sys
import uuid
from contextlib import closing

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
from readers.reading import table_of, written

from deltaprop.errors import InputError
from deltaprop.readers import delimited
from deltaprop.readers.frames import as_table


def ipc(new, table):
    with new(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table, max_chunksize=2)
    return sink.getvalue().to_pybytes()


WRITERS = {
    "Parquet": lambda table: written(lambda file: pyarrow.parquet.write_table(table, file)),
    "Feather": lambda table: ipc(pa.ipc.new_file, table),
    "stream": lambda table: ipc(pa.ipc.new_stream, table),
}
IDS = [uuid.UUID(int=n * 7**40) for n in (1, 2)]
VECTORS = [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]
TYPED = {
    "UUID": (pa.array([*(each.bytes for each in IDS), None], pa.uuid()), [*map(str, IDS), None]),
    "tensor": (pa.FixedShapeTensorArray.from_numpy_ndarray(np.array(VECTORS)), VECTORS),
    "months": (
        pa.array(pd.Series(["2020-01", None, "1969-12"], dtype="period[M]")),
        ["2020-01-01 00:00:00", None, "1969-12-01 00:00:00"],
    ),
    "quarters": (
        pa.array(pd.Series(["2021Q2"], dtype="period[Q-MAR]")),
        ["2020-07-01 00:00:00"],
    ),
    "intervals": (pa.array(pd.Series(pd.interval_range(0, 2))), ["(0, 1]", "(1, 2]"]),
    "closed intervals": (
        pa.array(pd.Series([pd.Interval(0.5, 1.0, "both"), None])),
        ["[0.5, 1.0]", None],
    ),
}
if hasattr(pa, "json_"):
    TYPED["JSON"] = (pa.array(['{"a": 1}', None], pa.json_()), ['{"a": 1}', None])


@pytest.mark.parametrize("kind", TYPED)
@pytest.mark.parametrize("writer", WRITERS)
def test_extension_types_are_read_as_in_a_frame(writer, kind):
    column, cells = TYPED[kind]
    table = pa.table({"x": column})
    assert table_of(WRITERS[writer](table))["x"].to_pylist() == cells
    assert as_table(table)[0]["x"].to_pylist() == cells
    # Old versions of pyarrow would hand pandas only the bytes of a UUID.
    frame = pd.DataFrame(table.to_pydict()) if kind == "UUID" else table.to_pandas()
    assert as_table(frame)[0]["x"].to_pylist() == cells


def test_types_of_pandas_are_read_before_pandas_has_registered_them(tmp_path):
    frame = pd.DataFrame({"month": pd.period_range("2020-01", periods=2, freq="M")})
    frame = frame.assign(band=pd.cut([1, 5], [0, 2, 9]), span=pd.interval_range(0, 2))
    (tmp_path / "d").write_bytes(WRITERS["Feather"](pa.table(frame)))
    script = (
        "import sys; from deltaprop.readers.source import Options, Origin, Source\n"
        "print(next(Source(sys.argv[1], Options(), Origin(), frozenset()).pieces())[0].to_pydict())"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "d"], text=True)
    assert printed.strip() == str(as_table(frame)[0].to_pydict())


def test_without_pandas_a_period_gets_a_message(monkeypatch):
    content = WRITERS["Parquet"](pa.table({"x": TYPED["months"][0]}))
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(InputError, match=r"Column 'x' .*pandas\.period.*Install pandas"):
        table_of(content)


def test_the_views_that_polars_writes_can_be_measured():
    cells = {"text": ["a", None], "tags": [["a"], ["b", "c"]], "bytes": [b"a", b"b"]}
    frame = pl.DataFrame(cells).with_columns(level=pl.col("text").cast(pl.Categorical))
    views = pa.ipc.open_file(content := written(frame.write_ipc)).read_all()
    for table in (table_of(content), as_table(views)[0]):
        assert table.nbytes
        assert table.to_pydict() == cells | {"level": ["a", None]}


def test_integers_of_128_bits():
    frame = pl.DataFrame(
        {"small": [1, None], "large": [2**100, 3]}, {"small": pl.Int128, "large": pl.Int128}
    )
    assert as_table(frame)[0].to_pydict() == {"small": [1, None], "large": [str(2**100), "3"]}
    for write in (frame.write_parquet, frame.write_ipc, frame.write_ipc_stream):
        with pytest.raises(InputError, match=r"type cannot be read: .*64 bits"):
            table_of(written(write))


def json_lines(rows, ending="\n"):
    return ending.join(map(json.dumps, rows))


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "TEXT_BLOCK_CHARACTERS", 500)


ROWS = [
    {"note": f'a "{n}"', "day": "2024-01-02T03:00:00+02:00", "v": [n, 1], "y": n} for n in range(50)
]


@pytest.mark.parametrize(
    "content",
    [
        json_lines(ROWS),
        "\ufeff" + json_lines(ROWS, "\r\n\r\n") + "\r\n" * 600,
        gzip.compress(json_lines(ROWS).encode()),
    ],
    ids=["plain", "BOM and blank lines", "gzip"],
)
def test_json_lines_are_read(content, small_blocks):
    assert table_of(content).to_pylist() == ROWS


def test_a_late_json_line_may_bring_a_new_key_or_a_wider_type(small_blocks):
    rows = [{"day": "2024-01-02", "gap": None, "y": 1}] * 99
    last = {"y": 0.5, "day": "soon", "gap": "filled", "new": True}
    expected = [row | {"new": None} for row in rows] + [last]
    assert table_of(json_lines([*rows, last])).to_pylist() == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"y": 1', "row 71 is not one valid"),
        ('{"y" 1}', "row 71"),
        ('{"y": "many"}', "row 71.*y.*number to string"),
        ("[1]", "row 71"),
    ],
)
def test_a_bad_json_line_is_named(line, message, small_blocks):
    with pytest.raises(InputError, match=message):
        table_of('{"y": 1}\n' * 70 + line + "\n")


def test_nan_in_json_lines_is_missing_unless_it_is_text():
    rows = [{"note": 'a \\" NaN', "y": float("nan")}, {"note": "NaN", "y": 1.5}]
    assert table_of(json_lines(rows)).to_pylist() == [rows[0] | {"y": None}, rows[1]]


def test_a_change_of_type_between_blocks_is_named(monkeypatch):
    monkeypatch.setattr(delimited, "TEXT_BLOCK_CHARACTERS", 1)
    with pytest.raises(InputError, match=r"d\.csv .*age.*int64.*string"):
        table_of('{"age": 1}\n{"age": "old"}\n')


def database():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE t (x, y)")
        return connection.serialize()


FRAME = pd.DataFrame({"x": [1, 2], "y": [3, 4]})
ARFF = "@RELATION t\n@attribute x numeric\n@attribute y numeric\n@data\n" + "1,2\n" * 9


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (database(), "SQLite.*read_sql"),
        (written(FRAME.to_stata), "Stata.*read_stata"),
        (written(lambda file: FRAME.to_stata(file, version=118)), "Stata.*read_stata"),
        (b"$FL2@(#) SPSS DATA FILE" + bytes(99), "SPSS.*read_spss"),
        (bytes(12) + b"\xc2\xea\x81\x60" + bytes(99), "SAS.*read_sas"),
        (b"HEADER RECORD*******LIBRARY HEADER RECORD!!!!!!!", "SAS.*read_sas"),
        (ARFF, "ARFF.*loadarff"),
        (gzip.compress(("% A comment, and more.\n%\n\n" * 999 + ARFF).encode(), mtime=0), "ARFF"),
        (b"FEA1" + bytes(99), "Feather file of version 1.*read_feather"),
        (written(lambda file: np.save(file, np.eye(2))), "NumPy"),
        ("<html>\n<table><tr><td>y</td></tr></table></html>", "web page.*read_html"),
        (FRAME.to_json(), "JSON document.*read_json"),
        *((FRAME.to_json(orient=way), "JSON document") for way in ("records", "split", "table")),
        (written(FRAME.to_pickle), "pickle.*if you trust"),
        (written(pl.DataFrame({"y": [1]}).write_avro), "Avro"),
        (FRAME.to_json(orient="split", indent=2), "JSON document"),
    ],
    ids=lambda value: repr(value)[:16],
)
def test_other_formats_are_named_with_a_call_that_reads_them(content, message):
    with pytest.raises(InputError, match=message):
        table_of(content)


@pytest.mark.parametrize("name", ["% relation", "@relation", "FEA1", "$FL2", "{x}", "<table_id>"])
def test_a_name_that_resembles_a_signature_is_a_name(name):
    assert table_of(f"{name},y\n1,2\n").column_names == [name, "y"]
