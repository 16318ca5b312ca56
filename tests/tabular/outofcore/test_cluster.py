"""Dask, with real worker processes on loopback."""

import os
from itertools import count
from pathlib import Path

import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal
from tables import QUICK, grades, houses

from deltaprop import History, TabularClassifier, TabularRegressor
from deltaprop.maths.layers import Parameters
from deltaprop.maths.monotone import Bounds
from deltaprop.tabular.outofcore.averaging import Averager
from deltaprop.tabular.outofcore.cluster import _ClusterRows
from deltaprop.tabular.outofcore.rounds import Rounds
from deltaprop.training.loop import State

# Dask's own shutdown leaves sockets for the collector.
pytestmark = [
    pytest.mark.xdist_group("cluster"),
    pytest.mark.filterwarnings(
        "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
    ),
]

X, PRICE = houses(4000)
SORTED = pd.concat([X, PRICE], axis=1).sort_values("price", ignore_index=True)


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        silence_logs=50,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


def killer(client, at):
    """A progress report that kills a worker, once."""
    calls, victim = count(), min(client.run(os.getpid).values())

    def report(done):
        if next(calls) == at:
            psutil.Process(victim).kill()

    return report, victim


def test_members_on_workers_give_the_same_model(client):
    alone = TabularRegressor(effort="best", random_state=0).fit(X[:40], PRICE[:40])
    before = client.run(lambda dask_worker: dask_worker.state.executed_count)
    with joblib.parallel_config(backend="dask"):
        spread = TabularRegressor(effort="best", random_state=0).fit(X[:40], PRICE[:40])
    assert_array_equal(spread.predict(X), alone.predict(X))
    after = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert all(after[worker] > before[worker] + 1 for worker in after)


def test_the_data_is_sent_once(client):
    def received():
        return client.run(
            lambda dask_worker: [
                key
                for each in dask_worker.transfer_incoming_log
                for key in each["keys"]
                if "deltaprop-data" in str(key)
            ]
        )

    client.amm.stop()  # It drops an idle worker's copy now and then, which is then fetched again.
    before = sum(map(len, received().values()))
    with joblib.parallel_config(backend="dask"):
        TabularRegressor(**QUICK | {"n_members": 10}).fit(X, PRICE)
    # One worker is given it, and the other fetches it.
    assert sum(map(len, received().values())) == before + 1


def test_the_scheduler_flag(cluster, run):
    SORTED.to_csv("d.csv", index=False)
    command = "train d.csv --target price --hidden 16 --epochs 5"
    run(f"{command} -o alone.model")
    run(f"{command} -o spread.model --scheduler {cluster.scheduler_address}")
    assert Path("spread.model").read_bytes() == Path("alone.model").read_bytes()


def test_a_dask_frame_sorted_by_its_target(client):
    frame = dd.from_pandas(SORTED, npartitions=6)
    model = TabularRegressor(**QUICK).fit(
        frame[frame.price > SORTED.price[900]].drop(columns="id"), "price"
    )
    assert model.oof_score_ > 0.96
    lazy = model.predict(frame)
    assert (type(lazy), lazy.npartitions) == (dd.Series, 6)
    assert_array_equal(lazy.compute(), model.predict(SORTED))
    assert_array_equal(
        model.predict_interval(frame).compute()[["lower", "upper"]], model.predict_interval(SORTED)
    )


@pytest.mark.parametrize("kind", ["parquet", "csv"])
@pytest.mark.parametrize("named", [True, False])
def test_a_dask_frame_read_from_files(client, tmp_path, kind, named):
    rows = SORTED.select_dtypes("number")
    for number in range(4):
        getattr(rows[number::4], f"to_{kind}")(tmp_path / f"{number}.{kind}", index=False)
    frame = getattr(dd, f"read_{kind}")(str(tmp_path / f"*.{kind}"))
    data = (frame, "price") if named else (frame.drop(columns="price"), frame.price)
    model = TabularRegressor(**QUICK).fit(*data)
    assert model.oof_score_ > 0.5
    scored = frame.assign(guess=model.predict(frame))[["price", "guess"]].compute()
    assert_array_equal(scored.guess, model.predict(frame.compute()))


def test_averaging_carries_a_steady_move_further_and_ends_at_rest():
    def at(value):
        return State(
            Parameters([np.full((1, 1), value)], [np.zeros(1)]), None, None, history=History([0])
        )

    def move(span):
        joined = averager.joined(at(5.0), [at(5.5), at(6.5)], span)
        return joined.parameters.weights[0].item() - 5

    averager = Averager(0.5)
    spans = (0, 0.2), (0.2, 0.4), (0.4, 0.6), (0.6, 1)
    assert [move(span) for span in spans] == [1, 1.5, 1.75, 1]


