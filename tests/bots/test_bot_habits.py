"""Each habit of `guide` and `expert`, on a position made for it. Grids are written column by column."""

import pytest

from skyjo_env import DRAW, EMPTY, FLIP, HIDDEN, TAKE, Bot, Phase, Position, Rules

EARLY = "7 ? ? | 2 ? ? | ? ? ? | ? ? ?"


def cards(text):
    return [{"?": HIDDEN, ".": EMPTY}.get(word) or int(word) for word in text.replace("|", " ").split()]


def move(bot, own, other=EARLY, *, drawn=None, discard=9, totals=(0, 0), rules=None, **more):
    phase = Phase.CHOOSING if drawn is None else Phase.HOLDING_DRAWN
    position = Position([cards(own), cards(other)], list(totals), discard, drawn, phase, **more)
    return Bot(bot).act(position.view(rules or Rules()))


def flips(action):
    return FLIP <= action < DRAW


@pytest.mark.parametrize(
    ("own", "drawn", "slots"),
    [
        pytest.param("-1 ? ? | 0 1 3 | . . . | . . .", -2, {1, 2}, id="keeps low cards while there is room"),
        pytest.param("-1 8 8 | 9 ? ? | ? ? ? | ? ? ?", 0, {3}, id="keeps a negative card and a pair"),
        pytest.param("2 8 8 | 1 ? ? | ? ? ? | ? ? ?", 8, {0}, id="gives up a low card for a column"),
        pytest.param("9 1 ? | 10 ? ? | 12 ? ? | ? ? ?", 1, {6}, id="replaces the highest first"),
        pytest.param("9 ? ? | 11 2 ? | ? ? ? | ? ? ?", 9, {3}, id="replaces 10 to 12 before pairing"),
        pytest.param("1 ? ? | 11 ? ? | ? ? ? | ? ? ?", 11, {4, 5}, id="builds a high column"),
        pytest.param("1 ? ? | 4 ? ? | ? ? ? | ? ? ?", 4, {4, 5}, id="builds a middling column"),
        pytest.param("-1 ? ? | 2 ? ? | ? ? ? | ? ? ?", -1, set(range(4, 12)), id="pairs no negative cards"),
        pytest.param("-2 -2 12 | 2 ? ? | ? ? ? | ? ? ?", -2, set(range(4, 12)), id="clears no negative column"),
        pytest.param("0 1 2 | 3 ? ? | . . . | . . .", 6, {4, 5}, id="keeps a 6 rather than gamble"),
    ],
)
def test_guide_places(own, drawn, slots):
    assert move("guide", own, drawn=drawn) in slots


def test_guide_swaps_a_low_card_only_for_a_better_one():
    own, other = "3 1 0 | 0 1 ? | . . . | . . .", "0 0 ? | . . . | . . . | . . ."
    assert move("guide", own, other, drawn=2) == 0
    assert flips(move("guide", own, other, drawn=7))


def test_guide_throws_a_high_card_away():
    assert flips(move("guide", "0 1 2 | 3 ? ? | ? ? ? | ? ? ?", drawn=7))


@pytest.mark.parametrize(("discard", "action"), [(-2, TAKE), (2, TAKE), (4, DRAW), (12, DRAW), (9, TAKE)])
def test_guide_takes_only_a_very_low_discard_or_one_that_completes_a_column(discard, action):
    assert move("guide", "9 9 ? | 12 ? ? | ? ? ? | ? ? ?", discard=discard) == action


LAST_CARD = "4 1 0 | 2 3 0 | 1 2 ? | . . ."  # 13 points, and slot 8 to go
FAR_BEHIND = "12 11 10 | 9 8 7 | 6 5 ? | ? ? ?"
AHEAD = "0 -1 0 | -1 1 -2 | 0 1 ? | . . ."


def finishes(action):
    return action in (8, FLIP + 8)


@pytest.mark.parametrize("bot", ["guide", "expert"])
@pytest.mark.parametrize("drawn", [3, 5])
def test_finishes_only_when_probably_lowest(bot, drawn):
    assert finishes(move(bot, LAST_CARD, FAR_BEHIND, drawn=drawn))
    assert not finishes(move(bot, LAST_CARD, AHEAD, drawn=drawn))


