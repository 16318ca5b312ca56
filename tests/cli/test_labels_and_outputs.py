"""Labels keep their meaning, kept cells their contents, and outputs spare what is there."""

import io
import os
import subprocess
import sys
import unicodedata
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from systems import posix_only
from tables import QUICK

import deltaprop
from deltaprop import DataWarning, TabularClassifier, TabularRegressor, atomic
from deltaprop.modelfile import envelope

TRAIN = "train d.csv --target y --hidden 16 --epochs 60 --members 1"


def labelled(*labels):
    Path("d.csv").write_text("x,y\n" + "".join(f"{i},{y}\n" for i, y in enumerate(labels)) * 40)


def predicted(run, flags=""):
    out = run(f"predict d.model d.csv {flags}").out
    return pd.read_csv(io.StringIO(out), dtype=str, keep_default_na=False)


@pytest.mark.parametrize("labels", [("1.1", "1.10"), ("01", "001"), ("1", "1.0")])
def test_two_spellings_of_one_number_are_not_merged_unasked(run, labels):
    labelled(*labels, "2")
    assert "are the same number" in run(f"{TRAIN} --task classification", 1).err
    run(f"{TRAIN} --categorical y")
    assert predicted(run).prediction[:2].tolist() == list(labels)


@pytest.mark.parametrize(
    "labels", [("3-", "2", "1"), ("(1)", "(2)"), ("1.10", "1.2"), ("1.5", "2.5")]
)
@pytest.mark.parametrize("flag", ["", "--stream"])
def test_labels_keep_their_spelling(run, labels, flag):
    labelled(*labels)
    run(f"{TRAIN} --task classification {flag}")
    assert deltaprop.load("d.model").classes_.tolist() == sorted(labels)
    assert "100.0%" in run("evaluate d.model d.csv").out


@pytest.mark.parametrize(
    ("usual", "other"),
    [("good", "ｇｏｏｄ"), ("café", unicodedata.normalize("NFD", "café")), ("ｶﾞｽ", "ガス")],
)
def test_width_and_composition_make_no_new_label_or_level(usual, other):
    y = [usual, usual, other, "m²", "m2"] * 30
    model = TabularClassifier(effort="fast").fit({"x": y}, y)
    assert model.classes_.tolist() == sorted([usual, "m²", "m2"])
    assert model.score({"x": y}, y) == 1
    assert "3 levels" in model.summary()


def test_case_is_never_merged():
    with pytest.warns(DataWarning, match="'GOOD' and 'Good' and 'good'") as said:
        model = TabularClassifier(**QUICK).fit(
            {"x": range(80)}, ["good", "Good", "GOOD", "bad"] * 20
        )
    assert len(model.classes_) == 4
    assert sum("differ only in case" in str(each.message) for each in said) == 1


def test_a_missing_number_is_only_that(run):
    Path("d.csv").write_text(
        "n,flag,at,y\n" + "0,false,00:00,1.5\n2,true,01:00,9.5\n3,true,02:00,4\n" * 9
    )
    run(f"{TRAIN} --missing 0")
    notes = [column.note for column in deltaprop.load("d.model")._model.encoder.columns]
    assert ["missing" in note for note in notes] == [True, False, False]


@pytest.mark.parametrize("header", ["X,Y", " x ,y", "X,other"])
def test_names_match_in_any_case(run, header):
    labelled("a", "b")
    run(TRAIN)
    Path("d.csv").write_text(f"{header}\n1,0\n0,1\n")
    assert predicted(run).prediction.tolist() == ["b", "a"]
    assert deltaprop.load("d.model").predict({"X": [1]}).tolist() == ["b"]
    with pytest.raises(ValueError, match="needs the column 'x'"):
        deltaprop.load("d.model").predict({"X": [1], " X": [0], "x_": [1]} | {"X ": [0]})


