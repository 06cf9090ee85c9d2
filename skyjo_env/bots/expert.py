"""`expert`: asks the engine what each move would do, and makes the one that costs least on average.

Once a move, it prices each card by the round's end and each discard by what it gives away. A move that ends the round
is priced by its chance of winning the match. Costs are in points, and the constants were fitted by play.
"""

import math
from statistics import NormalDist
from typing import Any, TypeAlias

import numpy as np

from skyjo_env.engine.knowledge import (
    afterstate,
    column_mates,
    draw_odds,
    estimate,
    fewest_face_down,
    flip_odds,
    mean_face_down,
)
from skyjo_env.engine.rules import column_matches, ends_match, face_up_sum, finisher_score, next_player, turns_left
from skyjo_env.engine.state import (
    CHOOSING,
    DRAW,
    EMPTY,
    FLIP,
    HIDDEN,
    HOLDING_DRAWN,
    LOWEST,
    NOBODY,
    OPENING,
    ROWS,
    SLOTS,
    SYMBOLS,
    TABLE,
    TAKE,
    UNKNOWN,
    VALUES,
    Table,
)
from skyjo_env.jit import count_bits, kernel, scratch

THEIR_PACE = 1.6  # turns that an opponent takes for each face-down card
OWN_PACE = 1.25  # likewise, for the mover...
OWN_DELAY = 2.4  # ...who may also put off finishing
GOOD_CARD = 3.5  # a card up to this is likely to stay
TURNS_TO_SWAP = 2.0  # with this many turns left, half of a card's excess over a good one will go
UNSEEN_COST = 1.8  # extra for a face-down card, which cannot be picked out for swapping
LOOKS_PER_TURN = 1.9  # at cards that might complete a pair
FEEDING = 1.0  # the share of the next player's gain that counts as a loss, at a table of two
HURRY = 0.2  # the cost of a face-down card...
HURRY_PER_POINT = 0.02  # ...grows with the lead in this round, which the others need time to close
HURRY_AFTER = 25  # turns each, after which it grows by a point a turn

PRICES = np.dtype(
    [
        ("draw_odds", "f8", (VALUES,)),
        ("flip_odds", "f8", (VALUES,)),
        ("completion", "f8", (VALUES,)),  # the chance that a pair finds its third card in time
        ("their_gain", "f8", (VALUES,)),  # the most that the next player can shed with each card
        ("card_cost", "f8", (SYMBOLS,)),
        ("discard_cost", "f8", (SYMBOLS,)),
        ("hurry", "f8"),
    ]
)
Prices: TypeAlias = Any

LAST_TURN_GAIN = 5.5  # points that an opponent sheds in their last turn...
LAST_TURN_VARIANCE = 14.0  # ...give or take
FACE_DOWN_VARIANCE = 24.0  # of a face-down card
ROUND_VARIANCE = 115.0  # of the lead, over the rest of a round that goes on
MATCH_VARIANCE = 18.0  # of the lead, for each point that the highest total lacks of the target...
LONG_WAY = 100  # ...up to this many
WAITING_COST = 2.0  # points of the promised lead that playing on gives up

CASES = 9  # equally likely ways for the opponents' last turns and face-down cards to fall
DEVIATIONS = np.array([NormalDist().inv_cdf((case + 0.5) / CASES) for case in range(CASES)])

ENDINGS = np.dtype(
    [
        # Among the opponents, in each case, if the mover finishes now:
        ("lowest_score", "i8", (CASES,)),
        ("lowest_total", "i8", (CASES,)),
        ("highest_total", "i8", (CASES,)),
        # If the mover plays on:
        ("cost", "f8"),
        ("standing", "f8"),
        ("standing_per_point", "f8"),
    ]
)
Endings: TypeAlias = Any
NO_TOTAL = 1 << 30  # beyond any total


@kernel
def _set_prices(table: Table, prices: Prices) -> None:
    draw_odds(table, prices.draw_odds)
    flip_odds(table, prices.flip_odds)
    _price_cards(table, prices)
    _price_discards(table, prices)
    prices.hurry = _hurry(table) if table.finisher == NOBODY else 0.0


