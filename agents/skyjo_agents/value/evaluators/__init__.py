"""Evaluators, which compute the values of many afterstates in one call.

`queue.py` defines the interface. `simd.py` implements it for the built-in network, and `module.py` for any torch
module.
"""
