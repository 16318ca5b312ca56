"""Valid files from other programs are read, and ambiguous ones get a message with the cause."""

import bz2
import csv
import io
import lzma
import zipfile
from datetime import datetime
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest
import xlwt
from hypothesis import given
from hypothesis import strategies as st
from readers.reading import written
from readers.test_reading import read

from deltaprop.readers import typed_file
from deltaprop.readers.options import Options, Origin
from deltaprop.readers.source import Source

ROWS = [[20 + n / 2, ["north", "south", "east"][n % 3], n * n + 0.25] for n in range(12)]
FRAME = pd.DataFrame(ROWS, columns=["size", "area", "y"])
CSV = FRAME.to_csv(index=False)
BODY = CSV.partition("\n")[2]


def zipped(*names):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, "" if name.endswith("/") else CSV)
    return file.getvalue()


def old_excel(file):
    sheet = (book := xlwt.Workbook()).add_sheet("data")
    for i, row in enumerate([list(FRAME), *ROWS]):
        for j, cell in enumerate(row):
            sheet.write(i + 2, j + 1, cell)
    book.save(file)


def from_r(sep, index):
    return FRAME.set_axis(index).to_csv(sep=sep, quoting=csv.QUOTE_NONNUMERIC, index_label=False)


WAYS = {
    "R": from_r(" ", [str(n) for n in range(1, 13)]),
    "R with commas": from_r(",", [str(n) for n in range(1, 13)]),
    "R with names": from_r("\t", [f"car {n}" for n in range(12)]),
    "units": "size,area,y\nm2,,EUR\n" + BODY,
    "units in brackets": "size,area,y\n[m²],[-],[€/m²]\n" + BODY,
    "logger": '"TOA5","S","CR1000","1","Std","CPU:a","1","Day"\nsize,area,y\nm,TS,mm\nAvg,,Tot\n'
    + BODY,
    "full width": CSV.replace("20.5", "２０．５"),
    "full width target": CSV.replace("121.25", "１２１.２５"),
    "zip": zipped("data.csv"),
    "zip from a Mac": zipped("d/", "d/data.csv", "__MACOSX/d/._data.csv"),
    "bz2": bz2.compress(CSV.encode()),
    "xz": lzma.compress(CSV.encode()),
    "zst": pa.compress(CSV.encode(), "zstd", asbytes=True),
    "Feather": written(FRAME.to_feather),
    "Feather in batches": written(
        lambda file: pyarrow.feather.write_feather(FRAME, file, chunksize=5)
    ),
    "xls": written(old_excel),
    "ods": written(lambda file: FRAME.to_excel(file, index=False, engine="odf")),
    "pandas' index": FRAME.set_axis(range(11, -1, -1)).to_parquet(index=True),
    "Dask's index": FRAME.rename_axis("__null_dask_index__").to_parquet(index=True),
    "CR alone": CSV.replace("\n", "\r"),
}
if hasattr(pa, "decimal32"):
    sizes = pa.array([Decimal(row[0]) for row in ROWS])
    for dtype in (pa.decimal32(4, 1), pa.decimal64(12, 2)):
        table = pa.table(FRAME).set_column(0, "size", sizes.cast(dtype))
        WAYS[str(dtype)] = written(lambda file, t=table: pyarrow.parquet.write_table(t, file))


@pytest.mark.parametrize("way", WAYS)
def test_it_gives_the_clean_table(way):
    assert read(WAYS[way], "y") == ROWS


def lines(template, count=12):
    return "".join(template.format(n=n + 10, m=n % 7 + 1) + "\n" for n in range(count))


