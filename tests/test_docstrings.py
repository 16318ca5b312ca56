"""Every public name has a docstring in numpydoc form, which tells the truth and stands alone."""

import ast
import inspect
import re
import subprocess
import sys

import numpy as np
import pytest
from manual import ROOT
from tables import QUICK

import deltaprop
from deltaprop import plot
from deltaprop.docstrings import completed_from

NAMES = {name: getattr(deltaprop, name) for name in deltaprop.__all__} | {
    f"plot.{name}": getattr(plot, name) for name in plot.__all__
}
METHODS = {
    f"{name}.{method_name}": method
    for name, owner in NAMES.items()
    for method_name, method in inspect.getmembers(owner, inspect.isroutine)
    if method_name[0] != "_" and "deltaprop" in str(getattr(method, "__module__", ""))
}
# Users are given these, and never call their constructors.
RESULTS = {"BackwardTrace", "History", "Progress", "Report", "Trace"}


def entries(thing, section):
    """Return the name, the type and the description of each entry of a docstring's section."""
    text = re.search(rf"^{section}\n-+\n(.*?)(\n\n|\Z)", inspect.getdoc(thing), re.M | re.S)
    return re.findall(r"^(\S.*?)(?: : (.*))?\n((?: {4}.*\n?)+)", text[1] if text else "", re.M)


@pytest.mark.parametrize("name", NAMES | METHODS)
def test_a_docstring_lists_the_true_parameters_and_defaults(name):
    thing = (NAMES | METHODS)[name]
    assert re.match(r"[A-Z][^\n]*\.(\n\n|$)", inspect.getdoc(thing)), "Begin with one line."
    if name in RESULTS or (inspect.isclass(thing) and issubclass(thing, Exception)):
        return
    parameters = [p for p in inspect.signature(thing).parameters.values() if p.name != "self"]
    listed = entries(thing, "Parameters")
    assert [each[0].lstrip("*") for each in listed] == [p.name for p in parameters]
    for parameter, (_, kind, _) in zip(parameters, listed, strict=True):
        default = kind.partition("default=")[2]
        if not kind.endswith("optional"):
            assert (ast.literal_eval(default) if default else parameter.empty) == parameter.default


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("MLPClassifier", {"max_iter": 2, "early_stopping": True}),
        ("MLPRegressor", {"max_iter": 2, "early_stopping": True}),
        ("TabularClassifier", QUICK),
        ("TabularRegressor", QUICK),
    ],
)
def test_an_estimator_lists_its_true_attributes(name, settings):
    X = np.random.default_rng(0).normal(size=(60, 2))
    model = NAMES[name](**settings).fit(X, (X.sum(axis=1) > 0).astype(int))
    listed = {n for names, _, _ in entries(NAMES[name], "Attributes") for n in names.split(", ")}
    assert listed - {"feature_names_in_"} == {n for n in dir(model) if re.fullmatch("[a-z].*_", n)}


def test_the_api_page_links_every_public_name_to_its_source():
    page = ROOT / "docs" / "reference" / "api.md"
    links = dict(re.findall(r"^\| \[`([\w.]+)`\]\((.*?)\)", page.read_text("utf-8"), re.M))
    assert links.keys() == NAMES.keys()
    for name, path in links.items():
        assert path == f"../../src/{NAMES[name].__module__.replace('.', '/')}.py"


def test_a_docstrings_own_entry_takes_the_place_of_the_glossarys():
    @completed_from("Parameters\n----------\na : int\n    Shared.\nb : int\n    Shared.\n")
    def function(b, a):
        """Do it.

        Parameters
        ----------
        a : str
            Its own.

        Returns
        -------
        int
        """

    assert function.__doc__ == (
        "Do it.\n\nParameters\n----------\nb : int\n    Shared.\na : str\n    Its own.\n\n"
        "Returns\n-------\nint"
    )


def test_the_package_works_without_docstrings():
    code = "import deltaprop; assert deltaprop.Network([1, 1]).fit.__doc__ is None"
    subprocess.run([sys.executable, "-OO", "-B", "-c", code], check=True)
