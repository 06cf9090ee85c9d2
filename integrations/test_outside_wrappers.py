"""Our environments under other libraries' wrappers."""

import gymnasium
import numpy as np
import pytest
from moviepy import VideoFileClip
from torchrl.envs import PettingZooWrapper

import skyjo_env


def test_torchrl_plays_a_masked_aec_match_and_gets_every_reward():
    game = skyjo_env.env(num_players=3)
    env = PettingZooWrapper(game, use_mask=True, categorical_actions=True, seed=0)
    rollout = env.rollout(5000)
    totals = np.array(game.game.totals)
    assert game.game.over
    for seat, agent in enumerate(game.possible_agents):
        margin = np.delete(totals, seat).mean() - totals[seat]
        assert rollout["next", agent, "reward"].sum().item() == pytest.approx(margin / 20, abs=1e-4)


def test_gymnasiums_recorder_films_a_match(tmp_path):
    env = gymnasium.make("skyjo_env:Skyjo-v0", render_mode="rgb_array", max_rounds=1)
    env = gymnasium.wrappers.RecordVideo(env, str(tmp_path / "videos"))
    env.reset(seed=0)
    bot, terminated, steps = skyjo_env.Bot("greedy"), False, 0
    while not terminated:
        terminated, steps = env.step(bot.act(env.unwrapped.view()))[2], steps + 1
    last = env.unwrapped.render()
    env.close()
    with VideoFileClip(next(tmp_path.glob("videos/*.mp4"))) as video:
        frames = list(video.iter_frames())
    assert len(frames) == steps + 1
    assert np.abs(frames[-1].astype(int) - last).mean() < 4
