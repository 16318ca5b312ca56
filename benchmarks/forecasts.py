"""Forecasts of real tables of series, beside the results of three peers.

    python benchmarks/forecasts.py FOLDER [NAME ...] [--earlier N]

The folder holds NAME.csv.gz for each entry of its manifest.json, a list of objects with the keys
"name", "target", "time", "series" (a list of columns), "season" and "horizon" (both in steps).
Every series has every date. The last `horizon` dates are the test rows, and deltaprop is told
nothing but the columns. The folder's peers.csv has the columns table, peer, rmse and mase.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from tables import print_header, print_row

import deltaprop

PEERS = ["auto_ets", "lightgbm"]


class Errors(NamedTuple):
    rmse: float
    mase: float


class Result(NamedTuple):
    ours: Errors
    naive: Errors
    coverage: float
    seconds: float


def measure(folder: Path, entry: dict[str, Any], earlier: int, seed: int) -> Result:
    """Forecast the last horizon of a table, once so many `earlier` horizons have been cut off."""
    date, target, season, horizon = (entry[key] for key in ("time", "target", "season", "horizon"))
    frame = pd.read_csv(folder / f"{entry['name']}.csv.gz", parse_dates=[date])
    frame = frame.sort_values([date, *entry["series"]])
    steps = frame[date].rank(method="dense").to_numpy(int) - 1
    cut = steps.max() + 1 - horizon * (1 + earlier)
    train, test = frame[steps < cut], frame[(steps >= cut) & (steps < cut + horizon)]
    past = train[target].to_numpy(float).reshape(cut, -1)
    actual = test[target].to_numpy(float).reshape(horizon, -1)
    scale = np.abs(past[season:] - past[:-season]).mean(axis=0)

    def errors(forecasts: np.ndarray) -> Errors:
        misses = forecasts.reshape(actual.shape) - actual
        scaled = np.abs(misses).mean(axis=0)[scale > 0] / scale[scale > 0]
        return Errors(float(np.sqrt(np.mean(misses**2))), float(scaled.mean()))

    started = time.process_time()
    model = deltaprop.TabularRegressor(random_state=seed, n_jobs=1)
    model.fit(train.drop(columns=target), train[target])
    seconds, rows = time.process_time() - started, test.drop(columns=target)
    low, high = model.predict_interval(rows).T
    coverage = float(np.mean((low <= test[target]) & (test[target] <= high)))
    naive = past[-season:][np.arange(horizon) % season]
    return Result(errors(model.predict(rows)), errors(naive), coverage, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--earlier", type=int, default=0, help="move the cut-off back by so many horizons, to tune"
    )
    arguments = parser.parse_args()
    entries = json.loads((arguments.folder / "manifest.json").read_text())
    peers = pd.read_csv(arguments.folder / "peers.csv")
    best = peers[peers.peer.isin(PEERS)].groupby("table")[["rmse", "mase"]].min()
    # The peers' results are for the last cut-off alone.
    other = "seasonal naive" if arguments.earlier else "better peer"
    titles = [f"RMSE / {other}", f"MASE / {other}", "MASE / seasonal naive"]
    print_header("table", "RMSE", "MASE", *titles, "90% intervals cover", "CPU seconds")
    ratios, results = [], []
    for entry in entries:
        if (name := entry["name"]) in arguments.names or not arguments.names:
            result = measure(arguments.folder, entry, arguments.earlier, arguments.seed)
            theirs = result.naive if arguments.earlier else best.loc[name].to_numpy()
            ratios.append([*np.divide(result.ours, theirs), result.ours.mase / result.naive.mase])
            results.append(result)
            figures = [
                f"{result.ours.rmse:.4g}",
                *(f"{x:.2f}" for x in (result.ours.mase, *ratios[-1])),
            ]
            print_row(name, *figures, f"{result.coverage:.0%}", f"{result.seconds:.1f}")
    means = [f"{each:.2f}" for each in np.exp(np.log(ratios).mean(axis=0))]
    coverage, seconds = np.mean([(each.coverage, each.seconds) for each in results], axis=0)
    print_row("mean (geometric for ratios)", "", "", *means, f"{coverage:.0%}", f"{seconds:.1f}")


if __name__ == "__main__":
    main()
