"""The bots in whole matches: their strength, the turn limit, and legality."""

import itertools
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from skyjo_env import BOT_NAMES, Bot, Game, Rules

ladder = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "bots.py")))
SEED = 31
VARIANTS = [
    {},
    {"clear_rows": True},
    {"penalty": "off", "target_score": 50},
    {"penalty": "tied_or_beaten", "target_score": 200},
    {"max_rounds": 1},
    {"max_turns": 3},
    {"columns": 2, "copies": "-2..2:10", "max_rounds": 3},  # at eight players, with no card to spare
    {"columns": 3, "copies": {-2: 1, 12: 1}, "with_replacement": True, "clear_rows": True, "max_rounds": 3},
]


@pytest.mark.parametrize("players", [2, 4])
@pytest.mark.parametrize(("before", "bot"), list(itertools.pairwise(BOT_NAMES)))
def test_each_bot_beats_the_one_before(before, bot, players):
    matches = 8000 if bot == "guide" else 200
    assert ladder.win_rate(ladder.play(Rules(players), bot, before, matches, SEED)).low > 1 / players


@pytest.mark.parametrize("rules", [Rules.mini(), Rules(columns=3, copies="0..5:10")], ids=Rules.describe)
@pytest.mark.parametrize(("before", "bot"), list(itertools.pairwise(BOT_NAMES)))
def test_the_ladder_holds_with_other_cards(rules, before, bot):
    matches = 4000 if rules.max_rounds == 1 else 100
    assert ladder.win_rate(ladder.play(rules, bot, before, matches, SEED)).low > 0.5


def test_expert_wins_85_percent_against_greedy():
    assert ladder.win_rate(ladder.play(Rules(), "expert", "greedy", 600, SEED)).low > 0.85


def test_expert_beats_a_greedy_that_never_finishes():
    runner = ladder.play(Rules(), "expert", ladder.NeverFinishing(), 200, SEED)
    assert ladder.win_rate(runner).low > 0.5
    for row in range(20):
        staller = runner.matches.seats[row].argmax()
        assert all(played.finisher != staller for played in runner.game(row).rounds)


@pytest.mark.parametrize("players", range(2, 9))
@pytest.mark.parametrize("bot", BOT_NAMES)
def test_a_table_of_one_bot_rarely_reaches_the_turn_limit(bot, players):
    matches = 120 if bot == "expert" else 400
    assert ladder.turn_limit_rate(ladder.play(Rules(players), bot, bot, matches, SEED)).high < 0.01


def test_the_turn_limit_is_counted():
    staller = ladder.NeverFinishing()
    assert ladder.turn_limit_rate(ladder.play(Rules(max_turns=20, max_rounds=2), staller, staller, 5, SEED)).mean == 1


class Checked:
    """A bot that the runner does not recognise, so that it checks every move."""

    def __init__(self, name):
        bot = Bot(name, SEED)
        self.act, self.act_batch = bot.act, bot.act_batch


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
@pytest.mark.parametrize("players", [2, 3, 5, 8])
def test_every_move_is_legal(players, variant):
    for bot, others in ("expert", "guide"), ("guide", "greedy"), ("random", "expert"):
        runner = ladder.play(Rules(players, **variant), Checked(bot), Checked(others), 8, SEED)
        assert all(runner.game(row).over for row in range(8))


@pytest.mark.parametrize("rules", [Rules(2), Rules(4, clear_rows=True), Rules(8)], ids=["2", "rows", "8"])
def test_any_position_gets_a_legal_move(rules):
    game, generator, bots = Game(rules, SEED), np.random.default_rng(SEED), [Bot(name) for name in BOT_NAMES[1:]]
    while not game.over:
        view = game.view(game.player)
        moves = [bot.act(view) for bot in bots]
        assert set(moves) <= set(view.legal_actions)
        game.step(generator.choice([*moves, generator.choice(view.legal_actions)]))


@pytest.mark.parametrize("name", BOT_NAMES[1:])
def test_a_bot_plays_the_same_inside_the_runner_as_from_its_view(name):
    bot = Bot(name)
    for game, action in ladder.play(Rules(3), name, name, 1, SEED).game(0).replay():
        assert bot.act(game.view(game.player)) == action


def test_random_is_uniform_and_repeats_with_its_seed():
    view = Game(seed=SEED).view(0)
    first, second = Bot("random", 1), Bot("random", 1)
    moves = [first.act(view) for _ in range(2400)]
    assert moves[:50] == [second.act(view) for _ in range(50)]
    assert all(150 < moves.count(action) < 250 for action in view.legal_actions)


def test_an_unknown_bot_is_refused_with_the_names():
    with pytest.raises(ValueError, match=r"did you mean 'greedy'.*'random', 'greedy', 'guide', 'expert'"):
        Bot("gredy")
