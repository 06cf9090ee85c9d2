"""A match's rounds, totals and players' names, in the form in which they are shown."""

from collections.abc import Sequence

from skyjo_env import Game, Round

LONGEST_NAME = 200  # characters that are shown; a record keeps the whole name


def played_rounds(game: Game) -> tuple[Round, ...]:
    """Return the rounds that were really played, leaving out the pseudo-round that holds a forfeit's penalty."""
    return game.rounds if game.forfeiter is None else game.rounds[:-1]


def played_totals(game: Game) -> tuple[int, ...]:
    """Return each player's total, without any forfeit's penalty."""
    if game.forfeiter is None:
        return game.totals
    return tuple(total - penalty for total, penalty in zip(game.totals, game.rounds[-1].scores, strict=True))


def player_names(game: Game) -> list[str]:
    """Return a distinct name to show for each seat. A seat without a name is "Player N"."""
    given = game.names or [""] * game.rules.num_players
    return numbered([name.strip()[:LONGEST_NAME] or f"Player {seat + 1}" for seat, name in enumerate(given)])


def numbered(names: Sequence[str]) -> list[str]:
    """Return the names, with a number added to each name that several seats share."""
    return [
        f"{name} {names[: seat + 1].count(name)}" if names.count(name) > 1 else name for seat, name in enumerate(names)
    ]
