"""Compiling with numba. No other folder knows its insides."""

from skyjo_env.jit.ahead import compiled_ahead, wait_for_compilers
from skyjo_env.jit.decorators import inlined, kernel
from skyjo_env.jit.interrupts import compiling_stopped, this_thread_compiles
from skyjo_env.jit.primitives import assign, scratch

__all__ = [
    "assign",
    "compiled_ahead",
    "compiling_stopped",
    "inlined",
    "kernel",
    "scratch",
    "this_thread_compiles",
    "wait_for_compilers",
]
