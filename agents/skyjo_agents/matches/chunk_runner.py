"""The `Runner` for one batch of matches. It limits concurrent calls to users' agents, and saves their moves."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from skyjo_agents.matches.lines import actions_of, letters_of
from skyjo_agents.matches.transcripts import OUTCOMES, Transcript
from skyjo_agents.text_agent import Call, Listener, NoMove, listener
from skyjo_env.agent import AgentError, ask_batch
from skyjo_env.engine.moves import ACTION_MASK, FORFEIT
from skyjo_env.engine.state import OVER, Array
from skyjo_env.records.match_log import IllegalMove, MatchLog
from skyjo_env.runner import Runner

if TYPE_CHECKING:
    from skyjo_agents.matches.series import Series

# A batched agent's moves are saved once it has spent this many seconds per match. Saving every move would make a
# fast agent many times slower.
_WORTH_KEEPING = 0.001


class Threads:
    """The state that matches on different threads share: a stop signal, and the pool that calls users' agents."""

    def __init__(self, concurrency: int) -> None:
        self.stop = threading.Event()
        self.moves = 0
        self.callers = ThreadPoolExecutor(concurrency)  # first in, first out, unlike a semaphore, so no match starves
        self._one_at_a_time = threading.Lock()

    def call(self, function: Callable[[], Any], alone: bool) -> Any:
        """Run `function` on the thread pool, wait for it, and return its result.

        Calls with `alone` set run one at a time, though calls without it may overlap them. The first exception sets the
        event `stop`. After that, any call that starts or fails raises InterruptedError.
        """
        with self._one_at_a_time if alone else nullcontext():
            return self.callers.submit(self._unless_stopped, function).result()

    def _unless_stopped(self, function: Callable[[], Any]) -> Any:
        if self.stop.is_set():
            raise InterruptedError
        try:
            self.moves += 1
            return function()
        except BaseException:
            if self.stop.is_set():
                raise InterruptedError from None
            self.stop.set()
            raise


class ChunkRunner(Runner):
    """Plays the matches whose numbers are in the range `chunk`, with the agents, rules and deals of `series`.

    It counts text agents' calls to their models. If `series` names a folder for it, it also saves users' agents' moves
    as they are made, and resumes matches from those moves.
    """

    def __init__(self, series: "Series", chunk: range, threads: Threads | None) -> None:
        entrants = series.entrants
        indices = np.arange(chunk.start, chunk.stop)
        self._series = series
        self._threads = threads
        self._deals, self.seats = series.seating(indices)
        players = [entrant.player for entrant in entrants]
        self._taken = self.seats
        if series.paired:
            players += [entrant.twin for entrant in entrants]
            self._taken = self.seats + indices[:, None] % 2 * len(entrants)
        super().__init__(series.rules, len(chunk), players, agents_illegal=series.illegal, record=True)
        self._users = {index: entrant for index, entrant in enumerate([*entrants, *entrants]) if not entrant.is_ours}
        self._batched = {index for index, entrant in self._users.items() if entrant.batched}
        self._transcripts = [Transcript(series.transcripts, match) for match in chunk] if series.transcripts else []
        self.calls = np.zeros((*self.seats.shape, len(OUTCOMES)), np.int64)
        self._stop = threads.stop if threads else None
        self._kept_at = time.perf_counter()

    def play(self, rows: Array) -> None:
        """Play the matches at indices `rows` of this batch to their end.

        Raises InterruptedError if a match on another thread has failed.
        """
        self.start(rows, self._series.stream, self._deals[rows], self._taken[rows])
        keeping = rows.tolist() if self._transcripts else []
        for row in keeping:
            self._resume(row)
        try:
            self.run(stop=self._stop)
        finally:
            for row in keeping:
                self._keep(row, [])
        if self._stop and self._stop.is_set():
            raise InterruptedError

    def _resume(self, row: int) -> None:
        """Restore a match from its saved moves. An unfinished match restarts instead if an agent may keep state."""
        series = self._series
        transcript = self._transcripts[row]
        seats = self.seats[row : row + 1]
        calls = transcript.read()
        moves = len(transcript.letters)
        if not moves:
            return
        log = MatchLog.dealt(self.rules, series.stream, self._deals[[row]], seats, [actions_of(transcript.letters)])
        try:
            games = log.replay().games
        except IllegalMove as error:
            raise ValueError(f"{transcript.path} is damaged at move {error.move + 1}: delete it to play anew") from None
        if games["table"]["phase"][0] != OVER and any(series.entrants[agent].may_remember for agent in seats[0]):
            transcript.begin_anew()
            return
        while self.log.moves.shape[1] <= moves:
            self.log.make_room()
        self.matches.games[row] = games[0]
        self.calls[row] = calls[: self.rules.num_players]
        self.log.moves[row, :moves] = log.moves[0]
        self.log.lengths[row] = moves

    def _ask(self, index: int, rows: Array) -> Any:
        if index not in self._users:
            return super()._ask(index, rows)
        ask = partial(self._ask_batched if index in self._batched else self._ask_one, index, rows)
        return self._threads.call(ask, alone=index in self._batched) if self._threads else ask()

    def _ask_batched(self, index: int, rows: Array) -> Array:
        """Ask agent number `index`, by `act_batch`, for its moves in the matches at indices `rows` of this batch.

        If moves are being saved, they are written once enough time has passed since the last write.
        """
        views = self.log.views(self.rules, self.matches.games, rows)
        find_view = not self._transcripts
        actions = ask_batch(self.players[index], views, rows, forfeit=self._agents_forfeit, find_view=find_view)
        if self._transcripts and time.perf_counter() - self._kept_at >= _WORTH_KEEPING * len(rows):
            for row, action, legal in zip(rows.tolist(), actions.tolist(), views.action_mask(), strict=True):
                self._keep(row, [action if action == FORFEIT or legal[action] else FORFEIT])
            self._kept_at = time.perf_counter()
        return actions

    def _ask_one(self, index: int, rows: Array) -> Any:
        """Ask an agent without `act_batch` for its move in one match, whose row is the only item of `rows`.

        A text agent's calls to its model are counted, and it forfeits if it gives no legal move.
        """
        row = rows.item()
        calls = list[Call]()
        before = listener.set(Listener(calls, self._stop))
        try:
            actions = super()._ask(index, rows)
        except AgentError as error:
            if not isinstance(error.__cause__, NoMove):
                raise
            actions = [FORFEIT]
        finally:
            listener.reset(before)
        seat = int(self.matches.games[row]["table"]["to_move"]) if calls else 0
        for call in calls:
            self.calls[row, seat, OUTCOMES.index(call.outcome)] += 1
        if self._transcripts:
            self._keep(row, list(actions), seat, calls)
        return actions

    def _keep(self, row: int, chosen: list[int], seat: int = 0, calls: Sequence[Call] = ()) -> None:
        """Save the moves of the match at index `row` of this batch to the match's transcript file.

        `chosen` has the action that was just chosen but not yet played, if any, and is saved last. `calls` are the
        calls to a language model with which the agent in `seat` chose that action.
        """
        made = self.log.moves[row, : self.log.lengths[row]] & ACTION_MASK
        self._transcripts[row].keep(letters_of(np.append(made, chosen).astype(np.int8)), seat, calls)
