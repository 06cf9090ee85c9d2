"""Reading and writing files safely: atomic writes, locks, size limits, format versions and checksums."""

import errno
import json
import os
import reprlib
import sys
import time
import tomllib
import warnings
import zlib
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from skyjo_env.checks import decode

Arrays = dict[str, NDArray[Any]]

MAX_TEXT_BYTES = 64 * 1024
MAX_TOML_BYTES = 16 * 1024  # low, because the parser's time is quadratic in the number of dots in a key
PARTIAL_SUFFIX = ".partial"
METADATA_KEY = "skyjo"
LOCK, LEASE = ".lock", ".lease"
LEASE_SECONDS = 20.0  # all processes must agree on it
HELD_OPEN_SECONDS = 60.0
_NO_FLOCK = errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EINVAL, 524  # Linux's own ENOTSUPP


def user_path(path: str | os.PathLike[str]) -> Path:
    """Return a path that a user typed, with a leading "~" expanded to the home folder.

    A shell does not expand "~" in a Python argument, in a settings file or after "--out=".
    """
    return Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises on an unknown user)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Lock a folder against other processes, or raise ValueError. Killing the process releases the lock."""
    try:
        held = _acquire(folder)
    except filelock.Timeout:
        raise ValueError(f"{folder} is in use by another process") from None
    with held:
        yield


def _acquire(folder: Path) -> AbstractContextManager[object]:
    try:
        return filelock.FileLock(folder / LOCK, fallback_to_soft=False).acquire(timeout=0)
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
    # Some clusters' file systems have no flock. A lease works across hosts: it expires unless its holder renews it.
    lease = filelock.SoftFileLease(folder / LEASE, lease_duration=LEASE_SECONDS, on_compromise=_lease_lost)
    return lease.acquire(timeout=1.5 * LEASE_SECONDS)


def _lease_lost(loss: filelock.LeaseCompromise) -> None:
    """Exit at once if another process has taken over the folder's lock, since an orderly stop would overwrite its work.

    This lock is a lease, which expires unless it is renewed. A renewal that merely fails gives a warning.
    """
    folder = Path(loss.lock_file).parent
    if loss.reason == "refresh-failed":
        warnings.warn(f"cannot renew the lock on {folder}: start no other process on it", stacklevel=1)
        return
    print(f"skyjo: error: another process has taken over {folder}", file=sys.stderr, flush=True)
    os._exit(1)


def write_atomically(path: Path, data: bytes) -> None:
    """Write a file so that a crash or a full disk leaves either the old file or the complete new one."""
    partial = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL_SUFFIX}")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        _replace(partial, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def _replace(source: Path, target: Path) -> None:
    """Rename `source` over `target`, retrying while Windows refuses because another program has either file open."""
    pause = 0.01
    waited = 0.0
    while True:
        try:
            source.replace(target)
            return
        except PermissionError as error:
            if target.is_dir():
                raise
            if waited >= HELD_OPEN_SECONDS:
                raise OSError(error.errno, f"{error.strerror}: it is read-only, or open in another program") from None
        if waited < 1 <= waited + pause:
            warnings.warn(f"waiting for another program to close {target}", stacklevel=3)
        time.sleep(pause)
        waited += pause
        pause = min(2 * pause, 0.5)


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """Read a small text file in any encoding that editors commonly save, with newlines normalised."""
    with path.open("rb") as file:
        data = file.read(max_bytes + 1)
    if len(data) > max_bytes:
        raise ValueError(f"{path} is larger than the limit of {max_bytes:,} bytes")
    text = decode(data)
    if "\0" in text:
        raise ValueError(f"{path} is not a text file")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_toml(path: Path) -> dict[str, Any]:
    """Read a small TOML file that a user wrote."""
    return parse_toml(read_text(user_path(path), MAX_TOML_BYTES), str(path))


def parse_toml(text: str, what: str) -> dict[str, Any]:
    """Parse TOML text, or raise a ValueError that calls the text `what`."""
    if len(text) > MAX_TOML_BYTES:
        raise ValueError(f"{what} is larger than the limit of {MAX_TOML_BYTES:,} bytes")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise ValueError(f"{what} is nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"{what} is not valid TOML: {error}") from None


@dataclass(frozen=True)
class Format:
    """A versioned file format: a JSON object that names its format and version, alone or in a safetensors header."""

    name: str
    version: int
    max_bytes: int = MAX_TEXT_BYTES

    def dumps(self, content: Mapping[str, Any], indent: int | None = None) -> str:
        """Return the content as JSON, with the format's name and version added."""
        return json.dumps({"format": self.name, "version": self.version, **content}, indent=indent, allow_nan=False)

    def loads(self, text: str, path: Path) -> dict[str, Any]:
        """Parse JSON that `dumps` wrote, and return its content without the format's name and version.

        Raises ValueError, naming the file `path`, if the text is damaged, of another format or of a newer version.
        """
        if len(text) > MAX_TEXT_BYTES:
            raise ValueError(f"{path} has more than {MAX_TEXT_BYTES:,} bytes of metadata")
        try:
            content = json.loads(text)
        except (ValueError, RecursionError):
            raise ValueError(f"{path} is not a {self.name}: its JSON is missing or damaged") from None
        if not isinstance(content, dict) or content.pop("format", None) != self.name:
            raise ValueError(f"{path} is not a {self.name}")
        version = content.pop("version", None)
        if type(version) is not int or version < 1:
            raise ValueError(f"{path} is damaged: its format version is {reprlib.repr(version)}")
        if version > self.version:
            raise ValueError(
                f"{path} is a {self.name} of version {version}, newer than the version {self.version} "
                "that this release reads: upgrade skyjo-rl"
            )
        return content

    def write_arrays(self, path: Path, arrays: Arrays, content: Mapping[str, Any]) -> None:
        """Write the arrays as a safetensors file, whose header holds the metadata `content` and a checksum."""
        arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        data = safetensors.numpy.save(arrays, {METADATA_KEY: self.dumps({**content, "crc32": _checksum(arrays)})})
        self.check_size(path, len(data))
        write_atomically(path, data)

    def read_arrays(self, path: Path) -> tuple[Arrays, dict[str, Any]]:
        """Return the arrays and the content that `write_arrays` wrote, or raise ValueError if the file is damaged."""
        self.check_file(path)
        try:
            with safetensors.safe_open(path, framework="np") as file:
                content = self.loads((file.metadata() or {}).get(METADATA_KEY, ""), path)
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not iterable)
            if foreign := [array.dtype for array in arrays.values() if array.dtype.type.__module__ != "numpy"]:
                raise TypeError(f"it holds {foreign[0]}")  # a dtype that onnx or JAX has added to numpy
        except (safetensors.SafetensorError, TypeError, AttributeError) as error:  # the last two: unknown dtypes
            raise ValueError(f"{path} is cut short, damaged or not a {self.name} ({str(error)[:200]})") from None
        if content.pop("crc32", None) != _checksum(arrays):
            broken = [name for name, array in arrays.items() if not np.isfinite(array).all()]
            detail = f", and {reprlib.repr(broken[0])} holds NaN or infinity" if broken else ""
            raise ValueError(f"{path} is damaged: its tensors do not match their checksum{detail}")
        return arrays, content

    def check_file(self, path: Path) -> None:
        """Raise ValueError unless the path is a plain file within the size limit."""
        self.check_size(path, path.stat().st_size)
        if not path.is_file():
            raise ValueError(f"{path} is not a {self.name}: it is not a plain file")

    def check_size(self, path: Path, size: int) -> None:
        """Raise ValueError if `size`, in bytes, exceeds the limit."""
        if size > self.max_bytes:
            raise ValueError(f"{path} is too large for a {self.name}: the limit is {self.max_bytes // 2**20} MiB")


def _checksum(arrays: Arrays) -> int:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].tobytes(), checksum)
    return checksum
