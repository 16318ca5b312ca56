"""The report: its numbers against independent ones, and the page that shows them."""

import base64
import json
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn import metrics
from tables import claims

import deltaprop
from deltaprop import DataWarning, TabularClassifier, TabularRegressor, plot

TINY = {"effort": "fast", "epochs": 10, "random_state": 0}
FIXTURES = Path(__file__).parents[2] / "fixtures"


def customers(rows=2000, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"debt": random.normal(size=rows), "region": random.choice(["n", "s"], rows)})
    risk = X.debt + (X.region == "s") + random.normal(size=rows) * np.where(X.region == "s", 2, 1)
    return X, risk.to_numpy(), np.where(risk > 2, "bad", "good")


@pytest.fixture(scope="module")
def classifier():
    X, _, y = customers()
    return TabularClassifier(**TINY, pos_label="bad", threshold=0.25).fit(X, y)


@pytest.fixture(scope="module")
def regressor():
    return TabularRegressor(**TINY).fit(*customers()[:2])


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.pictures = set(), "", {}
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        given = dict(attributes)
        assert given.keys() <= {
            "class",
            "alt",
            "src",
            "lang",
            "charset",
            "name",
            "content",
            "http-equiv",
        }
        if "src" in given:
            svg = base64.b64decode(given["src"].removeprefix("data:image/svg+xml;base64,"))
            self.pictures[given["alt"]] = " ".join(ElementTree.fromstring(svg).itertext())

    def handle_data(self, data):
        self.text += data


def test_two_classes_on_new_rows(classifier):
    X, _, y = customers(3000, seed=1)
    numbers = classifier.report(X, y, by="region").to_dict()
    assert json.loads(json.dumps(numbers)) == numbers
    given, bad, scores = (
        classifier.predict_proba(X)[:, 0],
        y == "bad",
        numbers["scores"][0]["metrics"],
    )
    assert scores["roc_auc"]["value"] == pytest.approx(metrics.roc_auc_score(bad, given), abs=1e-4)
    assert (
        numbers["confusion"]["rows"] == metrics.confusion_matrix(y, classifier.predict(X)).tolist()
    )
    curves = pd.DataFrame(numbers["curves"])
    area = np.trapezoid(curves.recall, curves.false_positive_rate)
    assert area == pytest.approx(scores["roc_auc"]["value"], abs=0.002)
    last = curves[curves.threshold >= 0.4].iloc[-1]
    expected = bad[given >= 0.4].mean(), np.mean(given[bad] >= 0.4), np.mean(given >= 0.4)
    assert (last.precision, last.recall, last.flagged) == pytest.approx(expected, abs=0.005)
    deciles = pd.DataFrame({"p": given, "y": bad}).groupby(pd.qcut(given, 10), observed=True).mean()
    assert numbers["deciles"][0]["predicted"] == pytest.approx(deciles.p.tolist())
    assert numbers["deciles"][0]["actual"] == pytest.approx(deciles.y.tolist())
    for segment, name in zip(numbers["segments"], "ns", strict=True):
        rows = (X.region == name).to_numpy()
        assert (segment["title"], segment["rows"]) == (name, rows.sum())
        expected = metrics.log_loss(bad[rows], given[rows])
        assert segment["metrics"]["log_loss"]["value"] == pytest.approx(expected)


def test_the_standard_errors_are_the_spread_over_samples(classifier):
    X, _, y = customers(1000, seed=1)
    found = classifier.report(X, y).to_dict()["scores"][0]["metrics"]
    given, bad, draws = classifier.predict_proba(X)[:, 0], y == "bad", []
    for rows in np.random.default_rng(0).integers(0, 1000, (200, 1000)):
        p, actual = given[rows], bad[rows]
        draws.append(
            {
                "accuracy": np.mean((p >= 0.25) == actual),
                "log_loss": -np.log(np.where(actual, p, 1 - p)).mean(),
                "roc_auc": np.mean(p[actual, None] > p[~actual]),
                "precision": actual[p >= 0.25].mean(),
                "recall": np.mean(p[actual] >= 0.25),
            }
        )
    spread = pd.DataFrame(draws).std().to_dict()
    assert {key: found[key]["standard_error"] for key in spread} == pytest.approx(spread, rel=0.25)


def test_a_few_rows_have_large_errors(classifier):
    X, _, y = customers(30, seed=1)
    (segment, _) = classifier.report(X, y, by=np.arange(30) >= 4).to_dict()["segments"]
    assert all(segment["metrics"][key]["standard_error"] > 0.1 for key in ("precision", "recall"))