@kernel
def _price_cards(table: Table, prices: Prices) -> None:
    """The more turns are left, the less a high card costs and the likelier a pair is completed."""
    own_turns = OWN_PACE * count_bits(table.face_down[table.to_move]) + OWN_DELAY
    turns = min(THEIR_PACE * fewest_face_down(table), own_turns, turns_left(table) // table.rules.num_players)
    swap_chance = turns / (turns + TURNS_TO_SWAP)
    face_down = UNSEEN_COST * swap_chance
    for index in range(VALUES):
        card = LOWEST + index
        prices.card_cost[index] = card - swap_chance * max(card - GOOD_CARD, 0.0)
        face_down += prices.flip_odds[index] * prices.card_cost[index]
        outs_seen = LOOKS_PER_TURN * turns * prices.draw_odds[index]
        prices.completion[index] = outs_seen / (1 + outs_seen)
    prices.card_cost[HIDDEN - LOWEST] = face_down
    prices.card_cost[EMPTY - LOWEST] = 0.0


@kernel
def _price_discards(table: Table, prices: Prices) -> None:
    """A discard costs what the next player gains from it beyond what a draw would bring them."""
    player = next_player(table, table.to_move)
    average = mean_face_down(table)
    gains = prices.their_gain
    worst = average  # they have a face-down card, or no turn
    for index in range(VALUES):
        gains[index] = 0.0
    for slot in range(SLOTS):
        card = table.grid[player, slot]
        if card != EMPTY:
            points = average if card == HIDDEN else card
            worst = max(worst, points)
            second, third = column_mates(table, player, slot)
            if column_matches(second, second, third):
                gains[second - LOWEST] = points + second + third
    from_a_draw = 0.0
    for index in range(VALUES):
        gains[index] = max(gains[index], worst - (LOWEST + index))
        from_a_draw += prices.draw_odds[index] * gains[index]

    share = 0.0 if player == table.finisher else FEEDING / (table.rules.num_players - 1)
    unknown = 0.0
    for index in range(VALUES):
        prices.discard_cost[index] = share * max(gains[index] - from_a_draw, 0.0)
        unknown += prices.flip_odds[index] * prices.discard_cost[index]
    prices.discard_cost[UNKNOWN - LOWEST] = unknown


@kernel
def _hurry(table: Table) -> float:
    """The cost of each card that the mover leaves face down."""
    others = 0.0
    for player in range(table.rules.num_players):
        if player != table.to_move:
            others += estimate(table, player) / (table.rules.num_players - 1)
    overdue: int = max(table.turns // table.rules.num_players - HURRY_AFTER, 0)
    return HURRY + HURRY_PER_POINT * (others - estimate(table, table.to_move)) + overdue


@kernel
def _pair_first(first: int, second: int, third: int) -> tuple[int, int, int]:
    if first == second:
        return first, second, third
    return (first, third, second) if first == third else (second, third, first)


@kernel
def grid_cost(table: Table, player: int, prices: Prices) -> float:
    """The score that the player's grid promises, if the round runs its course."""
    total = 0.0
    cost = prices.card_cost
    for top in range(0, SLOTS, ROWS):
        first, second, third = table.grid[player, top], table.grid[player, top + 1], table.grid[player, top + 2]
        column = cost[first - LOWEST] + cost[second - LOWEST] + cost[third - LOWEST]
        paired, twin, odd = _pair_first(first, second, third)
        if column_matches(paired, twin, paired) and odd != EMPTY:
            if odd == HIDDEN:  # it may be the third already
                column -= prices.flip_odds[paired - LOWEST] * ROWS * cost[paired - LOWEST]
            column -= prices.completion[paired - LOWEST] * max(column, 0.0)
        total += column
    return total


@kernel
def _variance_to_come(table: Table, highest_total: int) -> float:
    """How much the rounds after this one can still change the lead."""
    if ends_match(table, highest_total):
        return 1.0  # next to nothing, but a tie must not divide by zero
    return float(ROUND_VARIANCE + MATCH_VARIANCE * min(table.rules.target_score - highest_total, LONG_WAY))


@kernel
def _standing(lead: float, variance: float) -> float:
    """From −1 for a match that is lost to 1 for one that is won."""
    return lead / math.sqrt(lead * lead + variance)


@kernel
def foresee_endings(table: Table, prices: Prices, endings: Endings) -> None:
    """Work out what `finishing_cost` needs, for a mover with one card face down."""
    mover = table.to_move
    for case in range(CASES):
        endings.lowest_score[case] = NO_TOTAL
        endings.lowest_total[case] = NO_TOTAL
        endings.highest_total[case] = -NO_TOTAL
    endings.cost = grid_cost(table, mover, prices)
    own = highest = table.totals[mover] + endings.cost
    rival = float(NO_TOTAL)
    for player in range(table.rules.num_players):
        if player != mover:
            _add_opponent(table, player, endings)
            promised = table.totals[player] + grid_cost(table, player, prices)
            rival = min(rival, promised)
            highest = max(highest, promised)
    lead = rival - own - WAITING_COST
    variance = ROUND_VARIANCE + _variance_to_come(table, round(highest))
    endings.standing = _standing(lead, variance)
    endings.standing_per_point = variance / (lead * lead + variance) ** 1.5  # the slope of `_standing`


@kernel
def _add_opponent(table: Table, player: int, endings: Endings) -> None:
    mean = estimate(table, player) - LAST_TURN_GAIN
    spread = math.sqrt(LAST_TURN_VARIANCE + FACE_DOWN_VARIANCE * count_bits(table.face_down[player]))
    for case in range(CASES):
        score = round(mean + spread * DEVIATIONS[case])
        total = table.totals[player] + score
        endings.lowest_score[case] = min(endings.lowest_score[case], score)
        endings.lowest_total[case] = min(endings.lowest_total[case], total)
        endings.highest_total[case] = max(endings.highest_total[case], total)


@kernel
def finishing_cost(after: Table, endings: Endings) -> float:
    """The cost of having finished, on the scale of `grid_cost`."""
    points = face_up_sum(after, after.finisher)
    standing = 0.0
    for case in range(CASES):
        total = after.totals[after.finisher] + finisher_score(after, points, endings.lowest_score[case])
        variance = _variance_to_come(after, max(total, endings.highest_total[case]))
        standing += _standing(float(endings.lowest_total[case] - total), variance) / CASES
    return float(endings.cost - (standing - endings.standing) / endings.standing_per_point)


@kernel
def _cost(after: Table, player: int, prices: Prices, endings: Endings) -> float:
    """Of the table that the player's turn has left, the discard aside."""
    if after.finisher == player:
        return finishing_cost(after, endings)
    return float(grid_cost(after, player, prices) + prices.hurry * count_bits(after.face_down[player]))


@kernel
def _repeats(table: Table, slot: int) -> bool:
    """Whether the slot above holds the same, so that trying this one too would waste time."""
    grid = table.grid
    player = table.to_move
    return bool(slot % ROWS and grid[player, slot - 1] == grid[player, slot] and not table.rules.clear_rows)


@kernel
def _best_place(holding: Table, prices: Prices, endings: Endings) -> tuple[float, int]:
    """The lowest cost of placing the held card, and the action."""
    after = scratch(TABLE)
    player = holding.to_move
    card = holding.held
    # Swapping a card for a higher one can pay only by matching another, or by putting off the finish.
    try_all = count_bits(holding.face_down[player]) == 1
    for slot in range(SLOTS):
        try_all |= holding.grid[player, slot] == card
    best, action = math.inf, 0
    for slot in range(SLOTS):
        old = holding.grid[player, slot]
        if old != EMPTY and (try_all or card < old) and not _repeats(holding, slot):
            afterstate(holding, slot, UNKNOWN if old == HIDDEN else old, after)
            cost = _cost(after, player, prices, endings) + prices.discard_cost[after.discard - LOWEST]
            if cost < best:
                best, action = cost, slot
    return best, action


@kernel
def _best_flip(holding: Table, prices: Prices, endings: Endings) -> tuple[float, int]:
    """The lowest expected cost of turning a card up, the discard aside, and the action."""
    after = scratch(TABLE)
    player = holding.to_move
    best, action = math.inf, 0
    for slot in range(SLOTS):
        if holding.grid[player, slot] == HIDDEN and not _repeats(holding, slot):
            cost = 0.0
            for index in range(VALUES):
                if prices.flip_odds[index]:
                    afterstate(holding, FLIP + slot, LOWEST + index, after)
                    cost += prices.flip_odds[index] * _cost(after, player, prices, endings)
            if cost < best:
                best, action = cost, FLIP + slot
    return best, action


@kernel
def _choose(table: Table, prices: Prices, endings: Endings) -> int:
    """Take the discard, unless the best use of a drawn card costs less on average."""
    holding = scratch(TABLE)
    drawing = 0.0
    flipping = math.inf
    for index in range(VALUES):
        if prices.draw_odds[index]:
            afterstate(table, DRAW, LOWEST + index, holding)
            if flipping == math.inf:  # the same whichever card is thrown away
                flipping = _best_flip(holding, prices, endings)[0]
            placing = _best_place(holding, prices, endings)[0]
            drawing += prices.draw_odds[index] * min(placing, flipping + prices.discard_cost[index])
    afterstate(table, TAKE, UNKNOWN, holding)
    return TAKE if _best_place(holding, prices, endings)[0] < drawing else DRAW


@kernel
def expert_move(table: Table) -> int:
    face_down = table.face_down[table.to_move]
    if table.phase == OPENING:
        return FLIP if face_down & 1 else FLIP + ROWS
    prices = scratch(PRICES)
    endings = scratch(ENDINGS)
    _set_prices(table, prices)
    if table.finisher == NOBODY and count_bits(face_down) == 1:  # no other move can finish, so none reads `endings`
        foresee_endings(table, prices, endings)
    if table.phase == CHOOSING:
        return _choose(table, prices, endings)
    placing, place = _best_place(table, prices, endings)
    if table.phase != HOLDING_DRAWN:
        return place
    flipping, flip = _best_flip(table, prices, endings)
    return place if placing < flipping + prices.discard_cost[table.held - LOWEST] else flip
