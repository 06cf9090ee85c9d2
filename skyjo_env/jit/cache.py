"""A cache of compiled kernels that cannot go stale.

numba's own cache watches only the file that defines a function, so a changed rule would keep running inside its
callers. It also numbers its files through a shared index, on which two compiling processes can race.
"""

import contextlib
import functools
import hashlib
import importlib.util
import pickle
import re
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.serialize import dumps

_IMPORT = re.compile(r"^from (skyjo_\w+)([\w.]*) import (\([^)]*|.*)", re.MULTILINE)
_DIGEST_BYTES = hashlib.sha256().digest_size


@functools.cache
def _text(source: Path) -> str:
    """Read once, so that a process which outlives an upgrade files its old code under the old fingerprint."""
    return source.read_text(encoding="utf-8")


@functools.cache
def _imported_files(source: Path) -> list[Path]:
    """The project's modules that `source` imports at its top level."""
    files = []
    for package, dotted, names in _IMPORT.findall(_text(source)):
        spec = importlib.util.find_spec(package)
        if spec and spec.origin:
            module = Path(spec.origin).parent.joinpath(*dotted.split("."))
            files += [_home(module, name) for name in re.findall(r"\w+", names)] if module.is_dir() else []
            files.append(module.with_suffix(".py"))
    return [file for file in dict.fromkeys(files) if file.is_file()]


def _home(package: Path, name: str) -> Path:
    """The file that `from package import name` takes the name from."""
    modules = package / f"{name}.py", package / name / "__init__.py"
    return next(filter(Path.is_file, modules), package / "__init__.py")


@functools.cache
def _fingerprint(source: Path) -> str:
    """A hash of all that a kernel in `source` can be compiled from."""
    reached = [source]
    for file in reached:
        reached += [found for found in _imported_files(file) if found not in reached]
    return hashlib.sha256(repr((numba.__version__, sys.version, *map(_text, reached))).encode()).hexdigest()[:12]


class CacheFiles:
    """One file per compiled signature, named by its whole key. It starts with a hash of the rest."""

    def __init__(self, folder: Path, function: Callable[..., Any]) -> None:
        source = Path(function.__code__.co_filename)
        self._folder, self._name = folder, f"{source.stem}.{function.__name__}.{sys.implementation.cache_tag}"
        self._fingerprint = _fingerprint(source)

    def _path(self, key: object) -> Path:
        variant = hashlib.sha256(repr((key, numba.config.BOUNDSCHECK)).encode()).hexdigest()[:12]
        return self._folder / f"{self._name}-{self._fingerprint}-{variant}.nbc"

    def exist(self) -> bool:
        return any(self._folder.glob(f"{self._name}-{self._fingerprint}-*.nbc"))

    def load(self, key: object) -> Any:
        """None for a file that is missing or damaged, which is then compiled and written again."""
        with contextlib.suppress(OSError):
            stored = self._path(key).read_bytes()
            if hashlib.sha256(stored[_DIGEST_BYTES:]).digest() == stored[:_DIGEST_BYTES]:
                return pickle.loads(stored[_DIGEST_BYTES:])
        return None

    def save(self, key: object, compiled: object) -> None:
        with contextlib.suppress(OSError):  # a full disk costs only the next start-up
            for file in self._folder.glob(f"{self._name}-*"):
                if self._fingerprint not in file.name:
                    file.unlink(missing_ok=True)
            partial, content = self._path(key).with_suffix(f".{uuid.uuid4().hex}"), dumps(compiled)
            partial.write_bytes(hashlib.sha256(content).digest() + content)
            partial.replace(self._path(key))
