"""Test loss under monotone constraints, beside CatBoost's under the same ones.

Each DATA is a folder as tables.py describes. Those of its tables that are listed here are used.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy import BAGGED, Bagged, prepared
from tables import Table, print_header, print_row, tables_in

MOST_TRAINING_ROWS = 5000
CONSTRAINTS = {  # With two classes, they are for the second.
    "adult": {"education-num": 1, "hours-per-week": 1},
    "california_housing": {"median_income": 1, "total_rooms": 1, "population": -1},
    "concrete": {"cement": 1, "slag": 1, "age": 1, "water": -1},
    "credit_default": {"PAY_0": 1, "PAY_2": 1, "PAY_3": 1, "LIMIT_BAL": -1, "PAY_AMT1": -1},
    "heloc": {"ExternalRiskEstimate": 1, "AverageMInFile": 1, "NumInqLast6M": -1},
    "wine_quality": {"alcohol": 1, "sulphates": 1, "volatile acidity": -1, "chlorides": -1},
}


def measure(table: Table, name: str, constraints: dict[str, int]) -> tuple[float, float]:
    """Return the test loss, and the CPU seconds to fit and predict."""
    X, y, X_test, y_test = table.split()
    X, y = X[:MOST_TRAINING_ROWS], y[:MOST_TRAINING_ROWS]
    model, both = prepared(name.replace(BAGGED, "CatBoost"), table, pd.concat([X, X_test]))
    if name.startswith("CatBoost"):
        model.set_params(monotone_constraints=constraints)
        model = Bagged(model) if name == BAGGED else model
    else:
        model.set_params(monotonic_cst=constraints)
    if table.classifies:
        y, y_test = (np.asarray(each == max(y), int) for each in (y, y_test))
    elif name.startswith("CatBoost"):  # Under constraints, it does better on a centred target.
        y, y_test = y - y.mean(), y_test - y.mean()
    start = time.process_time()
    with warnings.catch_warnings(action="ignore"):  # honesty.py shows them.
        loss = table.loss(table.fit(model, both[: len(y)], y), both[len(y) :], y_test)
    return loss, time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+", metavar="DATA")
    folders, results = parser.parse_args().data, []
    print_header("table", "loss", "over unconstrained", "over CatBoost", f"over {BAGGED}")
    for table in (each for folder in folders for each in tables_in(folder, list(CONSTRAINTS))):
        own = CONSTRAINTS[table.name]
        runs = ("normal", own), ("normal", {}), ("CatBoost", own), (BAGGED, own)
        losses, seconds = np.array([measure(table, *run) for run in runs]).T
        results.append((ratios := losses[0] / losses[1:], seconds))
        print_row(table.name, f"{losses[0]:.4g}", *(f"{ratio:.3f}" for ratio in ratios))
    ratios, seconds = zip(*results, strict=True)
    print_row("median", "", *(f"{ratio:.3f}" for ratio in np.median(ratios, axis=0)))
    print_row("CPU seconds", *(f"{total:.0f}" for total in np.sum(seconds, axis=0)))


if __name__ == "__main__":
    main()
