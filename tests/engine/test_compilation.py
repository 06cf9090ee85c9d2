"""numba's traps: a stale cache, nowhere to write, and two processes compiling at once."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher

import skyjo_env
from skyjo_env.jit import cache, kernel
from skyjo_env.jit.primitives import write_bits

PACKAGE = Path(skyjo_env.__file__).parent
# `forfeit_total` is compiled in play.py, from a constant in state.py. An empty __init__.py keeps the runs short.
PROBE = """
import numpy as np
from skyjo_env.engine.play import forfeit_total
from skyjo_env.engine.state import TABLE
table = np.ones(1, TABLE)[0]
print(forfeit_total(table), "cached" if forfeit_total.stats.cache_hits else "compiled")
"""


@pytest.fixture
def install(tmp_path):
    root = tmp_path / "an instàll"
    for folder in "engine", "jit":
        shutil.copytree(PACKAGE / folder, root / "skyjo_env" / folder, ignore=shutil.ignore_patterns("__pycache__"))
    (root / "skyjo_env" / "__init__.py").touch()
    return root


def start(root, before="", after="", probe=PROBE, **environment):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    command = [sys.executable, "-B", "-c", before + probe + after]
    return subprocess.Popen(command, cwd=root, env=inherited | environment, stdout=subprocess.PIPE, text=True)


def result(process):
    output, _ = process.communicate(timeout=300)
    assert process.returncode == 0
    return output.strip()


def cached_files(root):
    return list(root.rglob("play.forfeit_total*"))


def test_the_cache_is_shared_safely_and_never_stale(install):
    for process in [start(install), start(install)]:
        assert result(process).startswith("281")
    assert result(start(install)) == "281 cached"

    state = install / "skyjo_env" / "engine" / "state.py"
    source, times = state.read_text(encoding="utf-8"), state.stat()
    state.write_text(source.replace("WORST_SCORE = 2 *", "WORST_SCORE = 3 *"), encoding="utf-8")
    os.utime(state, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert result(start(install)) == "421 compiled"

    (file,) = cached_files(install)  # the old one is gone
    whole = file.read_bytes()
    for damaged in whole[:100], whole[:512] + bytes(512) + whole[1024:]:
        file.write_bytes(damaged)
        assert result(start(install)) == "421 compiled"
    assert result(start(install)) == "421 cached"
    assert result(start(install, NUMBA_BOUNDSCHECK="1")) == "421 compiled"


@pytest.mark.parametrize(("job", "compiles_here"), [(PROBE, False), ("raise SystemExit(1)", True)])
def test_a_kernel_is_compiled_ahead_by_another_process_once(install, job, compiles_here):
    lines = ["open('jobs.txt', 'a').write('x')", *job.strip().splitlines()]
    (install / "jobs.py").write_text("def job():" + "".join(f"\n    {line}" for line in lines))
    ahead = "import jobs, skyjo_env.jit, skyjo_env.engine.play as play\n"
    ahead += "(block := skyjo_env.jit.compiled_ahead({play.forfeit_total: jobs.job})).__enter__()"
    assert result(start(install, before=ahead, PYTHONPATH=str(install))).endswith("compiled") == compiles_here
    assert (
        result(start(install, before=ahead, after="import time; time.sleep(0.3)", PYTHONPATH=str(install)))
        == "281 cached"
    )
    assert (install / "jobs.txt").read_text() == "x"


def test_a_kernel_that_only_kernels_call_gets_no_machine_code_of_its_own():
    @kernel
    def helper(number, step=1):
        return number + step

    @numba.njit
    def users(numbers):
        return helper(numbers[0]) + helper(numbers[1], step=3)

    assert users(np.array([127, 127], np.int8)) == 258 and not helper.signatures
    assert helper(1, 2) == 3


def test_it_runs_with_nowhere_to_write(install):
    """A file stands where each folder would go, which stops root too."""
    blocked = install / "skyjo_env" / "engine" / "__pycache__"
    blocked.touch()
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "USERPROFILE", "LOCALAPPDATA"], str(blocked))
    assert result(start(install, **homes)) == "281 compiled"
    assert not cached_files(install)


def test_kernels_compile_although_the_users_own_functions_do_not(install):
    own = "import numba; assert type(numba.njit(lambda: 0)).__name__ == 'function'"
    assert result(start(install, after=own, NUMBA_DISABLE_JIT="1")) == "281 compiled"


@pytest.mark.parametrize("renamed", ["_cache_file", "_cache"])
def test_a_numba_that_has_renamed_a_private_part_is_refused(renamed, monkeypatch):
    owner = FunctionCache if renamed == "_cache_file" else Dispatcher
    original = owner.__init__

    def without_it(self, *arguments, **keywords):
        original(self, *arguments, **keywords)
        delattr(self, renamed)

    monkeypatch.setattr(owner, "__init__", without_it)
    with pytest.raises(ImportError, match=f"numba {numba.__version__} is not supported.*has no {renamed}:"):
        kernel(write_twelve.py_func)


FORMS_OF_IMPORT = [
    "import skyjo_env.engine.state as s",
    "import os, skyjo_env.engine.state",
    "from skyjo_env.engine import state",
    "from skyjo_env.engine import (  # (a comment)\n    state as s,\n)",
    "from skyjo_env.engine.state import *",
    "from skyjo_env.engine \\\n    import state",
    "from . import state",
    "from ..engine.state import SLOTS",
    "try:\n    from skyjo_env.engine.rules import SLOTS\nexcept ImportError:\n    pass",
    "def first(): pass\nx = 1; from .state import SLOTS\ntext = '''\ndef last'''",
]


@pytest.mark.parametrize("form", FORMS_OF_IMPORT)
def test_a_kernels_fingerprint_follows_every_form_of_import(form, tmp_path, monkeypatch):
    (source := tmp_path / "mine.py").write_text(f"{form}\n\ndef function(): pass\n")
    text, fingerprint = cache._text, cache._fingerprint.__wrapped__
    before = fingerprint("skyjo_env.engine.mine", source)
    assert fingerprint("skyjo_env.engine.mine", source) == before
    monkeypatch.setattr(cache, "_text", lambda file: text(file) + "#" * (file.name == "state.py"))
    assert fingerprint("skyjo_env.engine.mine", source) != before


def test_a_cache_that_moves_with_its_module_is_not_loaded(install):
    """Compiled code names the module that it came from, and would import that."""
    (install / "old").mkdir()
    (install / "old" / "mine.py").write_text("from skyjo_env.jit import kernel\n@kernel\ndef one(): return 1\n")
    call = "from {}.mine import one; print(one(), bool(one.stats.cache_hits))"
    assert result(start(install, probe=call.format("old"))) == "1 False"
    (install / "old").rename(install / "new")
    assert result(start(install, probe=call.format("new"))) == "1 False"


@kernel
def write_twelve(out, start):
    write_bits(out, start, 12, 0b1000_0000_0101)


def test_vector_writes_stay_in_their_place():
    out = np.full(14, 7, np.float32)
    write_twelve(out, 1)
    assert out.tolist() == [7, 1, 0, 1, *[0] * 8, 1, 7]
    if numba.config.BOUNDSCHECK:
        with pytest.raises(IndexError):
            write_twelve(out, 3)


def test_the_environment_needs_neither_torch_nor_the_agents():
    code = "import sys, skyjo_env; assert not {'torch', 'skyjo_agents', 'pydantic'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
