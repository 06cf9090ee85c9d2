"""`Batch` and `Runner` play the very matches that `Game` does."""

import copy
import pickle

import numpy as np
import pytest
from engine_helpers import GREEDY, greedy, played
from scipy.stats import chisquare

from skyjo_env import DRAW, FLIP, AgentError, Batch, Bot, Game, IllegalAction, Rules, checks
from skyjo_env.runner import FINISHED, Runner


def expected_rewards(game, reward):
    scores, players = np.array(game.rounds[-1].scores), game.rules.num_players
    if reward == "win":
        return [(seat in game.winners) / len(game.winners) - 1 / players if game.over else 0 for seat in range(players)]
    return -scores / 20 if reward == "score" else ((scores.sum() - scores) / (players - 1) - scores) / 20


@pytest.mark.parametrize(
    ("rules", "reward"),
    [(Rules(4), "margin"), (Rules(3, target_score=40, clear_rows=True), "win"), (Rules(2, max_rounds=1), "score")],
)
def test_a_batch_plays_the_seeds_matches(rules, reward):
    batch = Batch(rules, size=3, seed=9, reward=reward)
    games, matches = [Game(rules, 9, match=row) for row in range(3)], [0, 1, 2]
    step = batch.reset()
    while min(matches) < 3:
        for row, game in enumerate(games):
            assert step.player[row] == game.player
            assert np.array_equal(step.observation[row], game.view(game.player).observation())
            assert np.flatnonzero(step.action_mask[row]).tolist() == game.legal_actions()
        actions = GREEDY.act_batch(batch.views())
        step = batch.step(actions)
        for row, game in enumerate(games):
            ended = game.step(actions[row])
            assert (step.round_over[row], step.done[row], tuple(step.totals[row])) == (ended, game.over, game.totals)
            assert step.rewards[row] == pytest.approx(expected_rewards(game, reward) if ended else 0, abs=1e-6)
            if game.over:
                matches[row] += 3
                games[row] = Game(rules, 9, match=matches[row])


def test_a_steps_arrays_stay_put():
    batch = Batch(size=4, seed=0)
    first = batch.reset()
    kept = copy.deepcopy(first)
    for _ in range(200):
        batch.step(GREEDY.act_batch(batch.views()))
    assert all(np.array_equal(array, getattr(kept, name)) for name, array in vars(first).items())
    assert (first.observation.dtype, first.action_mask.dtype) == (np.float32, np.int8)


def test_reset_repeats_with_a_seed_and_moves_on_without():
    batch = Batch(size=8, seed=0)
    first = batch.reset().observation
    assert not np.array_equal(batch.reset().observation, first)
    assert np.array_equal(batch.reset(seed=0).observation, first)


def test_a_pickled_batch_continues_identically():
    batch = Batch(size=8)
    batch.reset()
    other = pickle.loads(pickle.dumps(batch))
    for _ in range(400):
        actions = GREEDY.act_batch(batch.views())
        assert np.array_equal(batch.step(actions).observation, other.step(actions).observation)
    assert batch.matches.max() >= 8


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ([FLIP, FLIP, DRAW], r"game 2: action 24 is illegal.*action mask.*forfeit"),
        ([FLIP, 26, FLIP], "game 1: an action must be an integer from 0 to 25, not 26"),
        ([FLIP, -1, FLIP], "game 1: .* not -1"),
        (np.array([FLIP, FLIP, 2**64 - 1], np.uint64), "game 2"),
        ([FLIP, FLIP], "each of 3 games"),
        ([FLIP, [FLIP], FLIP], "each of 3 games"),
        ([12.0] * 3, "must be integers"),
        ([True] * 3, "must be integers"),
    ],
)
def test_one_bad_action_moves_no_game(actions, message):
    batch = Batch(size=3, seed=0)
    batch.reset()
    before = batch.games.tobytes()
    with pytest.raises(IllegalAction, match=message):
        batch.step(actions)
    assert batch.games.tobytes() == before


def test_a_batch_checks_its_settings():
    for keywords in {"size": 0}, {"size": 10**9}, {"rules": None}, {"reward": "score"}, {"illegal": "skip"}:
        with pytest.raises(ValueError, match=next(iter(keywords))):
            Batch(**keywords)
    with pytest.raises(RuntimeError, match="reset"):
        Batch(size=1).step([FLIP])


