"""The decorators that compile a function, and ways to compile in background processes and to interrupt compiling."""

import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import compiler, event, types, typing
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock

from skyjo_env.jit.cache import CacheFiles

Function = TypeVar("Function", bound=Callable[..., Any])
_processes: list[subprocess.Popen[bytes]] = []  # the background processes that `compiled_ahead` has started


def kernel(function: Function) -> Function:
    """Compile `function` with numba on its first call, and cache the result on disk.

    The compiled function, called a kernel, releases the GIL, counts no references and cannot allocate memory. Its
    caller passes arrays in, and `scratch` gives it temporary records. Its cache is invalidated by a change to any
    project module that its file reaches by imports.
    """
    return _compile(function)


def inlined(function: Function) -> Function:
    """Compile `function` with numba as `kernel` does, and always inline it into compiled callers, for hot paths."""
    return _compile(function, forceinline=True)


@contextmanager
def _jit_enabled() -> Iterator[None]:
    """Keep numba's compiler on during the `with` block, even if NUMBA_DISABLE_JIT is set.

    The project's numba functions cannot run as plain Python, where their sums of int8 numbers would overflow.
    """
    with global_compiler_lock:
        disabled = numba.config.DISABLE_JIT
        numba.config.DISABLE_JIT = 0
        try:
            yield
        finally:
            numba.config.DISABLE_JIT = disabled


def _compile(function: Function, **options: Any) -> Function:
    with _jit_enabled():
        compiled = numba.njit(nogil=True, error_model="numpy", _nrt=False, **options)(function)
    _Callee(compiled)
    compile_now = _jit_enabled()(compiled.compile)

    def compile_in_turn(signature: Any) -> Any:
        wait_for_compilers()  # before taking the compiler's lock, so that Ctrl-C interrupts the wait at once
        return compile_now(signature)

    compiled.compile = compile_in_turn
    compiled.cache_files = None
    with suppress(RuntimeError, OSError):  # nowhere to write, or no source file: compile in every process
        cache = FunctionCache(function)
        compiled.cache_files = CacheFiles(Path(cache.cache_path), function)
        _replace(cache, "_cache_file", compiled.cache_files)
        _replace(compiled, "_cache", cache)
    return cast(Function, compiled)


def _replace(owner: object, name: str, value: object) -> None:
    """Replace a private attribute of a numba object, or raise ImportError if this numba has no such attribute.

    Carrying on would silently use numba's own cache, which can keep outdated rules running.
    """
    if not hasattr(owner, name):
        problem = f"numba {numba.__version__} is not supported, since its {type(owner).__name__} has no {name}"
        raise ImportError(f"{problem}: install skyjo-rl again to get a supported numba", name="numba")
    setattr(owner, name, value)


class _Callee:
    """Speeds up compiling a numba function, or kernel, that calls others, by lowering the callees only to LLVM IR.

    The outermost kernel is then optimised once, together with all that it calls. Otherwise numba would give every
    called kernel two wrappers, a full optimisation and its own machine code, none of which is ever run, and that
    doubles the compile time. This class replaces the two methods by which numba's dispatcher resolves a call.
    """

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher
        self._lowered = dict[tuple[Any, ...], Any]()
        _replace(dispatcher, "get_call_template", self._call_template)
        _replace(dispatcher, "get_overload", lambda arguments: (self, tuple(arguments)))

    def _call_template(self, arguments: Any, keywords: Any) -> tuple[Any, ...]:
        name = self._dispatcher.__name__
        parameters, arguments = self._dispatcher.fold_argument_types(tuple(map(_widened, arguments)), keywords)
        if arguments not in self._lowered:
            self._lowered[arguments] = self._lower(arguments)
        template = typing.make_concrete_template(name, key=name, signatures=[self._lowered[arguments].signature])
        return template, parameters, arguments, {}

    def _lower(self, arguments: tuple[Any, ...]) -> Any:
        target = self._dispatcher.targetdescr
        function = self._dispatcher.py_func
        flags = target.options.parse_as_flags(compiler.Flags(), self._dispatcher.targetoptions)
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        library = target.target_context.codegen().create_library(function.__qualname__)
        _replace(library, "_optimize_final_module", lambda: None)
        _replace(library, "_finalize_final_module", lambda: _replace(library, "_finalized", True))
        lowered = compiler.compile_extra(
            target.typing_context, target.target_context, function, arguments, None, flags, {}, library
        )
        target.target_context.insert_user_function((self, arguments), lowered.fndesc, [library])
        return lowered


def _widened(kind: Any) -> Any:
    """Return int64 for any narrower integer type, so that numba does not compile again for each literal and width."""
    kind = types.unliteral(kind)
    return types.int64 if isinstance(kind, types.Integer) and kind.bitwidth < 64 else kind


@contextmanager
def compiled_ahead(jobs: Mapping[Any, Callable[[], object]]) -> Iterator[None]:
    """Compile uncached numba functions, or kernels, in background processes, while the `with` block runs.

    numba compiles one function at a time, so only other processes can use more cores. The first kernel that this
    process has to compile or load waits for all of them.

    Args:
        jobs: For each kernel, a module-level function that calls it. If a job fails, its kernel is compiled in this
            process as usual.
    """
    with ExitStack() as stack:
        for kernel, job in jobs.items():
            if sys.executable and kernel.cache_files and not kernel.cache_files.exist():
                command = [sys.executable, "-P", "-c", f"from {job.__module__} import {job.__name__} as job; job()"]
                silent = subprocess.DEVNULL
                process = stack.enter_context(subprocess.Popen(command, stdin=silent, stdout=silent, stderr=silent))
                _processes.append(process)
                stack.callback(_processes.remove, process)
                stack.callback(process.kill)
        yield


def wait_for_compilers() -> None:
    """Block until the background processes in which `compiled_ahead` compiles numba functions have all ended."""
    for process in list(_processes):
        process.wait()


class _Interrupter(event.Listener):
    def on_start(self, happening: Any) -> None:
        if happening.kind == "numba:run_pass":
            raise KeyboardInterrupt

    def on_end(self, happening: Any) -> None:
        raise KeyboardInterrupt


@contextmanager
def compiling_stopped() -> Iterator[None]:
    """Abort numba's compiling during the `with` block, by raising KeyboardInterrupt in every thread that compiles.

    A thread is interrupted between two of numba's compiler passes, or as it leaves the compiler.
    """
    listener = _Interrupter()
    with event.install_listener("numba:run_pass", listener), event.install_listener("numba:compiler_lock", listener):
        yield


def this_thread_compiles() -> bool:
    """Return whether the calling thread is inside numba's compiler."""
    return bool(global_compiler_lock.is_locked())
