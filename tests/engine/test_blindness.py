"""No player is told a face-down card, the pile's order or another player's drawn card, on any path to a move.

A match is played from a stacked deck. Its twin for a given move has another seed, and a deck in which every card that
had not shown by then lies elsewhere. Up to that move, the two must be alike in all that players are given and do.
"""

import pickle
import random

import gymnasium
import numpy as np
import pytest
from engine_helpers import ALL_CARDS, GREEDY, played

import skyjo_env
from skyjo_agents import evaluate, load
from skyjo_env import DRAW, Batch, Game, Move, Rules, Views, checks
from skyjo_env.engine.observation import KINDS
from skyjo_env.runner import Runner

DUEL, FULL_TABLE = Rules(max_rounds=1), Rules(num_players=8, max_rounds=1, clear_rows=True)


class Spy:
    """Plays as `greedy`, and notes all that it is given, under the number of the move."""

    thread_safe = True

    def __init__(self):
        self.notes = []

    def note(self, view, *given):
        seen = [view, view.history, *map(view.observation, KINDS)]
        self.notes.append((len(view.history), pickle.dumps([*seen, *given])))

    def act(self, view):
        self.note(view)
        return GREEDY.act(view)


class BatchedSpy(Spy):
    def act(self, view):
        return self.act_batch(Views.of(view))[0]

    def act_batch(self, views):
        self.note(views[0], views.tables.tobytes(), views.first, *map(views.observation, KINDS), views.action_mask())
        return GREEDY.act_batch(views)


# Each path seats the agent all round the table, and returns the history of the match.


def through_game(agent, rules, seed, deck):
    return played(Game(rules, seed, deck), lambda game: agent.act(game.view(game.player))).view(0).history


def through_runner(agent, rules, seed, deck):
    runner = Runner(rules, 1, [agent])
    runner.start([0], checks.stream(seed), [0], np.zeros((1, rules.num_players), int), deck)
    runner.run()
    return runner.view(0, 0).history


def through_vector_env(agent, rules, seed, deck, observation="full"):
    env = gymnasium.make_vec("Skyjo-v0", 1, opponents=agent, seat=0, observation=observation, **vars(rules))
    given = env.reset(seed=seed, options={"deck": deck})
    while (view := env.view(0)).to_move is not None:
        if isinstance(agent, Spy):
            agent.note(view, given)
        given = env.step([agent.act(view)])
    return view.history


def through_vector_env_of_tokens(*arguments):
    return through_vector_env(*arguments, observation="tokens")


def through_batch_of_tokens(agent, rules, seed, deck):
    batch = Batch(rules, 1, seed, observation="tokens", transitions=True)
    step = batch.reset(options={"deck": deck})
    while not step.done[0]:
        agent.note(view := batch.views()[0], step)
        step = batch.step([action := agent.act(view)])
    return [*view.history, Move(view.player, action, None, None, 0)]


def through_arena(agent, rules, seed, deck):
    runners, start = [], Runner.start

    def start_from_the_deck(runner, rows, stream, matches, seats):
        runners.append(runner)
        start(runner, rows, stream, matches, seats, deck)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Runner, "start", start_from_the_deck)
        evaluate(agent, agent, matches=1, seed=seed, rules=rules, workers=1, luck=False, progress=False)
    return runners[-1].view(0, 0).history


def twin_of(seed, deck, history, players):
    """A seed and a deck under which these moves show the same cards, and that have nothing else in common."""
    draws = sum(move.action == DRAW for move in history)
    shown = {12 * move.player + move.action % 12 for move in history if move.action < DRAW}
    shown |= set(range(12 * players, 12 * players + 1 + draws))
    unshown = [card for place, card in enumerate(deck) if place not in shown]
    random.Random(len(history)).shuffle(unshown)
    openings = [sum(move.card for move in history[2 * seat : 2 * seat + 2]) for seat in range(players)]
    # What the seed has decided in the open must stay: the lot of a tied opening, and draws from a reshuffled pile.
    tied = len(history) >= 2 * players and openings.count(max(openings)) > 1
    twin_seed = seed if tied or max(shown) >= len(deck) else seed + 1 + len(history)
    return twin_seed, [card if place in shown else unshown.pop() for place, card in enumerate(deck)]


