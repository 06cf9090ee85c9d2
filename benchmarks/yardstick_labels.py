"""Makes the yardstick: matches of varied agents, a weighted sample of their decisions, and each move's value.

    python benchmarks/yardstick_labels.py 2 4 8    # about an hour in all on one core

The values are model-labelled, by champion-v1's networks. Close moves are worked out to the round's end where
that is affordable, and otherwise by long rollouts with control variates; the others keep the network's value.
"""

import cyclopts
import numpy as np
from rich.progress import track
from yardstick import FOLDER, FORMAT, STREAM, Matches

import skyjo_agents
from skyjo_agents.value.evaluators.queue import WIN, learners_of
from skyjo_agents.value.features.shared import is_late
from skyjo_agents.value.search.lookahead import Effort, search
from skyjo_env import Rules
from skyjo_env.runner import Runner

DECISIONS = {2: 4500, 4: 3500, 8: 2000}
A_MATCH = 10  # decisions that are kept, on average
TABLE_ODDS = {"judge": 0.6, "expert": 0.3, "guide": 0.05, "greedy": 0.05}
EFFORT = Effort(1.2e10, 8, 4, close_early=0.008, close_late=0.025, fewest_deals=12, dropped_at=3.0, first_deal=10**6)


def play(judge, rules, count, generator):
    agents = [judge if name == "judge" else name for name in TABLE_ODDS]
    runner, rows = Runner(rules, count, agents, record=True), np.arange(count)
    runner.start(
        rows, STREAM, rows, generator.choice(len(agents), (count, rules.num_players), p=[*TABLE_ODDS.values()])
    )
    runner.run()
    log = runner.match_log()
    return Matches(rules, log.actions[np.arange(log.moves.shape[1]) < log.lengths[:, None]], log.lengths)


def importance(values, late):
    """Highest where a good player may err: the match is open, the round is late, and the two best moves are close."""
    best = np.nanmax(values, axis=1)
    stake = np.sqrt(4 * best * (1 - best)) + 0.02
    behind = best[:, None] - values
    gap = np.where(behind > 1e-7, behind, 1).min(axis=1)
    return stake * np.where(late, 2.5, 1) * (0.05 + np.exp(-gap / (stake * np.where(late, 0.01, 0.003))))


def main(*sizes: int):
    for players in sizes:
        rules, generator, count = Rules(num_players=players), np.random.default_rng(players), DECISIONS[players]
        judge = skyjo_agents.load("champion-v1")
        matches = play(judge, rules, count // A_MATCH, generator)
        views, evaluator = matches.views(matches.judged), judge.evaluator(rules)
        late = np.array([is_late(table) for table in views.tables])
        odds = importance(judge.action_values(views), late)
        odds = np.minimum(odds * count / odds.sum(), 1)
        kept = np.flatnonzero(generator.random(len(odds)) < odds)
        found = [
            search(evaluator, views[row : row + 1].tables, learners_of(evaluator, 0, 1), EFFORT)
            for row in track(kept.tolist(), f"{players} players")
        ]
        arrays = {"actions": matches.actions, "lengths": matches.lengths, "steps": matches.judged[kept]}
        arrays |= {"weights": 1 / odds[kept], "late": late[kept]}
        arrays["values"] = np.vstack([each.choices["values"][..., WIN] for each in found]).astype(np.float32)
        arrays["errors"] = np.vstack([each.errors for each in found]).astype(np.float16)
        about = {"labels": "model-labelled", "judge": judge.network.digest, "effort": EFFORT._asdict()}
        FORMAT.write_arrays(FOLDER / f"{players}-players.safetensors", arrays, about)


if __name__ == "__main__":
    cyclopts.run(main)
