"""Files as people save them give the clean file's table, or a message with a place and cure."""

import csv
import gzip
import io
import re
import tempfile
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from readers.reading import cells_in_column
from systems import left_closed
from tables import houses

from deltaprop.arguments import as_flags
from deltaprop.columns.cells import Cells
from deltaprop.columns.grammar import MISSING_WORDS
from deltaprop.columns.numeric import Numeric
from deltaprop.errors import InputError
from deltaprop.readers import delimited
from deltaprop.readers.options import split_reading
from deltaprop.readers.source import closing_on_failure
from deltaprop.tabular.data.file import TrainingFile
from deltaprop.tabular.data.roles import RoleArguments
from deltaprop.tabular.data.schema import read_schema
from deltaprop.tabular.data.target import read_target

FRAME = pd.concat(houses(2500), axis=1)  # Long enough to pass from `csv` to Arrow.
PLAIN = FRAME.replace({"town": {"Köln, Süd": "Köln"}})


def values_of(column, cells):
    if not isinstance(column, Numeric):
        levels, places = cells.levels()
        return [levels[place] if column.kind == "category" else None for place in places]
    numbers = cells.numbers(column.form).tolist()
    start, dated = datetime(1970, 1, 1), column.kind == "date"
    return [None if n != n else start + timedelta(seconds=n) if dated else n for n in numbers]


@as_flags()
def read(content, target="price", name="data.csv", **reading):
    """The rows as their columns' kinds read them, each with its target last."""
    with tempfile.TemporaryDirectory() as folder, left_closed(folder), closing_on_failure():
        (path := Path(folder) / name).write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        data, rows = TrainingFile(path, RoleArguments(target), *split_reading(**reading)), []
        schema = read_schema(data)
        missing = schema.encoder.missing
        for part in data.pieces():
            present, y, _ = read_target(part.y(missing), schema.target_form)
            piece = part.features.filter(present)
            columns = [values_of(c, Cells(piece, c.name, missing)) for c in schema.encoder.columns]
            rows += map(list, zip(*columns, y.tolist(), strict=True))
    return rows


def text(frame=FRAME, **options):
    return frame.to_csv(**{"index": False} | options)


def truth(frame):
    return [
        [None if pd.isna(cell) else cell for cell in row]
        for row in frame.astype(object).to_numpy().tolist()
    ]


def workbook(**options):
    FRAME.to_excel(file := io.BytesIO(), index=False, engine="openpyxl", **options)
    return file.getvalue()


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "TEXT_BLOCK_CHARACTERS", 9000)


