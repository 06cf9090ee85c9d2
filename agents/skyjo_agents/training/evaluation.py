"""Evaluating while training, on deals of its own: those that choose a checkpoint are never `evaluate`'s."""

from statistics import fmean

from skyjo_agents import runs
from skyjo_agents.arena.entrants import Entrant
from skyjo_agents.arena.evaluation import play_matches
from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.training.settings import Settings

PURPOSE = "validate"


class Validation:
    """All evaluations of a run play the same deals. Each seed has its own, so that seeds stay independent."""

    def __init__(self, settings: Settings, opponents: list[Entrant], workers: int) -> None:
        self._settings, self._opponents, self._workers = settings, opponents, workers

    def due(self, before: int, after: int) -> range:
        """The steps to evaluate at, that an iteration has passed."""
        every = self._settings.eval_every
        return range((before // every + 1) * every, after + 1, every) if every else range(0)

    def figures(self, checkpoint: Checkpoint) -> dict[str, float]:
        agent, figures = Entrant.of(checkpoint), dict[str, float]()
        for opponent in self._opponents:
            rules, matches, seed = self._settings.rules, self._settings.eval_matches, self._settings.seed
            result, _ = play_matches(
                agent, opponent, rules, matches=matches, seed=seed, purpose=PURPOSE, workers=self._workers
            )
            named = {"win_rate": result.win_rate, "margin": result.margin, "round_score": result.round_score}
            named |= {"win_rate_low": result.win_rate_ci.low, "win_rate_high": result.win_rate_ci.high}
            named |= {"matches": result.matches}
            figures |= {runs.evaluation_figure(opponent.name, name): value for name, value in named.items()}
        return figures


def merit(figures: dict[str, float]) -> tuple[float, float]:
    """What the best checkpoint is chosen by: the mean win rate over the opponents, and then the mean margin."""
    return fmean(runs.evaluated(figures, "win_rate").values()), fmean(runs.evaluated(figures, "margin").values())
