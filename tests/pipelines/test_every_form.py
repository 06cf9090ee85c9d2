"""The options that all five forms of the environment share."""

import dataclasses

import gymnasium
import numpy as np
import pytest

import skyjo_env
from outside_agents import EXPERT, NoteTaker, Recurrent, plain_loop
from skyjo_agents.sb3 import SkyjoVecEnv
from skyjo_env import DRAW, HIDDEN, Batch, Game, Phase, Position, Rules, privileged_slices

RULES = Rules(3, clear_rows=True)
GRIDS = [[1, 2, 3, 4, 5, 6, 7, 8, 9, HIDDEN, HIDDEN, HIDDEN], [5, 5] + [HIDDEN] * 10, [0, 8, 1] + [HIDDEN] * 9]
POSITION = Position(GRIDS, [71, 85, 90], 4, held=5, phase=Phase.HOLDING_DRAWN, to_move=1, buried=[12], round=3, turns=9)


def sampler(generator):
    return dataclasses.replace(POSITION, totals=generator.integers(80, 100, 3).tolist(), to_move=generator.integers(3))


class AEC:
    """Each form plays one game here. `seen` is its observation, and `totals` what it says of the mover's points."""

    def __init__(self, **options):
        self.env = skyjo_env.env(**options)

    def reset(self, seed=None, **options):
        self.env.reset(seed, options)

    seen = property(lambda self: self.env.last()[0]["observation"])
    view = property(lambda self: self.env.game.view(self.env.possible_agents.index(self.env.agent_selection)))
    total = property(lambda self: self.env.last()[4]["total"])
    privileged = property(lambda self: self.env.unwrapped.privileged_state())

    def step(self, action):
        self.env.step(action)
        if over := self.env.game.over:
            self.reset()
        return over


class Batched:
    def __init__(self, **options):
        self.env = Batch(size=1, **options)

    def reset(self, seed=None, **options):
        self.last = self.env.reset(seed, options)

    seen = property(lambda self: self.last.observation[0])
    view = property(lambda self: self.env.views()[0])
    total = property(lambda self: self.env.observe().totals[0, self.last.player[0]])
    privileged = property(lambda self: self.env.privileged_state()[0])

    def step(self, action):
        self.last = self.env.step([action])
        assert self.last.player[0] == self.view.player
        assert np.flatnonzero(self.last.action_mask).tolist() == self.view.legal_actions
        return self.last.done[0]


class Single:
    def __init__(self, **options):
        self.wrapped = gymnasium.make("skyjo_env:Skyjo-v0", opponents="expert", **options)
        self.env = self.wrapped.unwrapped

    def reset(self, seed=None, **options):
        self.seen, self.info = self.wrapped.reset(seed=seed, options=options)

    view = property(lambda self: self.env.view())
    total = property(lambda self: self.info["total"])
    privileged = property(lambda self: self.env.privileged_state())

    def step(self, action):
        self.seen, _, over, _, self.info = self.wrapped.step(action)
        if over:
            self.reset()
        return over


class Vector:
    def __init__(self, **options):
        self.env = gymnasium.make_vec("skyjo_env:Skyjo-v0", 1, opponents="expert", autoreset_mode="SameStep", **options)

    def reset(self, seed=None, **options):
        [self.seen], self.info = self.env.reset(seed=seed, options=options)

    view = property(lambda self: self.env.view(0))
    total = property(lambda self: self.info["total"][0])
    privileged = property(lambda self: self.env.privileged_state()[0])

    def step(self, action):
        [self.seen], _, [over], _, self.info = self.env.step([action])
        return over


class SB3:
    def __init__(self, **options):
        self.env = SkyjoVecEnv(1, opponents="expert", **options)

    def reset(self, seed=None, **options):
        if seed is not None:
            self.env.seed(seed)
        self.env.set_options(options)
        [self.seen], self.info = self.env.reset(), self.env.reset_infos[0]

    view = property(lambda self: self.env.env_method("view")[0])
    total = property(lambda self: self.info["total"])
    privileged = property(lambda self: self.env.env_method("privileged_state")[0])

    def step(self, action):
        [self.seen], _, [over], [info] = self.env.step(np.array([action]))
        self.info = self.env.reset_infos[0] if over else info
        return over


every_form = pytest.mark.parametrize("form", [AEC, Batched, Single, Vector, SB3])


def to_next_match(game, kind="full"):
    over = False
    while not over:
        over = game.step(EXPERT.act(game.view))
        assert np.array_equal(game.seen, game.view.observation(kind))
        assert game.total == game.view.totals[game.view.player]


@every_form
@pytest.mark.parametrize("kind", ["no_counts", "tokens"])
def test_whole_rules_and_the_other_observations(form, kind):
    game = form(rules=Rules(3, max_rounds=1), observation=kind)
    game.reset(0)
    assert game.view.rules == Rules(3, max_rounds=1)
    to_next_match(game, kind)
    with pytest.raises(ValueError, match="'full', 'no_counts'"):
        form(observation="memory")
    with pytest.raises(ValueError, match="rules must be a Rules"):
        form(rules={"num_players": 3})


@pytest.mark.parametrize("form", [AEC, Single, Vector, SB3])
def test_a_field_changes_the_whole_rules_and_the_space_fits_the_observation(form):
    game = form(rules=RULES, num_players=4, observation="no_counts")
    game.reset(0)
    assert game.view.rules == Rules(4, clear_rows=True)
    space = game.env.observation_space("player_0")["observation"] if form is AEC else game.env.observation_space
    assert space.shape[-1:] == game.seen.shape == (80 + 42 * 4,)


