"""Imports modules by name, and explains a failure: which extra is missing, or which line of a user's code raised."""

import importlib
import pkgutil
import site
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

EXTRAS = {
    **dict.fromkeys(["sb3_contrib", "stable_baselines3", "tensorboard", "torch"], "train"),
    **dict.fromkeys(["h5py", "minari"], "minari"),
    **dict.fromkeys(["onnx", "onnxruntime", "onnxscript"], "onnx"),
    "openai": "chat",
}


class MissingExtra(ModuleNotFoundError):
    """An optional package is not installed. The message names the extra that installs it."""


def import_object(address: str) -> Any:
    """Import and return "module:name", or a whole "module"."""
    with extras_explained():
        return pkgutil.resolve_name(address if ":" in address else f"{address}:")


@contextmanager
def extras_explained() -> Iterator[None]:
    """Turn a failed import of an optional package into a `MissingExtra`, which says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise missing_extra(error) or error from None


def missing_extra(error: BaseException) -> MissingExtra | None:
    """Return a `MissingExtra` if `error`, or its cause, is a failed import of an optional package. Otherwise None."""
    package = (error.name or "").partition(".")[0] if isinstance(error, ModuleNotFoundError) else ""
    if package in EXTRAS:
        advice = f'this needs {package}: run pip install ".[{EXTRAS[package]}]" in a clone of the project'
        return MissingExtra(advice, name=package)
    return missing_extra(error.__cause__) if error.__cause__ else None


_HERE = Path(__file__).parents[1]
_LIBRARIES = [*map(sysconfig.get_path, ["stdlib", "scripts"]), *site.getsitepackages(), site.getusersitepackages()]
_OURS = [str(_HERE), str(_HERE.parents[1] / "skyjo_env")]  # the two packages' folders in a clone


def is_users(file: str | None) -> bool:
    """Return whether a source file is the user's own: part of neither this project nor an installed library."""
    if not file or file.startswith("<frozen"):
        return False
    return not any(Path(file).is_relative_to(folder) for folder in (*_LIBRARIES, *_OURS))


def import_users(address: str, kind: str) -> Any:
    """Import a user's "my_module:name". The current directory is searched first, as with `python -m`.

    `kind` says what the object is, such as "agent", for error messages.
    """
    here = str(Path.cwd())
    package = address.partition(":")[0].partition(".")[0]
    importlib.invalidate_caches()
    own = PathFinder.find_spec(package, [here])
    if own and own.origin:
        script = getattr(sys.modules["__main__"], "__file__", None)
        if script and package not in sys.modules and Path(script).resolve() == Path(own.origin).resolve():
            with blamed_on(address, kind):  # importing the running script would run it again
                return import_object(f"__main__:{address.partition(':')[2]}")
        loaded = getattr(sys.modules.get(package), "__file__", own.origin)
        if not (loaded and Path(loaded).resolve() == Path(own.origin).resolve()):
            raise ValueError(
                f"cannot load the {kind} {address!r} from {own.origin}: {package!r} already names {loaded}"
            )
    # An installed command does not search the current directory. It stays on the path for later imports.
    if here not in sys.path:
        sys.path.append(here)
    sys.path.insert(0, here)
    try:
        with blamed_on(address, kind):
            return import_object(address)
    finally:
        sys.path.remove(here)


def source_of(address: str) -> str:
    """Return the file of the module in "module:name", or the module's name if it has no file."""
    module = address.partition(":")[0]
    return str(getattr(sys.modules.get(module), "__file__", None) or module)


@contextmanager
def blamed_on(address: str, kind: str) -> Iterator[None]:
    """Turn an exception in the block into a ValueError that names the user's object and the line that raised."""
    try:
        yield
    except MissingExtra:
        raise
    except (Exception, SystemExit) as error:
        frames = users_frames(error)
        place = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else source_of(address)
        raise ValueError(f"cannot load the {kind} {address!r}: {type(error).__name__}: {error} ({place})") from error


def users_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """Return the frames in the user's own files, innermost last, from the error's traceback or else its cause's."""
    while error.__cause__ and not _called_frames(error):
        error = error.__cause__
    return _called_frames(error)


def _called_frames(error: BaseException) -> list[traceback.FrameSummary]:
    frames = traceback.extract_tb(error.__traceback__)
    # A dataclass's generated __init__ is not the user's code.
    written = [frame for frame in frames if (frame.filename, frame.name) != ("<string>", "__init__")]
    return [frame for frame in written if is_users(frame.filename)]
