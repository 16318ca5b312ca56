"""Test loss and CPU time on real tables, beside default CatBoost, LightGBM and a linear model.

See tables.py for DATA. If it has text or dates, it also needs peers.csv, with the columns "table",
"peer" and "loss".
"""

import argparse
import time
import warnings
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from tables import Table, print_header, print_row, tables_in
from threadpoolctl import threadpool_limits

BAGGED = "CatBoost, bagged"
EFFORTS = ("fast", "normal", "best")


class Bagged:
    """The mean of five models, each of which trains on four folds and stops early on the fifth."""

    def __init__(self, model: Any) -> None:
        self._model = model

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> Self:
        kind = StratifiedKFold if hasattr(self._model, "predict_proba") else KFold
        self._members = [
            self._model.copy().fit(X.iloc[train], y[train], eval_set=(X.iloc[held], y[held]))
            for train, held in kind(5, shuffle=True, random_state=0).split(X, y)
        ]
        self.classes_ = self._members[0].classes_
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return np.mean([member.predict(X) for member in self._members], axis=0)

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        return np.mean([member.predict_proba(X) for member in self._members], axis=0)


def linear(table: Table) -> Any:
    """Ridge or logistic regression, with its penalty chosen by cross-validation."""
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False), table.categorical
    penalties = np.logspace(-3, 3, 7)
    model = (
        LogisticRegressionCV(Cs=penalties, cv=3, scoring="neg_log_loss", max_iter=300)
        if table.classifies
        else RidgeCV(np.logspace(-4, 4, 17))
    )
    return make_pipeline(make_column_transformer(levels, remainder=numbers), model)


def prepared(name: str, table: Table, X: pd.DataFrame) -> tuple[Any, pd.DataFrame]:
    """A model with one thread and seed 0, and the table as it wants it."""
    kind, text = "Classifier" if table.classifies else "Regressor", table.categorical
    if name.startswith("CatBoost"):
        import catboost

        model = getattr(catboost, f"CatBoost{kind}")(
            random_seed=0, thread_count=1, cat_features=text, verbose=0, allow_writing_files=False
        )
        return Bagged(model) if name == BAGGED else model, X.fillna(dict.fromkeys(text, "missing"))
    if name == "LightGBM":
        import lightgbm

        X = X.astype(dict.fromkeys(text, "category")).set_axis(range(X.shape[1]), axis=1)
        return getattr(lightgbm, f"LGBM{kind}")(random_state=0, n_jobs=1, verbose=-1), X
    if name == "linear":
        return linear(table), X
    if name == "distilled":
        return table.estimator("normal").set_params(distil=True), X
    return table.estimator(name), X


def measure(table: Table, seed: int, name: str) -> tuple[float, float]:
    """The test loss, and the CPU seconds to fit and predict."""
    X, y, X_test, y_test = table.split(seed)
    model, both = prepared(name, table, pd.concat([X, X_test]))
    start = time.process_time()
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):  # honesty.py shows them.
        loss = table.loss(table.fit(model, both[: len(y)], y), both[len(y) :], y_test)
    return loss, time.process_time() - start


