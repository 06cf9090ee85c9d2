"""The bot `expert`, which tries every move one turn ahead, and plays the one with the lowest expected cost.

Before each move it sets prices: what each card in a grid will cost by the end of the round, and what each discard gives
to the next player. A move that finishes the round is priced by the chance of winning the match instead. Costs are in
points, and the constants were fitted by playing matches.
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
OWN_PACE = 1.25  # turns that the mover takes for each face-down card
OWN_DELAY = 2.4  # further turns that the mover has by putting off the finish
GOOD_CARD = 3.5  # a card up to this value is unlikely to be replaced
TURNS_TO_SWAP = 2.0  # with this many turns left, a card is expected to lose half of its excess over GOOD_CARD
UNSEEN_COST = 1.8  # added for a face-down card, since the player cannot tell whether it needs replacing
LOOKS_PER_TURN = 1.9  # cards seen in each turn that might be the third of a pair
FEEDING = 1.0  # the share of the next player's gain that counts as a loss, at a table of two
HURRY = 0.2  # the cost of leaving a card face down
HURRY_PER_POINT = 0.02  # added to HURRY for each point of lead in this round, which the others need time to close
HURRY_AFTER = 25  # after this many turns each, HURRY grows by a point a turn

PRICES = np.dtype(
    [
        ("draw_odds", "f8", (VALUES,)),
        ("flip_odds", "f8", (VALUES,)),
        ("completion", "f8", (VALUES,)),  # the chance that a pair finds its third card in time
        ("their_gain", "f8", (VALUES,)),  # the most points that the next player can save with each card
        ("card_cost", "f8", (SYMBOLS,)),
        ("discard_cost", "f8", (SYMBOLS,)),
        ("hurry", "f8"),
    ]
)
Prices: TypeAlias = Any

LAST_TURN_GAIN = 5.5  # the mean of the points that an opponent saves in their last turn
LAST_TURN_VARIANCE = 14.0  # the variance of those points
FACE_DOWN_VARIANCE = 24.0  # the variance of a face-down card's value
ROUND_VARIANCE = 115.0  # the variance of the lead over the rest of a round that goes on
MATCH_VARIANCE = 18.0  # the variance of the lead in later rounds, for each point from the highest total to the target
LONG_WAY = 100  # the most such points that count
WAITING_COST = 2.0  # points of the expected lead that are lost by not finishing now

CASES = 9  # the opponents' final scores are modelled as this many equally likely quantiles of a normal distribution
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
NO_TOTAL = 1 << 30  # larger than any total


@kernel
def _set_prices(table: Table, prices: Prices) -> None:
    draw_odds(table, prices.draw_odds)
    flip_odds(table, prices.flip_odds)
    _price_cards(table, prices)
    _price_discards(table, prices)
    prices.hurry = _hurry(table) if table.finisher == NOBODY else 0.0


@kernel
def _price_cards(table: Table, prices: Prices) -> None:
    """Fill `prices` with each card value's expected points at the round's end, and its chance of clearing a column.

    That chance is for a column that already holds two cards of the value.

    The more turns are left, the less a high card costs, and the likelier a pair is to get its third card.
    """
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
    """Fill `prices.discard_cost` with the penalty, in points, for discarding each card value.

    The penalty is a share of what the next player would save by taking that card, beyond what an average draw saves.
    """
    player = next_player(table, table.to_move)
    average = mean_face_down(table)
    gains = prices.their_gain
    worst = average  # the next player's worst card; a player who still has a turn has a face-down card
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
    """Return a penalty, in points, for each card that the player to move leaves face down.

    It grows with the player's lead and in very long rounds, which pushes the bot to end the round.
    """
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
    """Return the score that the player's grid is expected to reach by the end of the round.

    `prices` holds the bot's estimate of what each card will count by then, allowing for later swaps and cleared
    columns.
    """
    total = 0.0
    cost = prices.card_cost
    for top in range(0, SLOTS, ROWS):
        first, second, third = table.grid[player, top], table.grid[player, top + 1], table.grid[player, top + 2]
        column = cost[first - LOWEST] + cost[second - LOWEST] + cost[third - LOWEST]
        paired, twin, odd = _pair_first(first, second, third)
        if column_matches(paired, twin, paired) and odd != EMPTY:
            if odd == HIDDEN:  # the face-down card may already be the pair's third
                column -= prices.flip_odds[paired - LOWEST] * ROWS * cost[paired - LOWEST]
            column -= prices.completion[paired - LOWEST] * max(column, 0.0)
        total += column
    return total


@kernel
def _variance_to_come(table: Table, highest_total: int) -> float:
    """Return a heuristic variance, in points squared, of the change in a player's lead over the later rounds.

    It grows with the distance from `highest_total` to the score that ends the match.
    """
    if ends_match(table, highest_total):
        return 1.0  # not 0, or `_standing` would divide by zero in a tie
    return float(ROUND_VARIANCE + MATCH_VARIANCE * min(table.rules.target_score - highest_total, LONG_WAY))


@kernel
def _standing(lead: float, variance: float) -> float:
    """Map a lead in points, given its variance, to a value from −1 for a sure loss to 1 for a sure win."""
    return lead / math.sqrt(lead * lead + variance)


@kernel
def foresee_endings(table: Table, prices: Prices, endings: Endings) -> None:
    """Estimate the opponents' scores if the player to move ends the round now, and the value of playing on instead.

    The estimates are written to `endings`, for `finishing_cost` to read. The player must have exactly one face-down
    card.
    """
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
    """Return the cost, in points, of an afterstate in which the player has turned up their last card.

    That move ends the round. Its cost is the expected score of playing on, lowered by as much as ending now improves
    the player's prospects of winning the match, converted to points. `endings` holds the estimates from
    `foresee_endings`.
    """
    points = face_up_sum(after, after.finisher)
    standing = 0.0
    for case in range(CASES):
        total = after.totals[after.finisher] + finisher_score(after, points, endings.lowest_score[case])
        variance = _variance_to_come(after, max(total, endings.highest_total[case]))
        standing += _standing(float(endings.lowest_total[case] - total), variance) / CASES
    return float(endings.cost - (standing - endings.standing) / endings.standing_per_point)


@kernel
def _cost(after: Table, player: int, prices: Prices, endings: Endings) -> float:
    """Return the heuristic cost to `player`, in points, of the afterstate `after` of their turn. Lower is better.

    It leaves out the penalty for the card that they discarded.
    """
    if after.finisher == player:
        return finishing_cost(after, endings)
    return float(grid_cost(after, player, prices) + prices.hurry * count_bits(after.face_down[player]))


@kernel
def _repeats(table: Table, slot: int) -> bool:
    """Return whether the slot above `slot` in its column has the same content, in the grid of the player to move.

    A move in either slot then has the same value, so the bot evaluates only the upper one. This does not hold under
    rules that clear rows.
    """
    grid = table.grid
    player = table.to_move
    return bool(slot % ROWS and grid[player, slot - 1] == grid[player, slot] and not table.rules.clear_rows)


@kernel
def _best_place(holding: Table, prices: Prices, endings: Endings) -> tuple[float, int]:
    """Return the lowest heuristic cost, in points, of putting the card in hand into a slot, and that action."""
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
    """Return the lowest expected cost, in points, of turning up a face-down card, and that action.

    The cost leaves out the penalty for discarding the drawn card.
    """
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
    """Return TAKE if placing the top discard costs less than the best use of a random draw, or else DRAW."""
    holding = scratch(TABLE)
    drawing = 0.0
    flipping = math.inf
    for index in range(VALUES):
        if prices.draw_odds[index]:
            afterstate(table, DRAW, LOWEST + index, holding)
            if flipping == math.inf:  # computed once, since it does not depend on the drawn card
                flipping = _best_flip(holding, prices, endings)[0]
            placing = _best_place(holding, prices, endings)[0]
            drawing += prices.draw_odds[index] * min(placing, flipping + prices.discard_cost[index])
    afterstate(table, TAKE, UNKNOWN, holding)
    return TAKE if _best_place(holding, prices, endings)[0] < drawing else DRAW


@kernel
def expert_move(table: Table) -> int:
    """Return the action that the bot `expert` takes."""
    face_down = table.face_down[table.to_move]
    if table.phase == OPENING:
        return FLIP if face_down & 1 else FLIP + ROWS
    prices = scratch(PRICES)
    endings = scratch(ENDINGS)
    _set_prices(table, prices)
    if table.finisher == NOBODY and count_bits(face_down) == 1:  # only such a move can finish, and read `endings`
        foresee_endings(table, prices, endings)
    if table.phase == CHOOSING:
        return _choose(table, prices, endings)
    placing, place = _best_place(table, prices, endings)
    if table.phase != HOLDING_DRAWN:
        return place
    flipping, flip = _best_flip(table, prices, endings)
    return place if placing < flipping + prices.discard_cost[table.held - LOWEST] else flip
