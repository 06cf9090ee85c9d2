"""The rewards that the environments pay when a round ends."""

from skyjo_env.engine.rules import win_share
from skyjo_env.engine.state import OVER, Array, Table
from skyjo_env.jit import kernel

MARGIN_REWARD, SCORE_REWARD, WIN_REWARD = range(3)
POINTS_PER_REWARD = 20.0


@kernel
def margin(scored: Table, player: int) -> float:
    """Return the other players' mean score in a scored round minus this player's, in points."""
    others = -scored.scores[player]
    for other in range(scored.rules.num_players):
        others += scored.scores[other]
    return float(others / (scored.rules.num_players - 1) - scored.scores[player])


@kernel
def pay(scored: Table, kind: int, rewards: Array) -> None:
    """Add each seat's reward for a scored round to `rewards`.

    `scored` is the game's state at the end of that round. `kind` selects the reward: the margin over the other players,
    minus the seat's own score, or its share of the win minus 1 / players.
    """
    players = scored.rules.num_players
    for player in range(players):
        if kind == MARGIN_REWARD:
            rewards[player] += margin(scored, player) / POINTS_PER_REWARD
        elif kind == SCORE_REWARD:
            rewards[player] -= scored.scores[player] / POINTS_PER_REWARD
        elif scored.phase == OVER:
            rewards[player] += win_share(scored, player) - 1 / players
