"""`tournament`: several agents at mixed tables, rated."""

import os
from contextlib import nullcontext
from functools import partial
from typing import Any

from rich.console import Console

from skyjo_agents.arena.folder import TournamentFolder, default_folder, open_folder
from skyjo_agents.arena.lineup import Agents, line_up, mixed_tables
from skyjo_agents.arena.playing import AgentFailure, Series
from skyjo_agents.arena.standings import Book, Tournament
from skyjo_agents.arena.tally import tally
from skyjo_agents.arena.timing import time_a_move
from skyjo_agents.arena.workers import MAX_MATCHES, checked_workers, results
from skyjo_agents.support.files import user_path
from skyjo_agents.support.terminal import printable
from skyjo_agents.support.validation import rules_from
from skyjo_env import Rules, checks

MATCHES_PER_AGENT = 1000


def tournament(
    agents: Agents,
    *,
    matches: int | None = None,
    out: str | os.PathLike[str] | bool = False,
    latest: bool = False,
    seed: int = 0,
    workers: int | None = None,
    timed: bool = True,
    progress: bool = True,
    rules: Rules | None = None,
    **rule_keywords: Any,
) -> Tournament:
    """Rate the agents, and `greedy` with them, over `matches` matches in all: by default 1,000 for each agent.

    A run's folder stands for all its checkpoints, unless `latest`. `out` is a folder that keeps every match, or True
    for one under ./tournaments; the matches that it holds already are not played again. `timed` measures each
    agent's time a move. The other arguments are as for `evaluate`.
    """
    rules = rules_from(rules, rule_keywords, tournament)
    workers, lineup = checked_workers(workers), line_up(agents, rules, latest)
    size = len(lineup.entrants)
    matches = checks.integer("matches", MATCHES_PER_AGENT * size if matches is None else matches, size, MAX_MATCHES)
    seating = partial(mixed_tables, size, rules.num_players, checks.stream(seed, "seating"))
    series, book = Series(lineup.entrants, rules, seed, seating), Book(lineup)
    series.check_seats()
    folder = default_folder(series, lineup.fingerprints) if out is True else user_path(out) if out else None
    try:
        with open_folder(folder, series, lineup.fingerprints) if folder else nullcontext() as opened:
            for log, counted in opened.kept(matches) if opened else ():
                book.add(log.seats, counted)
            if folder and progress:
                note = f"Matches are kept in {printable(str(folder))}, which holds {book.matches:,} of {matches:,}."
                Console(stderr=True).out(note, highlight=False)
            if book.matches < matches:
                _play(series, matches, workers, progress, book, opened)
    except AgentFailure as failure:
        failure.finished = book.result(rules, series.seed, folder) if book.matches else None
        raise
    timings = [time_a_move(entrant, rules) for entrant in lineup.entrants] if timed else None
    return book.result(rules, series.seed, folder, timings)


def _play(
    series: Series, matches: int, workers: int, progress: bool, book: Book, folder: TournamentFolder | None
) -> None:
    start = 0 if folder and folder.must_play_again else book.matches
    with results(series, matches, workers, "tournament" if progress else None, start) as chunks:
        for scored in chunks:
            # A chunk that was only partly kept is played whole again, since an agent's randomness runs through it.
            skipped = book.matches - scored.first
            new = scored.log[skipped:]
            if len(new):
                counted = tally(new, len(series.entrants)) if skipped else scored.tally
                if folder:
                    folder.append(book.matches, new, counted.totals)
                book.add(new.seats, counted)
