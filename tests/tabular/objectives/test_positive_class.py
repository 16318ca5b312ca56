"""One positive class for the threshold, the scores and explanations, and a threshold that moves."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from scipy.special import logit
from sklearn import metrics

import deltaprop
from deltaprop import TabularClassifier
from deltaprop.modelfile.envelope import Contents, _checked, opened

TINY = {"effort": "fast", "epochs": 10, "random_state": 0}
RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"risk": RANDOM.normal(size=2000), "other": RANDOM.normal(size=2000)})
FRAUD = (X.risk + RANDOM.normal(size=2000) > 1.6).to_numpy()
LABELS = np.where(FRAUD, "fraud", "ok")
FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.fixture(scope="module")
def fitted():
    return TabularClassifier(**TINY).fit(X, LABELS)


@pytest.fixture
def model(fitted):
    """A copy, which unlike that of `copy` has the out-of-fold predictions."""
    vars(model := TabularClassifier()).update(vars(fitted))
    return model


def held_out(model):
    found = model.report().to_dict()["scores"][0]["metrics"]
    return {key: each["value"] for key, each in found.items()}


def test_the_threshold_and_the_scores_are_of_the_named_class(tmp_path):
    model = TabularClassifier(**TINY, pos_label="fraud", threshold=0.2).fit(X, LABELS)
    flagged = model.predict_proba(X)[:, 0] >= 0.2
    assert flagged.any()
    assert (model.predict(X) == np.where(flagged, "fraud", "ok")).all()
    flagged, scores = model.oof_probabilities_[:, 0] >= 0.2, held_out(model)
    assert scores["precision"] == pytest.approx(metrics.precision_score(FRAUD, flagged))
    assert scores["recall"] == pytest.approx(metrics.recall_score(FRAUD, flagged))
    assert all(word in model.summary() for word in ("\nprecision", "\nrecall", "predicts 'fraud'"))
    model.to_onnx(tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    answers, _ = session.run(None, {name: X[[name]].to_numpy() for name in X})
    assert (answers == model.predict(X)).all()


@pytest.mark.parametrize("y", [~FRAUD, 1 - FRAUD, (1 - FRAUD).astype(str), 1.0 - FRAUD])
def test_1_or_true_is_positive_even_if_the_other_is_rare(y):
    model = TabularClassifier(**TINY | {"epochs": 1}, threshold=0.9).fit(X, y)
    assert model.pos_label_ == model.classes_[1]
    assert "taken to be" not in model.summary()


def test_other_labels_need_it_named_for_a_numeric_threshold(model):
    cure = "name it: pos_label='fraud' or pos_label='ok'"
    with pytest.raises(ValueError, match=cure):
        TabularClassifier(threshold=0.2).fit(X, LABELS)
    with pytest.raises(ValueError, match=cure):
        model.set_params(threshold=0.2)
    assert (model.threshold, model.threshold_, model.pos_label_) == (None, 0.5, "fraud")
    assert "taken to be 'fraud'. To choose the other class, give pos_label=" in model.summary()
    with pytest.raises(
        ValueError, match=r"'Fraud' is not among the classes\. Did you mean 'fraud'"
    ):
        TabularClassifier(pos_label="Fraud").fit(X, LABELS)
    with pytest.raises(ValueError, match="pos_label= is for two classes, but there are 3"):
        TabularClassifier(pos_label=1).fit(X, np.arange(len(X)) % 3)


@pytest.mark.parametrize(("label", "index"), [(None, 0), ("ok", 1)])
def test_explanations_are_all_of_the_positive_class(model, label, index):
    total = model.set_params(pos_label=label).explain(X[:99]).sum(axis=1) + model.base_value_[index]
    assert total.to_numpy() == pytest.approx(logit(model.predict_proba(X[:99])[:, index]), abs=1e-4)


@pytest.mark.parametrize(("label", "threshold"), [("fraud", 0.2), ("fraud", 0.035), ("ok", 0.9)])
def test_a_new_threshold_takes_effect_at_once_and_is_saved(model, label, threshold, tmp_path):
    index, actual = ["fraud", "ok"].index(label), label == LABELS
    given = model.oof_probabilities_[:, index]
    model.save(tmp_path / "before")
    model.set_params(threshold=threshold, pos_label=label).save(tmp_path / "after")
    assert ((model.oof_predictions_ == label) == (given >= threshold)).all()
    moved = deltaprop.load(tmp_path / "before").set_params(threshold=threshold, pos_label=label)
    for each in (model, moved, deltaprop.load(tmp_path / "after")):
        assert ((each.predict(X) == label) == (each.predict_proba(X)[:, index] >= threshold)).all()
        assert each.oof_score_ == pytest.approx(np.mean((given >= threshold) == actual), abs=0.002)
        expected = {
            "precision": metrics.precision_score(actual, given >= threshold),
            "recall": metrics.recall_score(actual, given >= threshold),
            "average_precision": metrics.average_precision_score(actual, given),
        }
        assert {key: held_out(each)[key] for key in expected} == pytest.approx(expected, abs=0.01)


def test_a_threshold_can_be_chosen_or_removed_afterwards(model, fitted):
    given = model.set_params(threshold="f1").oof_probabilities_[:, 0]
    best = max(metrics.f1_score(FRAUD, given >= each) for each in np.linspace(0.1, 0.6, 26))
    assert metrics.f1_score(FRAUD, given >= model.threshold_) > best - 0.005
    assert model.set_params(threshold=None).summary() == fitted.summary()


def test_a_constrained_model_keeps_its_positive_class():
    model = TabularClassifier(**TINY | {"epochs": 1}, monotonic_cst={"risk": 1}).fit(X, FRAUD)
    assert model.set_params(threshold=0.3).threshold_ == 0.3
    with pytest.raises(ValueError, match="positive class cannot change, because the monotone"):
        model.set_params(pos_label=False)


def test_the_command_takes_a_threshold_for_a_saved_model(run):
    X.assign(y=LABELS).to_csv("d.csv", index=False)
    assert (
        "--positive fraud or --positive ok" in run("train d.csv --target y --threshold .2", 1).err
    )
    run("train d.csv --target y --effort fast --epochs 10 --positive fraud")
    run("predict d.model d.csv --threshold 0.2 --explain -o out.csv")
    out = pd.read_csv("out.csv")
    assert ((flagged := out.prediction == "fraud") == (out.probability_fraud >= 0.2)).all()
    total = out.filter(regex="^(base_value|contribution_)").sum(axis=1).to_numpy()
    assert total == pytest.approx(logit(out.probability_fraud), abs=1e-4)
    facts = json.loads(run("evaluate d.model d.csv --threshold 0.2 --json").out)
    assert facts["precision"] == pytest.approx(metrics.precision_score(FRAUD, flagged))
    assert facts["recall"] == pytest.approx(metrics.recall_score(FRAUD, flagged))
    assert "threshold" in run("predict d.model d.csv --threshold 20", 1).err


def test_an_earlier_release_s_model_keeps_its_decisions_if_its_first_class_is_rare(
    tmp_path, monkeypatch
):
    path = FIXTURES / "format-4/table_threshold.model"
    saved, (_, envelope) = json.loads(path.with_suffix(".json").read_text()), _checked(path)
    with opened(path) as contents:
        tensors = contents.tensors | {"model.objective.shares": np.array([0.1, 0.9])}
    with monkeypatch.context() as patch:
        patch.setattr("deltaprop.modelfile.envelope.FORMAT", 4)
        Contents(envelope.kind, envelope.body, tensors).write(tmp_path / "m")
    model = deltaprop.load(tmp_path / "m")
    assert (model.pos_label, model.threshold, model.threshold_) == (False, 0.9, 0.9)
    assert model.predict(saved["rows"]).tolist() == saved["predict"]
    assert "that the model was trained with" in model.set_params(threshold=0.5).summary()
