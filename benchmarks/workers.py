"""Runs each library in a process of its own, on a chosen number of cores."""

import multiprocessing
import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

_ready: dict[str, Any] = {}


def cores() -> list[int]:
    return sorted(os.sched_getaffinity(0))


class Worker:
    def __init__(self, count: int) -> None:
        self.cores = count
        context = multiprocessing.get_context("spawn")
        # The child inherits the affinity, and libraries size their pools by it as they load.
        everything = cores()
        os.sched_setaffinity(0, everything[:count])
        self._pool = ProcessPoolExecutor(1, context)
        self._pool.submit(int).result()
        os.sched_setaffinity(0, everything)

    def __call__(self, function: Callable[..., Any], *arguments: Any) -> Any:
        time.sleep(0.15)  # Until the last library's idle threads have stopped spinning.
        return self._pool.submit(function, *arguments).result()

    def close(self) -> None:
        self._pool.shutdown()


def use_instruction_set(name: str) -> None:
    os.environ["DELTAPROP_ISA"] = name


def prepare(library: str, case: Any) -> bool:
    """Loads and warms up. Returns whether the library can run the case."""
    from libraries import LIBRARIES

    fit = LIBRARIES[library](case)
    if fit is None:
        return False
    _ready["fit"], _ready["data"] = fit, case.data()
    # JAX has to compile the very function that is timed.
    warm_up = fit if library == "JAX" else LIBRARIES[library](replace(case, epochs=1))
    assert warm_up is not None
    warm_up(*_ready["data"])
    return True


def timed_fit() -> tuple[float, float, float]:
    """Seconds, the final loss, and the process's peak memory in MB."""
    start = time.perf_counter()
    loss = _ready["fit"](*_ready["data"])
    return time.perf_counter() - start, float(loss), peak_megabytes()


def peak_megabytes() -> float:
    # Unlike getrusage, this does not start from the parent's peak.
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1000
