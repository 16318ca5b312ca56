"""What a notebook shows while a model is fitted, and afterwards."""

import itertools
import sys
from types import SimpleNamespace
from unittest import mock

import pytest
import sklearn
from tables import QUICK, houses

from deltaprop import TabularRegressor
from deltaprop.tabular.report import progress


def shown_while_fitting(monkeypatch, shell, seconds_per_step):
    handle = mock.Mock()
    display = SimpleNamespace(DisplayHandle=lambda: handle)
    monkeypatch.setitem(
        sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell, display=display)
    )
    monkeypatch.setattr(progress, "monotonic", itertools.count(0, seconds_per_step).__next__)
    TabularRegressor(**QUICK).fit(*houses())
    return [(name, bundle["text/html"]) for name, (bundle,), _ in handle.mock_calls]


def test_a_long_fit_shows_one_bar_which_then_goes(monkeypatch):
    first, *others, last = shown_while_fitting(monkeypatch, SimpleNamespace(kernel=1), 1)
    assert (first[0], {name for name, _ in others}, last) == ("display", {"update"}, ("update", ""))
    assert all(html.startswith('<progress value="') for _, html in (first, *others))
    assert first[1] < others[-1][1]


@pytest.mark.parametrize(("shell", "step"), [(SimpleNamespace(kernel=1), 1e-6), (object(), 1)])
def test_a_quick_fit_or_a_terminal_shows_none(monkeypatch, shell, step):
    assert shown_while_fitting(monkeypatch, shell, step) == []


def test_a_fitted_model_shows_its_summary_as_a_table():
    (X, y), model = houses(), TabularRegressor(**QUICK)
    assert "sk-top-container" in model._repr_mimebundle_()["text/html"]
    html = model.fit(X.rename(columns={"area": "<m²>"}), y)._repr_mimebundle_()["text/html"]
    assert "<td>&lt;m²&gt;</td><td>number</td>" in html
    assert f"{model.oof_score_:.3f}" in html
    assert "<img" not in html
    with sklearn.config_context(display="text"):
        assert model._repr_mimebundle_() == {"text/plain": repr(model)}
