import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers.vector import DictInfoToList, RecordEpisodeStatistics

from skyjo_env import DRAW, Batch, IllegalAction, Rules
from skyjo_env.envs.vector import VectorEnv


def make(size, **options):
    return gymnasium.make_vec("skyjo_env:Skyjo-v0", num_envs=size, **options)


def lowest_legal(masks):
    """Finishes rounds quickly, and depends on nothing but the mask: draw, and turn up the first card."""
    return np.where(masks[..., 12:].any(-1), 12 + masks[..., 12:].argmax(-1), masks.argmax(-1))


def single_matches(count, **options):
    """The first matches of seed 5 in the single environment, each as its (observation, reward) at every step."""
    env, matches = gymnasium.make("skyjo_env:Skyjo-v0", **options), []
    for match in range(count):
        observation, info = env.reset(seed=None if match else 5)
        matches.append([(observation.tolist(), 0.0)])
        terminated = False
        while not terminated:
            observation, reward, terminated, _, info = env.step(lowest_legal(info["action_mask"]))
            matches[-1].append((observation.tolist(), reward))
    return matches


@pytest.mark.parametrize("mode", AutoresetMode)
def test_game_i_plays_the_single_environments_matches_i_and_i_plus_size(mode):
    options = {"num_players": 3, "opponents": ["random", "greedy"]}
    env = make(3, autoreset_mode=mode, **options)
    assert isinstance(env, VectorEnv) and env.metadata["autoreset_mode"] is mode
    observations, info = env.reset(seed=5)
    games = [[[(row.tolist(), 0.0)]] for row in observations]
    while min(map(len, games)) < 3:
        assert info["action_mask"].any(axis=1).all() and np.array_equal(info["action_mask"], env.action_masks())
        observations, rewards, ended, truncated, info = env.step(lowest_legal(info["action_mask"]))
        assert observations in env.observation_space and not truncated.any()
        for row, matches in enumerate(games):
            last = info["final_obs"][row] if ended[row] and mode is AutoresetMode.SAME_STEP else observations[row]
            matches[-1].append((last.tolist(), rewards[row]))
        if mode is AutoresetMode.DISABLED:
            observations, info = env.reset(options={"reset_mask": ended})
        for row in np.flatnonzero(ended):
            games[row].append([] if mode is AutoresetMode.NEXT_STEP else [(observations[row].tolist(), 0.0)])
    assert [matches[turn] for turn in range(2) for matches in games] == single_matches(6, **options)


class Lowest:
    def act(self, view):
        return lowest_legal(np.isin(np.arange(26), view.legal_actions))

    def act_batch(self, views):
        return lowest_legal(views.action_mask())


def test_game_i_sees_and_earns_what_its_seat_does_in_a_batch():
    env, batch = make(4, opponents=Lowest(), autoreset_mode="SameStep"), Batch(Rules(), 4, seed=9)
    step, steps = batch.reset(), []
    for _ in range(900):
        steps.append((step, step := batch.step(lowest_legal(step.action_mask))))

    observations, info = env.reset(seed=9)
    seen, seats, returns = [[] for _ in range(4)], [[seat] for seat in info["seat"]], np.zeros((4, 20))
    while min(map(len, seats)) < 3:
        for row in range(4):
            seen[row].append((len(seats[row]) - 1, observations[row].tolist()))
        observations, rewards, ended, _, info = env.step(lowest_legal(info["action_mask"]))
        returns[range(4), [len(taken) - 1 for taken in seats]] += rewards
        for row in np.flatnonzero(ended):
            seats[row].append(info["seat"][row])

    for row in range(4):
        match, expected, earned = 0, [], np.zeros(2)
        for before, after in steps:
            if match < 2:
                if before.player[row] == seats[row][match]:
                    expected.append((match, before.observation[row].tolist()))
                earned[match] += after.rewards[row, seats[row][match]]
                match += int(after.done[row])
        assert match == 2 and seen[row][: len(expected)] == expected
        assert returns[row, :2] == pytest.approx(earned)


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_infos_have_the_form_that_gymnasiums_own_vector_environment_gives(mode):
    options = {"max_rounds": 1, "mask_in_observation": True}
    native = DictInfoToList(make(1, autoreset_mode=mode, **options))
    sync = DictInfoToList(make(1, vectorization_mode="sync", vector_kwargs={"autoreset_mode": mode}, **options))
    assert native.observation_space == sync.observation_space
    ours, theirs = native.reset(seed=2), sync.reset(seed=2)
    for _ in range(60):
        np.testing.assert_equal(ours, theirs)
        actions = lowest_legal(ours[0]["action_mask"])
        ours, theirs = native.step(actions), sync.step(actions)


def test_episode_statistics_add_up_to_the_margin():
    env = RecordEpisodeStatistics(make(2, max_rounds=1))
    _, info = env.reset(seed=0)
    while "episode" not in info:
        *_, info = env.step(lowest_legal(info["action_mask"]))
    row = info["_episode"].argmax()
    totals, seat = env.unwrapped.view(row).totals, info["seat"][row]
    assert info["episode"]["r"][row] == pytest.approx((totals[1 - seat] - totals[seat]) / 20)


