"""Fixed costs, long fits, busy machines and growth with the rows. Each figure is a ratio."""

import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from cases import WORKLOADS, Case
from libraries import estimator
from sklearn import datasets, neural_network
from sklearn.model_selection import GridSearchCV
from workers import Worker, cores, peak_megabytes

import deltaprop


def ratio(first: Callable[[], object], second: Callable[[], object], rounds: int = 7) -> float:
    """The median over interleaved rounds of the first's time over the second's."""

    def seconds(work: Callable[[], object]) -> float:
        time.sleep(0.15)
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return float(np.median([seconds(first) / seconds(second) for _ in range(rounds + 1)][1:]))


def fit(case: Case, **extra: object) -> Callable[[], object]:
    return partial(estimator(deltaprop, case, **extra).fit, *case.data())


def default_fits() -> None:
    for name in ("iris", "digits"):
        data = getattr(datasets, f"load_{name}")(return_X_y=True)
        theirs, ours = (
            partial(each.MLPClassifier(random_state=0).fit, *data)
            for each in (neural_network, deltaprop)
        )
        print(
            f"| default fit on {name}: scikit-learn's time over ours | {ratio(theirs, ours):.1f} |"
        )


def small_calls() -> None:
    X, y = WORKLOADS[2].data()

    def stream(library: Any) -> None:
        model, classes = library.MLPClassifier(random_state=0), np.unique(y)
        for start in range(0, len(X), 200):
            model.partial_fit(X[start : start + 200], y[start : start + 200], classes=classes)

    lead = ratio(partial(stream, neural_network), partial(stream, deltaprop))
    print(f"| `partial_fit` on 200 rows: scikit-learn's time over ours | {lead:.1f} |")


def text_labels() -> None:
    X, y = WORKLOADS[2].data()
    words = np.array([f"class {label}" for label in y], object)  # As a pandas column gives them.
    model = estimator(deltaprop, WORKLOADS[2])
    slowdown = ratio(partial(model.fit, X, words), partial(model.fit, X, y))
    print(f"| default workload: text labels over integer ones | {slowdown:.2f} |")


def late_epochs() -> None:
    case, ratios = replace(WORKLOADS[2], epochs=200), []
    for _ in range(7):
        ends: list[float] = []
        fit(case, n_threads=1)(callback=lambda _, ends=ends: ends.append(time.perf_counter()))
        ratios.append((ends[199] - ends[198]) / (ends[1] - ends[0]))
    print(f"| epoch 200's time over epoch 2's | {np.median(ratios):.2f} |")


def neighbours() -> None:
    rivals = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in cores()[1:]]
    try:
        for case in WORKLOADS[1:]:
            slowdown = ratio(fit(case), fit(case, n_threads=1), 15)
            print(
                f"| {case.name}, all other cores busy: "
                f"default over `n_threads=1` | {slowdown:.2f} |"
            )
    finally:
        for rival in rivals:
            rival.kill()
    case = WORKLOADS[3]
    searches = (
        GridSearchCV(
            estimator(deltaprop, case, n_threads=threads),
            {"alpha": [0, 1e-4]},
            cv=2,
            n_jobs=2,
            refit=False,
        )
        for threads in (None, 1)
    )
    slowdown = ratio(*(partial(search.fit, *case.data()) for search in searches), rounds=15)
    print(f"| in `GridSearchCV(n_jobs=2)`: default over `n_threads=1` | {slowdown:.2f} |")


def memory_of_a_fit(case: Case) -> float:
    work = fit(case)
    fit(replace(case, rows=1000))()
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = peak_megabytes()
    work()
    return peak_megabytes() - before


def growth() -> None:
    few, many = (replace(WORKLOADS[2], rows=rows, epochs=3) for rows in (200_000, 2_000_000))
    # Ten short fits last as long as the long one, so they meet as much of the machine's other load.
    short = fit(few)
    factor = 10 * ratio(fit(many), lambda: [short() for _ in range(10)], rounds=21)
    print(f"| time for 2,000,000 rows over 200,000 | {factor:.1f} |")
    added = Worker(len(cores()))(memory_of_a_fit, many)
    print(
        f"| bytes a row that such a fit adds (a row of X is 216) | {added * 1e6 / many.rows:.0f} |"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| measure | result |\n|---|---|")
    for part in (default_fits, small_calls, text_labels, late_epochs, neighbours, growth):
        part()
        sys.stdout.flush()
