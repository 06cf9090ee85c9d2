"""The observation as tokens, and a batch on several threads."""

import copy

import numpy as np
import pytest
from engine_helpers import played, views

from skyjo_env import (
    DRAW,
    EMPTY,
    FLIP,
    HIDDEN,
    UNKNOWN,
    Batch,
    Bot,
    Game,
    IllegalAction,
    Phase,
    Position,
    Rules,
    observation_slices,
)
from skyjo_env.engine.observation import expand_tokens
from skyjo_env.spaces import observation_space

LONG = Rules(3, target_score=10_000, max_rounds=10_000, max_turns=10_000, penalty="tied_or_beaten")


@pytest.fixture
def seen(sample_games):
    """From every seat: the samples, other cards, and the largest numbers."""
    others = Rules.mini(), Rules(5, columns=3, penalty="off"), Rules(with_replacement=True)
    games = [*sample_games, *(played(Game(rules, seed=1), steps=steps) for rules in others for steps in (5, 21, 24))]
    late = Position([[1, 2, *[HIDDEN] * 10]] * 3, [9999, -70_000, 128], discard=3, round=9000, turns=29_999)
    return [*(view for game in games for view in views(game)), late.view(LONG)]


def test_the_full_observation_can_be_rebuilt_from_the_tokens_alone(seen):
    for view in seen:
        tokens, full = view.observation("tokens"), view.observation()
        expand_tokens(tokens[None], view.rules.num_players, rebuilt := np.full((1, len(full)), np.nan, np.float32))
        assert np.array_equal(rebuilt[0], full)
        assert tokens.dtype == np.int8 and tokens in observation_space(view.rules, "tokens")


def test_the_parts_mean_what_the_manual_says(seen):
    for view in seen:
        rules, players, tokens = view.rules, view.rules.num_players, view.observation("tokens").astype(int)
        parts = {name: tokens[part] for name, part in observation_slices(rules, "tokens").items()}
        assert np.array_equal(parts["cards"].reshape(players, 12), np.roll(view.grids, -view.player, axis=0))
        assert np.array_equal(parts["totals"].reshape(-1, 3) @ [1, 256, 65536], np.roll(view.totals, -view.player))
        for name, seat in ("to_move", view.to_move), ("finisher", view.finisher):
            assert parts[name] == (-1 if seat is None else (seat - view.player) % players)
        for name, odds in ("face_down_pool", view.flip_odds), ("draw_pool", view.draw_odds):
            assert parts[name] / max(parts[name].sum(), 1) == pytest.approx(odds)
        nothing = UNKNOWN if view.phase is Phase.HOLDING_DRAWN else EMPTY
        numbers = {name: getattr(view, name) for name in ("pile_size", "turns", "round")}
        numbers |= {name: getattr(rules, name) for name in ("target_score", "max_rounds", "max_turns", "clear_rows")}
        numbers |= {"held": nothing if view.held is None else view.held, "phase": list(Phase).index(view.phase)}
        numbers |= {"discard": EMPTY if view.discard is None else view.discard}
        numbers |= {"penalty": ["beaten", "tied_or_beaten", "off"].index(rules.penalty)}
        assert {name: parts[name] @ 256 ** np.arange(len(parts[name])) for name in numbers} == numbers


@pytest.mark.parametrize("observation", ["tokens", "full"])
def test_workers_change_no_result(observation):
    """More than a block for each worker, and matches that outgrow their logs."""
    options = {"seed": 2, "observation": observation, "transitions": True}
    one, three = (Batch(Rules(3), 101, workers=workers, **options) for workers in (1, 3))
    bot, ended = Bot("random", 0), 0
    np.testing.assert_equal(vars(three.reset()), vars(one.reset()))
    three = copy.deepcopy(three)
    for _ in range(330):
        actions = bot.act_batch(one.views())
        step = three.step(actions)
        for ours, theirs in zip(*(flattened(each) for each in (step, one.step(actions))), strict=True):
            assert np.array_equal(ours, theirs)
        ended += step.done.sum()
    assert ended > 5 and three.views()[100].history == one.views()[100].history
    assert three.runner.log.moves.shape[1] > 256


def flattened(step):
    return [*(value for name, value in vars(step).items() if name != "transitions"), *step.transitions]


def test_more_workers_than_games_and_bad_numbers_of_them():
    batch = Batch(size=2, seed=0, workers=5, observation="tokens")
    batch.reset()
    assert batch.step([FLIP, FLIP + 1]).action_mask[:, FLIP : FLIP + 2].tolist() == [[0, 1], [1, 0]]
    with pytest.raises(ValueError, match="workers must be an integer from 1"):
        Batch(workers=0)


def test_what_was_legal_before_a_new_start_is_refused_after_it():
    choosing = Position([[1, 2, *[HIDDEN] * 10]] * 2, [0, 0], discard=3)
    batch = Batch(size=1, seed=0, observation="tokens", illegal="raise")
    batch.reset()
    opening = batch.state_dict()
    batch.reset(options={"position": choosing})
    batch.load_state_dict(opening)
    with pytest.raises(IllegalAction):
        batch.step([DRAW])

    ending = Batch(Rules(max_rounds=1), 1, seed=0, observation="tokens", position=choosing)
    step = ending.reset()
    while not step.done[0]:
        step = ending.step(Bot("greedy").act_batch(ending.views()))
    with pytest.raises(IllegalAction):
        ending.step([FLIP + 5])
