"""`skyjo replay`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from skyjo_agents.arena.folder import find_line
from skyjo_agents.arena.lines import game_of
from skyjo_agents.cli.measuring import print_table
from skyjo_agents.support.files import user_path
from skyjo_env import Round


def replay(tournament: Path, match: int, *, json: Annotated[bool, Parameter(negative=())] = False) -> None:
    """Show a match of a tournament again.

    Parameters
    ----------
    tournament
        Its folder, or a file with lines of its matches.jsonl.
    match
        The match's number, from 0.
    json
        Print the game record, which `skyjo review` and the browser table open, instead of the score sheet.
    """
    line = find_line(user_path(tournament), match)
    game = game_of(line)
    if json:
        print(game.to_json())
        return
    print(f"Match {match}: {game.rules.describe()}, seed {line.seed}")
    rows = [[str(number), *_scores(scored)] for number, scored in enumerate(game.rounds, start=1)]
    print_table(["round", *line.players], [*rows, ["total", *map(str, game.totals)]])
    print("\n* finished, ** finished and was doubled")


def _scores(scored: Round) -> list[str]:
    mark = "**" if scored.doubled else "*"
    return [f"{mark * (seat == scored.finisher)}{score}" for seat, score in enumerate(scored.scores)]