def beside_peers(
    tables: list[Table], names: list[str], splits: list[int], parallel: Parallel, chart: Path | None
) -> None:
    jobs = (delayed(measure)(table, s, name) for table in tables for s in splits for name in names)
    results = np.reshape(parallel(jobs), (len(tables), len(splits), len(names), 2))
    ratios, seconds = (
        results[..., 0] / results[..., :1, 0],
        results[..., 1].mean(axis=1).sum(axis=0),
    )
    print_header("table", "CatBoost's loss", *names[1:])
    for table, loss, own in zip(tables, results[:, :, 0, 0].mean(axis=1), ratios, strict=True):
        print_row(table.name, f"{loss:.5g}", *(f"{each:.3f}" for each in own.mean(axis=0)[1:]))
    print_header(
        "model", "geometric mean", "median", "tables won", "CPU seconds", "over CatBoost's"
    )
    for name, own, spent in zip(names, ratios.T, seconds, strict=True):
        means = (f"{each:.3f}" for each in (np.exp(np.log(own).mean()), np.median(own, 1).mean()))
        won = (own.mean(axis=0) < 1).sum()
        print_row(name, *means, won, f"{spent:.0f}", f"{spent / seconds[0]:.2f}")
    folders = np.array([table.folder.name for table in tables])
    if "linear" in names and "normal" in names:
        ours = ratios[..., names.index("normal")] / ratios[..., names.index("linear")].clip(max=1)
        print_header("folder", "normal over the better of CatBoost and linear", "above 1.05", "CPU")
        for folder in np.unique(folders):
            own, spent = ours[folders == folder].mean(axis=1), results[folders == folder, ..., 1]
            share = spent[..., names.index("normal")].sum() / spent[..., 0].sum()
            print_row(
                folder, f"{np.exp(np.log(own).mean()):.3f}", (own > 1.05).sum(), f"{share:.2f}"
            )
    if chart:
        draw(
            chart,
            names,
            seconds / len(tables),
            np.exp(np.log(ratios).mean(axis=(0, 1))),
            len(tables),
        )


def draw(path: Path, names: list[str], seconds: np.ndarray, losses: np.ndarray, count: int) -> None:
    from matplotlib.figure import Figure

    ax = Figure((6.4, 3.8), layout="constrained").subplots()
    for name, x, y in zip(names, seconds, losses, strict=True):
        if name not in ("linear", "distilled"):
            ours = name in EFFORTS
            ax.plot(x, y, "o", color="#0072b2" if ours else "#777777", markersize=9)
            label = f'deltaprop, effort="{name}"' if ours else name
            ax.annotate(label, (x, y), (0, 9), textcoords="offset points", ha="center")
    ax.set(xlabel="CPU seconds to fit and predict, mean of the tables", xscale="log")
    ax.set(ylabel="test loss over CatBoost's", title=f"{count} public tables; lower is better")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.margins(0.2)
    ax.spines[["top", "right"]].set_visible(False)
    ax.figure.savefig(path, dpi=110)


def beside_records(tables: list[Table], efforts: list[str], parallel: Parallel) -> None:
    """CatBoost takes minutes on text, so the peers' results on split 0 are kept in peers.csv."""
    peers = pd.read_csv(tables[0].folder / "peers.csv").pivot(index="table", columns="peer")["loss"]
    losses = peers.loc[[table.name for table in tables]]
    jobs = (delayed(measure)(table, 0, effort) for table in tables for effort in efforts)
    results = np.reshape(parallel(jobs), (len(tables), len(efforts), 2))
    ratios = results[..., 0] / losses.min(axis=1).to_numpy()[:, None]
    print_header("table", *losses.columns, *(f"{effort}, over the better" for effort in efforts))
    for (name, theirs), own in zip(losses.iterrows(), ratios, strict=True):
        print_row(name, *(f"{loss:.5g}" for loss in theirs), *(f"{each:.3f}" for each in own))
    blank = [""] * losses.shape[1]
    print_row("geometric mean", *blank, *(f"{each:.3f}" for each in np.exp(np.log(ratios).mean(0))))
    print_row("CPU seconds", *blank, *(f"{each:.0f}" for each in results[..., 1].sum(axis=0)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA", nargs="+")
    parser.add_argument("--chart", type=Path, help="where to draw the loss against the time")
    parser.add_argument("--splits", type=int, nargs="+", default=[3], help="seeds")
    parser.add_argument(
        "--models",
        nargs="+",
        default=["LightGBM", "linear", "fast", "normal"],
        help=f"also best, distilled and {BAGGED!r}",
    )
    parser.add_argument("--jobs", type=int, default=1, help="fits at once, each on one thread")
    options = parser.parse_args()
    tables = [table for folder in options.data for table in tables_in(folder)]
    parallel = Parallel(options.jobs, batch_size=1)
    if any(table.text or table.dates or table.exposure for table in tables):
        beside_records(tables, [name for name in options.models if name in EFFORTS], parallel)
    else:
        beside_peers(tables, ["CatBoost", *options.models], options.splits, parallel, options.chart)


if __name__ == "__main__":
    main()