def test_quantities_on_new_rows(regressor):
    X, y, _ = customers(3000, seed=1)
    weights = np.where(X.region == "s", 3.0, 1.0)
    numbers, predicted = regressor.report(X, y).to_dict(), regressor.predict(X)
    rmse, squares = numbers["scores"][0]["metrics"]["rmse"], (y - predicted) ** 2
    assert rmse["value"] == pytest.approx(np.sqrt(squares.mean()))
    error = squares.std() / np.sqrt(len(y)) / (2 * rmse["value"])
    assert rmse["standard_error"] == pytest.approx(error, rel=0.25)
    (bins,), top = numbers["deciles"], predicted >= np.quantile(predicted, 0.9)
    assert bins["actual"][-1] == pytest.approx(y[top].mean())
    assert bins["residual_75"][-1] == pytest.approx(
        np.quantile((y - predicted)[top], 0.75), abs=0.1
    )
    low, high = regressor.predict_interval(X).T
    assert np.mean(bins["covered_90"]) == pytest.approx(np.mean((low <= y) & (y <= high)))
    weighted = regressor.report(X.assign(w=weights), y, "w").to_dict()["scores"][0]["metrics"]
    assert weighted["r2"]["value"] == pytest.approx(regressor.score(X, y, weights))


def test_the_held_out_rows_and_the_effects(regressor):
    numbers, y = regressor.report().to_dict(), customers()[1]
    top = regressor.oof_predictions_.argsort()[-200:]
    assert numbers["deciles"][0]["actual"][-1] == pytest.approx(y[top].mean())
    assert np.mean(numbers["deciles"][0]["covered_90"]) == pytest.approx(0.9, abs=0.02)
    debt, region = numbers["effects"]
    assert debt["outputs"]["output 0"]["change"] == pytest.approx(debt["values"], abs=0.3)
    by_level = dict(zip(region["values"], region["outputs"]["output 0"]["change"], strict=True))
    assert by_level == pytest.approx({"n": -0.5, "s": 0.5}, abs=0.15)
    assert (numbers["release"], numbers["settings"]["epochs"]) == (deltaprop.__version__, 10)


@pytest.mark.parametrize("as_values", [False, True])
def test_claims_are_compared_as_rates(as_values):
    X, counts, _ = claims(1500)
    given = (X[["risk"]], counts, X.years) if as_values else (X, counts, "years")
    model = TabularRegressor(**TINY, loss="poisson").fit(*given[:2], exposure=given[2])
    (bins,) = model.report().to_dict()["deciles"]
    assert np.dot(bins["actual"], bins["share"]) == pytest.approx(counts.sum() / X.years.sum())
    assert bins["actual"] == pytest.approx(bins["predicted"], abs=0.15)
    assert np.mean(bins["covered_90"]) > 0.87


def test_a_quantile_is_set_beside_the_actual_quantile():
    model = TabularRegressor(**TINY, loss="quantile", quantile=0.9).fit(*customers()[:2])
    (bins,) = model.report().to_dict()["deciles"]
    assert np.mean(bins["actual"]) == pytest.approx(np.mean(bins["predicted"]), abs=0.2)


def test_many_classes_and_segments_are_cut_short():
    X, risk, _ = customers(1500)
    y = np.digitize(risk, np.quantile(risk, np.arange(1, 15) / 15))
    model = TabularClassifier(**TINY).fit(X, y)
    numbers = model.report(X, y, by=np.arange(1500) % 30).to_dict()
    *shown, others = numbers["confusion"]["labels"]
    merged = (np.where(np.isin(each, shown), each, 99) for each in (y, model.predict(X)))
    assert (len(shown), others) == (10, "all others")
    assert numbers["confusion"]["rows"] == metrics.confusion_matrix(*merged).tolist()
    assert sum(each["rows"] for each in numbers["segments"]) == 1500
    assert numbers["segments"][-1]["title"] == "(10 others)"


def test_a_forecast_has_its_history_and_its_backtest():
    days = pd.DataFrame({"day": pd.date_range("2022-01-01", periods=630)})
    sales = 100 + np.arange(630) / 5 + np.random.default_rng(0).normal(size=630)
    report = TabularRegressor(**TINY).fit(days[:600], sales[:600]).report(days[600:], sales[600:])
    history, backtest, new = map(report.to_dict()["forecast"].get, ("history", "backtest", "new"))
    assert history["time"][-1] < backtest["time"][0] < new["time"][0] == "2023-08-24T00:00:00"
    assert backtest["forecast"] == pytest.approx(backtest["actual"], abs=3)
    assert new["actual"] == pytest.approx(sales[600:])
    assert "baseline: " in Page(report._repr_html_()).pictures["History and backtest"]


def test_a_loaded_model_gives_the_same_report_from_bins_of_five_rows(classifier, tmp_path):
    classifier.save(tmp_path / "m")
    numbers = deltaprop.load(tmp_path / "m").report().to_dict()
    assert numbers == classifier.report().to_dict()
    assert np.diff(numbers["curves"]["flagged"], prepend=0).min() * 2000 > 4.999


