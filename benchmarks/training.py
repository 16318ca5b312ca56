"""Whole fits beside scikit-learn, PyTorch and JAX. Prints Markdown tables. Needs Linux."""

import argparse
import os
import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from cases import SWEEP, WIDE, WORKLOADS, Case
from libraries import LIBRARIES
from workers import Worker, cores, prepare, timed_fit, use_instruction_set

from deltaprop.engines.native import instruction_set

OURS = "deltaprop"
ALONE = "deltaprop, one core"
# The peak bounds neither AMX nor a product that skips zeros. Leaky ReLU leaves none to skip.
PLAIN = "deltaprop, one core, leaky ReLU, no AMX"
ROUNDED = ", bfloat16"  # After a library's name.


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
        name: [Worker(count) for count in (counts[-1:] if name.startswith(OURS) else counts)]
        for name in libraries
    }


def in_both_precisions(libraries: list[str]) -> list[str]:
    return libraries + [name + ROUNDED for name in libraries if name != "scikit-learn"]


def variant(case: Case, name: str) -> Case:
    if name == PLAIN:
        return replace(case, activation="leaky_relu")
    return replace(case, bfloat16=name.endswith(ROUNDED))


def measure(case: Case, workers: dict[str, list[Worker]], rounds: int) -> dict[str, Result]:
    """Every worker runs in every round, and a library's fastest in the median counts."""
    able = [
        (name, worker)
        for name, candidates in workers.items()
        for worker in candidates
        if worker(prepare, name.split(",")[0], variant(case, name))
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


def in_float32(results: dict[str, Result]) -> dict[str, Result]:
    return {name: result for name, result in results.items() if not name.endswith(ROUNDED)}


def print_bfloat16(cases: list[Case], table: dict[str, dict[str, Result]]) -> None:
    """Our time with precision="bfloat16", beside the peers' at whichever precision suits them."""
    print(
        "\n| case | our µs a step | over our float32 | over the fastest peer | its µs a step "
        "| our loss | in float32 |\n" + "|---" * 7 + "|"
    )
    for case in cases:
        results = table[case.name]
        ours, rival = results.get(OURS + ROUNDED, results[OURS]), fastest_peer(results)
        print(
            f"| {case.name} | {ours.median / case.steps * 1e6:,.1f} "
            f"| {results[OURS].median / ours.median:.2f}× "
            f"| {results[rival].median / ours.median:.2f}× ({rival}) "
            f"| {results[rival].median / case.steps * 1e6:,.1f} "
            f"| {ours.loss:.3g} | {results[OURS].loss:.3g} |"
        )


def single_core_workers() -> dict[str, list[Worker]]:
    workers = {ALONE: [Worker(1)], PLAIN: [Worker(1)]}
    if instruction_set() == "amx":
        workers[PLAIN][0](use_instruction_set, "avx512")
    return workers


def workloads(cases: list[Case], libraries: list[str], rounds: int) -> dict[str, dict[str, Result]]:
    peak, table = 0.0, {}
    print(
        "| workload | library | cores | µs a step | range | final loss | peak MB |\n"
        + "|---" * 7
        + "|"
    )
    for case in cases:
        peak = max(peak, fma_peak())  # One taken in a busy moment would flatter every share.
        # The workers are new, for the sake of their peak memory.
        workers = start_workers(in_both_precisions(libraries)) | single_core_workers()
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
    for case in cases:
        results = in_float32(table[case.name])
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
    print_bfloat16(cases, table)
    return table


def sweep(cases: list[Case], libraries: list[str], rounds: int) -> None:
    workers, table = start_workers(in_both_precisions(libraries)), {}
    print(
        "| case | our µs a step | over the fastest peer | our loss | its loss |\n"
        + "|---" * 5
        + "|"
    )
    for case in cases:
        entrants = workers if case.name in WIDE else {name: workers[name] for name in libraries}
        table[case.name] = measure(case, entrants, rounds)
        results = in_float32(table[case.name])
        ours, rival = results[OURS], fastest_peer(results)
        print(
            f"| {case.name} | {ours.median / case.steps * 1e6:,.1f} | "
            f"{results[rival].median / ours.median:.2f}× ({rival}) | {ours.loss:.3g} | "
            f"{results[rival].loss:.3g} |",
            flush=True,
        )
    close(workers)
    print_bfloat16([case for case in cases if case.name in WIDE], table)


def draw(table: dict[str, dict[str, Result]], path: Path) -> None:
    """A bar for each library in float32, and a paler one for what bfloat16 adds to it."""
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    figure = Figure(figsize=(10, 2.7), layout="constrained")
    names = [name for name in next(iter(table.values())) if name in LIBRARIES]
    colours = ["#0072B2" if name == OURS else "#8A939D" for name in names]
    cases = [case for case in WORKLOADS if case.name in table]
    for ax, case in zip(
        figure.subplots(1, len(cases), sharey=True, squeeze=False)[0], cases, strict=True
    ):
        results = table[case.name]
        speeds = {name: results["scikit-learn"].median / results[name].median for name in results}
        plain = [speeds[name] for name in names]
        best = [max(speeds[name], speeds.get(name + ROUNDED, 0)) for name in names]
        bars = ax.barh(names, best, color=colours, alpha=0.4)
        ax.barh(names, plain, color=colours)
        labels = [
            " → ".join(dict.fromkeys(f"{speed:.{0 if speed > 20 else 1}f}×" for speed in both))
            for both in zip(plain, best, strict=True)
        ]
        ax.bar_label(bars, labels, padding=3, fontsize=9)
        ax.set_title(f"{'-'.join(map(str, case.sizes))}\nbatch {case.batch}", fontsize=10)
        room = 1.35 if plain == best else 2.1
        ax.set(xlim=(0, room * max(best)), ylim=(len(names) - 0.4, -0.6), xticks=[])
        ax.tick_params(length=0)
        ax.spines[["top", "right", "bottom"]].set_visible(False)
    key = [
        Patch(color="#0072B2", label="float32"),
        Patch(color="#0072B2", alpha=0.4, label="bfloat16, where it is faster"),
    ]
    figure.legend(handles=key, loc="outside lower center", ncols=2, frameon=False)
    figure.suptitle(
        f"Training speed, as a multiple of scikit-learn's (whole fits, {len(cores())} cores)"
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
    parser.add_argument("--cases", nargs="+", metavar="NAME", help="only these")
    parser.add_argument("--chart", type=Path, help="where to draw the five workloads")
    options = parser.parse_args()
    libraries = [name for name in LIBRARIES if name in (OURS, "scikit-learn", *options.peers)]
    known = {case.name: case for case in (SWEEP if options.sweep else WORKLOADS)}
    if unknown := set(options.cases or ()) - known.keys():
        parser.error(f"there is no case {min(unknown)!r} among {list(known)}")
    cases = [known[name] for name in options.cases or known]
    if options.sweep:
        return sweep(cases, libraries, options.rounds or 5)
    table = workloads(cases, libraries, options.rounds or 11)
    if options.chart:
        draw(table, options.chart)


if __name__ == "__main__":
    main()