def assert_blind(path, agent, rules, twins):
    def play(seed, deck):
        notes = agent.notes = []
        return path(agent, rules, seed, deck), notes

    seed, deck = 5, random.Random(5).sample(ALL_CARDS, len(ALL_CARDS))
    history, notes = play(seed, deck)
    assert bool(notes) == isinstance(agent, Spy)
    assert rules.num_players == 2 or sum(move.action == DRAW for move in history) > 150 - 97, "nobody reshuffled"
    parted = 0
    for last in np.linspace(1, len(history) - 1, twins).astype(int).tolist():
        twin_history, twin_notes = play(*twin_of(seed, deck, history[:last], rules.num_players))
        assert twin_history[:last] == history[:last] and twin_history[last].action == history[last].action
        assert [note for note in twin_notes if note[0] <= last] == [note for note in notes if note[0] <= last]
        parted += twin_history != history
    assert parted >= twins // 2


PATHS = pytest.mark.parametrize("path", [through_game, through_runner, through_vector_env, through_arena])


@PATHS
@pytest.mark.parametrize("spy", [Spy, BatchedSpy])
def test_an_agent_is_given_nothing_that_a_secret_changes(path, spy):
    assert_blind(path, spy(), DUEL, twins=3)


@pytest.mark.parametrize("path", [through_vector_env_of_tokens, through_batch_of_tokens])
def test_nor_do_an_environments_tokens_change(path):
    assert_blind(path, Spy(), DUEL, twins=3)


@PATHS
def test_nor_after_a_reshuffle(path):
    class Drawing(BatchedSpy):
        def act_batch(self, views):
            return np.where(views.action_mask()[:, DRAW], DRAW, super().act_batch(views))

    assert_blind(path, Drawing(), FULL_TABLE, twins=2)


@PATHS
@pytest.mark.parametrize("name", ["greedy", "guide", "expert", "champion"])
def test_no_secret_changes_a_move(path, name):
    """A bot that peeked at the next draw would show it only in a twin's last move, so bots get many twins."""
    compiled = path is not through_game and name != "champion"
    assert_blind(path, load(name), DUEL, twins=16 if compiled else 4)


@pytest.mark.parametrize("name", ["greedy", "guide", "expert", "champion"])
def test_nor_at_a_full_table(name):
    assert_blind(through_runner, load(name), FULL_TABLE, twins=3 if name == "champion" else 40)


def test_nor_a_move_that_is_searched():
    assert_blind(through_runner, load("champion-search"), DUEL, twins=3)


@pytest.mark.parametrize("kind", KINDS)
def test_only_the_drawer_is_told_the_drawn_card(kind):
    def told_after_drawing(card):
        env = skyjo_env.env(num_players=3, render_mode="ansi", observation=kind)
        runner = Runner(Rules(num_players=3), 1, [None])
        deck = [12, 12, *[0] * 10, *range(1, 13), *range(1, 13), 5, card]
        env.reset(seed=card, options={"deck": deck})
        runner.start([0], checks.stream(card), [0], np.zeros((1, 3), int), deck)
        for action in [12, 13] * 3 + [DRAW]:
            env.step(action)
            runner.step([action])
        views = [[env.game.view(seat), runner.view(0, seat)] for seat in range(3)]
        return [
            pickle.dumps([both, [view.history for view in both], env.observe(name), env.infos[name], env.render()])
            for both, name in zip(views, env.agents, strict=True)
        ]

    alike = [one == other for one, other in zip(told_after_drawing(3), told_after_drawing(9), strict=True)]
    assert alike == [False, True, True]
