"""Locks on a file system without `flock`, and files that Windows will not replace."""

import errno
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from skyjo_agents.support import files

LEASE_SECONDS = 0.6
HOLDER = f"""
import errno, fcntl, pathlib, socket, sys
def flock(*_):
    raise OSError(errno.ENOSYS, "no flock")
fcntl.flock, socket.gethostname = flock, lambda: "another-host"
from skyjo_agents.support import files
files.LEASE_SECONDS = {LEASE_SECONDS}
with files.locked(pathlib.Path(sys.argv[1])):
    print("held", flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def without_flock(monkeypatch, request):
    def flock(*_):
        number = getattr(request, "param", errno.ENOSYS)
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    monkeypatch.setattr(files, "LEASE_SECONDS", LEASE_SECONDS)


@contextmanager
def holder(folder):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", HOLDER, folder], text=True, **pipes) as process:
        try:
            assert process.stdout.readline() == "held\n"
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("without_flock", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP], indirect=True)
def test_without_flock_a_folder_is_locked_and_freed(without_flock, tmp_path):
    (tmp_path / files.LOCK).touch()  # as in a run that was copied from elsewhere
    for _ in range(2):
        with files.locked(tmp_path):
            assert (tmp_path / files.LEASE).exists()


def test_without_flock_a_job_on_another_host_holds_its_folder_until_it_is_killed(without_flock, tmp_path):
    with holder(tmp_path), pytest.raises(ValueError, match="in use"), files.locked(tmp_path):
        pass
    assert "another-host" in (tmp_path / files.LEASE).read_text()
    with files.locked(tmp_path):
        assert "another-host" not in (tmp_path / files.LEASE).read_text()


def test_a_job_that_was_suspended_and_lost_its_folder_ends_when_it_wakes(without_flock, tmp_path):
    with holder(tmp_path) as process:
        process.send_signal(signal.SIGSTOP)
        with files.locked(tmp_path):
            process.send_signal(signal.SIGCONT)
            assert process.wait(timeout=60) == 1 and "taken over" in process.stderr.read()


@pytest.fixture
def held_open(monkeypatch):
    """Renaming fails as on Windows, for the seconds in this list. Sleeping only counts them down."""
    seconds, replace = [0.0], Path.replace

    def refusing(source, target):
        if seconds[0] > 0:
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", refusing)
    monkeypatch.setattr(files.time, "sleep", lambda pause: seconds.append(seconds.pop() - pause))
    return seconds


def test_a_write_waits_for_a_file_that_another_program_has_open(held_open, tmp_path):
    path = tmp_path / "state"
    path.write_bytes(b"old")
    held_open[0] = 45
    with pytest.warns(UserWarning, match="waiting for another program"):
        files.write_atomically(path, b"new")
        held_open[0] = 1e9
        with pytest.raises(OSError, match=r"open in another program.*state"):
            files.write_atomically(path, b"newer")
    assert path.read_bytes() == b"new" and list(tmp_path.iterdir()) == [path]
