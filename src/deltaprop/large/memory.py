"""How large a table this process can train on without streaming."""

import math
from contextlib import suppress
from pathlib import Path

import psutil

COPIES = 5
"""The table, its encoding, the held-out rows of that, and working space."""
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def largest_table() -> float:
    """In bytes, within the free memory, a container's limit and `ulimit -v`."""
    process, room = psutil.Process(), float(psutil.virtual_memory().available)
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # Absent, or "max".
            room = min(room, int(Path(path).read_text()) - process.memory_info().rss)
    limit = process.rlimit(psutil.RLIMIT_AS)[0] if hasattr(psutil, "RLIMIT_AS") else -1
    return min(room, limit - process.memory_info().vms if limit > 0 else math.inf) / COPIES
