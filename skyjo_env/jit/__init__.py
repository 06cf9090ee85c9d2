"""Compiling with numba. No other folder knows its insides."""

from skyjo_env.jit.decorators import inlined, kernel
from skyjo_env.jit.primitives import assign, scratch

__all__ = ["assign", "inlined", "kernel", "scratch"]
