"""How many threads this process may use."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any, ClassVar

import joblib
import threadpoolctl

import deltaprop
from deltaprop import system


class _Controller(threadpoolctl.LibController):
    """Lets `threadpool_limits` reach the engine, as it reaches BLAS and OpenMP."""

    user_api = internal_api = "deltaprop"
    filename_prefixes = ("_core.",)
    check_symbols = ("deltaprop_engine",)
    limit: ClassVar[int | None] = None

    def get_num_threads(self) -> int:
        return allowed_threads()

    def set_num_threads(self, num_threads: int) -> None:
        # Leaving the block sets what `get_num_threads` gave before it.
        _Controller.limit = None if num_threads >= _available_threads() else max(num_threads, 1)

    def get_version(self) -> str:
        return deltaprop.__version__


threadpoolctl.register(_Controller)


def allowed_threads() -> int:
    return _Controller.limit or _available_threads()


def recently_allowed_threads() -> int:
    """The same for a call of a few microseconds, to which asking the system would add a tenth.

    It sees a change in the affinity or the environment within a hundredth of a second.
    """
    return _Controller.limit or _available_threads_at(time.monotonic() // 0.01)


@lru_cache(maxsize=1)
def _available_threads_at(moment: float) -> int:
    return _available_threads()


def _available_threads() -> int:
    """Within the CPU affinity, the container's quota and OMP_NUM_THREADS.

    joblib sets that variable in its workers to their share of the cores.
    """
    cores = _cores(system.affinity())
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores, int(outermost)) if outermost.isdecimal() and int(outermost) else cores


@cache
def _cores(affinity: int) -> int:
    """joblib reads files for the quota, so it is asked again only when the affinity changes."""
    return int(joblib.cpu_count())


_blas_lock = threading.Lock()
_blas_limits: list[Any] = []
"""One for each open block. The first holds the thread counts from before any was open."""


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For results that go into a model: the last bits of a BLAS sum can depend on its threads.

    The limit is the whole process's, and threads may leave their blocks in any order. So it is
    lifted only when the last one leaves.
    """
    with _blas_lock:
        _blas_limits.append(_libraries().limit(limits=1))
    try:
        yield
    finally:
        with _blas_lock:
            limit = _blas_limits.pop()
            if not _blas_limits:
                limit.restore_original_limits()


@cache
def _libraries() -> Any:
    return threadpoolctl.ThreadpoolController().select(user_api="blas")
