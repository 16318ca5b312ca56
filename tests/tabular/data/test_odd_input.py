"""Unusual but valid input, and work that must grow no faster than the data."""

import sys
from collections import Counter
from datetime import date
from pathlib import Path

import dask
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, get_task_stream
from numpy.testing import assert_array_equal
from tables import QUICK, houses

import deltaprop
from deltaprop import MLPClassifier, Network, TabularClassifier, TabularRegressor, memory, system
from deltaprop.tabular.members import early_stopping
from deltaprop.tabular.outofcore import buckets

RANDOM = np.random.default_rng(0)
SIGNAL = RANDOM.normal(size=1000)
ODD = {
    "subnormal": 10.0 ** RANDOM.uniform(-323, -308, 1000),
    "the least floats": RANDOM.integers(0, 40, 1000) * 5e-324,
    "float32's largest": (RANDOM.uniform(-1, 1, 1000) * 3.4e38).astype(np.float32),
    "float64's largest": RANDOM.uniform(-1, 1, 1000) * 1.7e308,
    "NumPy's strings": np.array(RANDOM.choice(["a", "b", "é"], 1000), np.dtypes.StringDType()),
}


@pytest.mark.parametrize("name", ODD)
def test_an_odd_column_does_no_harm(name, tmp_path):
    X = {"odd": ODD[name], "x": SIGNAL}
    TabularRegressor(**QUICK).fit(X, 2 * SIGNAL).save(tmp_path / "m")
    assert deltaprop.load(tmp_path / "m").score(X, 2 * SIGNAL) > 0.95


@pytest.mark.parametrize("name", ["subnormal", "float32's largest"])
def test_an_odd_target_is_learned(name):
    y, X = ODD[name], {"x": ODD[name].argsort().argsort()}
    predicted = TabularRegressor(**QUICK).fit(X, y).predict_interval(X)
    assert np.isfinite(predicted).all()


@pytest.mark.parametrize("name", ["__null_dask_index__", "__index_level_0__", "Unnamed: 0"])
def test_a_stored_index_is_no_feature(name):
    model = TabularClassifier(**QUICK).fit({name: range(1000), "x": SIGNAL}, np.arange(1000) > 500)
    assert model.oof_score_ < 0.6
    assert "it is a stored index" in model.summary()


DAYS = np.array(["2024-01-01", "2024-06-01"], "datetime64[D]")


@pytest.mark.parametrize(
    "labels", [DAYS, DAYS.astype("M8[ns]"), np.array([date(2024, 1, 1), date(2024, 6, 1)])]
)
def test_dates_as_labels_are_saved(labels, tmp_path):
    model = TabularClassifier(**QUICK).fit({"x": SIGNAL}, labels[(SIGNAL > 0).astype(int)])
    model.save(tmp_path / "m")
    model.to_onnx(tmp_path / "m.onnx")
    got = deltaprop.load(tmp_path / "m").predict({"x": [-2, 2]})
    assert_array_equal(got, model.classes_, strict=True)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("backend", ["multiprocessing", "loky", "threading"])
def test_every_back_end_of_joblib_gives_one_model(backend):
    expected = TabularRegressor(**QUICK).fit({"x": SIGNAL}, SIGNAL**2).oof_loss_
    with joblib.parallel_config(backend=backend, n_jobs=2):
        assert TabularRegressor(**QUICK).fit({"x": SIGNAL}, SIGNAL**2).oof_loss_ == expected


@pytest.mark.parametrize("columns", [150, 1000, 9999])
def test_importance_takes_a_bounded_number_of_passes_and_finds_the_main_columns(columns):
    truth, passes = np.zeros(columns), []
    truth[[7, 100, -1]] = 5, 3, 1

    def loss(shuffled):
        passes.append(shuffled)
        return truth[shuffled].sum()

    assert_array_equal(
        early_stopping.permutation_importance(loss, [[i] for i in range(columns)]), truth
    )
    assert len(passes) <= early_stopping.MAX_SHUFFLES + 1


def test_a_billion_epochs_start_at_once():
    X, y = SIGNAL[:50, None], SIGNAL[:50]
    assert len(Network([1, 2, 1]).fit(X, y, epochs=10**9, callback=lambda p: p.epoch == 3)) == 3
    for rate in ("constant", "cosine"):
        model = MLPClassifier(max_iter=10**9, learning_rate=rate)
        assert model.fit(X, y > 0, callback=lambda p: p.epoch == 3).n_iter_ == 3
    assert TabularRegressor(**QUICK | {"epochs": 10**9}, time_limit=1).fit(X, y).n_members_


@pytest.mark.parametrize(
    ("membership", "file"),
    [
        ("0::/a/b", "a/memory.max"),
        ("0::/a/b", "memory.max"),
        ("4:memory:/a/b", "memory/a/memory.limit_in_bytes"),
    ],
)
@pytest.mark.skipif(sys.platform != "linux", reason="needs control groups")
def test_a_limit_on_any_control_group_above_counts(membership, file, tmp_path, monkeypatch):
    (tmp_path / "cgroup").write_text(f"3:cpu:/c\n{membership}\n")
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text("500000000\n")
    monkeypatch.setattr(system, "MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(system, "GROUPS", tmp_path)
    with pytest.raises(MemoryError, match=r"has 0\.5 GB"):
        memory.require_room([5000, 5000], 32, "training")


def local_client():
    addresses = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    return Client(processes=False, n_workers=1, scheduler_kwargs={"dashboard": False}, **addresses)


def counted_frame(log, partitions):
    def read(number, columns=None):
        with Path(log).open("a") as file:
            file.write(f"{number} {'unused' in (columns or ['unused'])}\n")
        frame, price = houses(100, number)
        frame = frame[["area", "rooms"]].assign(price=price, unused=1, key=np.arange(100) % 7)
        return frame[columns or frame.columns]

    meta = pd.DataFrame(columns=["area", "rooms", "price", "unused", "key"], dtype=float)
    return dd.from_map(read, range(partitions), meta=meta.astype({"unused": int, "key": int}))


@pytest.mark.parametrize("by_name", [True, False])
@pytest.mark.parametrize("clustered", [False, True])
def test_dask_computes_each_partition_once_and_only_its_used_columns(clustered, by_name, tmp_path):
    keys = dd.from_pandas(pd.DataFrame({"key": range(7), "size": range(7)}), npartitions=3)
    with local_client() if clustered else dask.config.set():
        merged = counted_frame(tmp_path / "log", 8).merge(keys, on="key", broadcast=False)
        X = merged[["area", "rooms", "size"] + ["price"] * by_name]
        model = TabularRegressor(**QUICK).fit(X, "price" if by_name else merged.price)
    assert model.oof_score_ > 0.5
    assert Counter((tmp_path / "log").read_text().splitlines()) == {
        f"{n} False": 1 for n in range(8)
    }


def test_dasks_tasks_grow_as_the_partitions_do(tmp_path, monkeypatch):
    monkeypatch.setattr(buckets, "BUCKET_BYTES", 4000)
    counts = []
    with local_client():
        for partitions in (24, 72):
            with get_task_stream() as stream:
                TabularRegressor(**QUICK | {"epochs": 1}).fit(
                    counted_frame(tmp_path / "log", partitions), "price"
                )
            counts.append(len(stream.data))
    assert counts[1] < 3.6 * counts[0]
