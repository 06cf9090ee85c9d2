"""Shows results as tables: plain text for `print`, and HTML for a notebook. Names are escaped in both."""

import html
import io
import shutil
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rich import box, console, table
from rich.text import Text

from skyjo_agents.support.terminal import printable

_GAP = 2  # between columns
_PIPE_WIDTH = 1000  # output to a pipe or a file need not fit a terminal


class TextTable(NamedTuple):
    """A table of text, with names in the first column and figures in the others."""

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]

    def __str__(self) -> str:
        """Draw the table. No cell is truncated: a name that is too wide for the terminal becomes a footnote."""
        width = shutil.get_terminal_size().columns if sys.stdout and sys.stdout.isatty() else _PIPE_WIDTH
        head, *body = [[Text(printable(cell)) for cell in row] for row in (self.headers, *self.rows)]
        widths = [max(cell.cell_len for cell in column) for column in zip(head, *body, strict=True)]
        room = max(width - sum(each + _GAP for each in widths[1:]), head[0].cell_len)
        footnotes = []
        for number, row in enumerate(body, start=1):
            if row[0].cell_len > room:
                footnotes.append(f"[{number}] {row[0].plain}")
                row[0] = Text(f"[{number}]")
        drawn = table.Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
        for index, cell in enumerate(head):
            drawn.add_column(cell, justify="right" if index else "left", overflow="fold")
        for row in body:
            drawn.add_row(*row)
        text = io.StringIO()
        console.Console(file=text, width=width, color_system=None, force_jupyter=False).print(drawn)
        return "\n".join([*text.getvalue().splitlines(), *footnotes])

    def html(self) -> str:
        """Return the table as HTML."""
        head = "".join(_element("th", cell) for cell in self.headers)
        body = "".join(f"<tr>{''.join(_element('td', cell) for cell in row)}</tr>" for row in self.rows)
        return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


class Tabulated:
    """A base class for results that `print` and notebooks show as tables. `repr` still lists the fields."""

    def parts(self) -> Iterator[str | TextTable]:
        """Yield the tables and lines of text that `print` shows.

        :meta private:
        """
        raise NotImplementedError

    def __str__(self) -> str:
        shown = (f"\n{part}\n" if isinstance(part, TextTable) else printable(part) for part in self.parts())
        return "\n".join(shown).replace("\n\n\n", "\n\n").strip("\n")

    def _repr_html_(self) -> str:
        body = "".join(part.html() if isinstance(part, TextTable) else _element("p", part) for part in self.parts())
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'  # or MathJax reads "$" as a formula

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": str(self)}  # for IPython in a terminal


def _element(tag: str, text: str) -> str:
    return f"<{tag}>{html.escape(printable(text))}</{tag}>"
