"""The compiled functions that `Game` and `View` call from Python.

Most take an array of one record: a game, or a table, which is a game's state without its hidden cards.
"""

from skyjo_env.engine import play
from skyjo_env.engine.chance import derive, pick_card, stack
from skyjo_env.engine.knowledge import draw_odds, flip_odds, information_state, show_drawn
from skyjo_env.engine.moves import packed_move
from skyjo_env.engine.observation import observe, write_mask
from skyjo_env.engine.rewards import pay
from skyjo_env.engine.rules import advance, begin_round, legal_actions, matching_slots, turns_card_up, win_share
from skyjo_env.engine.state import DRAW, HOLDING_DRAWN, TABLE, UNKNOWN, Array
from skyjo_env.jit import kernel, scratch

REFUSED, MOVED, ENDED_ROUND = range(3)


@kernel
def begin_match(games: Array, key: int) -> None:
    """Start a match in `games[0]` and deal its first round. `key` is the 64-bit seed of all its deals."""
    play.begin_match(games[0], key)


@kernel
def deal_again(games: Array, cards: Array, new_round: bool) -> bool:
    """Deal new cards to the face-down slots of `games[0]`, using the given `cards` first and then random ones.

    With `new_round`, the round is first reset to its beginning. Returns False if some of `cards` are not among the
    cards still unseen.
    """
    if new_round:
        begin_round(games[0].table)
    play.shuffle(games[0])
    possible = stack(games[0].table, games[0].secret, cards)
    play.deal(games[0])
    return possible


@kernel
def guess_drawn(games: Array) -> None:
    """If the player to move in `games[0]` holds a drawn card whose value is UNKNOWN, give the card a random value.

    The value is sampled from the cards that the draw could have brought. A game needs this when it starts from a
    position that was seen by a player other than the one who drew.
    """
    table = games[0].table
    if table.phase == HOLDING_DRAWN and table.held == UNKNOWN:
        pool = table.pile if table.reshuffled else table.unseen
        show_drawn(table, pick_card(pool, derive(games[0].secret.key, -1)))


@kernel
def stack_draw(games: Array, card: Array) -> bool:
    """Make `card[0]` the next draw in `games[0]`, and return whether the draw pile has such a card."""
    play.refill_pile(games[0])
    return stack(games[0].table, games[0].secret, card)


@kernel
def step(games: Array, action: int) -> tuple[int, int, int, int]:
    """Play an action in `games[0]` if it is legal.

    Returns four integers: the outcome, which is REFUSED, MOVED or ENDED_ROUND; the next player to move; the card in
    that player's hand; and the move, encoded in 16 bits for the match's history.
    """
    table = games[0].table
    outcome = REFUSED
    move = 0
    if legal_actions(table) >> action & 1:
        move = packed_move(table, action, play.card_under(games[0], action))
        outcome = ENDED_ROUND if play.step(games[0], action) else MOVED
    return outcome, table.to_move, table.held, move


@kernel
def forfeit(games: Array) -> None:
    """End the match as a loss for the player to move."""
    play.forfeit(games[0])


@kernel
def above_all_totals(games: Array) -> int:
    """Return a match total, in points, that is one more than the highest that the game's rules let a player reach."""
    return play.forfeit_total(games[0].table)


@kernel
def pay_round(games: Array, kind: int, rewards: Array) -> None:
    """Add each seat's reward for the last scored round of `games[0]` to `rewards`, which is `[players]`.

    `kind` is the index of the reward type, as `rewards.pay` takes it.
    """
    pay(games[0].scored, kind, rewards)


@kernel
def share(games: Array, player: int) -> float:
    """Return the player's share of the win in a finished match."""
    return win_share(games[0].table, player)


@kernel
def information_state_of(games: Array, player: int, tables: Array) -> None:
    """Write into `tables[0]` the state of `games[0]` as `player` knows it, without any card hidden from them."""
    information_state(games[0].table, player, tables[0])


@kernel
def legal_in_game(games: Array) -> int:
    """Return the legal actions of the game's player to move, as a bit mask."""
    return legal_actions(games[0].table)


@kernel
def observe_game(games: Array, player: int, kind: int, observation: Array, mask: Array) -> None:
    """Encode `games[0]` as `player` sees it into `observation`, and write their legal-action mask into `mask`.

    `kind` is the index of the observation type. The mask is all zeros if `player` is not to move.
    """
    seen = scratch(TABLE)
    information_state(games[0].table, player, seen)
    observe(seen, player, observation, kind)
    write_mask(seen, player, mask)


@kernel
def legal(tables: Array) -> int:
    """Return the legal actions of the player to move in the game state `tables[0]`, as a bit mask."""
    return legal_actions(tables[0])


@kernel
def matching(tables: Array, player: int) -> int:
    """Return a bit mask of the player's slots that form a column or row of equal cards, and so are to be cleared."""
    return matching_slots(tables[0], player)


@kernel
def odds(tables: Array, draws: Array, flips: Array) -> None:
    """Fill `draws` and `flips` with each value's probability for the next draw, and for a face-down card."""
    draw_odds(tables[0], draws)
    flip_odds(tables[0], flips)


@kernel
def shows_card(tables: Array, action: int) -> bool:
    """Return whether a legal action draws a card or turns one up."""
    return action == DRAW or turns_card_up(tables[0], action)


@kernel
def advance_table(tables: Array, action: int, card: int) -> int:
    """Apply a legal action to the visible state `tables[0]`, and return the move encoded in 16 bits.

    `card` is the card that the action draws or turns up, if any.
    """
    move = packed_move(tables[0], action, card)
    advance(tables[0], action, card, 0)
    return move


@kernel
def observe_table(tables: Array, player: int, kind: int, observation: Array) -> None:
    """Encode the game state `tables[0]` as `player`'s observation vector of the type `kind`, in `observation`."""
    observe(tables[0], player, observation, kind)


@kernel
def observe_tables(tables: Array, kind: int, observations: Array) -> None:
    """Fill a row of `observations` for each game state in `tables`, as its player to move sees it."""
    for row in range(len(tables)):
        observe(tables[row], tables[row].to_move, observations[row], kind)


@kernel
def mask_tables(tables: Array, masks: Array) -> None:
    """Fill a row of `masks` for each game state in `tables`, with 1 for each legal action of its player to move."""
    for row in range(len(tables)):
        write_mask(tables[row], tables[row].to_move, masks[row])
