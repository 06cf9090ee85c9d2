"""The observation's table in the docs is the real layout. Run this file to write it again."""

import re
from pathlib import Path

from skyjo_env.engine.observation import FIELDS, observation_size

PAGE = Path(__file__).parents[2] / "docs" / "environment.md"
TABLE = re.compile(r"(?<=<!-- observation table -->\n).*?(?=<!-- end of observation table -->)", re.DOTALL)


def table():
    rows = [f"| `{field.name}` | {field.size}{' × players' * field.per_player} | {field.meaning} |" for field in FIELDS]
    return "\n".join(["", "| part, in order | size | meaning |", "|---|---|---|", *rows, "", ""])


def test_the_documented_layout_is_the_real_one():
    page = PAGE.read_text(encoding="utf-8")
    assert TABLE.search(page).group() == table(), "run: python tests/engine/test_observation_docs.py"
    assert f"`{observation_size(0)} + {observation_size(1) - observation_size(0)} × players`" in page


if __name__ == "__main__":
    PAGE.write_text(TABLE.sub(lambda _: table(), PAGE.read_text(encoding="utf-8")), encoding="utf-8")