def test_a_forfeit_in_a_batch_ends_that_match_alone():
    batch = Batch(size=2, seed=0, illegal="forfeit")
    batch.reset()
    step = batch.step([FLIP, DRAW])
    assert (step.done.tolist(), step.totals.tolist()) == ([False, True], [[0, 0], [380, 0]])
    assert step.rewards.tolist() == [[0, 0], [-19, 19]]


def started(agents, size=4, rules=Rules(3), deck=None, **options):  # noqa: B008
    runner, rows = Runner(rules, size, agents, **options), np.arange(size)
    runner.start(rows, checks.stream(0), rows, (rows[:, None] + np.arange(rules.num_players)) % len(agents), deck)
    return runner


class OneAtATime:
    def act(self, view):
        return GREEDY.act(view)


class Batched(OneAtATime):
    def act_batch(self, views):
        return GREEDY.act_batch(views)


def test_every_kind_of_agent_plays_the_same_match():
    runner = started(["greedy", OneAtATime(), Batched(), None], record=True)
    runner.run()
    while len(rows := np.flatnonzero(runner.matches.waiting != FINISHED)):
        actions = np.zeros(4, int)
        actions[rows] = GREEDY.act_batch(runner.views(rows))
        runner.step(actions)
    for row in range(4):
        game = played(Game(Rules(3), 0, match=row), greedy)
        totals = np.array(game.totals)
        assert runner.game(row).to_json() == game.to_json()
        assert runner.matches.rewards[row] == pytest.approx(((totals.sum() - totals) / 2 - totals) / 20, abs=1e-5)
    assert runner.log.lengths.max() > 256  # the log had to grow


def test_a_match_does_not_depend_on_its_neighbours():
    few, many = started(["random", "greedy"], size=2), started(["random", "greedy"], size=9)
    few.run(), many.run()
    assert few.matches.games.tobytes() == many.matches.games[:2].tobytes()


def test_no_seat_wins_more_often():
    runner = started([Bot("greedy")], size=12_000, rules=Rules(4), reward="win")
    runner.run()
    wins = runner.matches.rewards.astype(float).sum(axis=0) + 3000
    assert chisquare(wins).pvalue > 1e-3


def test_a_recorded_game_keeps_its_deck_and_its_forfeit():
    runner = started([None], size=1, deck=[7] * 10, illegal="forfeit", record=True)
    runner.step([FLIP]), runner.step([DRAW])
    game = runner.game(0)
    assert (game.cards[0][:10], game.actions, game.totals) == ((7,) * 10, [FLIP], (380, 0, 0))
    runner.start([0], checks.stream(0), [0], [[0, 0, 0]])
    assert runner.game(0).cards == Game(Rules(3), 0).cards


@pytest.mark.parametrize("base", [OneAtATime, Batched])
@pytest.mark.parametrize(("move", "message"), [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: 0, "moved illegally")])
def test_a_failing_agent_is_named_with_its_position(base, move, message):
    class Faulty(base):
        def act(self, view):
            return move() if view.turns == 7 else GREEDY.act(view)

        if base is Batched:

            def act_batch(self, views):
                return [self.act(view) for view in views]

    runner = started(["greedy", Faulty()], record=True)
    with pytest.raises(AgentError, match=f"'Faulty' .*{message}") as caught:
        runner.run()
    error = pickle.loads(pickle.dumps(caught.value))
    assert runner.game(error.row).view(error.view.player) == error.view


def test_a_runner_checks_its_arguments():
    runner = started(["greedy", None])
    for call, message in [
        (lambda: runner.start([0], 0, [0], [[0, 1, 2]]), "one of the 2 agents"),
        (lambda: runner.start([0], 0, [0, 1], [[0, 1, 1]]), "match number for each"),
        (lambda: runner.start([0], 0.5, [0], [[0, 1, 1]]), "stream"),
        (lambda: runner.set_agents(["greedy"]), "too few"),
        (lambda: runner.set_agents([OneAtATime, None]), "is not an agent"),
        (lambda: runner.game(0), "record=True"),
        (lambda: runner.step([0] * 4), "game 0: action 0 is illegal"),
    ]:
        before = pickle.dumps(runner.matches)
        with pytest.raises(ValueError, match=message):
            call()
        assert pickle.dumps(runner.matches) == before
