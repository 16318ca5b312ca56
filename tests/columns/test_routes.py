"""A row's prediction depends on that row alone, and is the same by every route."""

import unicodedata

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from deltaprop import TabularRegressor

ROWS, NEW_ROWS = 240, 12
MISSING = [-999, "n.d."]
WORDS = ["café", "C++", "C#", ":)", "🇫🇷", "好", "Good", "poor", "\x02", "€", "the"]


def numbers(random, rows):
    values = random.choice([-999, np.nan, *random.normal(size=30).round(3)], rows)
    return values, values


def written_numbers(random, rows):
    values = random.choice([-999, *random.uniform(0, 5000, 30).round(1)], rows)
    return ["n.d." if each < 0 else f"{each:,}" for each in values], values


def dates(random, rows):
    seconds = 1_600_000_000 + 3600 * random.integers(0, 9000, rows)
    return pd.to_datetime(seconds, unit="s"), seconds


def quarters(random, rows):
    periods = pd.period_range("2001Q1", periods=40, freq="Q")[random.integers(0, 40, rows)]
    return periods.astype(str), (periods.start_time - pd.Timestamp(0)).total_seconds()


def durations(random, rows):
    minutes = random.integers(1, 600, rows)
    return [f"{n // 60}h {n % 60}m" if n >= 60 else f"{n}m" for n in minutes], 60 * minutes


def race_times(random, rows):
    seconds = random.integers(3000, 4000, rows)
    return [
        f"1:{n // 60 - 60:02}:{n % 60:02}" if n >= 3600 else f"{n // 60}:{n % 60:02}"
        for n in seconds
    ], seconds


def quantities(random, rows):
    values = random.choice([-999, *range(1, 30)], rows)
    return [f"{n} day{'s' * (n != 1)}" if n != 7 else "7" for n in values.tolist()], values


def levels(random, rows):
    cells = random.choice(["New York", "Ayr", "n.d.", "-999", "", "NA", "Köln", "01"], rows)
    return cells, cells.astype(object)


def texts(random, rows):
    cells = [" ".join(random.choice(WORDS, random.integers(0, 5))) or "n.d." for _ in range(rows)]
    cells = [unicodedata.normalize(random.choice(["NFC", "NFD"]), cell) for cell in cells]
    cells = [cell.ljust(random.choice([0, 30])) for cell in cells]
    return cells, np.array(cells, object)


def vectors(random, rows):
    values = random.normal(size=(rows, 3)).round(3)
    return values.tolist(), values


KINDS = [
    *(numbers, written_numbers, dates, quarters, durations),
    *(race_times, quantities, levels, texts, vectors),
]
"""Each returns some cells as a frame has them, and as ONNX is given them."""


@pytest.mark.filterwarnings("ignore::deltaprop.DataWarning")
@pytest.mark.parametrize("seed", range(8))
def test_every_route_gives_one_prediction(seed, tmp_path):
    random, rows = np.random.default_rng(seed), ROWS + NEW_ROWS
    # Each kind has its turn, beside three at random.
    chosen = {*KINDS[seed % 4 :: 4], *random.choice(KINDS, 3)}
    columns = {kind.__name__: kind(random, rows) for kind in KINDS if kind in chosen}
    roles = {}
    if seed % 2:
        columns["day"], roles["time"] = (np.arange(rows),) * 2, "day"
    if seed % 4 > 1:
        columns["years"], roles["exposure"] = (random.uniform(1, 3, rows).round(2),) * 2, "years"
    frame = pd.DataFrame({name: cells for name, (cells, _) in columns.items()})
    model = TabularRegressor(
        hidden_layer_sizes=(8,),
        epochs=3,
        n_members=2,
        random_state=seed,
        missing=MISSING,
        loss="poisson" if "exposure" in roles else "squared_error",
    )
    model.fit(frame[:ROWS], random.poisson(5 + np.arange(ROWS) / 10), **roles)
    new = frame[ROWS:]

    routes = {
        "alone": np.concatenate([model.predict(new[i : i + 1]) for i in range(NEW_ROWS)]),
        "dicts": np.concatenate([model.predict([row]) for row in new.to_dict("records")]),
        "among all": model.predict(frame)[ROWS:],
    }
    for suffix in ("csv", "parquet"):
        getattr(new, f"to_{suffix}")(path := tmp_path / f"new.{suffix}", index=False)
        routes[suffix] = np.concatenate(list(model.predict_stream(path)))
    model.to_onnx(tmp_path / "m.onnx")
    feed = {}
    for name, (_, given) in columns.items():
        array = np.asarray(given)[ROWS:].reshape(NEW_ROWS, -1)
        feed[name] = array if array.dtype == object else array.astype(float)
    (routes["ONNX"],) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, feed)

    expected = model.predict(new)
    assert np.ptp(expected) > 0
    for route, got in routes.items():
        assert_allclose(got, expected, rtol=1e-4, err_msg=route)
