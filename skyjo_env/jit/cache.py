"""An on-disk cache of numba-compiled functions, invalidated by a change to any source file that they depend on.

numba's own cache watches only the file that defines a function, so a changed rule would keep running inside its callers
in other files. It also numbers its files through a shared index, on which two compiling processes can race.
"""

import ast
import contextlib
import functools
import hashlib
import importlib.util
import pickle
import re
import sys
import uuid
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path
from typing import Any

import numba
from numba.core.serialize import dumps

_DEFINITION = re.compile(r"^(@|def |class )", re.MULTILINE)
_DIGEST_BYTES = hashlib.sha256().digest_size


@functools.cache
def _text(source: Path) -> str:
    """Return a source file's text, which is read only once in each process.

    Compiled code is cached on disk under a hash of this text. If the file were read again after a package upgrade, a
    process that is still running would save its old code under the hash of the new source.
    """
    return source.read_text(encoding="utf-8")


def _import_statements(text: str) -> list[ast.Import | ast.ImportFrom]:
    """Return every import statement in a module's source.

    To save start-up time, the definitions after the last occurrence of the word "import" are not parsed.
    """
    first_definition = _DEFINITION.search(text, max(text.rfind("import"), 0))
    try:
        tree = ast.parse(text[: first_definition.start()] if first_definition else text)
    except SyntaxError:  # the cut fell inside a string
        tree = ast.parse(text)
    return [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]


@functools.cache
def _file_of(module: str) -> Path | None:
    """Return the source file of one of the project's modules without importing it, or None for any other name."""
    top, *parts = module.split(".")
    if not (top.startswith("skyjo_") and (spec := importlib.util.find_spec(top)) and spec.origin):
        return None
    path = Path(spec.origin).parent.joinpath(*parts)
    return next(filter(Path.is_file, [path / "__init__.py", path.with_suffix(".py")]), None)


@functools.cache
def _imported(module: str, source: Path) -> dict[str, Path]:
    """Return the names and source files of the project's modules that this module imports directly."""
    package = module if source.stem == "__init__" else module.rpartition(".")[0]
    names = []
    for node in _import_statements(_text(source)):
        if isinstance(node, ast.ImportFrom):
            origin = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            inner = [f"{origin}.{alias.name}" for alias in node.names]
            names += [name if _file_of(name) else origin for name in inner]
        else:  # `import a.b` gives all of `a` too, and `import a.b as c` does not
            for alias in node.names:
                names += [alias.name] if alias.asname else accumulate(alias.name.split("."), "{}.{}".format)
    return {name: file for name in names if (file := _file_of(name))}


@functools.cache
def _fingerprint(module: str, source: Path) -> str:
    """Return a hash of everything that a numba function in this module could be compiled from.

    That is the versions of numba and Python, and the name and source of every project module that this one reaches by
    imports. The names count because compiled code refers to its modules by name.
    """
    reached = [(module, source)]
    for each in reached:
        reached += [found for found in _imported(*each).items() if found not in reached]
    texts = [(name, _text(file)) for name, file in reached]
    return hashlib.sha256(repr((numba.__version__, sys.version, texts)).encode()).hexdigest()[:12]


class CacheFiles:
    """The cache files of one numba function, with a file for each compiled signature.

    A file's name holds the whole cache key, so no index is needed. Its contents start with a checksum of the rest.
    """

    def __init__(self, folder: Path, function: Callable[..., Any]) -> None:
        source = Path(function.__code__.co_filename)
        self._folder = folder
        self._name = f"{source.stem}.{function.__name__}.{sys.implementation.cache_tag}"
        self._fingerprint = _fingerprint(function.__module__, source)

    def _path(self, key: object) -> Path:
        variant = hashlib.sha256(repr((key, numba.config.BOUNDSCHECK)).encode()).hexdigest()[:12]
        return self._folder / f"{self._name}-{self._fingerprint}-{variant}.nbc"

    def exist(self) -> bool:
        """Return whether any signature of the numba function is cached for the current sources."""
        return any(self._folder.glob(f"{self._name}-{self._fingerprint}-*.nbc"))

    def load(self, key: object) -> Any:
        """Return the compiled code for `key`, or None if its file is missing or damaged, so that numba compiles it."""
        with contextlib.suppress(OSError):
            stored = self._path(key).read_bytes()
            if hashlib.sha256(stored[_DIGEST_BYTES:]).digest() == stored[:_DIGEST_BYTES]:
                return pickle.loads(stored[_DIGEST_BYTES:])
        return None

    def save(self, key: object, compiled: object) -> None:
        """Write a numba function's compiled code atomically to the cache file for numba's cache key `key`.

        Also delete the function's cache files that were compiled from another version of the source code.
        """
        partial = self._path(key).with_suffix(f".{uuid.uuid4().hex}")
        content = dumps(compiled)
        # Writing fails on a full disk, or on Windows while the file is being read. The next process then compiles.
        with contextlib.suppress(OSError):
            for file in self._folder.glob(f"{self._name}-*"):
                if self._fingerprint not in file.name:
                    file.unlink(missing_ok=True)
            try:
                partial.write_bytes(hashlib.sha256(content).digest() + content)
                partial.replace(self._path(key))
            finally:
                partial.unlink(missing_ok=True)
