"""How many cores this process may use."""

import os

MAX_WORKERS = 256


def available_cores() -> int:
    """Counts only those that a scheduler or `taskset` has left to it, where the system says."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
