"""What the built-in value network is told of a table, in plain Python that shares no code with the product.

Players are listed by *place*: first the seat that is described, then the others in turn order. The first is "own", the
second "next" and the last "previous". The *threat* is the other player who is nearest to finishing.
"""

import math
from itertools import pairwise, product

from reference_table import (
    CARD_VARIANCE,
    CARDS,
    FACE_DOWN,
    FAR,
    GONE,
    TYPICAL_CARD,
    UNKNOWN,
    End,
    Estimate,
    chance,
    clip,
    doubling_risk,
    expected,
    mean,
    not_below_zero,
    odds_against,
    placements,
    worth,
)


def named(prefix, scalars):
    return {f"{prefix}_{name}": value for name, value in scalars.items()}


# The set "round": 7 scalars


def round_scalars(table, frozen):
    own, others = table.grid_sum(table.own).mean, [table.grid_sum(player).mean for player in table.others]
    turns_left = max(table.rules.max_turns * table.size - table.view.turns, 0)
    return {
        "lead_over_mean_sum": (mean(others) - own) / 15,
        "own_sum": own / 20 - 2,
        "lead_over_lowest_sum": (min(others) - own) / 15,
        "next_sum": others[0] / 20 - 2,
        "mean_face_down_card": table.mean_face_down - TYPICAL_CARD,
        "turn_limit_near": max(1 - turns_left / (10 * table.size), 0),
        "frozen": frozen,
    }


# The set "match" adds 48


def prospect_scalars(table, player):
    drawn, taken = table.draw_or_take(player, player.gains)
    clear_drawn, clear_taken = table.draw_or_take(player, player.wants)
    pair_drawn, pair_taken = table.draw_or_take(player, player.singles)
    return {
        "gain_by_draw": drawn / 2 - 2,
        "clearing_by_draw": clear_drawn / 1.5,
        "clearing_by_flip": expected(player.if_turned_up, table.flips) / 1.5,
        "single_matched_by_draw": pair_drawn / 1.5,
        "gain_by_take": taken / 6,
        "clearing_by_take": clear_taken / 12,
        "single_matched_by_take": pair_taken / 6,
        "row_outs": sum(max(gain, 0) for _, gain in player.row_outs) / 24,
    }


def card_scalars(table):
    def feeds(giver, taker):
        return sum(giver.singles[card] * taker.wants[card] for card in CARDS) / 150

    own, following = table.own, table.next
    collected = [{card: each.wants[card] + each.singles[card] for card in CARDS} for each in (own, following)]
    return {
        **named("own", prospect_scalars(table, own)),
        **named("next", prospect_scalars(table, following)),
        "own_holds_what_next_wants": feeds(own, following),
        "previous_holds_what_own_wants": feeds(table.previous, own),
        "own_and_next_collect_the_same": sum(collected[0][card] * collected[1][card] for card in CARDS) / 400,
        "own_holds_what_own_wants": feeds(own, own),
        "mean_drawn_card": sum(card * odds for card, odds in table.draws.items()) - TYPICAL_CARD,
        "reshuffle_near": max(1 - table.view.pile_size / 20, 0),
        "rows_clear": table.rules.clear_rows,
    }


def scores_after_a_turn(table):
    """Each grid's sum if the round ended after one more turn. Beyond the next player, a turn simply saves 4 points."""
    scores = {}
    for player in table.players:
        scores[player] = now = table.grid_sum(player)
        if table.moves_again(player):
            saved = max(table.draw_or_take(player, player.gains)) if table.place(player) < 2 else 4
            scores[player] = Estimate(now.mean - saved, now.variance + 12)
    return scores


def doubling_cost(table, scores, finisher):
    return doubling_risk(table, scores, finisher) * max(scores[finisher].mean, 0)