SAVED = {
    "clean": text,
    "tabs": lambda: text(sep="\t"),
    "spaces": lambda: text(sep=" ", na_rep="NA"),
    "semicolons and decimal commas": lambda: text(sep=";", decimal=","),
    "quoted decimal commas": lambda: text(decimal=","),
    "BOM and CRLF": lambda: "\ufeff" + text(lineterminator="\r\n"),
    "CR": lambda: text(lineterminator="\r"),
    "gzip": lambda: gzip.compress(text().encode()),
    "stray spaces": lambda: text(sep="|", quoting=csv.QUOTE_ALL).replace("|", " , "),
    "title": lambda: "Sales, 2021 to 2023\n\n" + text(),
    "padded title": lambda: "Sales,,,,,,\n,,,,,,\n" + text(),
    "sep line": lambda: "sep=;\n" + text(sep=";"),
    "blank rows": lambda: text().replace("\n", "\n\n,,,,,,\n"),
    "blank columns": lambda: "".join(f",{line},,\n" for line in text().splitlines()),
    "index column": lambda: text(index=True),
    "question marks": lambda: text(na_rep="?"),
    "two halves": lambda: text(FRAME[:2000]) + "\nSecond half\n" + text(FRAME[2000:]),
    "thousands and currency": lambda: text(FRAME.assign(price=FRAME.price.map("${:,.1f}".format))),
    "European thousands": lambda: text(
        FRAME.assign(area=FRAME.area.map(lambda a: f"{a:,}".translate({44: 46, 46: 44}))),
        sep=";",
        decimal=",",
    ),
    **{
        form: lambda form=form: text(date_format=form)
        for form in (
            "%d/%m/%Y",
            "%m/%d/%y",
            "%d.%m.%y",
            "%Y/%m/%d",
            "%d-%b-%Y",
            "%B %d, %Y",
            "%Y年%m月%d日",
            "%m/%d/%Y %I:%M %p",
            "%Y-%m-%dT%H:%M:%SZ",
        )
    },
    "xlsx": workbook,
    "xlsx with a margin": lambda: workbook(startrow=3, startcol=2),
    "Parquet": FRAME.to_parquet,
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_every_way_of_saving_gives_the_same_table(save):
    assert read(save()) == truth(FRAME)


def test_no_header_and_other_encodings():
    assert read(text(header=False), target=6) == truth(FRAME)
    for encoding in ("cp1252", "gb18030", "utf-16"):
        assert read(text().encode(encoding), encoding=encoding) == truth(FRAME)
        with pytest.raises(ValueError, match=r"--encoding.*cp1252.*gb18030"):
            read(text().encode(encoding))


def with_line(number, change):
    lines = text(PLAIN).splitlines()
    lines[number - 1] = change(lines[number - 1])
    return "\n".join(lines)


@pytest.mark.parametrize("line", [2, 3, 2222, 2501])
@pytest.mark.parametrize(
    ("change", "message", "cure", "rows"),
    [
        (
            lambda row: "big" + row[row.index(",") :],
            "column 'area' has 'big' in a column of numbers.*--missing big",
            {"missing": "big"},
            2500,
        ),
        (
            lambda row: row[: row.rindex(",")],
            "6 cells where 7 are expected, so column 'price' has none.*--skip-bad-rows",
            {"skip_bad_rows": True},
            2499,
        ),
        (lambda row: row + ",9", "8 cells where 7", {"skip_bad_rows": True}, 2499),
        (lambda row: "note", "1 cell where 7", {"skip_bad_rows": True}, 2499),
        (lambda row: '"' + row, "quote", None, 0),
        (lambda row: "9" * 110_000 + row, "limit of 100,000 characters", None, 0),
    ],
)
def test_a_broken_row_is_named_wherever_it_is(line, change, message, cure, rows):
    with pytest.raises(ValueError, match=f"line {line}\\b.*{message}"):
        read(with_line(line, change))
    if cure:
        assert len(read(with_line(line, change), **cure)) == rows


@pytest.mark.parametrize(
    ("content", "message", "cure", "first"),
    [
        (
            "x,y\n01/02/2024,1\n03/04/2024,2",
            "line 2, column 'x'.*day first or month first.*--dates dmy",
            {"dates": "mdy"},
            datetime(2024, 1, 2),
        ),
        ('x,y\n"1,234",1\n"12,345",2', "line 2, column 'x'.*--decimal", {"decimal": ","}, 1.234),
        ("x;y\n1.234;1\n12.345;2", "line 2, column 'x'.*--decimal", {"decimal": ","}, 1234),
        (
            "x,y\n13/02/2024,1\n02/13/2024,2\n14/02/2024,2",
            "line 3, column 'x' has '02/13/2024' in a column of dates",
            None,
            None,
        ),
        ("x;y\n1,5;1\n2.5;2\n3,5;1", "line 3, column 'x'.*written another way", None, None),
        ("x,y\n$5,1\n€6,2", "one unit", None, None),
        ("x,y\na,1\nb,2\nTotal,3", "line 4 is a 'Total' row", {"skip_bad_rows": True}, "a"),
        ("x,y\na,1\nb,2\nc,2\nd,2\n,7", "line 6 is a row of totals", None, None),
        ('x,w,y\n1,",2\n3,",4\n5,b,6', "line 2 has a quote", None, None),
        (
            "x,y\n" + "".join(f"{i if i < 9 else 'n.d.'},1\n" for i in range(30)),
            "'n.d.' in a column of numbers",
            {"missing": "n.d."},
            0,
        ),
        ("x,y,y\n1,2,3", "more than one column named 'y'", None, None),
        ("x,y\n", "no rows", None, None),
        ("x,y\n1,inf\n2,3", "line 2, column 'y'.*not finite", None, None),
        (",".join(["y"] + [f"c{i}" for i in range(10_000)]), "limit of 10,000 columns", None, None),
        (gzip.compress(b"x,y\n1,2\n" * 99, mtime=0)[:-9], "cannot be unpacked", None, None),
        (FRAME.to_parquet()[:-9], "damaged Parquet", None, None),
        (b"PK\x03\x04 and so on", "cannot be read as a workbook", None, None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_doubt_and_damage_are_refused(content, message, cure, first):
    with pytest.raises(ValueError, match=message):
        read(content, "y")
    if cure:
        assert read(content, "y", **cure)[0][0] == first


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("3504.", 3504),
        ("−1.5", -1.5),
        ("(1,200.50)", -1200.5),
        ("12.3%", 0.123),
        ("1 234.5 €", 1234.5),
        ("1'234.5", 1234.5),
        ("12,34,567.5", 1234567.5),
        ("-$3.5", -3.5),
        ("1.5E-03", 0.0015),
        ("08:30", 30600),
        ("1:05 PM", 47100),
        ("TRUE", 1),
        ("Tue, 5th March 2024", datetime(2024, 3, 5)),
        ("2024-03", datetime(2024, 3, 1)),
        ("Sept 2024", datetime(2024, 9, 1)),
        ("2024-03-05 12:00:00.5+02:00", datetime(2024, 3, 5, 10, 0, 0, 500_000)),
        ("NA", "NA"),
        ("1.2.3", "1.2.3"),
    ],
)
def test_spellings(cell, value):
    assert read("x,y\n" + f'"{cell}",1\n' * 2, "y") == [[value, 1]] * 2


def test_na_and_none_stay_labels_but_a_blank_target_does_not():
    assert read("x,y\n1,NA\n2,None\n3,\n4,yes", "y") == [[1, "NA"], [2, "None"], [4, "yes"]]


WORDS = st.text("abc ,;\"\n'é中", max_size=6).map(lambda middle: f"w{middle}w")
NUMBERS = st.floats(allow_nan=False, allow_infinity=False, width=32).filter(
    lambda x: len(str(x).partition(".")[2]) != 3
)


@settings(max_examples=150)
@given(
    rows=st.lists(
        st.tuples(NUMBERS | st.none(), WORDS, NUMBERS).map(list), min_size=2, max_size=12
    ),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n"]),
    title=st.sampled_from(["", "A title\n", "\n\n"]),
)
def test_what_a_csv_writer_wrote_is_read_back(rows, delimiter, quoting, ending, title):
    csv.writer(
        file := io.StringIO(), delimiter=delimiter, quoting=quoting, lineterminator=ending
    ).writerows([["x", "word", "y"], *rows])
    assert read(title + file.getvalue(), "y") == rows


@settings(max_examples=300)
@given(
    st.text('12,,,;\t\n\n\n" .-/:ay%e', max_size=60) | st.binary(max_size=30),
    st.sampled_from(["", "x,y\n"]),
    st.sampled_from(["y", "1"]),
)
def test_any_content_is_read_or_refused(content, header, target):
    content = header.encode() + (content.encode() if isinstance(content, str) else content)
    try:
        rows = read(content, target)
    except ValueError as error:
        assert type(error) is InputError  # noqa: PT017
        if "data.csv" not in str(error):
            # Only one refusal need not name the file, and it must be true.
            few = re.fullmatch(r"At least 2 rows with a target .* there are ([01])\.", str(error))
            assert few, error  # noqa: PT017
            cells = cells_in_column(content, target)
            assert sum((cell or "").lower() not in MISSING_WORDS for cell in cells) <= int(few[1])
    else:
        assert len(rows) <= len(content.splitlines())


def test_a_number_that_means_a_gap_does_so_in_any_spelling():
    parquet = pd.DataFrame({"x": [-999, 1], "y": [1, 2]}).to_parquet()
    for content in ("x,y\n-999.0,1\n1,2", parquet):
        assert read(content, "y", missing="-999") == [[None, 1], [1, 2]]


@pytest.mark.parametrize(
    "written",
    [
        str,
        "{}.0".format,
        "{:,}".format,
        "${:,}.00".format,
        lambda n: f"{n:,}".replace(",", ".") + ",0",
    ],
)
@given(
    numbers=st.lists(
        st.integers(-(2**63) + 1024, 2**63 - 1024) | st.none(), min_size=1, max_size=20
    )
)
def test_whole_targets_keep_every_digit(written, numbers):
    cells = ["NA" if number is None else written(number) for number in [10**6, *numbers]]
    content = "code,price\n" + "".join(f'"{cell}",1\n' for cell in cells)
    assert [code for _, code in read(content + "0,1", "code")] == [
        number for number in (10**6, *numbers, 0) if number is not None
    ]


def test_a_long_number_late_in_a_file_with_gaps_keeps_every_digit():
    content = "code,price\n" + "5.0,1\n-999,1\n,1\n" * 3000 + f"{2**53 + 1},1\n"
    codes = [code for _, code in read(content, "code", missing="-999.0")]
    assert codes == [5] * 3000 + [2**53 + 1]


@pytest.mark.parametrize("last", ["0.5", "1.5e17", "12345678901234567.5"])
def test_long_numbers_do_not_make_the_others_whole(last):
    content = f"code,price\n{2**60},1\n" + "5.0,1\n" * 3000 + f"{last},1\n"
    assert [code for _, code in read(content, "code")] == [2**60, *[5] * 3000, float(last)]


def parquet(**columns):
    pyarrow.parquet.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    "column",
    [
        pa.array([2, -999, None]),
        pa.array([2, -999.9, None]),
        pa.array([2, -999.9, None], pa.float32()),
        pa.array([Decimal(2), Decimal("-999.90"), None]),
        pa.array(["a", "unknown", None]).dictionary_encode(),
    ],
)
def test_missing_applies_to_every_type_of_parquet(column):
    content = parquet(x=column, price=[1.0, 2.0, 2.5])
    rows = read(content, name="d.parquet", missing=("-999", "-999.9", "unknown"))
    assert [x for x, _ in rows] == [column[0].as_py(), None, None]


@pytest.mark.parametrize("written", [int, float, Decimal])
@pytest.mark.parametrize("first", [100, 10**15])
def test_a_row_of_totals_of_any_type_is_refused(written, first):
    prices = [first + k for k in range(300)]
    prices = [written(price) for price in (*prices, sum(prices))]
    with pytest.raises(ValueError, match="row 301 is a row of totals"):
        read(parquet(x=range(301), price=prices), name="d.parquet")
    with pytest.raises(ValueError, match="line 302 is a row of totals"):
        read("x,price\n" + "".join(f"1,{price}\n" for price in prices))


@settings(max_examples=300)
@given(st.lists(st.lists(st.text('a,"\n é', max_size=4), min_size=3, max_size=3), min_size=1))
def test_arrow_splits_quoted_blocks_as_csv_does(rows):
    csv.writer(file := io.StringIO(), lineterminator="\n").writerows(rows)
    block = file.getvalue()
    grid = delimited._grid(block, ",", 7, block.count("\n"))
    if grid is None:  # A cell looks like rows between ditto marks.
        assert any("\n" in cell and "," in cell for row in rows for cell in row)
        return
    assert [list(row.values()) for row in grid.table.to_pylist()] == rows
    heights = [1 + "".join(row).count("\n") for row in rows]
    assert grid.lines.tolist() == [7 + sum(heights[:i]) for i in range(len(rows))]
