"""A workbook's durations are read as durations, and a far cell takes no memory."""

import io
import re
import zipfile
from datetime import timedelta

import openpyxl
import pytest
from readers.reading import cells_in_column, table_of, written

from deltaprop.columns.grammar import CLOCK
from deltaprop.errors import InputError

NUMBER = '<table:table-cell office:value-type="float" office:value="1"/>'


def word(text):
    return f'<table:table-cell office:value-type="string" office:string-value="{text}"/>'


def gap(columns):
    return f'<table:table-cell table:number-columns-repeated="{columns}"/>'


def row(cells, times=1):
    return f'<table:table-row table:number-rows-repeated="{times}">{cells}</table:table-row>'


def ods(rows):
    """Returns a workbook with the header x, y above the rows."""
    table = f'<table:table table:name="s">{row(word("x") + word("y"))}{rows}</table:table>'
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f"<office:spreadsheet>{table}</office:spreadsheet>")
    return file.getvalue()


def xlsx(cells, far=None, edit=lambda xml: xml):
    book = openpyxl.Workbook()
    for each in [["x", "y"], *([cell, 1] for cell in cells)]:
        book.active.append(each)
    if far:
        book.active[far] = 1
    original = zipfile.ZipFile(io.BytesIO(written(book.save)))
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name in original.namelist():
            xml = original.read(name).decode()
            archive.writestr(name, edit(xml) if "worksheets/" in name else xml)
    return file.getvalue()


def hours_in(content):
    return (CLOCK.parse(table_of(content)["x"].combine_chunks()) / 3600).tolist()


def test_durations_in_ods():
    hours = {"PT01H30M00S": 1.5, "PT24H00M00S": 24, "PT255H15M00S": 255.25, "-PT01H30M00S": -1.5}
    hours |= {"P1DT2H": 26, "PT90M": 1.5, "PT12000H00M00S": 12_000}
    cell = '<table:table-cell office:value-type="time" office:time-value="{}"/>'
    assert hours_in(ods("".join(row(cell.format(h) + NUMBER) for h in hours))) == [*hours.values()]


def test_text_that_resembles_a_duration_stays_text():
    assert table_of(ods(row(word("PT25H30M00S") + NUMBER)))["x"].to_pylist() == ["PT25H30M00S"]


def test_durations_in_xlsx():
    hours = [1.5, -1.5, -30, 30, 12_000, -0.25]
    assert hours_in(xlsx([timedelta(hours=each) for each in hours])) == hours


@pytest.mark.parametrize(
    "empty",
    [
        '<row r="1048576" ht="12.8"/>',
        '<row r="1048576"><c r="XFD1048576" s="0"/></row>',
        '<row r="1048576"><c r="AMJ1048576" s="0"></c></row>',
    ],
)
def test_an_empty_far_row_of_xlsx_is_no_obstacle(empty):
    content = xlsx(
        range(30), "DA2", lambda xml: xml.replace("</sheetData>", empty + "</sheetData>")
    )
    assert table_of(content).shape == (30, 2)


def test_empty_far_rows_of_ods_are_no_obstacle():
    content = ods(row(NUMBER * 2 + gap(16_382), 30) + row(gap(16_384), 1_048_545))
    assert table_of(content).shape == (30, 2)


@pytest.mark.parametrize(
    "content",
    [
        ods(row(gap(9), 1_000_000) + row(gap(16_000) + NUMBER)),
        ods(row(gap(9), 1_000_000) + row(gap(80) + NUMBER)),
        ods(row(NUMBER.replace("/>", ' table:number-columns-repeated="90"/>'), 1_000_000)),
        xlsx(range(30), "CL1048576"),
        xlsx(range(30), "XFD6000"),
        xlsx(range(30), "Z1048576", lambda xml: re.sub('r="(\\w+)"', "r='\\1'", xml)),
    ],
    ids=range(6),
)
def test_a_far_cell_is_refused_before_it_takes_memory(content):
    with pytest.raises(InputError, match=r"reaches to row [\d,]+ and column .* stray cell"):
        table_of(content)


def test_a_far_cell_on_another_sheet_does_no_harm():
    book = openpyxl.Workbook()
    book.active.append(["x", "y"])
    book.active.append([1, 2])
    notes = book.create_sheet("notes")
    notes["A1"] = notes["XFD1000000"] = "stray"
    assert table_of(written(book.save)).shape == (1, 2)
    with pytest.raises(InputError, match="stray cell"):
        table_of(written(book.save), sheet="notes")


def test_a_missing_column_points_to_the_other_sheets():
    book = openpyxl.Workbook()
    book.active.append(["About this file"])
    book.create_sheet("data").append(["x", "y"])
    with pytest.raises(InputError, match=r"no column 'y'.*one of 2\. --sheet chooses another"):
        cells_in_column(written(book.save), "y")
