"""Agents as users write them, for the arena's tests. Worker processes load them by name."""

import os
import random
import threading
from pathlib import Path

from skyjo_env import DRAW, Bot


class Quick:
    """Draws and turns up a card whenever it can, so that its rounds are short."""

    def act(self, view):
        return max(action for action in view.legal_actions if action <= DRAW)


class Seeded:
    """Has its own generator, and cannot be pickled."""

    def __init__(self):
        self.lock = threading.Lock()

    def reset(self, seed):
        self.generator = random.Random(seed)
        if folder := os.environ.get("ARENA_TEST_PIDS"):
            (Path(folder) / str(os.getpid())).touch()

    def act(self, view):
        return self.generator.choice(view.legal_actions)


class NeverReset:
    def __init__(self):
        self.generator, self.threads = random.Random(0), set()

    def act(self, view):
        self.threads.add(threading.get_ident())
        return self.generator.choice(view.legal_actions)


class GlobalRandom:
    def act(self, view):
        return random.choice(view.legal_actions)


class Fragile(Quick):
    """Fails in a position that comes up now and then."""

    def reset(self, seed):
        pass

    def act(self, view):
        return self.fail() if view.held == view.discard == -2 else super().act(view)

    def fail(self):
        raise KeyError("two of them")


class Cheat(Fragile):
    def fail(self):
        return DRAW


class Chatty(Quick):
    def act(self, view):
        print("thinking")
        return super().act(view)


class Wrapped:
    """A bot that the arena cannot tell from a user's batched agent."""

    def __init__(self, name="greedy"):
        bot = Bot(name)
        self.act, self.act_batch = bot.act, bot.act_batch


class TwoPlayersOnly(Quick):
    def check_rules(self, rules):
        if rules.num_players != 2:
            raise ValueError("it knows only duels")