def test_kept_cells_stay_as_they_are(run):
    labelled("a", "b")
    run(TRAIN)
    notes = ['say\n"hi" ,then', "one\r\ntwo", "a,b", "007"]
    frame = pd.DataFrame(
        {"x": [0, 1.5, 0, 1], "note": notes, "n": [5, -2, 1e-7, None], "v": ["1.1", "1.10"] * 2}
    )
    frame.to_csv("new.csv", index=False)
    run("predict d.model new.csv --keep note -o out.csv")
    assert pd.read_csv("out.csv").note.tolist() == notes
    run("predict d.model new.csv --keep x,note,n,v -o out.xlsx")
    x, _, n, v, *_ = zip(*list(openpyxl.load_workbook("out.xlsx").active.values)[1:], strict=True)
    assert (x, n, v) == ((0, 1.5, 0, 1), (5, -2, 1e-7, None), ("1.1", "1.10") * 2)
    frame.assign(note="z" * 32_768).to_csv("new.csv", index=False)
    assert "'note' has 32,768" in run("predict d.model new.csv --keep note -o long.xlsx", 1).err
    assert not Path("long.xlsx").exists()


@posix_only
@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
@pytest.mark.parametrize("place", ["in/a.csv", "in/deep/a.csv"])
def test_an_input_behind_a_link_is_not_overwritten(run, link, place):
    labelled("a", "b")
    run(TRAIN)
    Path(place).parent.mkdir(parents=True)
    link(Path(place), Path("d.csv").resolve())
    assert "would overwrite" in run("predict d.model in -o d.csv", 1).err
    assert Path("d.csv").read_text().startswith("x,y")


@posix_only
@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "link"])
def test_an_open_file_is_added_to(name, tmp_path):
    (log := tmp_path / "log").write_text("before\n")
    (tmp_path / "link").symlink_to("/dev/stdout")
    code = f"from deltaprop.atomic import *\nwith replacing({name!r}) as f: f.write(b'after')"
    with log.open("a") as appended:
        subprocess.run([sys.executable, "-c", code], stdout=appended, cwd=tmp_path, check=True)
    assert log.read_text() == "before\nafter"


@posix_only
def test_a_replaced_file_keeps_its_owner_and_mode_and_is_synced(tmp_path, monkeypatch):
    (path := tmp_path / "m").touch(0o640)
    owner, synced = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getegid()), []
    os.chown(path, *owner)
    monkeypatch.setattr(os, "fsync", lambda handle: synced.append(os.fstat(handle).st_ino))
    deltaprop.Network([1, 1]).save(path)
    after = path.stat()
    assert (after.st_uid, after.st_gid, after.st_mode & 0o777) == (*owner, 0o640)
    assert synced == [after.st_ino, tmp_path.stat().st_ino]


def test_a_killed_writers_draft_is_cleared_but_not_a_living_ones(tmp_path):
    code = "from deltaprop.atomic import *\nwith replacing('m'): os._exit(0)"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    (left,) = tmp_path.iterdir()
    with atomic.replacing(tmp_path / "m") as living:
        atomic.require_writable(tmp_path / "m")
        assert [each.name for each in tmp_path.iterdir()] == [Path(living.name).name] != [left.name]


def test_a_model_too_large_to_save_is_refused_before_training(run, monkeypatch):
    monkeypatch.setattr(envelope, "MOST_METADATA", 5000)
    pd.DataFrame({"x": [f"{n % 50:_>200}" for n in range(200)], "y": range(200)}).to_csv("d.csv")
    said = run(TRAIN, 1).err
    assert "exceed the limit" in said
    assert "Training" not in said


def test_messages_in_python_name_no_flag(run):
    Path("d.csv").write_text("x,y\n01/02/2024,1\n03/04/2024,2\n5\n")
    for reading in ({}, {"skip_bad_rows": True}, {"encoding": "utf-16"}, {"drop": ["z"]}):
        with pytest.raises(ValueError, match=r"\w=") as caught:
            TabularRegressor().fit_stream("d.csv", "y", **reading)
        assert "--" not in str(caught.value)
