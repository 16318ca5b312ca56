"""The time of every Tabular call, beside CatBoost and LightGBM, or beside pyarrow and pandas.

The table is generated: 12 numbers and 3 categories. Every library may use all cores.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import catboost
import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow.csv
import pyarrow.parquet
from tables import print_header, print_row

import deltaprop
from deltaprop.readers.options import split_reading
from deltaprop.tabular.data.file import TrainingFile
from deltaprop.tabular.data.roles import RoleArguments
from deltaprop.tabular.data.schema import read_schema
from deltaprop.tabular.members.averaging import mean_output

WORDS = ["shop", "town", "brand"]
SIZES = (1, 100, 100_000)
PEER_COMMAND = """import sys, catboost, pandas
model = catboost.CatBoostRegressor().load_model(sys.argv[1])
pandas.DataFrame({"prediction": model.predict(pandas.read_csv(sys.argv[2]))}).to_csv(sys.argv[3])"""


def table(rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    random = np.random.default_rng(seed)
    x, codes = random.normal(size=(rows, 12)).round(3), random.integers(0, (4, 9, 18), (rows, 3))
    words = {name: [f"{name} {code}" for code in codes[:, i]] for i, name in enumerate(WORDS)}
    y = x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + codes[:, 1] % 3 + random.normal(0, 0.3, rows)
    return pd.DataFrame(x).add_prefix("x").assign(**words), y


def seconds(*calls: Callable[[], Any] | None) -> list[float]:
    """The median of each. They take turns, for some two seconds in all."""
    times: list[list[float]] = [[] for _ in calls]
    while len(times[0]) < 200 and (spent := sum(map(sum, times))) < 2 + 6 * (len(times[0]) < 3):
        for call, own in zip(calls, times, strict=True):
            for _ in range(5 if spent and spent / len(times[0]) < 0.02 else 1) if call else ():
                start = time.perf_counter()
                call()
                own.append(time.perf_counter() - start)
    return [float(np.median(own)) if own else np.nan for own in times]


def report(name: str, ours: Callable[[], Any], *peers: Callable[[], Any] | None) -> None:
    own, *theirs = seconds(ours, *peers)
    print_row(
        name,
        f"{own * 1000:,.3g}" if own < 1 else f"{own * 1000:,.0f}",
        *("" if np.isnan(t) else f"{own / t:.2f}" for t in theirs),
    )


class Models:
    def __init__(self, distil: bool) -> None:
        self.ours = deltaprop.TabularRegressor(random_state=0, distil=distil)
        self.cat = catboost.CatBoostRegressor(
            cat_features=WORDS, verbose=0, allow_writing_files=False
        )
        self.light = lightgbm.LGBMRegressor(verbose=-1)

    def fits(self, X: pd.DataFrame, y: np.ndarray) -> list[Callable[[], Any]]:
        return [
            lambda: self.ours.fit(X, y),
            lambda: self.cat.fit(X, y),
            lambda: self.light.fit(coded(X), y),
        ]


def coded(X: pd.DataFrame) -> pd.DataFrame:
    return X.astype(dict.fromkeys(WORDS, "category"))


def predictions(models: Models, rows: int) -> None:
    ours, cat, X = models.ours, models.cat, table(rows, 1)[0]
    columns, polars = X.to_dict("list"), pl.from_pandas(X)
    given = X.iloc[0].to_dict() if rows == 1 else columns

    def as_rows() -> list[Any]:
        """CatBoost takes no dict. A list is the quickest thing that it does take."""
        return (
            list(given.values()) if rows == 1 else [*map(list, zip(*given.values(), strict=True))]
        )

    report(
        f"`predict`, {rows:,} from a dict",
        lambda: ours.predict(given),
        lambda: cat.predict(as_rows()),
        None,
    )
    peers = lambda: cat.predict(X), lambda: models.light.predict(coded(X))
    report(f"`predict`, {rows:,} from pandas", lambda: ours.predict(X), *peers)
    report(
        f"`predict`, {rows:,} from polars",
        lambda: ours.predict(polars),
        lambda: cat.predict(polars),
        None,
    )
    report(
        f"`predict_interval`, {rows:,}; the peers only predict",
        lambda: ours.predict_interval(X),
        *peers,
    )
    some = X[:10_000]
    report(
        f"`explain`, {len(some):,}",
        lambda: ours.explain(some),
        lambda: cat.get_feature_importance(catboost.Pool(some, cat_features=WORDS), "ShapValues"),
        lambda: models.light.predict(coded(some), pred_contrib=True),
    )


def files(models: Models, folder: Path) -> None:
    models.ours.save(ours := folder / "ours.model")
    models.cat.save_model(cat := str(folder / "cat.model"))
    models.light.booster_.save_model(light := folder / "light.model")
    report(
        "`load`",
        lambda: deltaprop.load(ours),
        lambda: catboost.CatBoostRegressor().load_model(cat),
        lambda: lightgbm.Booster(model_file=light),
    )
    models.ours.to_onnx(folder / "m.onnx")
    session = onnxruntime.InferenceSession(folder / "m.onnx")
    for rows in SIZES:
        X = table(rows, 1)[0]
        feed = {name: np.array(X[[name]], object if name in WORDS else float) for name in X}
        report(
            f"ONNX Runtime, {rows:,}; the peer predicts",
            lambda feed=feed: session.run(None, feed),
            lambda X=X: models.cat.predict(X),
            None,
        )
    for rows in (100, 1_000_000):
        table(rows, 1)[0].to_csv(data := folder / "new.csv", index=False)
        out = folder / "out.csv"
        commands = [
            ["-m", "deltaprop", "predict", ours, data, "-o", out],
            ["-c", PEER_COMMAND, cat, data, out],
        ]
        runs = [
            lambda c=c: subprocess.run([sys.executable, *c], check=True, capture_output=True)
            for c in commands
        ]
        report(f"the command, {rows:,}, from start to exit", *runs, None)


def reading(folder: Path) -> None:
    print_header("read and check", "our ms", "over pyarrow's", "over pandas'")

    def ours(path: Path) -> Callable[[], Any]:
        roles = RoleArguments("y")
        return lambda: read_schema(TrainingFile(path, roles, *split_reading(), in_memory=True))

    path, typed, book = folder / "d.csv", folder / "d.parquet", folder / "d.xlsx"
    for rows in (1000, 500_000):
        X, y = table(rows, 0)
        frame = X.assign(y=y.round(3))
        for name, quoting in (("CSV", csv.QUOTE_MINIMAL), ("quoted CSV", csv.QUOTE_ALL)):
            frame.to_csv(path, index=False, quoting=quoting)
            report(
                f"{name}, {rows:,}",
                ours(path),
                lambda: pyarrow.csv.read_csv(path),
                lambda: pd.read_csv(path),
            )
        frame.to_parquet(typed)
        report(
            f"Parquet, {rows:,}",
            ours(typed),
            lambda: pyarrow.parquet.read_table(typed),
            lambda: pd.read_parquet(typed),
        )
        frame[:20_000].to_excel(book, index=False)
        report(
            f"xlsx, {min(rows, 20_000):,}",
            ours(book),
            None,
            lambda: pd.read_excel(book, engine="calamine"),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=["predict", "files", "reading"])
    parser.add_argument("--distil", action="store_true", help="time the distilled network")
    options = parser.parse_args()
    parts, models = options.parts, Models(options.distil)
    with tempfile.TemporaryDirectory() as folder:
        if {"predict", "files"} & {*parts}:
            print_header("call and rows", "our ms", "over CatBoost's", "over LightGBM's")
            for rows in (500, 20_000):
                report(f"`fit`, {rows:,}", *models.fits(*table(rows, 0)))
        if "predict" in parts:
            for rows in SIZES:
                predictions(models, rows)
        if "files" in parts:
            files(models, Path(folder))
        if "predict" in parts:
            X, model = table(100_000, 1)[0], models.ours._model
            rows = model.encoder.encode(models.ours._new_rows(X)[0])
            whole, own = seconds(
                lambda: models.ours.predict(X),
                lambda: mean_output(model.networks, rows, "auto", None),
            )
            print(f"\nOn 100,000 rows, `predict` takes {whole / own:.2f} times its arithmetic.")
        if "reading" in parts:
            reading(Path(folder))


if __name__ == "__main__":
    main()
