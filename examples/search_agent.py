"""A determinized Monte Carlo search: it tries each move in many sampled games, and lets a bot finish the round.

`Game.from_view` deals the cards that the player cannot see anew, so the search cannot cheat.
"""

import numpy as np

import skyjo_agents
from skyjo_agents.arena import Result
from skyjo_env import HIDDEN, Bot, Game, View


class Rollouts:
    """Plays as `greedy` until the round's end is near, where rollouts are short and greedy finishes blindly."""

    def __init__(self, samples: int = 24, face_down: int = 1) -> None:
        self.samples, self.face_down, self.bot = samples, face_down, Bot("greedy")
        self.reset(0)

    def reset(self, seed: int) -> None:
        self.generator = np.random.default_rng(seed)

    def act(self, view: View) -> int:
        if view.grids[view.player].count(HIDDEN) > self.face_down:
            return self.bot.act(view)
        # Every move is tried on the same deals, so that luck mostly cancels between them.
        worlds = [Game.from_view(view, seed) for seed in self.generator.integers(2**62, size=self.samples)]
        return max(view.legal_actions, key=lambda move: sum(self.margin(world.copy(), move) for world in worlds))

    def margin(self, game: Game, move: int) -> float:
        """Return the mover's lead in points in this round, if they play `move` and the bot plays all later moves."""
        player = game.player
        game.step(move)
        while not game.rounds:  # a game made from a view starts with no history
            game.step(self.bot.act(game.view(game.player)))
        scores = game.rounds[0].scores
        return (sum(scores) - scores[player]) / (len(scores) - 1) - scores[player]


def main(matches: int = 100) -> Result:
    result = skyjo_agents.evaluate(Rollouts(), "greedy", matches=matches, luck=False).results[0]
    low, high = result.win_rate_ci
    print(f"against greedy: wins {result.win_rate:.1%} ({low:.1%} to {high:.1%}) of {result.matches}")
    return result


if __name__ == "__main__":
    main()