def test_arrays_stay_put_and_changing_them_changes_no_game():
    env, twin = make(4), make(4)
    kept, other = env.reset(seed=1), twin.reset(seed=1)
    actions = lowest_legal(kept[1]["action_mask"])
    expected = env.step(actions)
    np.testing.assert_equal(kept, other)
    for array in other[0], *other[1].values():
        array[...] = 1
    np.testing.assert_equal(twin.step(actions), expected)


def test_one_illegal_action_names_its_game_and_moves_none():
    env = make(3)
    env.reset(seed=0)
    before = [env.view(game) for game in range(3)]
    with pytest.raises(IllegalAction, match=r'game 2: action 24 is illegal.*action mask.*illegal="forfeit"'):
        env.step([12, 12, DRAW])
    for actions in [12, 12], [12.0] * 3, [12, 12, 99]:
        with pytest.raises(IllegalAction):
            env.step(actions)
    assert [env.view(game) for game in range(3)] == before


def test_a_finished_game_ignores_its_action_unless_autoreset_is_disabled():
    env, manual = make(2, illegal="forfeit"), make(2, illegal="forfeit", autoreset_mode="Disabled")
    for games in env, manual:
        games.reset(seed=0)
        assert games.step([DRAW, 12])[2].tolist() == [True, False]
    _, rewards, ended, *_ = env.step([0, 13])
    assert not rewards.any() and not ended.any()
    with pytest.raises(IllegalAction, match=r"game 0.*reset_mask"):
        manual.step([DRAW, 13])


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="num_envs must be an integer from 1"):
        make(0)
    with pytest.raises(ValueError, match="did you mean 'SameStep'"):
        make(2, autoreset_mode="same_step")
    env = make(2)
    for seed, message in ([1, 2.5], "seed must be an integer"), ([1], "one for each of the 2 games, not 1"):
        with pytest.raises(ValueError, match=message):
            env.reset(seed=seed)
    with pytest.raises(ValueError, match="max_episode_steps must be an integer from 1"):
        make(2, max_episode_steps=0)
    env.reset(seed=0)
    with pytest.raises(ValueError, match="2 booleans"):
        env.reset(options={"reset_mask": [0, 1]})
    with pytest.raises(ValueError, match="game must be an integer from 0 to 1"):
        env.view(2)


def test_render_gives_a_frame_for_each_game():
    env = make(2, render_mode="rgb_array")
    env.reset(seed=0)
    first, second = env.render()
    assert first.shape == second.shape and (first != second).any()


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(("limit", "end"), [(15, (False, True)), (22, (True, True)), (30, (True, False))])
def test_a_list_of_seeds_and_a_step_limit_act_as_in_gymnasiums_own_vector_environment(mode, limit, end):
    options = {"max_episode_steps": limit, "max_rounds": 1}
    native = DictInfoToList(make(3, autoreset_mode=mode, **options))
    sync = DictInfoToList(make(3, vectorization_mode="sync", vector_kwargs={"autoreset_mode": mode}, **options))
    if mode is AutoresetMode.DISABLED:
        native, sync = native.env, sync.env
    for seeds in [8, 3, 8], [None, 1, None]:
        ours, theirs, ends = native.reset(seed=seeds), sync.reset(seed=seeds), set()
        for _ in range(50):
            np.testing.assert_equal(ours, theirs)
            actions = lowest_legal(native.unwrapped.action_masks())
            ours, theirs = native.step(actions), sync.step(actions)
            ends |= set(zip(ours[2].tolist(), ours[3].tolist(), strict=True))
            if mode is AutoresetMode.DISABLED and (ended := ours[2] | ours[3]).any():
                np.testing.assert_equal(
                    *(e.reset(seed=seeds, options={"reset_mask": ended})[0] for e in (native, sync))
                )
        assert ends == {(False, False), end}


def test_a_truncated_game_ignores_its_action_unless_autoreset_is_disabled():
    env, manual = make(1, max_episode_steps=1), make(1, max_episode_steps=1, autoreset_mode="Disabled")
    for games in env, manual:
        games.reset(seed=0)
        assert games.step([12])[3].all()
    assert not env.step([DRAW])[3].any()
    with pytest.raises(IllegalAction, match="reset_mask"):
        manual.step([13])


def test_np_random_decides_unseeded_deals_and_np_random_seed_replays_them():
    def cards(env, **keywords):
        env.reset(**keywords)
        return env.privileged_state().tolist()

    env = make(3)
    for keywords in {}, {"seed": [4, 5, 6]}:
        assert cards(env, **keywords) == cards(make(3), seed=env.np_random_seed) != cards(make(3))
    for options in None, {"reset_mask": np.ones(3, bool)}:
        found = []
        for seed in 1, 1, 2:
            env.np_random = np.random.default_rng(seed)
            found.append(cards(env, options=options))
        assert found[0] == found[1] != found[2]
