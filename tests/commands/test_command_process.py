"""A command as a process: what reaches its standard output, and Ctrl-C while it compiles."""

import json
import os
import subprocess
import sys

import pytest

NOISY = """
import atexit, ctypes, multiprocessing, os, subprocess, sys

def shout(when):
    when += " in a worker" * bool(multiprocessing.parent_process() or "loky" in sys.argv[0])
    print(f"print {when}")
    sys.__stdout__.write(f"original {when}\\n")
    os.write(1, f"descriptor {when}\\n".encode())
    ctypes.CDLL("ucrtbase" if os.name == "nt" else None).puts(f"stdio {when}".encode())
    subprocess.run(f"echo child {when}", shell=True)

shout("at import")
atexit.register(shout, "at exit")

class Noisy:
    def act(self, view):
        if not vars(self):
            self.heard = shout("in play")
        return view.legal_actions[-1 if view.held is not None else 0]
"""
SKYJO = "import skyjo_agents.cli as c; c.main({})"
EVALUATE = ["evaluate", "noisy:Noisy", "--against", "greedy", "--no-luck", "--max-rounds", "1", "--matches", "8"]


def run(folder, script, *arguments):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)


def test_nothing_that_an_agent_writes_lands_in_the_json(tmp_path):
    (tmp_path / "noisy.py").write_text(NOISY)
    done = run(tmp_path, SKYJO.format(""), *EVALUATE, "--processes", "1", "--json")
    assert json.loads(done.stdout)["results"][0]["matches"] == 8
    for way in "print", "original", "descriptor", "stdio", "child":
        for when in "at import", "at exit":
            assert f"{way} {when}\n" in done.stderr
    assert "descriptor in play in a worker" in done.stderr and "Playing in 1 process." in done.stderr


def test_a_caller_from_python_gets_its_standard_output_back(tmp_path):
    (tmp_path / "noisy.py").write_text(NOISY.replace("atexit.register", "print"))
    script = (
        f"print('before'); {SKYJO.format([*EVALUATE, '--workers', '1', '--json'])}; import os; os.write(1, b'after')"
    )
    done = run(tmp_path, script)
    assert json.loads(done.stdout.removeprefix("before").removesuffix("after"))["results"][0]["matches"] == 8
    for way in "print", "original", "descriptor", "stdio", "child":
        assert f"{way} in play\n" in done.stderr


# Its kernel has no source file, so is never cached. Ctrl-C comes at `moment`, and compiling then gets no further.
COMPILING = """
import signal, sys, threading, time
from numba.core import codegen, event
from skyjo_agents.entrants import Entrant
from skyjo_env.jit import kernel

def press():
    if threading.current_thread() is threading.main_thread():
        signal.raise_signal(signal.SIGINT)
    else:
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(1)

class Presser(event.Listener):
    def on_start(self, happening):
        pass

    def on_end(self, happening):
        while presses:
            presses.pop()()

presses, namespace, hook = [press], {{}}, codegen.CPUCodeLibrary._object_compiled_hook
exec("def fresh(): return 0", namespace)

Entrant.is_ours = {threads}  # only those play on threads

class Compiling:
    def act(self, view):
        if "{moment}" == "pass":
            event.register("numba:run_pass", Presser())
        else:  # a callback from LLVM, where an exception is swallowed
            engine = kernel(namespace["fresh"]).targetctx.codegen()._engine
            engine.set_object_cache(lambda *given: (presses and presses.pop()(), hook(*given)), lambda _: None)
        kernel(namespace["fresh"])()
        print("compiled to the end", file=sys.stderr)
        return view.legal_actions[0]
"""


@pytest.mark.skipif(os.name == "nt", reason="sends a signal to a thread")
@pytest.mark.parametrize(("threads", "moment"), [(True, "pass"), (False, "callback")])
def test_ctrl_c_stops_the_compiler(tmp_path, threads, moment):
    (tmp_path / "compiling.py").write_text(COMPILING.format(threads=threads, moment=moment))
    script = "import signal, skyjo_agents.cli as c; signal.signal(signal.SIGINT, signal.default_int_handler); c.main()"
    done = run(tmp_path, script, "evaluate", "compiling:Compiling", *EVALUATE[2:], "--workers", "1")
    assert (done.returncode, done.stderr) == (130, "Playing on 1 core.\n")
