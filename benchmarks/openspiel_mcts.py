"""OpenSpiel's MCTS in our arena, against `greedy` and `expert`. It needs the `openspiel` extra."""

import time
from functools import partial

import numpy as np
from open_spiel.python.algorithms import mcts

from skyjo_agents import evaluate
from skyjo_env.openspiel import BotRolloutEvaluator, OpenSpielAgent, SkyjoGame

SEED = 2026
MATCHES = {"random": 50, "greedy": 200}  # by the bot that plays the rollouts
SIMULATIONS, ROLLOUTS, UCT_C = 100, 20, 0.5


def make_bot(rollout_bot: str, game: SkyjoGame, player: int, seed: int) -> mcts.MCTSBot:
    evaluator = BotRolloutEvaluator(rollout_bot, ROLLOUTS, seed)
    return mcts.MCTSBot(game, UCT_C, SIMULATIONS, evaluator, random_state=np.random.RandomState(seed))


def main() -> None:
    print(f"Seed {SEED}, two players, {SIMULATIONS} simulations a move, 95% intervals.\n")
    print(
        "| rollouts by | against | matches | wins | margin a round | CPU-seconds a match |\n|---|---|---|---|---|---|"
    )
    for rollout_bot, matches in MATCHES.items():
        agent = OpenSpielAgent(partial(make_bot, rollout_bot), name="mcts", reward="margin")
        for opponent in "greedy", "expert":
            started = time.process_time()
            (result,) = evaluate(agent, opponent, matches=matches, seed=SEED, luck=False, progress=False).results
            wins = "{:.1%} ({:.1%} to {:.1%})".format(result.win_rate, *result.win_rate_ci)
            margin = "{:+.1f} ({:+.1f} to {:+.1f})".format(result.margin, *result.margin_ci)
            seconds = (time.process_time() - started) / matches
            print(f"| `{rollout_bot}` | `{opponent}` | {matches} | {wins} | {margin} | {seconds:.1f} |", flush=True)


if __name__ == "__main__":
    main()