def finish_scalars(table):
    own, threat, scores = table.own, table.threat, scores_after_a_turn(table)
    due = doubling_cost(table, scores, table.finisher) if table.finisher else 0
    return {
        "own_doubling_risk": 2 * doubling_risk(table, scores, own) - 1,
        "threat_doubling_risk": 2 * doubling_risk(table, scores, threat) - 1,
        "own_doubling_cost": doubling_cost(table, scores, own) / (10 + 5 * own.face_down),
        "threat_doubling_cost": doubling_cost(table, scores, threat) / (10 + 5 * threat.face_down),
        "doubling_due_from_own": due / 15 if table.finisher is own else 0,
        "doubling_due_from_another": 0 if table.finisher is own else due / (15 * (table.size - 1)),
        "lead_over_threat": (scores[threat].mean - scores[own].mean) / 15,
        "own_face_down": own.face_down / 3 - 1.5,
        "threat_face_down": threat.face_down / 3 - 1.5,
        "no_penalty": table.rules.penalty == "off",
        "nobody_to_move": table.mover is None,
    }


def fewest_face_down(table):
    return min(player.face_down for player in table.players)


def totals_after_the_round(table):
    """With the finisher's doubling at its expected cost. The earlier in the round, the less of each sum is kept."""
    scores, fewest = scores_after_a_turn(table), fewest_face_down(table)
    if table.finisher:
        due, (points, variance) = doubling_cost(table, scores, table.finisher), scores[table.finisher]
        scores[table.finisher] = Estimate(points + due, variance + due * max(points - due, 0))
    return {
        player: Estimate(player.total + (1 - fewest / 16) * score.mean, score.variance + 25 * fewest)
        for player, score in scores.items()
    }


def match_scalars(table):
    totals = totals_after_the_round(table)
    own, others, end = totals[table.own], [totals[player] for player in table.others], End.of(table, totals)
    rival = table.choose(min, others)
    lead, variance = clip(rival.mean - own.mean, -FAR, FAR), own.variance + rival.variance
    to_come = variance + (1 - end.chance) * end.later_variance
    ahead = 2 * chance(lead, variance) - 1
    return {
        "lead_over_rival": lead / 30,
        "lead_over_mean_total": clip(mean(other.mean for other in others) - own.mean, -FAR, FAR) / 30,
        "room": end.room / 40 - 1,
        "room_if_small": clip(end.room, 0, 30) / 15 - 1,
        "match_ends": end.chance,
        "ahead_of_rival": ahead,
        "ahead_as_match_ends": ahead * end.chance,
        "beats_rival": 4 * chance(lead, 4 * to_come) - 2,
        "lead_in_deviations": clip(lead / math.sqrt(to_come + 25), -4, 4),
        "lead_if_small": clip(lead, -15, 15) / 10,
        "last_round": table.rounds_left == 0,
        "own_total_is_highest": table.choose(max, totals.values()) is own,
        "one_over_opponents": 1 / (table.size - 1),
        "fewest_face_down": fewest_face_down(table) / 16,
    }


# The set "endings" adds 70. Here, once another player has finished, that one is the threat.


def rival_scalars(table, threat):
    totals = totals_after_the_round(table)
    own, end = totals[table.own], End.of(table, totals)
    to_come = 5 + own.variance + (1 - end.chance) * end.later_variance
    odds = {
        player: odds_against(totals[player].mean - own.mean, 2 * (to_come + totals[player].variance))
        for player in table.others
    }
    against = sum(odds.values())
    return {
        "beats_all": 4 / (1 + against) - 1.5,
        "log_odds_against": math.log(against) / 2,
        "not_lost_to_next": 2 * (1 - odds[table.next] / against),
        "not_lost_to_threat": 2 * (1 - odds[threat] / against),
        "not_lost_to_rival": 2 * (1 - max(odds.values()) / against),
    }


def placing_scalars(table, player):
    offer = table.offer(player)
    return {
        "take_over_face_up": expected(player.over_face_up, offer) / 6,
        "take_over_face_down": expected(player.over_face_down, offer) / 6,
        "take_makes_pair": expected(player.by_pairing, offer) / 8,
        "draw_makes_pair": expected(player.by_pairing, table.draws) / 2 - 1,
        "draw_over_face_down": expected(not_below_zero(player.over_face_down), table.draws) - 2,
    }


def high_card_scalars(giver, taker):
    """A card that the giver lacks counts as a −2."""
    first, second, *_ = sorted([*giver.unpaired, -2, -2], reverse=True)
    cards = {"highest_unpaired": first, "second_unpaired": second, "highest": max([*giver.face_up, -2])}
    scalars = {}
    for name, card in cards.items():
        scalars |= {name: card / 4 - 1.5, f"{name}_is_wanted": taker.by_clearing[card] / 12}
    return scalars


