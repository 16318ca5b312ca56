"""Test loss and CPU time on real tables, beside default CatBoost and LightGBM.

DATA holds NAME.csv.gz for each entry of its manifest.json, a list of objects with the keys "name",
"task" ("regression" or "classification"), "target" and "categorical" (a list of columns).
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import deltaprop

PEERS = ("CatBoost", "LightGBM")


def split(folder: Path, table: dict[str, Any], seed: int) -> tuple[pd.DataFrame, np.ndarray, int]:
    """The columns, the target, and the number of rows that train."""
    text = dict.fromkeys(table["categorical"], str)
    frame = pd.read_csv(
        folder / f"{table['name']}.csv.gz", keep_default_na=False, na_values=[""], dtype=text
    )
    rows = min(len(frame) * 3 // 4, 20_000)
    frame = frame.iloc[np.random.default_rng(seed).permutation(len(frame))[: rows + 20_000]]
    return frame.drop(columns=table["target"]), frame[table["target"]].to_numpy(), rows


def prepared(
    name: str, classifies: bool, X: pd.DataFrame, text: list[str]
) -> tuple[Any, pd.DataFrame]:
    """A model with one thread and seed 0, and the table as it wants it."""
    kind = "Classifier" if classifies else "Regressor"
    if name == "CatBoost":
        import catboost

        model = getattr(catboost, f"CatBoost{kind}")(
            random_seed=0, thread_count=1, cat_features=text, verbose=0, allow_writing_files=False
        )
        return model, X.fillna(dict.fromkeys(text, "missing"))
    if name == "LightGBM":
        import lightgbm

        X = X.astype(dict.fromkeys(text, "category")).set_axis(range(X.shape[1]), axis=1)
        return getattr(lightgbm, f"LGBM{kind}")(random_state=0, n_jobs=1, verbose=-1), X
    return getattr(deltaprop, f"Tabular{kind}")(effort=name, random_state=0, n_jobs=1), X


def measure(
    folder: Path, table: dict[str, Any], seed: int, name: str
) -> tuple[float, float, float]:
    """The test loss, the CPU seconds to fit and predict, and the 90% intervals' coverage."""
    X, y, rows = split(folder, table, seed)
    classifies = table["task"] == "classification"
    model, X = prepared(name, classifies, X, table["categorical"])
    start = time.process_time()
    model.fit(X[:rows], y[:rows])
    predicted = model.predict_proba(X[rows:]) if classifies else model.predict(X[rows:])
    seconds, y, coverage = time.process_time() - start, y[rows:], np.nan
    if classifies:
        given = (predicted * (y[:, None] == np.asarray(model.classes_))).sum(axis=1)
        return -np.log(given.clip(min=1e-7)).mean(), seconds, coverage
    if name not in PEERS:
        low, high = model.predict_interval(X[rows:], 0.9).T
        coverage = ((low <= y) & (y <= high)).mean()
    return np.sqrt(np.mean((predicted - y) ** 2)), seconds, coverage


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--split", type=int, default=0, help="the seed of the rows' order")
    parser.add_argument("--efforts", nargs="+", default=["fast", "normal", "best"])
    parser.add_argument("--jobs", type=int, default=1, help="fits at once, each on one thread")
    options = parser.parse_args()
    tables, names = (
        json.loads((options.data / "manifest.json").read_text()),
        [*PEERS, *options.efforts],
    )
    results = Parallel(options.jobs, batch_size=1, return_as="generator")(
        delayed(measure)(options.data, table, options.split, name)
        for table in tables
        for name in names
    )
    print(
        f"| table | CatBoost's loss | {' | '.join(names[1:])} |\n" + "|---" * (len(names) + 1) + "|"
    )
    rows = []
    for table in tables:
        rows.append([next(results) for _ in names])
        first, *others = (loss for loss, _, _ in rows[-1])
        print(
            f"| {table['name']} | {first:.5g} | "
            + " | ".join(f"{loss / first:.3f}" for loss in others)
            + " |",
            flush=True,
        )
    losses, seconds, coverages = np.transpose(rows)
    print(
        "\n| model | geometric mean | median | tables won | CPU seconds | over CatBoost's "
        f"| 90% intervals cover |\n{'|---' * 7}|"
    )
    for name, ratios, spent, covered in zip(
        names, losses / losses[0], seconds.sum(axis=1), coverages, strict=True
    ):
        coverage = "" if np.isnan(covered).all() else f"{np.nanmean(covered):.1%}"
        print(
            f"| {name} | {np.exp(np.log(ratios).mean()):.3f} | {np.median(ratios):.3f} | "
            f"{(ratios < 1).sum()} | {spent:.0f} | {spent / seconds[0].sum():.2f} | {coverage} |"
        )


if __name__ == "__main__":
    main()
