"""The model file: the same bits after loading, old files for good, and reasons for refusals."""

import errno
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from models import MODELS, ROWS, explanation, outputs
from numpy.testing import assert_allclose, assert_array_equal

import deltaprop
from deltaprop import Activation, ModelFileError, Network
from deltaprop.modelfile import envelope

FIXTURES = Path(__file__).parents[1] / "fixtures"


def name_of(path):
    return f"{path.parent.name}/{path.stem}"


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


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*/*.model")), ids=name_of)
def test_files_of_every_format_still_predict_the_same(path):
    saved = json.loads(path.with_suffix(".json").read_text())
    rows = saved["rows"] if isinstance(saved["rows"], dict) else np.array(saved["rows"])
    for method, got in outputs(deltaprop.load(path), rows).items():
        if got.dtype.kind == "f":
            assert_allclose(got, saved[method], rtol=1e-4, atol=1e-6)
        else:
            assert got.tolist() == saved[method]


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("format-[4-9]/table_*.model")), ids=name_of)
def test_table_models_of_every_format_still_explain_the_same(path):
    saved = json.loads(path.with_suffix(".json").read_text())
    rows = saved["rows"] if isinstance(saved["rows"], dict) else np.array(saved["rows"])
    expected = np.array(saved["explain"])
    got = explanation(deltaprop.load(path), rows)
    assert_allclose(got, expected, rtol=1e-3, atol=1e-4 * np.abs(expected).max())


def test_the_current_format_has_fixtures():
    assert {path.stem for path in FIXTURES.glob(f"format-{envelope.FORMAT}/*.model")} == set(MODELS)


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*/table_*.model")), ids=name_of)
def test_a_table_model_reads_files_as_it_did_and_is_saved_whole(path, tmp_path):
    saved, model = json.loads(path.with_suffix(".json").read_text()), deltaprop.load(path)
    model.save(tmp_path / "again")
    again = deltaprop.load(tmp_path / "again")
    assert (again.summary(), again._origin) == (model.summary(), model._origin)
    if "file" in saved:
        (tmp_path / "new.csv").write_text(saved["file"])
        got = np.concatenate(list(again.predict_stream(tmp_path / "new.csv")))
        assert got.tolist() == pytest.approx(saved["predict_stream"], rel=1e-4)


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
    assert "Upgrade deltaprop" in refusal(saved, content.replace(b'format\\":5', b'format\\":7'))
    assert "limit" in refusal(saved, (1 << 40).to_bytes(8, "little") + content[8:])
    assert "empty" in refusal(saved, b"")
    for foreign in (
        pickle.dumps(print),
        b"a,b\n1,2\n3,4\n",
        safetensors.numpy.save({"w": np.ones(3)}),
    ):
        assert "not a deltaprop model" in refusal(saved, foreign)


@settings(max_examples=400)
@given(data=st.data())
def test_nonsense_under_a_true_checksum_is_refused_or_harmless(saved, data):
    original = data.draw(st.sampled_from(sorted(FIXTURES.glob("*/*.model"))))
    with safetensors.safe_open(original, "numpy") as file:
        fields = json.loads(file.metadata()["deltaprop"])
    body = fields["body"]
    holder, key = body, data.draw(st.sampled_from([next(iter(body))] * 5 + sorted(body)))
    while isinstance(inner := holder[key], dict | list) and inner and data.draw(st.integers(0, 9)):
        holder, key = (
            inner,
            data.draw(
                st.sampled_from(sorted(inner) if isinstance(inner, dict) else range(len(inner)))
            ),
        )
    holder[key] = data.draw(st.sampled_from([None, -1, 0, 3, 10**30, 0.5, "x", [], {}, [[]]]))
    contents = envelope.Contents(fields["kind"], body, safetensors.numpy.load_file(original))
    with mock.patch.object(envelope, "FORMAT", fields["format"]):
        contents.write(path := saved.with_name("odd.model"))
    try:
        model = deltaprop.load(path)
    except ModelFileError:
        return
    if original.name.startswith("table"):
        columns = model._model.encoder.columns
        rows = {column.name: [1 if column.kind == "exposure" else None] for column in columns}
        assert np.isfinite(getattr(model, "predict_proba", model.predict)(rows)).all()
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
    assert abs(subprocess.run([sys.executable, "-c", script, path]).returncode) == 9
    assert path.read_bytes() == b"old"


def test_code_is_not_saved(tmp_path):
    with pytest.raises(ValueError, match="your own code"):
        Network([1, 2, 1], Activation(np.sin, np.cos)).save(tmp_path / "m")
    assert not list(tmp_path.iterdir())