def test_a_dask_frame_with_no_cluster():
    frame = dd.from_pandas(X.assign(grade=grades(PRICE)), npartitions=3)
    model = TabularClassifier(**QUICK).fit(frame.drop(columns="grade"), frame.grade)
    assert model.predict_proba(frame).columns.tolist() == ["None", "high", "low"]
    lazy = model.predict(frame)
    model.fit(X, X.garden)  # Too late to change it.
    assert (lazy == frame.grade).mean().compute() > 0.9


def test_a_killed_worker_changes_nothing_for_a_frame(client, monkeypatch):
    frame = dd.from_pandas(SORTED, npartitions=6)
    unbroken = TabularRegressor(**QUICK).fit(frame, "price")
    report, victim = killer(client, at=10)
    monkeypatch.setattr(TabularRegressor, "_reporter", lambda self: report)
    assert_array_equal(
        TabularRegressor(**QUICK).fit(frame, "price").predict(X), unbroken.predict(X)
    )
    assert victim not in client.run(os.getpid).values()


def test_a_killed_worker_changes_nothing_for_members(client, monkeypatch):
    settings = QUICK | {"n_members": 10, "epochs": 60}
    report, victim = killer(client, at=1)
    with joblib.parallel_config(backend="dask"), monkeypatch.context() as patch:
        patch.setattr(TabularRegressor, "_reporter", lambda self: report)
        model = TabularRegressor(**settings).fit(X, PRICE)
    assert_array_equal(model.predict(X), TabularRegressor(**settings).fit(X, PRICE).predict(X))
    assert victim not in client.run(os.getpid).values()


@pytest.mark.parametrize("kind", [TabularRegressor, TabularClassifier])
def test_a_shuffled_frame_is_scored_row_for_row(kind):
    y = PRICE if kind is TabularRegressor else grades(PRICE)
    model = kind(**QUICK).fit(X[:500], y[:500])
    frame = dd.from_pandas(X.assign(y=y), npartitions=8).shuffle("id")
    assert model.score(frame, "y") == pytest.approx(model.score(X, y))
    assert model.score(frame[list(X)], frame.y, frame.area) == pytest.approx(
        model.score(X, y, X.area)
    )
    indexed = dd.from_pandas(X.set_index(y), npartitions=3, sort=False)
    for target in (y, indexed.index):
        assert model.score(indexed, target) == pytest.approx(model.score(X, y))


@pytest.mark.parametrize("gaps", [slice(100), slice(100, 200), slice(200, 300)])
@pytest.mark.parametrize("column", ["area", "sold", "town"])
def test_a_partition_of_words_for_gaps_takes_the_kind_of_the_others(gaps, column):
    table = X[:300][[column]].astype(str).assign(price=PRICE)
    table.iloc[gaps, 0] = "?"
    streamed = TabularRegressor(**QUICK).fit(dd.from_pandas(table, npartitions=3), "price")
    whole = TabularRegressor(**QUICK).fit(table[[column]], table.price)
    (ours,), (expected,) = (each._model.encoder.columns for each in (streamed, whole))
    assert (ours.kind, ours.note) == (expected.kind, expected.note)


def test_monotone_constraints_survive_the_momentum_of_averaged_lanes(client, monkeypatch):
    """Rounds as short as these would get hardly any momentum."""
    monkeypatch.setattr(Rounds, "momentum", 0.7)
    advance = _ClusterRows.advance

    def checked(self, *arguments):
        (state,) = advance(self, *arguments)
        Bounds(self._rounds.net).project(projected := state.parameters.copy())
        assert_array_equal(state.parameters.flatten(), projected.flatten())
        return [state]

    monkeypatch.setattr(_ClusterRows, "advance", checked)
    frame = SORTED[["area", "rooms"]].assign(y=SORTED.area / 500 + np.sin(SORTED.area / 100))
    model = TabularRegressor(
        **QUICK | {"epochs": 8, "n_members": 1}, monotonic_cst={"area": 1, "rooms": -1}
    )
    model.fit(dd.from_pandas(frame, npartitions=4), "y")
    grid = pd.MultiIndex.from_product([np.arange(0, 2100, 5), range(8)], names=["area", "rooms"])
    predictions = model.predict(grid.to_frame()).reshape(-1, 8)
    assert model.oof_score_ > 0.7
    assert np.diff(predictions, axis=0).min() > -1e-5
    assert np.diff(predictions, axis=1).max() < 1e-5
