"""Puzzles, which are single decisions as text with the value of every action, and the scoring of answers to them."""

import itertools
import json
import math
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import asdict
from typing import Any, Literal, TypeAlias, Unpack, get_args

import numpy as np

from skyjo_agents.entrants import Entrant, judge_of_errors
from skyjo_agents.loading import AgentLike
from skyjo_agents.rule_keywords import rules_from
from skyjo_agents.text_agent import NoMove, Outcome, text_of
from skyjo_env import BOT_NAMES, AgentError, Position, RuleKeywords, Rules, View, Views, checks, prompts
from skyjo_env.agent import ask, check_agent, reset_agent
from skyjo_env.engine.state import CHOOSING, ROWS, SLOTS, Array, tables_at
from skyjo_env.runner import Runner

Split = Literal["train", "test"]
Puzzle: TypeAlias = dict[str, Any]

MAX_COUNT = 10_000_000
LEAST_LEAD = 0.001  # the best move's chance of winning must exceed the second best's by this much
NO_MOVE_PENALTY = 0.1
_TEST_EVERY = 4  # one position in so many belongs to the test split
_MATCHES_AT_ONCE = 32
_POSITIONS_A_MATCH = 8  # few, since the positions of a match are alike
_PILE_WEIGHT = 0.25  # a choice of pile seldom ties, so unweighted it would be three puzzles in four
_BARREN_BATCHES = 40  # after this many batches in a row without a new puzzle, the search gives up


def puzzles(
    count: int,
    *,
    rules: Rules | str | None = None,
    seed: int = 0,
    split: Split = "train",
    judge: AgentLike | None = None,
    **rule_keywords: Unpack[RuleKeywords],
) -> list[Puzzle]:
    """Generate puzzles: single decisions as text prompts, each with the value of every action.

    The positions come from matches between the four bots. No position repeats, and each has one best move, which leads
    the second best by at least 0.001 in the chance of winning. With the same seed, a larger `count` extends the same
    list.

    Args:
        count: The number of puzzles.
        rules: A `Rules`, "standard" or "mini".
        seed: The seed of the matches that the positions come from.
        split: "train" or "test". The two splits share no position, whatever their seeds.
        judge: The value agent that gives the actions' values. The default is "perfect", whose values are exact, if the
            rules can be solved, and otherwise the champion.
        **rule_keywords: Fields of `Rules`, such as `num_players=3`, which override `rules`.

    Returns:
        A dict for each puzzle, with four keys.

        - "prompt": the text for the model, as `skyjo_env.prompts.prompt` gives it.
        - "action_values": a list with the chance of winning after each of the 26 actions, and NaN for an illegal one.
        - "judge": the name of the agent that gave those values.
        - "position": the rules and the `Position`, as JSON text.

    Raises:
        ValueError: If an argument is wrong, or the rules do not give as many as `count` puzzles.

    Example:
        >>> import skyjo_agents
        >>> puzzle = skyjo_agents.puzzles(1, split="test")[0]
        >>> sorted(puzzle)
        ['action_values', 'judge', 'position', 'prompt']
        >>> len(puzzle["action_values"])
        26
    """
    rules = rules_from(rules, rule_keywords, puzzles)
    count = checks.integer("count", count, 1, MAX_COUNT)
    seed = checks.integer("seed", seed, 0, checks.MAX_SEED)
    split = checks.choice("split", split, get_args(Split))
    valuer = judge_of_errors(judge or True, rules)
    assert valuer
    found = list[Puzzle]()
    seen = set[bytes]()
    barren = 0
    for candidates in _positions(rules, checks.stream(seed, f"{split} puzzles")):
        views = []
        before = len(found)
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
    """Yield endless batches of shuffled positions, from matches between scripted bots that are picked at random."""
    generator = np.random.default_rng(stream % 2**64)
    rows = np.arange(_MATCHES_AT_ONCE)
    runner = Runner(rules, len(rows), BOT_NAMES, record=True)
    for first in itertools.count(0, len(rows)):
        runner.start(rows, stream, first + rows, generator.choice(len(BOT_NAMES), (len(rows), rules.num_players)))
        runner.run()
        steps = runner.match_log().replay(with_steps=True).steps
        weights = np.where(steps["table"]["phase"] == CHOOSING, _PILE_WEIGHT, 1)
        chosen = generator.choice(len(steps), _POSITIONS_A_MATCH * len(rows), replace=False, p=weights / weights.sum())
        yield Views(rules, tables_at(steps, generator.permutation(chosen)))


