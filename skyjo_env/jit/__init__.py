"""Compiling with numba. This is the only package that uses numba's private interfaces."""

from skyjo_env.jit.compiler import (
    compiled_ahead,
    compiling_stopped,
    inlined,
    kernel,
    this_thread_compiles,
    wait_for_compilers,
)
from skyjo_env.jit.primitives import assign, count_bits, lowest_bit, scratch

__all__ = [
    "assign",
    "compiled_ahead",
    "compiling_stopped",
    "count_bits",
    "inlined",
    "kernel",
    "lowest_bit",
    "scratch",
    "this_thread_compiles",
    "wait_for_compilers",
]
