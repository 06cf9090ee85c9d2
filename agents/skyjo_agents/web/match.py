"""One match at the table: who may move, and what the browser may know."""

import logging
from collections import deque

import numpy as np
from werkzeug.exceptions import BadGateway, Conflict, Forbidden

from skyjo_agents.analysis.judge import Judge
from skyjo_agents.web.events import Event
from skyjo_agents.web.frames import Json, frame, round_end_frame, score_sheet
from skyjo_env import Agent, AgentError, Game, View, Views
from skyjo_env.agent import ask, ask_batch, is_batched

LOG_LINES = 40


def agent_move(agent: Agent, view: View) -> int:
    return int(ask_batch(agent, Views.of(view), np.zeros(1, int))[0]) if is_batched(agent) else ask(agent, view)


class Match:
    """Moves one action a step, so that the page sets the pace. A seat with no agent is the person's."""

    def __init__(self, game: Game, names: list[str], agents: list[Agent | None]) -> None:
        self.names = names
        self._game, self._agents = game, agents
        self._person = 0 if agents[0] is None else None
        self._step = 0
        self._stopped = False
        self._last: Event | None = None  # while this is a round's last move, the page shows that round's end
        self._log: deque[Json] = deque(maxlen=LOG_LINES)
        self._touched: list[int | None] = [None] * len(names)  # the slot that each seat last played

    @property
    def ended(self) -> bool:
        return self._stopped or self._game.over

    def stop(self) -> None:
        self._stopped = True
        self._step += 1

    def ended_game(self) -> Game:
        if not self.ended:
            raise Forbidden("a record shows the face-down cards, so finish or end the match first")
        return self._game

    def advance(self, step: int, action: int | None) -> None:
        """Make the person's move, or with no action let an agent move or the next round begin."""
        if step != self._step or self.ended:
            raise Conflict("the match has ended" if self.ended else "the match has moved on")
        if (action is not None) != self._waits_for_person():
            raise ValueError("it is your move" if action is None else "it is not your move")
        if self._last and self._last.ends_round:
            self._last, self._touched = None, [None] * len(self.names)
            self._log.append({"seat": None, "text": f"Round {len(self._game.rounds) + 1}"})
        else:
            self._move(self._agents_choice() if action is None else action)
        self._step += 1

    def _waits_for_person(self) -> bool:
        between_rounds = self._last is not None and self._last.ends_round
        return not (self.ended or between_rounds) and self._game.player == self._person

    def _agents_choice(self) -> int:
        seat = self._game.player or 0
        agent = self._agents[seat]
        assert agent is not None
        try:
            return agent_move(agent, self._game.view(seat))
        except AgentError:
            # The error describes the agent's view, drawn card and all, so only the terminal gets it.
            logging.getLogger(__name__).exception("%s failed to move", self.names[seat])
            raise BadGateway(f"{self.names[seat]} failed to move: the terminal has the details") from None

    def _move(self, action: int) -> None:
        event = self._last = Event.of(self._game, action)
        self._game.step(action)
        if event.slot is not None:
            self._touched[event.seat] = event.slot
            self._log.append({"seat": event.seat, "text": event.text})

    def _view(self) -> View:
        """The person's view. A spectator gets that of a seat which is not moving, and so knows only what is public."""
        return self._game.view(1 if self._person is None and self._game.player == 0 else 0)

    def summary(self) -> Json:
        return {"names": self.names, "totals": self._game.totals, "round": self._view().round + 1, "ended": self.ended}

    def state(self, judge: Judge | None) -> Json:
        """All that the page shows. With a judge, the chances of winning too."""
        game, view, last = self._game, self._view(), self._last
        legal = view.legal_actions if self._waits_for_person() else ()
        state: Json = {
            "step": self._step,
            "names": self.names,
            "person": self._person,
            "rules": vars(game.rules),
            "frame": round_end_frame(last, game.rounds[-1]) if last and last.ends_round else frame(view, last),
            "touched": self._touched,
            "log": list(self._log),
            "sheet": score_sheet(game),
            "winners": game.winners,
            "ended": self.ended,
            "legal": legal,
        }
        if judge:
            state["chances"] = judge.win_chances(view).tolist()
        if judge and legal:
            state["hints"] = [[int(move.action), float(move.win_probability)] for move in judge.move_values(view)]
        return state
