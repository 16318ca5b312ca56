"""The scripts in examples/, and every example in the manual and the docstrings."""

import doctest
import gzip
import importlib
import pkgutil
import re
import runpy
import struct
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from manual import (
    FLAGS,
    PAGES,
    ROOT,
    NearChecker,
    anchors,
    blocks,
    checker_for,
    fenced_blocks,
    name_of,
    prose,
)
from matplotlib import pyplot
from sklearn.datasets import load_digits
from tables import houses

import deltaprop
from deltaprop.plot import live


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(live, "GIF_FRAMES", 3)
    yield
    pyplot.close("all")


def script(name, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    return runpy.run_path(str(ROOT / "examples" / name))


def test_curve_fit(monkeypatch):
    assert script("curve_fit.py", monkeypatch)["history"].loss[-1] < 0.005
    assert Path("live_fit.gif").exists()


def test_spirals(monkeypatch, capsys):
    script("spirals.py", monkeypatch)
    assert "Accuracy: 100%" in capsys.readouterr().out


def test_raw_table(monkeypatch):
    result = script("raw_table.py", monkeypatch)
    assert result["low"] < 60 * 22 + 0.2 * 882 < result["high"]


def test_mnist_on_the_bundled_digits(monkeypatch):
    digits = load_digits()
    for part, rows in (("train", slice(1400)), ("t10k", slice(1400, None))):
        for kind, values in (
            ("images-idx3", digits.images[rows] * 15),
            ("labels-idx1", digits.target[rows]),
        ):
            header = struct.pack(f">HBB{values.ndim}I", 0, 8, values.ndim, *values.shape)
            Path(f"{part}-{kind}-ubyte.gz").write_bytes(
                gzip.compress(header + values.astype(np.uint8).tobytes())
            )
    result = script("mnist.py", monkeypatch, ".")
    assert result["model"].engine_ == "native"
    assert result["model"].score(result["X_test"], result["y_test"]) > 0.88


def run_python(text, names, checker):
    """Run a block's examples. All the blocks of a page share their `names`."""
    # To doctest, a blank line would end the output, but the pages show output as it is printed.
    test = doctest.DocTestParser().get_doctest(re.sub(r"\n+", "\n", text), {}, "page", None, 0)
    test.globs = names
    runner, report = doctest.DocTestRunner(checker, optionflags=FLAGS), []
    if runner.run(test, out=report.append, clear_globs=False).failed:
        pytest.fail("".join(report), pytrace=False)


def run_commands(text, run):
    for line in text.replace("\\\n", "").splitlines():
        if line.startswith("deltaprop ") and "--scheduler" not in line:
            run(line.removeprefix("deltaprop ").partition(" #")[0])


def run_session(text, run, checker):
    """Run commands that are shown with their output."""
    for example in text.split("$ deltaprop ")[1:]:
        line, _, shown = example.partition("\n")
        status = re.search(r"# It exits with status (\d+)", line)
        printed = run(line.partition(" #")[0], int(status[1]) if status else 0).out
        assert checker.check_output(shown, printed, FLAGS), printed


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_manual(page, run):
    """A guide makes its own data. Other pages may assume houses.csv, new.csv and test.csv."""
    if page.parent.name != "guides":
        for name, seed in (("houses.csv", 0), ("new.csv", 1), ("test.csv", 2)):
            pd.concat(houses(60, seed), axis=1).to_csv(name, index=False)
    assert not blocks(page, "python"), "Write examples as pycon, so that they are run."
    checker, names = checker_for(page), {}
    for language, text in fenced_blocks(page):
        if language == "pycon":
            run_python(text, names, checker)
        elif language == "sh":
            run_commands(text, run)
        elif language == "console":
            run_session(text, run, checker)


@pytest.mark.parametrize(
    ("printed", "matches"),
    [
        ("RMSE   20,400 and R² 0.94\n", True),
        ("RMSE 22,000 and R² 0.95\n", False),
        ("RMSE 20,000 and R² -0.95\n", False),
        ("MAE 20,000 and R² 0.95\n", False),
        ("RMSE 20,000\n", False),
    ],
)
def test_only_figures_may_differ_and_only_slightly(printed, matches):
    assert NearChecker().check_output("RMSE 20,000 and R² 0.95\n", printed, FLAGS) == matches


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_index_lists_every_page():
    index = ROOT / "docs" / "index.md"
    listed = re.findall(r"^\| \[[^\]]+\]\(([^)]+)\)", prose(index), re.M)
    assert {(index.parent / path).resolve() for path in listed} >= {
        page.resolve() for page in PAGES if page != index
    }


def test_docstrings():
    names = [
        each.name
        for each in pkgutil.walk_packages(deltaprop.__path__, "deltaprop.")
        if "._" not in each.name
    ]
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(result.attempted for result in results) > 20
    assert not any(result.failed for result in results)


def test_the_readme_needs_no_file_and_no_extra():
    examples = "".join(blocks(PAGES[0], "pycon") + blocks(PAGES[0], "sh"))
    assert set(re.findall(r"^>>> (?:from|import) (\w+)", examples, re.M)) <= {
        "deltaprop",
        "numpy",
        "sklearn",
    }
    assert ".csv" not in examples
