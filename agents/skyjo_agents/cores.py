"""How many cores this process may use."""

import loky

MAX_WORKERS = 256


def available_cores() -> int:
    """Counts only those that a scheduler, a container or `taskset` has left to it."""
    return int(loky.cpu_count())
