"""The observations' tables in the docs are the real layouts. Run this file to write them again."""

import re
from pathlib import Path

import pytest

from skyjo_env.engine.observation import FIELDS_OF, KINDS

PAGE = Path(__file__).parents[2] / "docs" / "environment.md"
TABLES = {"observation": FIELDS_OF[KINDS.index("full")], "tokens": FIELDS_OF[KINDS.index("tokens")]}


def place_of(name):
    return re.compile(rf"(?<=<!-- {name} table -->\n).*?(?=<!-- end of {name} table -->)", re.DOTALL)


def table(fields):
    rows = [f"| `{field.name}` | {field.size}{' × players' * field.per_player} | {field.meaning} |" for field in fields]
    return "\n".join(["", "| part, in order | size | meaning |", "|---|---|---|", *rows, "", ""])


@pytest.mark.parametrize("name", TABLES)
def test_the_documented_layout_is_the_real_one(name):
    page, fields = PAGE.read_text(encoding="utf-8"), TABLES[name]
    assert place_of(name).search(page).group() == table(fields), "run: python tests/engine/test_observation_docs.py"
    assert "`{} + {} × players`".format(*fields.end()) in page


if __name__ == "__main__":
    for name, fields in TABLES.items():
        PAGE.write_text(place_of(name).sub(table(fields), PAGE.read_text(encoding="utf-8")), encoding="utf-8")
