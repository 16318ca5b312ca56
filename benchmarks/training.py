"""Whole fits beside scikit-learn, PyTorch and JAX. Prints Markdown tables. Needs Linux."""

import argparse
import os
import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from cases import SWEEP, WORKLOADS, Case
from libraries import LIBRARIES
from workers import Worker, cores, prepare, timed_fit, use_instruction_set

from deltaprop.engines.native import instruction_set

OURS = "deltaprop"
ALONE = "deltaprop, one core"
# The peak bounds neither AMX nor a product that skips zeros. Leaky ReLU leaves none to skip.
PLAIN = "deltaprop, one core, leaky ReLU, no AMX"


@dataclass
class Result:
    seconds: np.ndarray
    loss: float
    megabytes: float
    cores: int

    @property
    def median(self) -> float:
        return float(np.median(self.seconds))


def start_workers(libraries: list[str]) -> dict[str, list[Worker]]:
    """A peer gets one core or all of them, whichever suits it. We always get all."""
    counts = sorted({1, len(cores())})
    return {
        name: [Worker(count) for count in (counts[-1:] if name == OURS else counts)]
        for name in libraries
    }


def measure(case: Case, workers: dict[str, list[Worker]], rounds: int) -> dict[str, Result]:
    """Every worker runs in every round, and a library's fastest in the median counts."""
    able = [
        (name, worker)
        for name, candidates in workers.items()
        for worker in candidates
        if worker(
            prepare,
            name.split(",")[0],
            replace(case, activation="leaky_relu") if name == PLAIN else case,
        )
    ]
    runs = np.array([[worker(timed_fit) for _, worker in able] for _ in range(rounds)])
    best: dict[str, Result] = {}
    for i, (name, worker) in enumerate(able):
        result = Result(runs[:, i, 0], runs[-1, i, 1], runs[-1, i, 2], worker.cores)
        if name not in best or result.median < best[name].median:
            best[name] = result
    return best


def close(workers: dict[str, list[Worker]]) -> None:
    for candidates in workers.values():
        for worker in candidates:
            worker.close()


def fma_peak() -> float:
    """One core's float32 GFLOP/s."""
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder) / "peak", Path(__file__).with_name("peak.cpp")
        flags = ["-O3", "-march=native", "-mtune=generic", "-ffp-contract=fast"]
        subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", program], check=True)
        return float(subprocess.check_output([program]).split()[0])


def fastest_peer(results: dict[str, Result]) -> str:
    return min(
        (name for name in results if not name.startswith(OURS)),
        key=lambda name: results[name].median,
    )


def single_core_workers() -> dict[str, list[Worker]]:
    workers = {ALONE: [Worker(1)], PLAIN: [Worker(1)]}
    if instruction_set() == "amx":
        workers[PLAIN][0](use_instruction_set, "avx512")
    return workers


def workloads(libraries: list[str], rounds: int) -> dict[str, dict[str, Result]]:
    peak, table = 0.0, {}
    print(
        "| workload | library | cores | µs a step | range | final loss | peak MB |\n"
        + "|---" * 7
        + "|"
    )
    for case in WORKLOADS:
        peak = max(peak, fma_peak())  # One taken in a busy moment would flatter every share.
        workers = start_workers(libraries) | single_core_workers()  # New, for their peak memory.
        table[case.name] = measure(case, workers, rounds)
        close(workers)
        for name, result in table[case.name].items():
            low, median, high = (
                f"{float(f'{t:.3g}'):g}"
                for t in np.percentile(result.seconds, [0, 50, 100]) / case.steps * 1e6
            )
            print(
                f"| {case.name} | {name.replace(', one core', '')} | {result.cores} | {median} "
                f"| {low}–{high} | {result.loss:.3g} | {result.megabytes:.0f} |",
                flush=True,
            )
    print(f"\nMultiply-add peak: {peak:.0f} GFLOP/s a core.\n")
    headings = {OURS: "of the peak, all cores", ALONE: "one core", PLAIN: "nothing skipped, no AMX"}
    print(
        f"| workload | over the fastest peer | over scikit-learn | {' | '.join(headings.values())} "
        f"|\n{'|---' * (3 + len(headings))}|"
    )
    for case in WORKLOADS:
        results = table[case.name]
        ours, rival = results[OURS], fastest_peer(results)
        shares = (
            case.flops / results[name].median / results[name].cores / peak / 1e9
            for name in headings
        )
        print(
            (
                f"| {case.name} | {results[rival].median / ours.median:.2f}× ({rival}) | "
                f"{results['scikit-learn'].median / ours.median:.1f}× | "
            )
            + " | ".join(f"{share:.0%}" for share in shares)
            + " |"
        )
    return table


def sweep(libraries: list[str], rounds: int) -> None:
    workers = start_workers(libraries)
    print(
        "| case | our µs a step | over the fastest peer | our loss | its loss |\n"
        + "|---" * 5
        + "|"
    )
    for case in SWEEP:
        results = measure(case, workers, rounds)
        ours, rival = results[OURS], fastest_peer(results)
        print(
            f"| {case.name} | {ours.median / case.steps * 1e6:,.1f} | "
            f"{results[rival].median / ours.median:.2f}× ({rival}) | {ours.loss:.3g} | "
            f"{results[rival].loss:.3g} |",
            flush=True,
        )
    close(workers)


def draw(table: dict[str, dict[str, Result]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 2.3), layout="constrained")
    names = [name for name in next(iter(table.values())) if name in LIBRARIES]
    for ax, case in zip(figure.subplots(1, len(WORKLOADS), sharey=True), WORKLOADS, strict=True):
        results = table[case.name]
        speeds = [results["scikit-learn"].median / results[name].median for name in names]
        bars = ax.barh(
            names, speeds, color=["#0072B2" if name == OURS else "#B0B7BF" for name in names]
        )
        ax.bar_label(bars, [f"{speed:.{0 if speed > 20 else 1}f}×" for speed in speeds], padding=3)
        ax.set_title(f"{'-'.join(map(str, case.sizes))}\nbatch {case.batch}", fontsize=10)
        ax.set(xlim=(0, 1.35 * max(speeds)), ylim=(len(names) - 0.4, -0.6), xticks=[])
        ax.tick_params(length=0)
        ax.spines[["top", "right", "bottom"]].set_visible(False)
    figure.suptitle(
        "Training speed, as a multiple of scikit-learn's (whole fits, float32, "
        f"{len(cores())} cores)"
    )
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweep", action="store_true", help="the sweep, not the five workloads")
    parser.add_argument("--rounds", type=int, help="by default 11, or 5 for the sweep")
    parser.add_argument(
        "--peers",
        nargs="*",
        choices=["PyTorch", "JAX"],
        default=["PyTorch", "JAX"],
        help="besides scikit-learn",
    )
    parser.add_argument("--chart", type=Path, help="where to draw the five workloads")
    options = parser.parse_args()
    libraries = [name for name in LIBRARIES if name in (OURS, "scikit-learn", *options.peers)]
    if options.sweep:
        return sweep(libraries, options.rounds or 5)
    table = workloads(libraries, options.rounds or 11)
    if options.chart:
        draw(table, options.chart)


if __name__ == "__main__":
    main()
