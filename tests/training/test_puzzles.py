import dataclasses
import functools
import json

import numpy as np
import pytest

from skyjo_agents import TextAgent, load, puzzle_losses, puzzle_reward, puzzles
from skyjo_agents.datasets.puzzles import _canonical, puzzle_view
from skyjo_env import Phase, Position, Rules, Views, prompts

SOLVED = dataclasses.replace(Rules.mini(), copies={-1: 5, 4: 5, 9: 5}, max_turns=5)
TINY = {"rules": dataclasses.replace(Rules.mini(), copies={0: 5, 9: 5}, max_turns=2), "judge": "champion"}


@functools.cache
def some(rules=None):
    return puzzles(60, rules=rules)


@pytest.mark.parametrize(
    ("rules", "judge"), [(Rules(), "champion"), (Rules(num_players=3), "champion"), (SOLVED, "perfect")]
)
def test_a_puzzle_has_its_prompt_and_the_default_judges_values_with_one_best_move(rules, judge):
    found = some(rules)
    views, values = list(map(puzzle_view, found)), np.array([puzzle["action_values"] for puzzle in found])
    assert [puzzle["prompt"] for puzzle in found] == list(map(prompts.prompt, views))
    assert values == pytest.approx(load(judge).action_values(Views.of(*views)), nan_ok=True, abs=1e-5)
    assert (np.diff(np.sort(np.nan_to_num(values, nan=-1))[:, -2:]) >= 0.001).all()
    assert {view.phase for view in views} >= {Phase.CHOOSING, Phase.HOLDING_DRAWN, Phase.HOLDING_TAKEN}
    assert {puzzle["judge"].split()[0] for puzzle in json.loads(json.dumps(found))} == {judge}


def test_a_seed_gives_one_list_of_which_a_count_takes_the_start():
    assert puzzles(7) == some()[:7] != puzzles(7, seed=1)


def test_none_repeats_and_the_splits_share_no_position_even_where_positions_are_few():
    def key(puzzle):
        view = puzzle_view(puzzle)
        card = view.discard if view.held is None else view.held
        grids = view.grids[view.player], view.grids[1 - view.player]
        return str([sorted(sorted(grid[top : top + 3]) for top in (0, 3)) for grid in grids]), card

    found = puzzles(60, seed=1, **TINY) + puzzles(20, seed=2, split="test", **TINY)
    assert len(set(map(key, found))) == 80


def test_a_reordered_position_counts_as_the_same():
    for view in map(puzzle_view, some(Rules(num_players=3))):
        grids = [grid[::-1] for grid in view.grids]
        grids[view.player - 1], grids[view.player - 2] = grids[view.player - 2], grids[view.player - 1]
        if view.finisher is None and view.phase is not Phase.OPENING:
            assert _canonical(dataclasses.replace(Position.of(view), grids=grids).view(view.rules)) == _canonical(view)


def test_more_than_there_are_is_refused():
    with pytest.raises(ValueError, match=r"only \d+ test puzzles could be found"):
        puzzles(1000, copies={3: 5}, split="test", **TINY)


def test_the_reward_is_what_a_move_throws_away_and_less_without_one():
    values = [None] * 24 + [1.0, 0.0]
    replies = ["Answer: draw", "Answer: take the discard", "Answer: turn up column 1, row 1", "draw?"]
    as_messages = [[{"role": "assistant", "content": reply}] for reply in replies]
    for completions in replies, as_messages:
        rewards = puzzle_reward(prompts=[""] * 4, completions=completions, action_values=[values] * 4, judge=None)
        assert rewards == [0, -1, -1.1, -1.1]


def test_a_completion_that_may_be_cut_off_has_a_move_only_if_it_ends_with_its_answer():
    def rewards(replies, lengths=None):
        tokens = {} if lengths is None else {"completion_ids": [[0] * length for length in lengths]}
        return puzzle_reward(completions=replies, action_values=[[None] * 24 + [1.0, 0.0]] * len(replies), **tokens)

    taking_back, remarking, plain = (
        "Answer: draw\nWait, that is wrong, since",
        "Answer: draw\nIt pays.",
        "**Answer: draw**\n",
    )
    assert rewards([taking_back, remarking, plain], [512, 7, 4]) == [-1.1, 0, 0]
    assert rewards([taking_back, "Answer: draw<think>Or", plain]) == [-1.1, -1.1, 0]
    assert rewards([[{"role": "assistant", "content": [{"type": "text", "text": plain}]}]]) == [0]


def test_agents_are_scored_as_replies_are():
    found = some()
    best, expert, worst, mute = (
        puzzle_losses(agent, found) for agent in ("champion", "expert", "random", TextAgent(lambda _: ""))
    )
    assert best.mean() < expert.mean() < worst.mean() < mute.mean()
    replies = [prompts.answer(view, load("expert").act(view)) for view in map(puzzle_view, found)]
    assert puzzle_reward(None, replies, action_values=[each["action_values"] for each in found]) == (-expert).tolist()
