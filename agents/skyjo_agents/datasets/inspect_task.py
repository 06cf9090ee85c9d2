"""Single Skyjo decisions as a language model benchmark: `inspect eval skyjo_agents/puzzles --model ...`."""

import asyncio
from typing import Any

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, mean, scorer, stderr
from inspect_ai.solver import solver

_FIRST_WAIT = 0.5  # seconds before the first retry

# Inspect imports this module whenever it starts, so the game is imported only inside the functions.


def puzzle_task(count: int = 500, rules: str = "standard", seed: int = 0, **options: Any) -> Any:
    """Build the Inspect task, which scores a model by the chance of winning that its moves give up on test puzzles.

    A puzzle is one decision as a text prompt. The four scripted bots' scores on the same puzzles are reported beside
    the model's.

    Args:
        count: The number of puzzles.
        rules: "standard" or "mini".
        seed: The seed of the puzzles.
        **options: Further keywords of `puzzles`: `judge`, and the fields of `Rules`.

    Returns:
        An `inspect_ai.Task`.
    """
    from skyjo_agents.datasets.puzzles import puzzle_losses, puzzles
    from skyjo_env import BOT_NAMES, prompts

    found = puzzles(count, rules=rules, seed=seed, split="test", **options)
    bots = {f"{name} bot": puzzle_losses(name, found).tolist() for name in BOT_NAMES}
    samples = [
        Sample(
            puzzle["prompt"],
            id=index + 1,
            metadata={"action_values": puzzle["action_values"], "bots": {name: bots[name][index] for name in bots}},
        )
        for index, puzzle in enumerate(found)
    ]
    about = {"judge": found[0]["judge"]}
    return Task(samples, solver=_solver(), scorer=_scorer(), version=prompts.VERSION, metadata=about)


def _until_the_model_replies() -> Any:
    """Return an Inspect solver that asks the model for a reply, and asks again while the server's answer is faulty.

    The wait doubles with each retry. After `RETRIES` retries, the solver raises `ConnectionError`.
    """
    from skyjo_agents.text_agent import CUT_OFF, ENDED, RETRIES

    async def solve(state: Any, generate: Any) -> Any:
        """Ask for a reply, and retry after a server error. Inspect would score an error that comes as HTTP 200."""
        question = list(state.messages)
        for seconds in 0, *(_FIRST_WAIT * 2**retry for retry in range(RETRIES)):
            await asyncio.sleep(seconds)
            state.messages = list(question)
            try:
                state = await generate(state)
            except (TypeError, IndexError) as error:  # how Inspect fails on a reply without choices
                fault = f"its reply is no chat completion ({error})"
                continue
            if state.output.stop_reason in (*ENDED, *CUT_OFF):
                return state
            fault = "its finish_reason says neither that the model ended nor that it was cut off"
        raise ConnectionError(f"the server failed {1 + RETRIES} times: {fault}. To go on, use inspect eval-retry")

    return solve


def _thrown_away() -> Any:
    """Return the Inspect scorer, which gives the win probability that a reply's move loses against the best move."""
    from skyjo_agents.datasets.puzzles import graded
    from skyjo_agents.text_agent import CUT_OFF

    async def score(state: Any, _target: Any) -> Any:
        cut = state.output.stop_reason in CUT_OFF
        lost, outcome = graded("" if cut else state.output.completion, state.metadata["action_values"])
        refused = {kind: float(outcome == kind) for kind in ("unreadable", "illegal")}
        shares = {"thrown away": lost, **refused, **state.metadata["bots"]}
        # In percent, since Inspect shows three decimals, and a good player throws away about 0.001.
        return Score(value={name: 100 * share for name, share in shares.items()}, answer=outcome)

    return score


_solver = solver(name="until_the_model_replies")(_until_the_model_replies)
_scorer = scorer(metrics={"*": [mean(), stderr()]}, name="thrown_away")(_thrown_away)
# Inspect prefixes a task's name with the package's only if the package is in site-packages. For an editable install,
# the task is also registered under the full name.
task(name="skyjo_agents/puzzles")(puzzle_task)
puzzles = task(name="puzzles")(puzzle_task)
