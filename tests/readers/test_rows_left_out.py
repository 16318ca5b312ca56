"""Rows that are not data are told from those that are: blank lines, descriptions and totals."""

import csv
import io
import tracemalloc

import pandas as pd
import pytest
from readers.reading import table_of, written

from deltaprop.errors import InputError
from deltaprop.readers import delimited


@pytest.mark.parametrize(("width", "ending"), [(2, "\n"), (2, "\r\n"), (300, "\n")])
def test_blank_lines_take_no_memory(width, ending, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_BLOCK_RECORDS", 1000)
    row = ",".join("1" * width) + ending
    header = ",".join(["y", *(f"c{i}" for i in range(1, width))]) + ending
    content = header + row * 30 + ending * 70_000 + row + ending * 100_000 + row
    # Arrow's memory is hidden from tracemalloc, so its blocks are counted instead.
    blocks = delimited.blocks(io.StringIO(content, newline=""), "d.csv", ",")
    assert sum(block.table.nbytes for block in blocks if type(block) is delimited.Grid) < 10_000_000
    tracemalloc.start()
    try:
        assert len(table_of(content)) == 32
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_lines_are_counted_through_a_long_gap(ending):
    content = "x,y\n" + "1,2\n" * 30 + "\n" * 300_000 + "1,2\n1,2,3\n"
    with pytest.raises(InputError, match="line 300033 has 3 cells"):
        table_of(content.replace("\n", ending))


def test_a_table_may_start_after_many_blank_lines():
    assert table_of("\n" * 900 + "x,y\n1,2\n").to_pydict() == {"x": ["1"], "y": ["2"]}


def saved(rows):
    csv.writer(file := io.StringIO()).writerows(rows)
    return file.getvalue()


ANSWERS = [[str(20 + n), ["yes", "no"][n % 2], str(n % 5)] for n in range(30)]
QUESTIONS = ["How old were you on your last birthday?", "Do you agree?", "How happy are you?"]
IMPORT_IDS = [f'{{"ImportId":"QID{n}","timeZone":"America/Denver"}}' for n in range(3)]


@pytest.mark.parametrize(
    ("above", "below", "lines"),
    [
        ([], [QUESTIONS, IMPORT_IDS], "2-3"),
        ([], [QUESTIONS], "2-2"),
        ([], [["Age", "Agree", "Happy"], IMPORT_IDS], "2-3"),
        ([["Survey"], []], [[QUESTIONS[0] + "\nIn years.", *QUESTIONS[1:]], IMPORT_IDS], "4-6"),
    ],
)
def test_a_survey_names_the_flag_that_passes_over_its_questions(above, below, lines):
    content = saved([*above, ["age", "agree", "y"], *below, *ANSWERS])
    with pytest.raises(InputError, match=f"--skip {lines}, .* --skip {len(above)}"):
        table_of(content)
    assert table_of(content, skip=lines) == table_of(saved([["age", "agree", "y"], *ANSWERS]))
    assert len(table_of(content, skip=len(above))) >= len(ANSWERS) + 1


def test_a_survey_of_words_alone_in_a_sheet():
    rows = [QUESTIONS, IMPORT_IDS, *[["a", "b", "c"]] * 9]
    content = written(lambda f: pd.DataFrame(rows, columns=[*"pqy"]).to_excel(f, index=False))
    with pytest.raises(InputError, match="--skip 2-3"):
        table_of(content)
    assert table_of(content, skip="2-3")["y"].to_pylist() == ["c"] * 9


def test_a_first_row_of_missing_numbers_is_no_description():
    first = ["n.d.", "A long remark on why nothing was measured", "n.d."]
    assert len(table_of(saved([["age", "agree", "y"], first, *ANSWERS]))) == 31


@pytest.mark.parametrize(("first", "last"), [(2, 2), (15_000, 15_002), (9000, 99_999)])
def test_any_range_of_lines_can_be_skipped(first, last):
    content = "x,y\n" + "".join(f"a,{line}\n" for line in range(2, 20_000))
    kept = [str(line) for line in range(2, 20_000) if not first <= line <= last]
    assert table_of(content, skip=f"{first}-{last}")["y"].to_pylist() == kept


@pytest.mark.parametrize("skip", [-1, "3-2", "two", 1.5])
def test_skip_must_be_a_number_or_a_range(skip):
    with pytest.raises(InputError, match="--skip must be a number of lines, or a range"):
        table_of("x,y\n1,2\n", skip=skip)


# The column of sizes sums to 1,420 and has the mean 35.5. That of y sums to -20.
BRANDS = "brand,town,size,y\n" + "".join(
    f"{['Esso', 'Shell'][n % 2]},Ayr,{16 + n},{n - 20}\n" for n in range(40)
)


@pytest.mark.parametrize("last", ["Total,Ayr,30,4", "TOTAL,Oban,58,-23", "Sum,Ayr,17,-20"])
def test_total_may_be_a_level(last):
    assert len(table_of(BRANDS + last)) == 41


def test_total_may_be_a_level_among_words():
    assert len(table_of("brand,y\nEsso,open\nShell,shut\nTotal,open\n")) == 3


@pytest.mark.parametrize(
    "last",
    [
        "Total,All,1420,-20",
        "Total,All,35.5,-0.5",
        "Total,All,1300,4",
        "Total,,30,4",
        "Total,Ayr,,4",
        "Total: 40,,,",
        "Subtotal,Ayr,30,4",
    ],
)
def test_a_row_that_may_be_a_total_is_refused(last):
    with pytest.raises(InputError, match=r"line 42 is a '\w*[Tt]otal.* row, not data"):
        table_of(BRANDS + last)
