"""From many afterstates to their values: `queue.py` is the interface, and `simd.py` and `module.py` its back ends."""
