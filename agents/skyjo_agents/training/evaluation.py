"""Evaluating during training, and choosing the best checkpoint. The deals differ from those of `evaluate`."""

import dataclasses
from statistics import NormalDist, fmean
from typing import Any

from skyjo_agents import runs
from skyjo_agents.arena.evaluation import play_matches
from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.entrants import Entrant
from skyjo_agents.training.folder import Leader, RunFolder
from skyjo_agents.training.managed_run import ManagedRun
from skyjo_agents.training.settings import Settings, strings_in
from skyjo_agents.training.twin import Twin, played_by

PURPOSE = "validate"
FALSE_LEAD = 0.025  # the chance that noise alone puts an earlier checkpoint clearly ahead of the latest


def evaluation_opponents(run: ManagedRun, settings: Settings) -> list[Entrant]:
    """Load the evaluations' opponents. One that training also uses gets a new instance, since evaluating resets it."""
    opponents = []
    for name in settings.eval_opponents:
        entrant = run.entrant(name)
        if name in strings_in(settings.algo_args) and not entrant.is_ours:
            entrant = entrant.fresh()
        opponents.append(entrant)
    return opponents


class Validation:
    """Evaluates a run's checkpoints. They all get the same deals, which depend on the run's seed."""

    def __init__(self, folder: RunFolder, run: ManagedRun, twin: Twin | None, opponents: list[Entrant]) -> None:
        self._folder = folder
        self._run = run
        self._twin = twin
        self._settings = folder.settings
        self._opponents = opponents

    def due(self, before: int, after: int, finished: bool) -> tuple[int, ...]:
        """Return the steps at which to log an evaluation, after an iteration from step `before` to step `after`.

        They are multiples of `eval_every`, or the budget's last step, so that the logs of different seeds line up.
        """
        every = self._settings.eval_every
        end = min(after, self._settings.last_step or after)
        if not every:
            return ()
        passed = [end // every * every] if end // every > before // every else []
        return tuple(sorted({*passed, end} if finished else passed))

    def evaluate(self, checkpoint: Checkpoint, planned: bool = True) -> dict[str, float]:
        """Evaluate the latest checkpoint, update the run's best checkpoint, and return the metrics.

        The latest checkpoint is saved as the best, unless the leader is significantly better. The leader is the
        checkpoint with the highest win rate so far. `planned` is false for the extra evaluation when a run stops early.
        Such an evaluation does not update the leader, so that stopping and resuming does not change the run.
        """
        folder = self._folder
        leader = self._leader()
        figures = self._figures(checkpoint)
        latest = self._as_leader(checkpoint, figures)
        best = checkpoint
        if leader and is_clearly_better(leader, latest):
            best = Checkpoint.load(runs.checkpoint_path(folder.path, leader.steps))
        best.save(folder.path / runs.BEST)
        if planned:
            ahead = leader if leader and leader.win_rate > latest.win_rate else latest
            folder.leader = dataclasses.replace(ahead, evaluations=1 + (leader.evaluations if leader else 0))
        return figures

    def _leader(self) -> Leader | None:
        """Return the record of the checkpoint with the highest win rate in the evaluations so far, or None.

        If the evaluations' opponents or number of matches have changed, the saved best checkpoint is evaluated again.
        """
        folder = self._folder
        leader = self._folder.leader
        terms = self._settings
        same_terms = leader and (leader.opponents, leader.matches) == (terms.eval_opponents, terms.eval_matches)
        if leader and same_terms and runs.checkpoint_path(folder.path, leader.steps).exists():
            return leader
        if not (folder.path / runs.BEST).exists():
            return None
        best = self._run.with_code(Checkpoint.load(folder.path / runs.BEST))
        if best.steps > folder.saved.steps:  # a killed process left it
            return None
        best.save(runs.checkpoint_path(folder.path, best.steps))
        folder.leader = self._as_leader(best, self._figures(best))
        return folder.leader

    def _as_leader(self, checkpoint: Checkpoint, figures: dict[str, float]) -> Leader:
        rates = list(runs.evaluated(figures, "win_rate").values())
        matches = self._settings.eval_matches
        smoothed = [(rate * matches + 2) / (matches + 4) for rate in rates]  # or 0 and 1 would have no variance
        variance = fmean(rate * (1 - rate) / matches for rate in smoothed) / len(rates)
        return Leader(checkpoint.steps, fmean(rates), variance, 1, self._settings.eval_opponents, matches)

    def _figures(self, checkpoint: Checkpoint) -> dict[str, float]:
        agent = Entrant.of(played_by(self._twin, checkpoint))
        settings = self._settings
        figures: dict[str, float] = {}
        for opponent in self._opponents:
            options: dict[str, Any] = {"matches": settings.eval_matches, "seed": settings.seed, "purpose": PURPOSE}
            result, _ = play_matches(agent, opponent, settings.rules, workers=self._run.workers, **options)
            named = {"win_rate": result.win_rate, "margin": result.margin, "round_score": result.round_score}
            named |= {"win_rate_low": result.win_rate_ci.low, "win_rate_high": result.win_rate_ci.high}
            named |= {"matches": result.matches}
            figures |= {runs.evaluation_figure(opponent.name, name): value for name, value in named.items()}
        return figures


def is_clearly_better(leader: Leader, latest: Leader) -> bool:
    """Return whether the highest win rate so far (`leader`) is significantly above the latest checkpoint's.

    This is a one-sided z-test, with a Bonferroni correction for the number of evaluations.
    """
    deviations = NormalDist().inv_cdf(1 - FALSE_LEAD / leader.evaluations)
    return bool(leader.win_rate - latest.win_rate > deviations * (leader.variance + latest.variance) ** 0.5)
