"""Write an agent of your own, and evaluate it against the bots. An agent is any object with `act(view)`.

To evaluate it from a shell, run this in the examples folder:
skyjo evaluate custom_agent:KeepLow --against random greedy
"""

import skyjo_agents
from skyjo_agents.arena import Evaluation
from skyjo_env import DRAW, FLIP, HIDDEN, TAKE, Phase, View

LOW = 4  # a card up to this value is worth keeping


class KeepLow:
    """An agent that keeps a card if it is low, or much lower than its highest card. It never tries to clear columns."""

    def act(self, view: View) -> int:
        if view.phase == Phase.OPENING:
            return view.legal_actions[0]
        if view.phase == Phase.CHOOSING:
            return DRAW if self.slot_for(view.discard, view) is None else TAKE
        slot = self.slot_for(view.held, view)
        return FLIP + view.grids[view.player].index(HIDDEN) if slot is None else slot

    def slot_for(self, card: int, view: View) -> int | None:
        """Return the slot in which to put `card`, or None if the card is not worth keeping."""
        grid = view.grids[view.player]
        worst = max((value for value in grid if value < HIDDEN), default=0)
        if worst > LOW + 1 and card <= worst - LOW:
            return grid.index(worst)
        return grid.index(HIDDEN) if card <= LOW else None


def main(matches: int = 1000) -> Evaluation:
    """Play `matches` matches against each of two bots, and print the win rates with their 95% intervals."""
    evaluation = skyjo_agents.evaluate(KeepLow(), ["random", "greedy"], matches=matches, luck=False)
    for result in evaluation.results:
        low, high = result.win_rate_ci
        print(f"against {result.opponent}: wins {result.win_rate:.1%} ({low:.1%} to {high:.1%}) of {result.matches}")
    return evaluation


if __name__ == "__main__":
    main()
