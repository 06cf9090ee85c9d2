"""The privileged state: an observation, and after it what no player knows. For critics only."""

from skyjo_env.engine.chance import next_card
from skyjo_env.engine.observation import CARD_SCALE, FULL, observe
from skyjo_env.engine.state import MAX_PLAYERS, SECRET, SLOTS, Array
from skyjo_env.jit import assign, kernel, scratch

NEXT_DRAWS = MAX_PLAYERS  # one for everybody, at any table


@kernel
def observe_privileged(games: Array, observers: Array, states: Array) -> None:
    """Fill a row for each game: the full observation, the face-down cards by player and slot, and the next draws."""
    pile = scratch(SECRET)  # a copy, since the pile is shuffled as it is dealt
    for row in range(len(games)):
        table, secret, out = games[row].table, games[row].secret, states[row]
        players, draws = table.rules.num_players, len(out) - NEXT_DRAWS
        observe(table, observers[row], out, FULL)
        for position in range(players):
            player, start = (observers[row] + position) % players, draws - SLOTS * (players - position)
            for slot in range(SLOTS):
                out[start + slot] = (
                    secret.cards[player, slot] / CARD_SCALE if table.face_down[player] >> slot & 1 else 0
                )
        assign(pile, secret)
        for index in range(draws, len(out)):
            out[index] = next_card(pile) / CARD_SCALE if pile.dealt < pile.size else 0
