"""How many threads this process may use."""

import os
from functools import cache

import joblib


def allowed_threads() -> int:
    """Within the CPU affinity, the container's quota and OMP_NUM_THREADS.

    joblib sets that variable in its workers to their share of the cores.
    """
    cores = _cores(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0)
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores, int(outermost)) if outermost.isdecimal() and int(outermost) else cores


@cache
def _cores(affinity: int) -> int:
    """joblib reads files for the quota, so it is asked again only when the affinity changes."""
    return int(joblib.cpu_count())
