"""Puzzles: single decisions as text, with the value of every action; and what a reply or an agent throws away."""

import itertools
import json
import math
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import asdict
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from skyjo_agents.entrants import Entrant, judge_of_errors
from skyjo_agents.loading import AgentLike
from skyjo_agents.rule_keywords import rules_from
from skyjo_agents.text_agent import NoMove, Outcome, text_of
from skyjo_env import BOT_NAMES, AgentError, Position, Rules, View, Views, checks, prompts
from skyjo_env.agent import ask, check_agent, reset_agent
from skyjo_env.engine.state import CHOOSING, ROWS, SLOTS, Array, tables_at
from skyjo_env.runner import Runner

Split = Literal["train", "test"]
Puzzle: TypeAlias = dict[str, Any]

MAX_COUNT = 10_000_000
LEAST_LEAD = 0.001  # of the best move over the next, in the chance of winning
NO_MOVE_PENALTY = 0.1
_TEST_EVERY = 4  # one position in so many belongs to the test split
_MATCHES_AT_ONCE, _POSITIONS_A_MATCH = 32, 8  # few, since the positions of a match are alike
_PILE_WEIGHT = 0.25  # a choice of pile seldom ties, so unweighted it would be three puzzles in four
_BARREN_BATCHES = 40  # in a row with no new puzzle, after which there are taken to be no more


def puzzles(
    count: int,
    *,
    rules: Rules | str | None = None,
    seed: int = 0,
    split: Split = "train",
    judge: AgentLike | None = None,
    **rule_keywords: Any,
) -> list[Puzzle]:
    """Distinct decisions from the bots' matches, each with one best move. A larger count adds to the same list.

    Each is a dict of its "prompt", 26 "action_values" (the chance of winning, or NaN for an illegal action), the
    "judge" who gave those, and its "position" as JSON. The splits share no position, whatever their seeds.
    """
    rules, count = rules_from(rules, rule_keywords, puzzles), checks.integer("count", count, 1, MAX_COUNT)
    seed, split = checks.integer("seed", seed, 0, checks.MAX_SEED), checks.choice("split", split, get_args(Split))
    valuer = judge_of_errors(judge or True, rules)
    assert valuer
    found, seen, barren = list[Puzzle](), set[bytes](), 0
    for candidates in _positions(rules, checks.stream(seed, f"{split} puzzles")):
        views, before = [], len(found)
        for view in candidates:
            key = _canonical(view)
            if key not in seen and (zlib.crc32(key) % _TEST_EVERY == 0) == (split == "test"):
                seen.add(key)
                views.append(view)
        for view, values in zip(views, valuer.agent.action_values(Views.of(*views)) if views else (), strict=True):
            best, *others = sorted(values[view.legal_actions], reverse=True)
            if others and best - others[0] >= LEAST_LEAD:
                found.append(_puzzle(view, values, valuer.name))
        barren = 0 if len(found) > before else barren + 1
        if len(found) >= count or barren == _BARREN_BATCHES:
            break
    if len(found) < count:
        raise ValueError(f"only {len(found):,} {split} puzzles could be found under these rules, not {count:,}")
    return found[:count]


def _positions(rules: Rules, stream: int) -> Iterator[Views]:
    """Batch after batch, in random order, from tables at which each seat draws one of the bots."""
    generator, rows = np.random.default_rng(stream % 2**64), np.arange(_MATCHES_AT_ONCE)
    runner = Runner(rules, len(rows), BOT_NAMES, record=True)
    for first in itertools.count(0, len(rows)):
        runner.start(rows, stream, first + rows, generator.choice(len(BOT_NAMES), (len(rows), rules.num_players)))
        runner.run()
        steps = runner.match_log().replay(with_steps=True).steps
        weights = np.where(steps["table"]["phase"] == CHOOSING, _PILE_WEIGHT, 1)
        chosen = generator.choice(len(steps), _POSITIONS_A_MATCH * len(rows), replace=False, p=weights / weights.sum())
        yield Views(rules, tables_at(steps, generator.permutation(chosen)))


def _canonical(view: View) -> bytes:
    """The grids and the card in play, the same for any order of seats, columns, and cards in a column."""
    grids = [sorted(sorted(grid[top : top + ROWS]) for top in range(0, SLOTS, ROWS)) for grid in view.grids]
    own = grids.pop(view.player)
    return json.dumps([own, sorted(grids), view.discard if view.held is None else view.held]).encode()


def _puzzle(view: View, values: Array, judge: str) -> Puzzle:
    return {
        "prompt": prompts.prompt(view),
        # The one NaN object, so that equal puzzles compare as equal.
        "action_values": [math.nan if math.isnan(value) else value for value in values.tolist()],
        "judge": judge,
        "position": json.dumps({"rules": view.rules.as_dict(), **asdict(Position.of(view))}),
    }


def puzzle_view(puzzle: Mapping[str, Any]) -> View:
    fields = json.loads(puzzle["position"])
    rules = Rules(**fields.pop("rules"))
    return Position(**fields).view(rules)


def graded(reply: str, action_values: Sequence[float | None], may_be_cut: bool = False) -> tuple[float, Outcome]:
    """The chance of winning that a reply throws away. Without a legal move that is all of it, as by a forfeit."""
    values = np.array(action_values, float)  # JSON may have made None of NaN
    best = float(np.nanmax(values))
    try:
        value = float(values[prompts.read(reply, may_be_cut)])
    except ValueError:
        return best, "unreadable"
    return (best, "illegal") if math.isnan(value) else (best - value, "move")


def puzzle_reward(
    prompts: Any = None,
    completions: Iterable[Any] = (),
    *,
    action_values: Iterable[Any],
    completion_ids: Iterable[Sized] | None = None,
    **_: Any,
) -> list[float]:
    """Reward each completion, for TRL's trainers: 0 for the best move, less the chance of winning that it throws away.

    A completion without a legal move earns less than any move could. One that may have been cut off has a move only
    if it ends with its answer.

    Args:
        prompts: Not used.
        completions: Each is text, or a list of messages.
        action_values: Each completion's puzzle's column of that name.
        completion_ids: Each completion's tokens. They show that those shorter than the longest were not cut off.
    """
    replies = [each if isinstance(each, str) else text_of(each[-1].get("content")) for each in completions]
    lengths = [0] * len(replies) if completion_ids is None else [len(tokens) for tokens in completion_ids]
    longest = max(lengths, default=0)
    grades = [
        graded(reply, values, may_be_cut=length == longest)
        for reply, values, length in zip(replies, action_values, lengths, strict=True)
    ]
    return [-lost - NO_MOVE_PENALTY * (outcome != "move") for lost, outcome in grades]


def puzzle_losses(agent: AgentLike, puzzles: Iterable[Mapping[str, Any]]) -> Array:
    """For each puzzle, the chance of winning that any agent's move throws away."""
    entrant, lost = Entrant.of(agent), []
    for number, puzzle in enumerate(puzzles):
        view = puzzle_view(puzzle)
        check_agent(entrant.agent, view.rules, entrant.name)
        reset_agent(entrant.agent, number, entrant.name)
        try:
            reply = prompts.answer(view, ask(entrant.agent, view, number, entrant.name))
        except AgentError as error:
            if not isinstance(error.__cause__, NoMove):
                raise
            reply = ""
        lost.append(graded(reply, puzzle["action_values"])[0])
    return np.array(lost)
