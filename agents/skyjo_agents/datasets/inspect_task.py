"""The puzzles as a task for Inspect: `inspect eval skyjo_agents/puzzles --model ...`."""

from typing import Any

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, mean, scorer, stderr
from inspect_ai.solver import generate

# Inspect imports this module whenever it starts, so the game is imported only inside the functions.


def puzzle_task(count: int = 500, rules: str = "standard", seed: int = 0, **options: Any) -> Any:
    """Score a model on test puzzles by the chance of winning that it throws away, beside the bots on the same ones."""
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
    return Task(samples, solver=generate(), scorer=_scorer(), version=prompts.VERSION, metadata=about)


def _thrown_away() -> Any:
    from skyjo_agents.datasets.puzzles import graded

    async def score(state: Any, _target: Any) -> Any:
        cut = not state.output.choices or state.output.stop_reason in ("max_tokens", "model_length", "content_filter")
        lost, outcome = graded("" if cut else state.output.completion, state.metadata["action_values"])
        refused = {kind: float(outcome == kind) for kind in ("unreadable", "illegal")}
        shares = {"thrown away": lost, **refused, **state.metadata["bots"]}
        # In percent, since Inspect shows three decimals, and a good player throws away about 0.001.
        return Score(value={name: 100 * share for name, share in shares.items()}, answer=outcome)

    return score


_scorer = scorer(metrics={"*": [mean(), stderr()]}, name="thrown_away")(_thrown_away)
# Inspect puts the package's name in front only if that lies in site-packages, and not for an editable install.
task(name="skyjo_agents/puzzles")(puzzle_task)
puzzles = task(name="puzzles")(puzzle_task)