def test_expert_weighs_the_discard_against_the_exact_odds_of_a_draw():
    own, lows, highs = "12 ? ? | 9 ? ? | ? ? ? | ? ? ?", [-2, -1, 0, 1] * 5, [8, 10, 11, 6] * 5
    assert move("expert", own, discard=3, **reshuffled(own, lows)) == DRAW
    assert move("expert", own, discard=3, **reshuffled(own, highs)) == TAKE


def reshuffled(own, pile, discard=3):
    """A known draw pile, with all the cards buried that are not needed to lie face down."""
    rest = [-2] * 5 + [0] * 5 + list(range(-1, 13)) * 10
    grids = cards(own) + cards(EARLY)
    for card in [*pile, discard, *(card for card in grids if card < HIDDEN)]:
        rest.remove(card)
    return {"pile": pile, "buried": rest[: -grids.count(HIDDEN)]}


def test_expert_counts_the_cards_that_are_gone():
    own = "0 1 2 | 1 0 ? | ? ? ? | ? ? ?"
    assert flips(move("expert", own, drawn=4, discard=7, buried=[8, 9, 10, 11, 12] * 10))
    assert not flips(move("expert", own, drawn=4, discard=7, buried=[-1] * 10 + [0] * 13 + [1, 2, 3] * 8))


def test_expert_values_a_pair_by_its_outs():
    own = "10 10 ? | 9 9 ? | 0 1 ? | 0 2 ?"
    assert move("expert", own, drawn=3, discard=5, buried=[10] * 8) in (0, 1)
    assert move("expert", own, drawn=3, discard=5, buried=[9] * 8) in (3, 4)


def test_expert_does_not_feed_the_next_player():
    own = "12 1 ? | 11 0 ? | ? ? ? | ? ? ?"
    assert move("expert", own, "11 11 ? | ? ? ? | ? ? ? | ? ? ?", drawn=2) == 0
    assert move("expert", own, "12 12 ? | ? ? ? | ? ? ? | ? ? ?", drawn=2) != 0


def test_expert_prices_doubling_by_the_rules_in_force():
    own, other = "4 3 4 | 2 3 4 | 3 2 ? | . . .", "12 0 1 | 0 1 ? | ? 0 1 | . . ."
    assert finishes(move("expert", own, other, drawn=-1, rules=Rules(penalty="off")))
    assert not finishes(move("expert", own, other, drawn=-1))


def test_expert_minds_the_totals():
    # It accepts being doubled to win the match, and refuses a won round that would lose it.
    assert finishes(move("expert", LAST_CARD, "6 5 4 | 1 0 ? | . . . | . . .", drawn=5, totals=(60, 99)))
    assert not finishes(move("expert", LAST_CARD, "6 5 4 | 1 0 ? | . . . | . . .", drawn=5, totals=(0, 0)))
    assert finishes(move("expert", LAST_CARD, FAR_BEHIND, drawn=3, totals=(0, 0)))
    assert not finishes(move("expert", LAST_CARD, FAR_BEHIND, drawn=3, totals=(90, 0)))


def test_expert_learns_from_the_engine_that_rows_clear():
    own = "8 0 1 | 8 1 0 | 2 ? ? | ? ? ?"
    assert move("expert", own, drawn=8, rules=Rules(clear_rows=True)) == 6
    assert move("expert", own, drawn=8) != 6


def test_expert_sheds_the_most_points_on_its_last_turn():
    own, finished = "9 9 ? | 12 0 ? | ? ? ? | ? ? ?", "0 1 2 | . . . | . . . | . . ."
    assert move("expert", own, finished, drawn=9, finisher=1) == 2
    assert move("expert", own, finished, drawn=10, finisher=1) == 3


@pytest.mark.parametrize("bot", ["guide", "expert"])
def test_a_round_that_drags_on_is_finished(bot):
    assert finishes(move(bot, LAST_CARD, AHEAD, drawn=3, turns=160))