def test_fewer_than_five_rows_have_scores_but_no_bins(classifier):
    X, _, y = customers(4, seed=1)
    numbers = classifier.report(X, y, by="region").to_dict()
    assert (numbers["scores"][0]["rows"], numbers["deciles"]) == (4, [])


def test_the_warnings_are_kept_without_their_cells(tmp_path):
    X, y, _ = customers(300)
    with pytest.warns(DataWarning, match="123456789"):
        TabularRegressor(**TINY).fit(X, np.append(y[1:], 123456789.0)).save(tmp_path / "m")
    assert b"123456789" not in (tmp_path / "m").read_bytes()
    first, second = deltaprop.load(tmp_path / "m").report().to_dict()["warnings"]
    assert "far beyond all the others in 1 row" in first
    assert "no better than the baseline" in second


def test_the_page_is_self_contained_and_users_text_stays_text(tmp_path):
    X, _, y = customers(300)
    name, label = '"><script>$债^$</script>', "<img src=x onerror=f()>"
    X = X.rename(columns={"region": name}).replace({"s": "<b>\x1b{{ 7*7 }}"})
    y = pd.Series(y, name="</title><i>").replace({"bad": label})
    model = TabularClassifier(**TINY, pos_label=label, categorical=[name]).fit(X, y)
    model.report(X, y, by=name).save(tmp_path / "r.html")
    page = Page(html := (tmp_path / "r.html").read_text(encoding="utf-8"))
    assert not page.tags & {"script", "link", "i", "iframe"}
    assert not re.search(r"https?:|@import|url\(", html)
    assert all(each in page.text for each in (name, label, y.name, "<b>\\x1b{{ 7*7 }}", "% ±"))
    assert "<span" not in page.text
    expected = {"ROC curve", "Precision and recall", "Gains", "Calibration", "Confusion matrix"}
    assert page.pictures.keys() > expected | {
        "Column importance",
        "Effect of debt",
        "Learning curves",
    }
    assert "<img src=x" in page.pictures["Calibration"]


@pytest.mark.parametrize("name", ["table_classes", "table_claims"])
def test_an_earlier_release_s_model_reports_what_it_has(name):
    page = Page(deltaprop.load(FIXTURES / f"format-4/{name}.model").report()._repr_html_())
    assert list(page.pictures) == ["Column importance", "Learning curves"]
    assert "Report on new rows" in page.text


def test_what_cannot_be_reported_is_refused(regressor, tmp_path):
    X, y, _ = customers(50)
    for arguments, by, message in [
        ((), "region", "give both X and y"),
        ((X, y), "regin", "Did you mean 'region'"),
        ((X, y), [1, 2], "by"),
        ((X, y[1:]), None, "50"),
        ((X, np.c_[y, y]), None, "rows like those in training"),
    ]:
        with pytest.raises(ValueError, match=message):
            regressor.report(*arguments, by=by)
    with pytest.raises(ValueError, match=r"must end in \.html, \.png"):
        regressor.report().save(tmp_path / "r.docx")


def test_the_command_scores_segments_of_a_column_that_it_does_not_train_on(run):
    X, y, _ = customers(400)
    X.assign(y=np.where(X.index % 7, y, np.nan)).to_csv("d.csv", index=False)
    train = "train d.csv --target y --effort fast --epochs 5 --drop region --oof oof.csv"
    run(f"{train} --report a.html --by region")
    run("evaluate d.model d.csv --report b.html --by region")
    run("predict d.model d.csv -o new.csv")
    rows = (X.region == "s") & (X.index % 7 > 0)
    for report, predictions in (("a.html", "oof.csv"), ("b.html", "new.csv")):
        predicted = pd.read_csv(predictions, skip_blank_lines=False).prediction[rows]
        rmse = metrics.root_mean_squared_error(y[rows], predicted)
        text = Page(Path(report).read_text(encoding="utf-8")).text
        assert re.search(rf"\ns{rows.sum()}\n.*\n{rmse:.3f} ±", text)
    assert "Add --report" in run("evaluate d.model d.csv --by region", 1).err
    assert "must end in .html" in run(f"{train} --report r.docx", 1).err
    assert "no column 'county'" in run(f"{train} --report a.html --by county", 1).err


def test_learning_curves_end_at_the_checkpoint_that_was_kept():
    X, _, y = customers(100)
    model = TabularClassifier(hidden_layer_sizes=64, epochs=300, n_members=1, random_state=0)
    (member,) = model.fit(X, y)._model.members
    _, held_out = plot.learning_curves(model, ax=Figure().add_subplot()).lines
    assert held_out.get_ydata()[-1] == min(member.curve.held_out) < member.curve.held_out[-1]
