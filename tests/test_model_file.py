"""The model file: the same bits after loading, old files for good, and reasons for refusals."""

import errno
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from models import MODELS, ROWS, outputs
from numpy.testing import assert_allclose, assert_array_equal

import deltaprop
from deltaprop import Activation, ModelFileError, Network
from deltaprop.files import container

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_is_the_saved_one(name, tmp_path):
    model, rows = MODELS[name]()
    model.save(tmp_path / "first")
    loaded = deltaprop.load(tmp_path / "first")
    assert type(loaded) is type(model)
    for method, expected in outputs(model, rows).items():
        assert_array_equal(getattr(loaded, method)(rows), expected, strict=True)
    assert repr(loaded) == repr(model)
    assert {key for key in vars(model) if key.endswith("_")} <= set(vars(loaded))
    loaded.save(tmp_path / "second")
    assert (tmp_path / "second").read_bytes() == (tmp_path / "first").read_bytes()
    assert safetensors.numpy.load_file(tmp_path / "first")


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*/*.model")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_files_of_every_format_still_predict_the_same(path):
    saved = json.loads(path.with_suffix(".json").read_text())
    rows = saved["rows"] if isinstance(saved["rows"], dict) else np.array(saved["rows"])
    for method, got in outputs(deltaprop.load(path), rows).items():
        if got.dtype.kind == "f":
            assert_allclose(got, saved[method], rtol=1e-4, atol=1e-6)
        else:
            assert got.tolist() == saved[method]


def test_the_current_format_has_fixtures():
    assert {path.stem for path in FIXTURES.glob(f"format-{container.FORMAT}/*.model")} == set(
        MODELS
    )


def test_format_1_took_missing_words_as_values_in_some_types():
    model = deltaprop.load(FIXTURES / "format-1" / "table_quantity.model")
    assert not model._reading.missing_in_all_types


@pytest.mark.parametrize(("version", "expected"), [(1, False), (2, False), (3, True)])
def test_intervals_stop_at_zero_only_in_models_that_were_trained_so(version, expected):
    model = deltaprop.load(FIXTURES / f"format-{version}" / "table_quantity.model")
    assert [each.never_negative for each in model._model.residuals] == [expected]


def test_an_older_mlp_with_the_loss_of_another_output_opens(tmp_path, monkeypatch):
    path = FIXTURES / "format-2" / "mlp_multilabel.model"
    with container.opened(path) as (kind, body, tensors), monkeypatch.context() as patch:
        body["network"]["loss"]["name"] = "cross_entropy"
        patch.setattr(container, "FORMAT", 2)
        container.write(tmp_path / "m", kind, body, tensors)
    assert_array_equal(*(deltaprop.load(each).predict(ROWS) for each in (path, tmp_path / "m")))


def test_a_loaded_classifier_trains_on(tmp_path):
    MODELS["mlp_classes"]()[0].save(tmp_path / "m")
    model = deltaprop.load(tmp_path / "m")
    before = model.predict_proba(ROWS)[:, 1].mean()
    assert model.partial_fit(ROWS, ["b"] * len(ROWS)).predict_proba(ROWS)[:, 1].mean() > before


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "good.model"
    MODELS["table_classes"]()[0].save(path)
    return path


def refusal(saved, content):
    (path := saved.with_name("bad.model")).write_bytes(content)
    with pytest.raises(ModelFileError) as caught:
        deltaprop.load(path)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@settings(max_examples=200)
@given(data=st.data())
def test_any_change_is_refused(saved, data):
    content = bytearray(saved.read_bytes())
    at = data.draw(st.integers(0, 200) | st.integers(0, len(content) - 1))
    assert "truncated" in refusal(saved, content[: max(at, 9)])
    content[at] ^= data.draw(st.integers(1, 255))
    assert "bad.model" in refusal(saved, content)


def test_each_refusal_gives_its_reason(saved):
    content = saved.read_bytes()
    assert "checksum" in refusal(saved, content + b"\0")
    assert "Upgrade deltaprop" in refusal(saved, content.replace(b'format\\":3', b'format\\":7'))
    assert "limit" in refusal(saved, (1 << 40).to_bytes(8, "little") + content[8:])
    assert "empty" in refusal(saved, b"")
    for foreign in (
        pickle.dumps(print),
        b"a,b\n1,2\n3,4\n",
        safetensors.numpy.save({"w": np.ones(3)}),
    ):
        assert "not a deltaprop model" in refusal(saved, foreign)


@settings(max_examples=300)
@given(data=st.data())
def test_nonsense_under_a_true_checksum_is_refused_or_harmless(saved, data):
    with container.opened(saved) as (kind, body, tensors):
        pass
    holder, key = body, data.draw(st.sampled_from(["model"] * 5 + sorted(body)))
    while isinstance(inner := holder[key], dict | list) and inner and data.draw(st.integers(0, 9)):
        holder, key = (
            inner,
            data.draw(
                st.sampled_from(sorted(inner) if isinstance(inner, dict) else range(len(inner)))
            ),
        )
    holder[key] = data.draw(st.sampled_from([None, -1, 0, 3, 10**30, 0.5, "x", [], {}, [[]]]))
    container.write(path := saved.with_name("odd.model"), kind, body, tensors)
    try:
        model = deltaprop.load(path)
    except ModelFileError:
        return
    columns = {column.name: [None] for column in model._model.encoder.columns}
    assert model.predict_proba(columns).sum() == pytest.approx(1)
    assert model.summary()


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    (path := tmp_path / "m").write_bytes(b"old")

    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        Network([1, 1]).save(path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


def test_a_kill_leaves_the_old_file(tmp_path):
    (path := tmp_path / "m").write_bytes(b"old")
    script = (
        "import os, sys, deltaprop; os.fsync = lambda _: "
        "os.kill(os.getpid(), 9); deltaprop.Network([1, 1]).save(sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -9
    assert path.read_bytes() == b"old"


def test_code_is_not_saved(tmp_path):
    with pytest.raises(ValueError, match="your own code"):
        Network([1, 2, 1], Activation(np.sin, np.cos)).save(tmp_path / "m")
    assert not list(tmp_path.iterdir())