def sum_at_reveal(table, player):
    """The grid as it lies, less the columns that its face-down cards may clear."""
    points, variance = table.grid_sum(player)
    return Estimate(points - expected(player.if_turned_up, table.flips), variance)


def after_last_turn(table, player):
    points, variance = sum_at_reveal(table, player)
    if not table.moves_again(player):
        return Estimate(points, variance)
    drawn, taken = table.draw_or_take(player, player.anywhere)
    spread = expected({card: gain**2 for card, gain in player.anywhere.items()}, table.draws) - drawn**2
    return table.choose(min, [Estimate(points - taken, variance), Estimate(points - drawn, variance + max(spread, 0))])


def after_finishing_turn(table, player):
    """After a turn into a face-down slot. A drawn card may be thrown away; a taken one leaves no doubt there."""
    points, variance = sum_at_reveal(table, player)
    if not table.moves_again(player):
        return Estimate(points, variance)
    drawn = expected(not_below_zero(player.over_face_down), table.draws)
    taken = expected(player.over_face_down, table.offer(player))
    by_taking = Estimate(points - taken, max(variance - CARD_VARIANCE, 0))
    return table.choose(min, [Estimate(points - drawn, variance), by_taking])


def last_turn_scalars(table, player):
    now, last = sum_at_reveal(table, player), after_last_turn(table, player)
    return {
        "sum_at_reveal": now.mean / 15 - 1.5,
        "last_turn_saves": (now.mean - last.mean) / 4 - 1,
        "last_turn_deviation": math.sqrt(last.variance) / 4 - 1.5,
        "points_to_target": min(table.rules.target_score - player.total, 100) / 30 - 1.5,
    }


def lead_scalars(table):
    own, others = after_last_turn(table, table.own).mean, [after_last_turn(table, each).mean for each in table.others]
    nearest_to_target = table.rules.target_score - max(player.total for player in table.players)
    return {
        "last_turn_lead_over_mean": (mean(others) - own) / 15,
        "last_turn_lead_over_next": (others[0] - own) / 15,
        "total_lead_over_next": clip(table.next.total - table.own.total, -FAR, FAR) / 30,
        "total_lead_over_lowest": clip(min(each.total for each in table.others) - table.own.total, -FAR, FAR) / 30,
        "fewest_points_to_target": min(nearest_to_target, 40) / 15 - 1.5,
    }


def outcome(table, scores, near):
    """The match after these round scores: a rough chance of winning it, and its scalars."""
    totals = {player: Estimate(player.total + score.mean, score.variance) for player, score in scores.items()}
    own, others, end = totals[table.own], [totals[player] for player in table.others], End.of(table, totals)

    def beats_all(more_variance):
        odds = [odds_against(other.mean - own.mean, own.variance + other.variance + more_variance) for other in others]
        return 1 / (1 + sum(odds))

    win = end.chance * beats_all(0) + (1 - end.chance) * beats_all(4 * end.later_variance)
    return win, {
        "win": (4 * win - 2) * near,
        "match_ends": end.chance * near,
        "room": clip(end.room, -15, 15) / 10 * near,
        "final_lead": clip(min(other.mean for other in others) - own.mean, -15, 15) / 10 * end.chance * near,
    }


def ending_scalars(table, finisher):
    """If this player finishes. Most fade out while they have many cards to go, and all are 0 once another has."""
    near, score = 1 / max(finisher.face_down, 1), after_finishing_turn(table, finisher)
    scores = {player: score if player is finisher else after_last_turn(table, player) for player in table.players}
    risk = doubling_risk(table, scores, finisher)
    lowest_other = min(other.mean for player, other in scores.items() if player is not finisher)
    doubled = Estimate(score.mean + max(score.mean, 0), 4 * score.variance)
    win_spared, if_spared = outcome(table, scores, near)
    win_doubled, if_doubled = outcome(
        table, scores | ({} if table.rules.penalty == "off" else {finisher: doubled}), near
    )
    win = (1 - risk) * win_spared + risk * win_doubled
    scalars = {
        "doubling_risk": (2 * risk - 1) * near,
        "doubling_cost": risk * max(score.mean, 0) * near / 10,
        "lead": clip(lowest_other - score.mean, -12, 12) / 6 * near,
        "deviation": math.sqrt(score.variance) / 4 - 1,
        "score": score.mean / 15 - 1,
        **named("spared", if_spared),
        **named("doubled", if_doubled),
        "win": (4 * win - 2) * near,
        "win_logit_once_finished": math.log((win + 0.01) / (1.01 - win)) if table.finisher else 0,
    }
    return scalars if table.finisher in (None, finisher) else dict.fromkeys(scalars, 0)


