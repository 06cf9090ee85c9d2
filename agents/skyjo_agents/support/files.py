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
MAX_TOML_BYTES = 16 * 1024  # low, because the parser is quadratic in the dots of a key
PARTIAL_SUFFIX = ".partial"
METADATA_KEY = "skyjo"
LOCK, LEASE = ".lock", ".lease"
LEASE_SECONDS = 20.0  # all processes must agree on it
HELD_OPEN_SECONDS = 60.0
_NO_FLOCK = errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EINVAL, 524  # Linux's own ENOTSUPP


def user_path(path: str | os.PathLike[str]) -> Path:
    """A path as someone typed it. No shell expands a tilde in Python, in a file, or after "--out="."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises on an unknown user)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other processes out of a folder. The lock ends with this process, however that ends."""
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
    # Some clusters' file systems have no flock. A lease runs out unless its holder renews it, on whatever host.
    lease = filelock.SoftFileLease(folder / LEASE, lease_duration=LEASE_SECONDS, on_compromise=_lease_lost)
    return lease.acquire(timeout=1.5 * LEASE_SECONDS)


def _lease_lost(loss: filelock.LeaseCompromise) -> None:
    """End as if killed, which every folder survives. An orderly stop would save over the new holder's work."""
    folder = Path(loss.lock_file).parent
    if loss.reason == "refresh-failed":
        warnings.warn(f"cannot renew the lock on {folder}: start no other process on it", stacklevel=1)
        return
    print(f"skyjo: error: another process has taken over {folder}", file=sys.stderr, flush=True)
    os._exit(1)


def write_atomically(path: Path, data: bytes) -> None:
    """Leave either the old file or the whole new one, whenever the process dies or the disk fills."""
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
    """Windows refuses for as long as another process has either file open, as virus scanners and backups do."""
    pause, waited = 0.01, 0.0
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
        pause, waited = min(2 * pause, 0.5), waited + pause


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """A small text file, in the encodings that editors save."""
    with path.open("rb") as file:
        data = file.read(max_bytes + 1)
    if len(data) > max_bytes:
        raise ValueError(f"{path} is larger than the limit of {max_bytes:,} bytes")
    text = decode(data)
    if "\0" in text:
        raise ValueError(f"{path} is not a text file")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_toml(path: Path) -> dict[str, Any]:
    """A TOML file that a person typed."""
    return parse_toml(read_text(user_path(path), MAX_TOML_BYTES), str(path))


def parse_toml(text: str, what: str) -> dict[str, Any]:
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
    """A stored format: a JSON object that names its format and version, alone or in a safetensors header."""

    name: str
    version: int
    max_bytes: int = MAX_TEXT_BYTES

    def dumps(self, content: Mapping[str, Any], indent: int | None = None) -> str:
        return json.dumps({"format": self.name, "version": self.version, **content}, indent=indent, allow_nan=False)

    def loads(self, text: str, path: Path) -> dict[str, Any]:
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
        arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        data = safetensors.numpy.save(arrays, {METADATA_KEY: self.dumps({**content, "crc32": _checksum(arrays)})})
        self.check_size(path, len(data))
        write_atomically(path, data)

    def read_arrays(self, path: Path) -> tuple[Arrays, dict[str, Any]]:
        self.check_file(path)
        try:
            with safetensors.safe_open(path, framework="np") as file:
                content = self.loads((file.metadata() or {}).get(METADATA_KEY, ""), path)
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not iterable)
            if foreign := [array.dtype for array in arrays.values() if array.dtype.type.__module__ != "numpy"]:
                raise TypeError(f"it holds {foreign[0]}")  # which numpy knows only once onnx or JAX is imported
        except (safetensors.SafetensorError, TypeError, AttributeError) as error:  # the last two: types numpy lacks
            raise ValueError(f"{path} is cut short, damaged or not a {self.name} ({str(error)[:200]})") from None
        if content.pop("crc32", None) != _checksum(arrays):
            broken = [name for name, array in arrays.items() if not np.isfinite(array).all()]
            detail = f", and {reprlib.repr(broken[0])} holds NaN or infinity" if broken else ""
            raise ValueError(f"{path} is damaged: its tensors do not match their checksum{detail}")
        return arrays, content

    def check_file(self, path: Path) -> None:
        self.check_size(path, path.stat().st_size)
        if not path.is_file():
            raise ValueError(f"{path} is not a {self.name}: it is not a plain file")

    def check_size(self, path: Path, size: int) -> None:
        if size > self.max_bytes:
            raise ValueError(f"{path} is too large for a {self.name}: the limit is {self.max_bytes // 2**20} MiB")


def _checksum(arrays: Arrays) -> int:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].tobytes(), checksum)
    return checksum
