"""Playing a real match, by applying the rules with the cards that the game's random generator deals."""

from skyjo_env.engine.chance import LOTS, below, derive, fill_pile, next_card, random_bits
from skyjo_env.engine.rules import (
    advance,
    begin_round,
    next_round,
    put_back,
    reshuffle,
    score_round,
    slot_of,
    start_discards,
    turn_up,
)
from skyjo_env.engine.state import (
    DRAW,
    EMPTY,
    MAX_PLAYERS,
    NOBODY,
    OPENING,
    OVER,
    REVEAL,
    SLOTS,
    UNKNOWN,
    WORST_SCORE,
    Array,
    GameState,
    Table,
)
from skyjo_env.jit import assign, inlined, kernel, lowest_bit


@kernel
def begin_match(game: GameState, key: int) -> None:
    """Start a match and deal its first round, under the rules stored in `game`. `key` seeds all its deals."""
    table = game.table
    game.secret.key = key
    table.round = 0
    table.starter = NOBODY
    for player in range(MAX_PLAYERS):
        table.totals[player] = 0
    begin_round(table)
    shuffle(game)
    deal(game)


@kernel
def begin_matches(games: Array, rows: Array, streams: Array, matches: Array) -> None:
    """Start a new match in each game `rows[i]`, with a seed that is hashed from `streams[i]` and `matches[i]`.

    `streams[i]` is the 64-bit seed of a series of matches, and `matches[i]` is the match's number in that series.
    """
    for index in range(len(rows)):
        begin_match(games[rows[index]], derive(streams[index], matches[index]))


@kernel
def begin_at_positions(games: Array, rows: Array, tables: Array) -> None:
    """Set each newly dealt game `rows[i]` to the visible state `tables[i]`, and deal its hidden cards at random.

    The cards follow from the seed that the game already has.
    """
    for index in range(len(rows)):
        game = games[rows[index]]
        assign(game.table, tables[index])
        shuffle(game)
        deal(game)


@kernel
def shuffle(game: GameState) -> None:
    """Seed the random generator for this round, and put all the unseen cards in the hidden draw pile."""
    secret = game.secret
    secret.generator = derive(secret.key, game.table.round)
    secret.lot = below(random_bits(secret), LOTS)
    fill_pile(game.table, secret, game.table.unseen)


@kernel
def deal(game: GameState) -> None:
    """Give every face-down slot a card, and turn up the first discard if this is a new round."""
    table = game.table
    secret = game.secret
    for player in range(table.rules.num_players):
        for slot in range(SLOTS):
            if table.face_down[player] >> slot & 1:
                secret.cards[player, slot] = next_card(table, secret)
    if table.reshuffled:
        fill_pile(table, secret, table.pile)
    elif table.phase == OPENING and table.discard == EMPTY:
        start_discards(table, next_card(table, secret))


@inlined
def refill_pile(game: GameState) -> None:
    """Reshuffle the discards into a new draw pile, if the draw pile is empty."""
    if game.table.pile_size == 0:
        reshuffle(game.table)
        fill_pile(game.table, game.secret, game.table.pile)


@inlined
def card_under(game: GameState, action: int) -> int:
    """Return the card that was dealt to the slot that `action` acts on, or UNKNOWN for DRAW and TAKE."""
    return int(game.secret.cards[game.table.to_move, slot_of(action)] if action < DRAW else UNKNOWN)


@inlined
def move(game: GameState, action: int) -> None:
    """Play a legal action, without scoring the round if the action ends it.

    The last move of a round leaves the game in the phase REVEAL, and the caller must then call `end_round`.
    """
    table = game.table
    secret = game.secret
    if action == DRAW:
        refill_pile(game)
        card = next_card(table, secret)
    else:
        card = card_under(game, action)
    advance(table, action, card, secret.lot)


@kernel
def end_round(game: GameState) -> None:
    """Turn up all cards, score the round, copy the result to `game.scored`, and deal the next round if there is one."""
    table = game.table
    for player in range(table.rules.num_players):
        while table.face_down[player]:
            slot = lowest_bit(table.face_down[player])
            turn_up(table, player, slot, game.secret.cards[player, slot])
    score_round(table)
    assign(game.scored, table)
    if table.phase != OVER:
        next_round(table)
        shuffle(game)
        deal(game)


@inlined
def step(game: GameState, action: int) -> bool:
    """Play a legal action, score the round if the action ended it, and return whether it did."""
    move(game, action)
    if game.table.phase != REVEAL:
        return False
    end_round(game)
    return True


@kernel
def forfeit_total(table: Table) -> int:
    """Return the total given to a player who forfeits, which is one more than any total that play can reach."""
    before_last_round = min(table.rules.target_score - 1, (table.rules.max_rounds - 1) * WORST_SCORE)
    return int(before_last_round + WORST_SCORE + 1)


@kernel
def forfeit(game: GameState) -> None:
    """End the match as a loss for the player to move.

    Their match total is set above any total that play can reach, since the lowest total wins. The points that this adds
    are recorded as their score for the current round.
    """
    table = game.table
    table.scores[table.to_move] = forfeit_total(table) - table.totals[table.to_move]
    table.totals[table.to_move] = forfeit_total(table)
    put_back(table)
    table.phase = OVER
    table.to_move = NOBODY
    table.finisher = NOBODY
    assign(game.scored, table)
