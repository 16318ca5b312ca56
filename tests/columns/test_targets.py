"""A target that is written as text follows the rules of a feature."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tables import QUICK

import deltaprop
from deltaprop import TabularRegressor

N = np.arange(60)
X = {"x": N}
FLAGS = "--target y --hidden 8 --epochs 5"


def write(path, cells):
    Path(path).write_text(
        "x;y\n" + "".join(f"{n};{cell}\n" for n, cell in enumerate(cells)), "utf-8"
    )


@pytest.mark.parametrize(
    ("written", "values"),
    [
        ([f"{770 + 20 * n}万円" for n in N], 770 + 20 * N),
        (["0", "1 day", *(f"{n} days" for n in N[2:])], N),
        ([f"{n},5 kg" for n in N], N + 0.5),
        ([f"{n // 9}h {n % 9}m" for n in N], N // 9 * 3600 + N % 9 * 60),
        ([f"{n + 30}:15" if n < 30 else f"1:{n - 30:02}:15" for n in N], 60 * N + 1815),
    ],
)
def test_a_target_with_a_unit_is_its_numbers(written, values, tmp_path):
    TabularRegressor(**QUICK).fit(X, written, X_val=X, y_val=written).save(tmp_path / "m")
    model = deltaprop.load(tmp_path / "m")
    expected = TabularRegressor(**QUICK).fit(X, values, X_val=X, y_val=values)
    assert_array_equal(model.predict(X), expected.predict(X))
    assert model.score({"x": N[:9]}, written[:9]) == expected.score({"x": N[:9]}, values[:9])


@pytest.mark.parametrize("stray", ["unknown", "500 g", "10 - 20 kg"])
def test_a_stray_target_is_named(stray):
    with pytest.raises(ValueError, match=f"'{stray}' at row 59 "):
        TabularRegressor(**QUICK).fit(X, [*(f"{n / 4} kg" for n in N[1:]), stray])


@pytest.mark.parametrize("flags", ["", "--task regression", "--stream", "--validation d.csv"])
def test_the_command_trains_and_scores_a_target_with_a_unit(run, flags):
    write("d.csv", [*(f"{770 + 20 * n}万円" for n in N), "", "応相談"])
    run(f"train d.csv {FLAGS} --missing 応相談 {flags}")
    assert 770 < deltaprop.load("d.model").predict({"x": [30]})[0] < 2000
    assert "RMSE" in run("evaluate d.model d.csv").out


@pytest.mark.parametrize(
    "labels", [["36 months", "60 months"], ["1d", "2h"], ["2001/02", "2002/03", "2012/13"]]
)
def test_a_few_labels_with_numbers_keep_their_spelling(run, labels):
    write("d.csv", labels * 20)
    run(f"train d.csv {FLAGS}")
    assert deltaprop.load("d.model").classes_.tolist() == labels
