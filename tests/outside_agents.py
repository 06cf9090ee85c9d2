"""Agents with memory, as researchers write them. Each plays `expert`'s moves, but only if its memory is its own."""

import sqlite3

from skyjo_env import TAKE, Bot, Game, Phase, Views

EXPERT = Bot("expert")


def worst(view):
    return view.legal_actions[0]


class Planner:
    """Takes the discard, and remembers the slot that it meant it for."""

    def act(self, view):
        if view.phase is Phase.HOLDING_TAKEN:
            return self.slot
        action = EXPERT.act(view)
        if action == TAKE:
            self.slot = EXPERT.act(view.after(TAKE))
        return action


class NoteTaker:
    """Counts its own moves in a match, and plays badly if that is not what the history says."""

    def __init__(self):
        self.notes = []

    def act(self, view):
        own = [move.action for move in view.history if move.player == view.player]
        if not own:
            self.notes = []
        self.notes.append(EXPERT.act(view) if self.notes == own else worst(view))
        return self.notes[-1]


class Connected(NoteTaker):
    """Cannot be copied."""

    def __init__(self):
        super().__init__()
        self.database = sqlite3.connect(":memory:", check_same_thread=False)


class ClassWide(NoteTaker):
    """Keeps its notes where no copy gets its own."""

    def __init__(self):
        pass

    notes = property(lambda self: SEATS.get(self.seat, []), lambda self, notes: SEATS.update({self.seat: notes}))

    def act(self, view):
        self.seat = view.player
        return super().act(view)


SEATS = {}


class Forwarding:
    """Overrides `act`, and gets all else from the agent inside."""

    def __init__(self, inner, act):
        self.inner, self.chosen = inner, act

    def __getattr__(self, name):
        return getattr(self.inner, name)

    def act(self, view):
        return self.chosen(view)


class Recurrent:
    """A batched `NoteTaker`."""

    def __init__(self):
        self.states = {}

    def act(self, view):
        return self.act_batch(Views.of(view))[0]

    def act_batch(self, views):
        actions = []
        for view, key, first in zip(views, views.key.tolist(), views.first, strict=True):
            notes = self.states[key] = [] if first else self.states[key]
            own = [move.action for move in view.history if move.player == view.player]
            notes.append(EXPERT.act(view) if notes == own else worst(view))
            actions.append(notes[-1])
        return actions


def plain_loop(game: Game, agents):
    while not game.over:
        game.step(agents[game.player].act(game.view(game.player)))
    return game
