"""Streaming: the whole data counts, its order does not, and a kill loses nothing."""

import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from tables import QUICK, grades, houses

from deltaprop import TabularClassifier, TabularRegressor
from deltaprop.engines.interface import Samples
from deltaprop.tabular.outofcore import buckets

X, PRICE = houses(4000)
SORTED = pd.concat([X, PRICE], axis=1).sort_values("price")


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "parts").mkdir()
    for number in range(8):
        SORTED[500 * number : 500 * (number + 1)].to_parquet(path / f"{number}.parquet")
    (path / "_SUCCESS").touch()
    return path


@given(st.lists(st.integers(1, 300), min_size=2, max_size=6), st.integers(1, 4))
def test_every_row_is_placed_once_and_evenly(lengths, lanes):
    layout = buckets.BucketLayout(
        sum(lengths), 1, 1, False, False, buckets.HoldOut(5, [], 0), lanes
    )
    starts = np.cumsum([0, *lengths]).tolist()
    pieces = [np.arange(start, end, dtype=np.float32)[:, None] for start, end in pairwise(starts)]
    hands = [
        layout.scatter(Samples(piece, piece), layout.hold_out.hashes(piece), start)
        for piece, start in zip(pieces, starts, strict=False)
    ]
    *trained, held = (np.concatenate(shares)[:, 0] for shares in zip(*hands, strict=True))
    assert sorted(np.concatenate([*trained, held])) == list(range(sum(lengths)))
    assert sum(map(len, trained)) == layout.training_rows
    assert np.ptp([len(bucket) for bucket in trained]) <= 1


def test_sorted_pieces_train_as_well_as_a_table_in_memory(folder, monkeypatch):
    monkeypatch.setattr(buckets, "BUCKET_BYTES", 40_000)
    streamed, in_memory = (
        TabularRegressor(**QUICK).fit_stream(folder, "price"),
        TabularRegressor(**QUICK).fit(X, PRICE),
    )
    test = houses(2000, seed=1)
    assert streamed.score(*test) == pytest.approx(in_memory.score(*test), abs=0.005)
    assert [c.note for c in streamed._model.encoder.columns] == [
        c.note for c in in_memory._model.encoder.columns
    ]
    assert streamed._model.objective.moments.scale == pytest.approx(PRICE.std(ddof=0))
    assert_array_equal(
        np.concatenate(list(streamed.predict_stream(folder))), streamed.predict(SORTED)
    )


def test_classes_levels_and_numbers_that_come_late(tmp_path):
    frame = SORTED.assign(
        price=grades(SORTED.price).to_numpy(), late=[None] * 3990 + list(range(10))
    )
    frame.iloc[-5:, 2] = "Wick"
    frame.to_csv(tmp_path / "d.csv", index=False)
    model = TabularClassifier(**QUICK, class_weight="balanced").fit_stream(
        tmp_path / "d.csv", "price"
    )
    assert model.classes_.tolist() == ["None", "high", "low"]
    assert "6 levels" in model.summary()
    assert "from about 0 to about 9.1; 3,990 missing" in model.summary()
    assert model.oof_score_ > 0.9


KILLED = """
import os, sys
from deltaprop.cli import main
from deltaprop.tabular.outofcore.rounds import Rounds

def advanced(self, state, records, member, number, *rest, real=Rounds.advanced):
    if number == int(sys.argv[1]):
        os.kill(os.getpid(), 9)
    return real(self, state, records, member, number, *rest)

Rounds.advanced = advanced
main(sys.argv[2:])
"""


def test_a_killed_run_resumes_to_the_same_model(run, folder, monkeypatch):
    command = "train parts --target price --stream --hidden 16 --epochs 40"
    run(f"{command} -o unbroken.model")
    for round_number in (9, 30):
        assert (
            subprocess.run(
                [
                    sys.executable,
                    "-c",
                    KILLED,
                    str(round_number),
                    *command.split(),
                    "--checkpoint",
                    "saved",
                ],
                capture_output=True,
            ).returncode
            in (9, -9)  # On Windows, and elsewhere.
        )
    assert "from a run with other epochs" in run(f"{command}1 --checkpoint saved", status=1).err
    for _ in range(2):
        assert "Resuming" in run(f"{command} --checkpoint saved -o resumed.model").err
        assert Path("resumed.model").read_bytes() == Path("unbroken.model").read_bytes()
    SORTED[:500].assign(area=1.0).to_parquet(folder / "0.parquet")
    assert "from a run with other data" in run(f"{command} --checkpoint saved", status=1).err


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:2000]), "5.parquet is a damaged"),
        (
            lambda path: path.write_bytes(b"PAR1" + bytes(900) + path.read_bytes()[904:]),
            "5.parquet is a damaged",
        ),
        (
            lambda path: SORTED.drop(columns="town").to_parquet(path),
            "5.parquet has other columns.*'town'",
        ),
        (lambda path: SORTED.assign(sold=1).to_parquet(path), "'sold' holds int64 in .*5.parquet"),
    ],
)
def test_a_bad_piece_is_named(folder, spoil, message):
    spoil(folder / "5.parquet")
    with pytest.raises(ValueError, match=message):
        TabularRegressor(**QUICK).fit_stream(folder, "price")


def test_labels_in_parquet_stay_as_they_are(tmp_path):
    pd.DataFrame({"x": range(30), "y": ["1.1", "1.10", "02"] * 10}).to_parquet(
        tmp_path / "d.parquet"
    )
    assert TabularClassifier(**QUICK).fit_stream(tmp_path / "d.parquet", "y").classes_.tolist() == [
        "02",
        "1.1",
        "1.10",
    ]


def test_what_may_have_been_misread_is_a_warning(tmp_path):
    path, model = tmp_path / "d.csv", TabularRegressor(**QUICK)
    path.write_text("share,code,y\n" + "".join(f"{k}%,{10**25 + k},{k}\n" for k in range(100)))
    with pytest.warns(UserWarning, match="'code' is read as numbers, so .* rounded to 16 digits"):
        model.fit_stream(path, "y")
    path.write_text("share,code\n10,1\n50,1\n")
    with pytest.warns(UserWarning, match="where training had '%'"):
        model.predict_stream(path)
    path.write_text("share,code\n10%,1\n,\n50%,1\n")
    with pytest.warns(UserWarning, match="Blank rows, which get no prediction: 1"):
        assert sum(map(len, model.predict_stream(path))) == 2
