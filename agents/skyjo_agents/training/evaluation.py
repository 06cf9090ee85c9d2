"""Evaluating while training, on deals of its own: those that choose a checkpoint are never `evaluate`'s."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import fmean

from skyjo_agents import runs
from skyjo_agents.arena.entrants import Entrant
from skyjo_agents.arena.evaluation import Book
from skyjo_agents.arena.playing import Series, play_chunk, score
from skyjo_agents.arena.tables import rotated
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
            rules = self._settings.rules
            book = Book(
                opponent.name,
                Series(
                    [agent, opponent], rules, self._settings.seed, partial(rotated, rules.num_players), purpose=PURPOSE
                ),
            )
            self._play(book)
            result = book.result()
            named = {"win_rate": result.win_rate, "margin": result.margin, "round_score": result.round_score}
            named |= {"win_rate_low": result.win_rate_ci.low, "win_rate_high": result.win_rate_ci.high}
            named |= {"matches": result.matches}
            figures |= {runs.evaluation_figure(opponent.name, name): value for name, value in named.items()}
        return figures

    def _play(self, book: Book) -> None:
        series, matches = book.series, self._settings.eval_matches
        if all(entrant.is_ours and entrant.fits_threads for entrant in series.entrants):
            size = -(-matches // self._workers)
            chunks = [range(start, min(start + size, matches)) for start in range(0, matches, size)]
            with ThreadPoolExecutor(self._workers) as threads:
                all_played = list(threads.map(partial(play_chunk, series, abandoned=threading.Event()), chunks))
        else:
            all_played = [play_chunk(series, range(matches))]
        for played in all_played:
            if played.failure:
                raise played.failure
            book.add(score(series, played))


def merit(figures: dict[str, float]) -> tuple[float, float]:
    """What the best checkpoint is chosen by: the mean win rate over the opponents, and then the mean margin."""
    return fmean(runs.evaluated(figures, "win_rate").values()), fmean(runs.evaluated(figures, "margin").values())