def _canonical(view: View) -> bytes:
    """Return a key under which equivalent positions are equal, so that no puzzle is repeated.

    It covers the grids and the card in hand, or else the top discard. It ignores the order of the opponents, of a
    grid's columns, and of the cards in a column.
    """
    grids = [sorted(sorted(grid[top : top + ROWS]) for top in range(0, SLOTS, ROWS)) for grid in view.grids]
    own = grids.pop(view.player)
    return json.dumps([own, sorted(grids), view.discard if view.held is None else view.held]).encode()


def _puzzle(view: View, values: Array, judge: str) -> Puzzle:
    return {
        "prompt": prompts.prompt(view),
        # Always the same NaN object, since lists with different NaN objects compare as unequal.
        "action_values": [math.nan if math.isnan(value) else value for value in values.tolist()],
        "judge": judge,
        "position": json.dumps({"rules": view.rules.as_dict(), **asdict(Position.of(view))}),
    }


def puzzle_view(puzzle: Mapping[str, Any]) -> View:
    """Rebuild the position of a puzzle, for an agent that takes views instead of prompts.

    A puzzle is one decision as a text prompt, with the value of every action.

    Args:
        puzzle: One of the dicts that `puzzles` returns.

    Returns:
        The `View` of the player to move.
    """
    fields = json.loads(puzzle["position"])
    rules = Rules(**fields.pop("rules"))
    return Position(**fields).view(rules)


def graded(reply: str, action_values: Sequence[float | None], may_be_cut: bool = False) -> tuple[float, Outcome]:
    """Return the win probability that a language model's reply loses against the best move, and the reply's kind.

    The kind is "move", "illegal" or "unreadable". A reply without a legal move loses the best move's whole win
    probability, as a forfeit would. `action_values` holds each action's win probability, with NaN or None if it is
    illegal. With `may_be_cut`, a token limit may have cut the reply off, so it counts only if it ends with its answer.
    """
    values = np.array(action_values, float)  # a round trip through JSON may have turned NaN into None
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
    """Score a model's answers to the one-move prompts of `puzzles`, as a reward function for TRL's `GRPOTrainer`.

    The best move earns 0. Any other move earns minus the chance of winning that it gives up. A completion without a
    legal move loses the best move's whole chance and 0.1 more, so it earns less than the worst move. A completion that
    may have been cut off counts only if it ends with its answer.

    Args:
        prompts: Not used. TRL passes it.
        completions: The model's replies, each as text or as a list of chat messages.
        action_values: For each completion, the "action_values" of its puzzle. TRL passes this column of the data set.
        completion_ids: Each completion's tokens. Only the longest completions of the batch can have been cut off.
            Without this argument, every completion is taken to be possibly cut off.
        **_: TRL's other arguments, which are ignored.

    Returns:
        A reward for each completion, from -1.1 to 0.

    Example:
        >>> import skyjo_agents
        >>> values = [float("nan")] * 24 + [0.5, 0.75]  # only drawing and taking are legal
        >>> skyjo_agents.puzzle_reward(completions=["Answer: draw", "No idea"], action_values=[values, values])
        [-0.25, -0.85]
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
    """Ask an agent for its move in each puzzle, and return the chance of winning that each move gives up.

    A puzzle is one position with the win probability of every action.

    Args:
        agent: Anything that `load` takes. It is reset before each puzzle.
        puzzles: Puzzles as `puzzles` returns them.

    Returns:
        The best move's chance of winning less that of the agent's move, `[len(puzzles)]`, from 0 to 1. A `TextAgent`
        that gives no legal move loses the whole chance.

    Raises:
        ValueError: If the agent cannot be loaded, or cannot play the puzzles' rules.
        AgentError: If the agent raises an exception or moves illegally.
    """
    entrant = Entrant.of(agent)
    lost = []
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
