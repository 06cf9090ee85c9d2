"""Input features that count down to the turn limit, at which a round is scored as it stands.

When neither player gains by finishing, both wait for the limit. The value then depends on the exact number of turns
left and on who moves last, which a network cannot read from one slowly rising input.
"""

from skyjo_agents.value.features.shared import place_of, put
from skyjo_env.engine.rules import turns_left
from skyjo_env.engine.state import NOBODY, OPENING, Array, Table
from skyjo_env.jit import kernel

COUNTDOWN_TURNS = 20  # for each player: with more turns left than this, the scalars are all 0
COUNTDOWN_NAMES = (
    "turn_limit_closeness",
    "own_turn_is_last",
    "1_turn_left",
    "2_turns_left",
    "3_turns_left",
    "4_turns_left",
)
_COUNT = len(COUNTDOWN_NAMES)


@kernel
def describe_countdown(table: Table, seat: int, out: Array, at: int) -> None:
    """Write the features that say how many turns remain until the round's turn limit into `out`, from index `at`.

    They are 0 while the limit is far off, and once a player has finished, since the limit then no longer applies.
    """
    players = table.rules.num_players
    left = turns_left(table)
    if table.finisher != NOBODY or left > COUNTDOWN_TURNS * players:
        for index in range(_COUNT):
            out[at + index] = 0
        return
    moves_last = 0.0  # in the opening the order of turns is open, and at the limit nobody moves
    if table.phase != OPENING and left:
        moves_last = 1.0 if place_of(table, table.to_move, seat) == (left - 1) % players else -1.0
    closeness = 2 / (1 + left / players)
    put(out, at, (closeness, moves_last, 1.0 * (left == 1), 1.0 * (left == 2), 1.0 * (left == 3), 1.0 * (left == 4)))
