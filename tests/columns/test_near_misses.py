"""A column that is nearly all one kind is that kind, or the fit asks."""

import re

import numpy as np
import pandas as pd
import pytest
from learning import learned, piece_of, values_of
from numpy.testing import assert_allclose, assert_array_equal

from deltaprop.columns.context import Messages

RANDOM = np.random.default_rng(0)
SIZES = RANDOM.uniform(10, 900, 200).round(1)
WHOLE = RANDOM.integers(2, 900, 200).tolist()
KILOS = [f"{size} kg" for size in SIZES]
VECTORS = RANDOM.normal(size=(200, 64)).round(3).tolist()
DURATIONS = [f"{n // 60}h {n % 60}m" for n in WHOLE]

pytestmark = pytest.mark.parametrize("pieces", [1, 2])
"""With two pieces of 100 cells, a stray last cell makes a third piece by itself."""


@pytest.mark.parametrize(
    ("cells", "stray"),
    [
        (KILOS, "unknown"),
        (KILOS, "500 g"),
        (KILOS, "10 - 20 kg"),
        (KILOS, "<5 kg"),
        ([f"{n} sq ft" for n in WHOLE], "1133 - 1384"),
        ([f"{n}平米" for n in WHOLE], "暂无数据"),
        ([f"${size}M" for size in SIZES], "$1.07B"),
        ([f"{size}K" for size in SIZES], "950"),
        ([f"{n % 9} kg" for n in WHOLE], "3 lb"),
        ([f"{n % 9} mW" for n in WHOLE], "3 MW"),
        ([f"{n} red or blue things" for n in WHOLE], "none at all"),
        (DURATIONS, "cancelled"),
        ([f"{n % 24}:{n % 60:02}" for n in WHOLE], "late"),
        ([f"{1950 + n % 70}Q{1 + n % 4}" for n in WHOLE], "total"),
        ([str(each) for each in VECTORS], "failed"),
    ],
)
def test_a_stray_cell_is_named(cells, stray, pieces):
    cells = [*cells, stray]
    with pytest.raises(ValueError, match=rf"has '{re.escape(stray)}' at row {len(cells) - 1} "):
        learned(cells, pieces=pieces)
    assert learned(cells, pieces=pieces, missing=[stray])["c"].kind not in ("category", "text")
    assert learned(cells, "category", pieces)["c"].kind == "category"


@pytest.mark.parametrize("written", [list, str])
@pytest.mark.parametrize("vectors", [VECTORS, RANDOM.integers(0, 255, (200, 5)).tolist()])
def test_a_vector_of_another_length_is_named(vectors, written, pieces):
    length = len(vectors[0])
    cells = [*map(written, vectors), written(vectors[0][1:])]
    message = rf"a list of {length - 1} numbers at row {len(cells) - 1} .* lists of {length} "
    with pytest.raises(ValueError, match=message):
        learned(cells, pieces=pieces)


@pytest.mark.parametrize(
    "units", [("M", "B"), ("", "K", "M"), (" MB", " GB"), (" Lac", " Cr"), (" kmpl", " km/kg")]
)
def test_numbers_in_several_units_are_refused(units, pieces):
    numbers = WHOLE if "K" in units else SIZES
    cells = [f"{number}{units[i % len(units)]}" for i, number in enumerate(numbers)]
    with pytest.raises(ValueError, match=r"at row \d+ .* several units.*categorical=\['c'\]"):
        learned(cells, pieces=pieces)


@pytest.mark.parametrize("written", ["~{} kg", "{} - 999 kg", "about {}"])
def test_a_quarter_of_vague_quantities_is_refused(written, pieces):
    cells = [f"{size} kg" if i % 4 else written.format(size) for i, size in enumerate(SIZES)]
    with pytest.raises(ValueError, match="at row 0 "):
        learned(cells, pieces=pieces)


def test_levels_that_look_like_amounts_may_be_declared(pieces):
    engines = [f"{1 + n % 12 / 10} {['TSI', 'TDI', 'GTI'][n % 7 % 3]}" for n in WHOLE]
    with pytest.raises(ValueError, match="several units"):
        learned(engines, pieces=pieces)
    assert learned(engines, "category", pieces)["c"].used


@pytest.mark.parametrize(
    ("cells", "stray", "value", "unit"),
    [
        (KILOS, "26.8", 26.8, "kg"),
        ([f"{n} days" for n in WHOLE], "1 day", 1, "days"),
        ([f"{n % 3 + 2} inches" for n in WHOLE], "1 inch", 1, "inches"),
        ([f"${size}/hr" for size in SIZES], "$15", 15, "/hr"),
    ],
)
def test_a_bare_number_or_a_singular_is_read(cells, stray, value, unit, pieces):
    cells = [*cells, stray]
    encoder = learned(cells, pieces=pieces)
    assert (encoder["c"].kind, encoder["c"].unit) == ("quantity", unit)
    assert values_of(encoder, cells)[-1] == value


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        ([*DURATIONS, "45m", "19h"], [60 * n for n in (*WHOLE, 45, 19 * 60)]),
        ([f"{n} min {n % 60} sec" for n in WHOLE], [60 * n + n % 60 for n in WHOLE]),
        (["59:30", "1:00:10", "8:05.5"] * 9, [3570, 3610, 485.5] * 9),
        (["9:30", "23:15"] * 9, [34_200, 83_700] * 9),
        (["36:15", "8:00"] * 9, [130_500, 28_800] * 9),
    ],
)
def test_durations_are_seconds(cells, seconds, pieces):
    encoder = learned(cells, pieces=pieces)
    assert encoder["c"].kind == "time"
    assert_allclose(values_of(encoder, cells), seconds)
    assert_allclose(values_of(encoder, cells[:1]), seconds[:1])


