"""A typed keyword means the same in any letter case."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import pytest

import skyjo_env
from skyjo_agents.analysis import parse_position
from skyjo_agents.cli import build_app
from skyjo_agents.support.validation import validated
from skyjo_env import HIDDEN, Batch, Bot, Game, Position, Rules, Views
from skyjo_env.envs.single import SingleEnv
from skyjo_env.envs.vector import VectorEnv


@pytest.mark.parametrize("typed", [str.upper, str.title])
def test_in_the_game(typed):
    view, grids = Game(seed=0).view(0), [[1, 2, *[HIDDEN] * 10]] * 2
    assert Rules(penalty=typed("tied_or_beaten")) == Rules(penalty="tied_or_beaten")
    assert Bot(typed("greedy")).name == "greedy"
    assert Position(grids, [0, 0], 3, 4, typed("holding_drawn")).view(Rules()).held == 4
    assert np.array_equal(Views.of(view).observation(typed("no_counts"))[0], view.observation("no_counts"))
    assert np.array_equal(view.observation(typed("no_counts")), view.observation("no_counts"))
    assert "draw_pool" not in skyjo_env.observation_slices(Rules(), typed("no_counts"))


def test_in_the_environments():
    options = {"reward": "WIN", "illegal": "Forfeit", "observation": "NO_COUNTS"}
    single = SingleEnv(opponents="Guide", render_mode="ANSI", **options)
    assert single.reset(seed=0)[0] in single.observation_space and single.render_mode == "ansi"
    assert single.step(0)[1:3] == (-0.5, True)
    (batch := Batch(size=1, **options)).reset()
    assert (step := batch.step([0])).rewards.tolist() == [[-0.5, 0.5]] and step.observation.shape == (1, 164)
    (aec := skyjo_env.env(**options)).reset()
    assert aec.last()[0] in aec.observation_space("player_0")
    assert VectorEnv(autoreset_mode="samestep").autoreset_mode.value == "SameStep"
    with pytest.raises(ValueError, match="needs max_rounds=1"):
        Batch(reward="SCORE")


def test_the_name_of_an_argument_is_no_such_keyword():
    with pytest.raises(ValueError, match=r"unknown keyword 'PENALTY' \(did you mean 'penalty'"):
        skyjo_env.env(PENALTY="off")


Optimizer = Literal["soap", "adam"]


@dataclass
class Inner:
    optimizer: Annotated[Optimizer, "a note"] | None = None


@dataclass
class Outer:
    algo: Literal["td", "ppo"] | str
    inner: Inner | None
    several: tuple[Optimizer, ...]
    by_name: dict[str, Inner]
    name: str


def test_in_settings_at_any_depth_and_nowhere_else():
    adam = {"optimizer": "Adam"}
    data = {"algo": "PPO", "inner": adam, "several": ["SOAP"], "by_name": {"A": adam}, "name": "PPO"}
    assert validated(Outer, data, "it") == Outer("ppo", Inner("adam"), ("soap",), {"A": Inner("adam")}, "PPO")
    assert validated(Outer, data | {"algo": "my:Trainer"}, "it").algo == "my:Trainer"
    with pytest.raises(ValueError, match="not 'AdamW'"):
        validated(Inner, {"optimizer": "AdamW"}, "it")


def test_in_flags_and_typed_positions():
    flags = ["collect", "My:Agent", "--out", "WIN", "--reward", "WIN", "--penalty", "Off"]
    given = build_app().parse_args(flags, exit_on_error=False)[1].arguments
    assert (given["agent"], given["out"].name, given["reward"]) == ("My:Agent", "WIN", "win")
    assert given["flags"].keywords()["rules"].penalty == "off"
    player = '[[players]]\ngrid = """1 ? ? ?\n2 ? ? ?\n? ? ? ?"""\n'
    assert parse_position(f'discard = 3\n[rules]\npenalty = "OFF"\n{player * 2}').rules.penalty == "off"