# The network's three inputs


def scalar_sets(table, frozen=False):
    """What each set adds to the one before it: by the names that the source gives them."""
    threat = table.finisher if table.finisher in table.others else table.threat
    return {
        "round": round_scalars(table, frozen),
        "match": card_scalars(table) | finish_scalars(table) | match_scalars(table),
        "endings": {
            **rival_scalars(table, threat),
            **named("own", placing_scalars(table, table.own)),
            **named("next", placing_scalars(table, table.next)),
            **named("own", high_card_scalars(giver=table.own, taker=table.next)),
            **named("previous", high_card_scalars(giver=table.previous, taker=table.own)),
            **named("own", last_turn_scalars(table, table.own)),
            **named("next", last_turn_scalars(table, table.next)),
            **lead_scalars(table),
            **named("own_finishes", ending_scalars(table, table.own)),
            **named("threat_finishes", ending_scalars(table, threat)),
        },
    }


def categories(table):
    """By name, each one's index in the one embedding that holds the possible values of them all."""
    view, places = table.view, range(8)
    no_discard = GONE if view.phase == "holding_taken" else UNKNOWN
    starter = table.place(table.starter) if table.starter else "undecided"
    values_among = {
        "discard": (no_discard if view.discard is None else view.discard, [*CARDS, FACE_DOWN, GONE, UNKNOWN]),
        "own_face_down": (table.own.face_down, range(13)),
        "next_face_down": (table.next.face_down, range(13)),
        "threat_face_down": (table.threat.face_down, range(13)),
        "turns_to_wait": (-table.place(table.up_next) % table.size, places),
        "finisher": (table.place(table.finisher) if table.finisher else "nobody", ["nobody", *places]),
        "starter": (starter if view.phase == "opening" else "opened", ["opened", "undecided", *places]),
        "players": (table.size, range(1, 9)),
    }
    indices, start = {}, 0
    for name, (value, possible) in values_among.items():
        indices[name], start = start + possible.index(value), start + len(possible)
    return indices


# A kind of column is its three symbols in ascending order. They are numbered as in a dictionary.
KINDS = [kind for kind in product(range(-2, UNKNOWN + 1), repeat=3) if all(low <= high for low, high in pairwise(kind))]


def column_kinds(table):
    """Four for each of eight places. An empty chair's have the number after the last kind."""
    kinds = [KINDS.index(tuple(sorted(column))) for player in table.players for column in player.columns]
    return kinds + [len(KINDS)] * (32 - len(kinds))


def kind_description(kind):
    """What the column network is told of a kind."""
    pair = next((card for card in CARDS if kind.count(card) == 2 and GONE not in kind), None)
    gains = [max([0, *(each.gain for each in placements(kind, card))]) for card in CARDS]
    clearings = [each.gain for card in CARDS for each in placements(kind, card) if each.clears]
    return {
        **{f"copies_of_{card}": kind.count(card) for card in CARDS},
        **{f"pair_of_{card}": card == pair for card in CARDS},
        **{f"worth_{row}": worth(symbol) / 6 for row, symbol in enumerate(kind)},
        "highest": max([-2, *(card for card in kind if card in CARDS)]) / 6,
        "pair": (pair or 0) / 6,
        "pair_beside_an_unseen_card": (pair or 0) / 6 if FACE_DOWN in kind or UNKNOWN in kind else 0,
        "has_pair": pair is not None,
        "mean_gain": sum(gains) / 16 / 3,  # over the 15 cards and a padding zero
        "best_clearing": max([0, *clearings]) / 18,
        **{f"{count}_face_down": kind.count(FACE_DOWN) == count for count in (1, 2, 3)},
        **{f"{count}_gone": kind.count(GONE) == count for count in (1, 2, 3)},
        "has_unknown": UNKNOWN in kind,
    }