def test_a_term_in_years_and_months_is_a_time_only_if_asked(pieces):
    cells = [f"{n // 12} years" + f" {n % 12:02} months" * (n % 12 > 0) for n in WHOLE]
    assert learned(cells, pieces=pieces, messages=(messages := Messages()))["c"].kind != "time"
    assert "kinds={'c': 'time'}" in messages.warnings[0]
    seconds = values_of(learned(cells, "time", pieces), cells)
    assert_allclose(seconds, np.multiply(WHOLE, 365.2425 * 7200))


def test_times_that_could_be_minutes_or_hours_are_refused(pieces):
    with pytest.raises(ValueError, match=r"'3:45' at row 0 .* minutes and seconds"):
        learned(["3:45", "12:10", "1:02:10"] * 2, pieces=pieces)
    with pytest.raises(ValueError, match="'59:30' at row 0"):
        values_of(learned(["0:58:00", "1:02:10"] * 3, pieces=pieces), ["59:30", "1:00:10"])


@pytest.mark.parametrize(
    ("cells", "days"),
    [
        (["2016Q4", "2017-Q1", "Q2 2017"], ["2016-10-01", "2017-01-01", "2017-04-01"]),
        (["2016-W05", "2020W53", "2016-W05-3"], ["2016-02-01", "2020-12-28", "2016-02-03"]),
        (["2001-02", "2016-03", "2016M11"], ["2001-02-01", "2016-03-01", "2016-11-01"]),
    ],
)
def test_periods_are_the_dates_that_they_start_on(cells, days, pieces):
    encoder = learned(cells * 2, pieces=pieces)
    assert encoder["c"].kind == "date"
    assert_array_equal(values_of(encoder, cells), values_of(encoder, pd.to_datetime(days)))


@pytest.mark.parametrize("years", [range(2001, 2012), range(1995, 2016)])
@pytest.mark.parametrize("mark", "/-")
def test_seasons_are_levels(years, mark, pieces):
    cells = [f"{year}{mark}{(year + 1) % 100:02}" for year in years for _ in range(5)]
    encoder = learned(cells, pieces=pieces)
    assert encoder["c"].kind == "category"
    assert not encoder.encode(piece_of([f"2022{mark}23"])).any()
    assert learned(cells[-5:] if len(years) < 20 else cells[30:60], "date")["c"].kind == "date"


STREETS = ["Main St", "Oak Ave", "Mill Road", "High St", "Elm Way"]


@pytest.mark.parametrize(
    "cells",
    [
        [f"{n} {STREETS[n % 5]}" for n in WHOLE],
        [f"{n % 40 + 1}{'ABCDEF'[n % 6]}" for n in WHOLE],
        [f"{n % 12 + 1}{'AB'[n % 5 % 2]}" for n in WHOLE],
        [f"{n}{'ABCDKM'[n % 6] * (n % 5 < 2)}" for n in WHOLE],
        [f"{n % 25 * 5}-{n % 25 * 5 + 4} years" for n in WHOLE],
        [f"{n % 6 + 1}室{n % 5}厅" for n in WHOLE],
        [f"{n * 7919:x}" for n in WHOLE],
        [f"{120 + size / 999:.6f},{30 + size / 777:.6f}" for size in SIZES],
        [f"192.168.{n % 256}.{n // 4}" for n in WHOLE],
        [f"{n % 5 + 1} stars" if n % 4 == 0 else f"good value, order {n}" for n in WHOLE],
        ["< 1 year", "1 year", "2 years", "3 years", "10+ years"] * 20,
        ["330 ml", "0.5 L", "1.5 L", "750 ml"] * 20,
        ["1d"] * 40 + ["3m"] * 40,
        ["1st", "2nd", "3rd", "4th", "5th", "6th"] * 20,
        [[n % 7, n % 11, n % 13][: 1 + min(n % 5, 2)] for n in WHOLE],
    ],
)
def test_ordinary_levels_and_text_are_not_refused(cells, pieces):
    assert learned(cells, pieces=pieces)["c"].kind in ("category", "text")


def test_iso_durations_are_times(pieces):
    seconds = np.random.default_rng(0).integers(60, 7200, 300)
    cells = [f"PT{s // 3600}H{s % 3600 // 60}M{s % 60}S".replace("T0H", "T") for s in seconds]
    encoder = learned(cells, pieces=pieces)
    assert encoder["c"].kind == "time"
    assert_allclose(values_of(encoder, ["PT1H", "P1DT30M", "PT1.5S"]), [3600, 88_200, 1.5])
