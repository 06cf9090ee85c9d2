"""What the reports share: where they may be written, their templates, and their charts."""

import base64
import io
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

from skyjo_agents.support.files import user_path, write_atomically
from skyjo_agents.support.terminal import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"  # safe for the colour-blind
_PACKAGES = "skyjo-rl", "numpy", "numba", "scipy", "choix"
_STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "font.size": 10,
    "svg.hashsalt": "skyjo",
}


def output_path(path: str | os.PathLike[str], mark: str) -> Path:
    """Where a report will go, made ready, so that a bad path is refused before the matches and not after.

    It may replace only an earlier report, which has `mark` near its start.
    """
    file = user_path(path)
    if file.is_dir():
        raise ValueError(f"{file} is a folder: give the report a file's name, such as report.html")
    if file.exists() and not (file.is_file() and _starts_with(file, mark)):
        raise ValueError(f"{file} exists and is not a report, so it is left as it is: give the report another name")
    file.parent.mkdir(parents=True, exist_ok=True)
    return file


def _starts_with(file: Path, mark: str) -> bool:
    with file.open("rb") as opened:
        start = opened.read(300)
    return not start or (mark.encode() in start and not start.startswith(b"{"))


def write_page(path: Path, template: Path, **values: Any) -> None:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(template.parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    versions = {"Python": platform.python_version()} | {package: version(package) for package in _PACKAGES}
    page = templates.get_template(template.name).render(printable=printable, versions=versions, **values)
    write_atomically(path, page.encode(errors="replace"))


@contextmanager
def chart(width: float, height: float) -> Iterator["Axes"]:
    """Axes with training steps along the bottom. Take its `data_url` inside the block."""
    import matplotlib  # late: it would slow every command
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    with matplotlib.rc_context(_STYLE):
        axes = Figure(figsize=(width, height), layout="constrained").subplots()
        axes.set_xlabel("training steps")
        axes.xaxis.set_major_formatter(EngFormatter())
        axes.locator_params(nbins=5)
        yield axes


def data_url(axes: Any) -> str:
    axes.figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