def far_cell(file):
    sheet = (book := openpyxl.Workbook()).active
    sheet["A1"], sheet["XFD1000000"] = "y", 1
    book.save(file)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,town,y\n" + lines("{n},Ayr,{n},{m}"), "line 2 .* decimal comma"),
        ("x,town,y,\n" + lines("{n},Ayr,{n},{m}"), "line 2 .* decimal comma"),
        ("x,town,y,,\n" + lines("{n},{m},Ayr,{n},{m}"), "line 2 .* decimal comma"),
        ("x,y,town,\n" + lines("{n},{n},{m},Ayr"), "line 2 .* decimal comma"),
        ("x,y,\n" + lines("{n},{n},") + "3,4,5\n", "line 14 .* decimal comma"),
        ("id,y\n" + lines("{n},44,{m}"), "line 2 .* decimal comma"),
        ("x,y\n" + lines('"a{m}",{n}') + '"the 12\\" shelf",3\n', "line 14 .* backslash"),
        ("x;y\n" + '"a \\"b\\" c";3\n' + lines("a{m};{n}"), "line 2 .* backslash"),
        (zipped("a.csv", "b.csv"), "has 2 files"),
        (WAYS["xz"][:-20], "cannot be unpacked"),
        (WAYS["bz2"][:-20], "cannot be unpacked"),
        (WAYS["Feather"][:-20], "damaged Feather"),
        (WAYS["xls"][:600], "cannot be read as a workbook"),
        (written(far_cell), "stray cell far from the table"),
        (CSV + f"Average,,{FRAME.y.mean():.1f}\n", "'Average' row"),
        ("grade,y\n" + lines("Good,{n}") + "AVERAGE:,15.5\n", "'AVERAGE:' row"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_doubt_is_named(content, message):
    with pytest.raises(ValueError, match=message):
        read(content, "y")


def test_most_rows_are_never_skipped_for_their_decimal_commas():
    with pytest.raises(ValueError, match="decimal comma") as caught:
        read("x,y\n1,2\n" + lines("{n},{n},{m}"), "y", skip_bad_rows=True)
    assert "--skip-bad-rows" not in str(caught.value)


@pytest.mark.parametrize("last", ["Average,3", "average,40", "Average,15"])
def test_average_may_be_a_level(last):
    assert len(read("grade,y\n" + lines("Good,{n}.5") + last + "\n", "y")) == 13


def cells_of(content, folder, name="d.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    source = Source(folder / name, Options(), Origin(), frozenset("y"))
    return pa.concat_tables(piece.table for piece in source.pieces()).to_pydict(), source.notes()


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("q,q,y", ["q", "q.1", "y"]),
        ("q,q,q,y", ["q", "q.1", "q.2", "y"]),
        ("q,q,q.1,y", ["q", "q.2", "q.1", "y"]),
    ],
)
def test_twin_names_get_a_suffix(header, names, tmp_path):
    cells, notes = cells_of(header + "\n" + ",".join("1234"[: len(names)]), tmp_path)
    assert cells == {name: [str(i)] for i, name in enumerate(names, 1)}
    assert "named 'q'" in notes[0]
    table = pa.table([[str(i + 1)] for i in range(len(names))], names=header.split(","))
    assert cells_of(written(lambda f: pyarrow.parquet.write_table(table, f)), tmp_path)[0] == cells


@pytest.mark.parametrize("cell", ['"Big" shop', '"Big shop', '5" nail', '"', '"a" and "b"'])
def test_a_quote_among_tabs_is_text(cell, tmp_path):
    rows = [f"shop\t{n}" for n in range(9)]
    cells, _ = cells_of("\n".join(["x\ty", *rows, f"{cell}\t5", *rows]), tmp_path)
    assert cells["x"] == ["shop"] * 9 + [cell] + ["shop"] * 9


PIECES = ["a", ",", '"', '" ,then', "\n", "\r\n", " ", "b, c, d"]


@given(
    st.lists(st.lists(st.sampled_from(PIECES), max_size=8).map("".join), min_size=1, max_size=9),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([0, 9000]),
)
def test_a_quoted_cell_keeps_every_character(tmp_path_factory, cells, ending, before):
    notes = ["plain"] * (5 + before) + [f"<{cell}>" for cell in cells]
    rows = [["x", "note", "y"], *([n, note, n] for n, note in enumerate(notes))]
    csv.writer(text := io.StringIO(), lineterminator=ending).writerows(rows)
    assert cells_of(text.getvalue(), tmp_path_factory.mktemp("q"))[0]["note"] == notes


def test_lines_with_as_many_commas_as_rows_may_be_one_cell(tmp_path):
    note = "red, green, blue\nsmall, medium, large\nnew, used, broken\nin stock"
    assert cells_of(f'x,y,note\n1,2,a\n3,4,"{note}"\n', tmp_path)[0]["note"] == ["a", note]


@pytest.mark.parametrize("year", [9999, 1400, 2263])
def test_far_dates_of_spark_stay_as_they_are(year):
    days = [datetime(2020, 1, 1), datetime(year, 12, 31)]
    table = pa.table({"day": days, "y": [1, 2]})
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    content = written(lambda file: pyarrow.parquet.write_table(table, file, **options))
    assert [row[0] for row in read(content, "y")] == days


@pytest.mark.parametrize("repeated", [False, True])
def test_parquet_is_read_by_bytes_and_by_column(repeated, tmp_path, monkeypatch):
    monkeypatch.setattr(typed_file, "MAX_PIECE_BYTES", 100_000)
    texts = [f"{0 if repeated else n:>1000}." for n in range(1000)]
    pd.DataFrame({"text": ["x" + text for text in texts], "y": 1.0}).to_parquet(tmp_path / "d.pq")
    source = Source(tmp_path / "d.pq", Options(), Origin(), frozenset())
    assert max(piece.table.nbytes for piece in source.pieces()) < 110_000
    source.wanted = {"y"}
    assert [piece.table.shape for piece in source.pieces()] == [(1000, 1)]
