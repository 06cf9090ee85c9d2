"""One running match: checking whose move it is, asking the agents, and saving each step."""

import logging
import threading
from dataclasses import replace

from werkzeug.exceptions import BadGateway, Conflict, Forbidden

from skyjo_agents.web.frames import Json
from skyjo_agents.web.match_state import MatchState
from skyjo_agents.web.opponents import AgentChanged, AgentSeats, Opponents, waiting_for
from skyjo_agents.web.storage import Gone, Heading, MatchFile
from skyjo_env import AgentError


class Match:
    """A match that advances by one action for each request, so that the page sets the pace.

    A change takes effect only after it has been written to disk. The current state, `now`, is immutable and is replaced
    as a whole, so reading it needs no lock.
    """

    def __init__(self, file: MatchFile, now: MatchState, opponents: Opponents) -> None:
        self.now = now
        self._file = file
        self._opponents = opponents
        self._moving = threading.Lock()
        self._saving = threading.RLock()
        self._seats: dict[str, AgentSeats] = {}
        self._halted: str | None = None  # why its agents cannot go on
        for seat, seated in enumerate(now.status.seats):
            if seated is None:
                continue
            self._seats.setdefault(seated.agent, AgentSeats({})).seats[seat] = seated
            try:
                if not opponents[seated.agent].fits(seated):
                    raise AgentChanged(seated.agent)
            except ValueError as error:
                self._halted = str(error)

    @property
    def stale(self) -> bool:
        """Whether another process has changed or deleted the match's file."""
        with self._saving:
            return self._file.changed

    def state(self, hints: bool) -> Json:
        now = self.now
        return now.state(hints, None if now.ended else self._halted)

    def ended(self) -> MatchState:
        """Return the match's state if the match has ended, and otherwise raise HTTP 403 Forbidden.

        The state includes the face-down cards, which the user must not see while the match can still be played.
        """
        now = self.now
        if not now.ended:
            raise Forbidden("a record shows the face-down cards, so finish or end the match first")
        return now

    def stop(self) -> None:
        with self._saving:
            if not self.now.ended:
                self.keep(self.now.changed(stopped=True, step=self.now.status.step + 1))

    def pause(self, paused: bool) -> None:
        with self._saving:
            self.keep(self.now.changed(paused=paused))

    def advance(self, step: int, action: int | None, even_if_paused: bool = False) -> None:
        """Play the human player's action. With no action, let the agent to move play, or begin the next round.

        `step` is the number of the step that the page shows. A request with an outdated number is refused, so that a
        request sent twice counts once.
        """
        with waiting_for(self._moving):
            before = self.now
            if step != before.status.step or before.ended or self._halted:
                raise Conflict(self._halted or ("the match has ended" if before.ended else "the match has moved on"))
            if before.status.paused and not even_if_paused:
                raise Conflict("the match is paused")
            if (action is not None) != before.waits_for_person:
                raise ValueError("it is your move" if action is None else "it is not your move")
            if before.shows_scores:
                self._go_on(before.changed(scores_showing=False, step=step + 1))
            elif action is not None:
                self._go_on(before.after(action))
            else:
                self._let_agent_move(before)

    def _let_agent_move(self, before: MatchState) -> None:
        seat = before.game.player or 0
        seated = before.status.seats[seat]
        assert seated is not None
        seats = self._seats[seated.agent]
        try:
            self._go_on(before.after(self._opponents[seated.agent].move(seats, before.game)))
        except AgentChanged as error:
            self._halted = str(error)
        except AgentError:
            seats.in_step = False
            # The error describes the agent's view, drawn card and all, so only the terminal gets it.
            logging.getLogger(__name__).exception("%s failed to move", before.names[seat])
            raise BadGateway(f"{before.names[seat]} failed to move: the terminal has the details") from None
        except OSError:
            seats.in_step = False  # the agent remembers a move that was not saved
            raise

    def _go_on(self, after: MatchState) -> None:
        """Save the match's state after a move, unless the user ended the match while the agent was choosing it.

        If the user paused the match in that time, it stays paused.
        """
        with self._saving:
            if self.now.ended:
                self.free_agents()
            else:
                self.keep(replace(after, status=replace(after.status, paused=self.now.status.paused)))

    def keep(self, now: MatchState) -> None:
        """Write the state to disk, and then make it current. Refuse if another process has changed the file."""
        with self._saving:
            if self.stale:
                self.free_agents()
                raise Conflict("the match has moved on") if self._file.path.exists() else Gone
            self._file.write(Heading(now.status, now.summary()), now.game)
            self.now = now
            if now.ended:
                self.free_agents()

    def delete(self) -> None:
        with self._saving:
            self._file.path.unlink(missing_ok=True)
            self.free_agents()

    def free_agents(self) -> None:
        """Mark the agent instances that play in this match as free, so that other matches may reset and reuse them."""
        for seats in self._seats.values():
            seats.in_step = False