@every_form
def test_only_the_privileged_state_tells_the_hidden_cards(form):
    games, parts = [form(rules=RULES, observation="no_counts") for _ in range(2)], privileged_slices(RULES)
    for seed, game in enumerate(games):
        game.reset(seed, position=POSITION)
        assert np.array_equal(game.privileged[: parts["face_down_cards"].start], game.view.observation())
    first, second = games
    np.testing.assert_equal((first.seen, vars(first).get("info")), (second.seen, vars(second).get("info")))
    for name in "face_down_cards", "next_draws":
        assert not np.array_equal(first.privileged[parts[name]], second.privileged[parts[name]])


@every_form
def test_the_option_starts_one_match_from_a_position(form):
    game, reference = form(rules=RULES), AEC(rules=RULES)
    for each in game, reference:
        each.reset(5, position=POSITION)
    assert game.view == POSITION.view(RULES) and game.view.history == () and game.total == 85
    assert np.array_equal(game.seen, game.view.observation())
    assert np.array_equal(game.privileged, reference.privileged)
    to_next_match(game)
    assert game.view.totals == (0, 0, 0)


@every_form
def test_a_sampler_gives_a_match_the_same_start_in_every_form_until_it_is_replaced(form):
    game, reference, starts = form(rules=RULES, position=sampler), AEC(rules=RULES, position=sampler), set()
    game.reset(5), reference.reset(5)
    for _ in range(4):
        assert game.view == reference.view and game.view.history == () and game.view.round == 3
        assert np.array_equal(game.privileged, reference.privileged)
        starts.add(game.view)
        to_next_match(game), reference.reset()
    assert len(starts) == 4
    for position, totals in (POSITION.view(RULES), (71, 85, 90)), (lambda _: None, (0, 0, 0)):
        game.env.set_position(position)
        to_next_match(game)
        assert game.view.totals == totals


@every_form
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"position": dataclasses.replace(POSITION, grids=GRIDS[:2])}, "a grid for each of 3 players"),
        ({"position": Position(GRIDS, [0, 0, 100], 4, phase=Phase.OVER, to_move=None)}, "nobody is to move"),
        ({"position": Game(RULES).view(1)}, "the player to move, 0, not of player 1"),
        ({"position": Game(Rules(3)).view(0)}, r"other rules.*Position\.of"),
        ({"position": [POSITION]}, "must be a Position"),
        ({"position": lambda _: "endgame"}, "not 'endgame'"),
        ({"position": POSITION, "deck": [1]}, "not from both"),
        ({"start": POSITION}, "is 'position', not 'start'"),
    ],
)
def test_a_bad_start_is_named(form, options, message):
    with pytest.raises(ValueError, match=message):
        form(rules=RULES).reset(0, **options)


@every_form
def test_a_deck_goes_before_the_usual_position(form):
    game = form(rules=RULES, position=POSITION)
    game.reset(0, deck=[1, 2, 3, 4] * 9 + [-2])
    assert (game.view.discard, game.view.round) == (-2, 0)


def test_each_game_of_many_starts_where_its_match_does():
    def some(generator):
        return sampler(generator) if generator.random() < 0.5 else None

    batch, reference = Batch(RULES, 8, seed=5, position=some), AEC(rules=RULES, position=some)
    vector = gymnasium.make_vec("skyjo_env:Skyjo-v0", 8, rules=RULES, position=some)
    step, _ = batch.reset(), vector.reset(seed=5)
    starts = dict(enumerate(batch.views()))
    assert batch.views().first.all() and {view.round for view in starts.values()} == {0, 3}
    assert all(vector.view(game) == view for game, view in starts.items() if view.round)
    while len(starts) < 24:
        step = batch.step(EXPERT.act_batch(batch.views()))
        assert np.array_equal(step.observation, batch.views().observation()) and batch.views().first[step.done].all()
        starts |= {batch.matches[game]: batch.views()[game] for game in np.flatnonzero(step.done)}
    for match in range(max(starts) + 1):
        reference.reset(None if match else 5)
        assert starts.get(match, reference.view) == reference.view


@pytest.mark.parametrize("opponent", [NoteTaker, Recurrent])
@pytest.mark.parametrize("seat", [None, 0])
def test_opponents_with_memory_and_the_games_record_are_right_after_a_position(opponent, seat):
    env = gymnasium.make("skyjo_env:Skyjo-v0", rules=RULES, opponents=opponent(), seat=seat).unwrapped
    reference = skyjo_env.env(rules=RULES)
    for seed, position in (1, POSITION), (None, None), (None, sampler):
        over, _ = False, env.reset(seed=seed, options={"position": position})
        reference.reset(seed, {"position": position})
        while not over:
            assert env.view().history == env.game.view(env.view().player).history
            over = env.step(EXPERT.act(env.view()))[2]
        assert env.game.to_json() == plain_loop(reference.game, [EXPERT] * 3).to_json()
        assert Game.from_json(env.game.to_json()).totals == env.view().totals


def test_a_fixed_seat_with_no_move_left_is_refused():
    finished = Position([[1, 2, 3] * 4, [5, 5] + [HIDDEN] * 10], [0, 0], 4, to_move=1, finisher=0)
    env = gymnasium.make("skyjo_env:Skyjo-v0", seat=0).unwrapped
    with pytest.raises(ValueError, match="seat 0 has no move left"):
        env.reset(options={"position": finished})
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(DRAW)
