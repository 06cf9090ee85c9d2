"""The environment card states the real spaces and defaults."""

import inspect
import re
from pathlib import Path

import gymnasium
import pettingzoo

import skyjo_env
from skyjo_env import Rules

CARD = (Path(__file__).parents[2] / "docs" / "card.md").read_text(encoding="utf-8")
SUMMARY = dict(re.findall(r"^\| ([A-Z].*?) \| (.*) \|$", CARD, re.MULTILINE))


def test_the_summary_is_true():
    env = pettingzoo.make("aec", SUMMARY["PettingZoo id"].strip("`"))
    largest = skyjo_env.env(num_players=8)
    actions = env.action_space("player_0")
    vector, longest = (each.observation_space("player_0")["observation"] for each in (env, largest))
    real = {
        "Actions": type(actions).__name__,
        "Parallel API": "Yes" if env.metadata["is_parallelizable"] else "No",
        "Agents": f"`agents = {env.possible_agents}`",
        "Number of Agents": f"{env.max_num_agents} by default, up to {largest.max_num_agents}",
        "Action Shape": f"`{actions}`",
        "Action Values": f"[{actions.start}, {actions.start + actions.n - 1}]",
        "Observation Shape": f"`{vector.shape}` at 2 players, up to `{longest.shape}` at 8",
        "Observation Values": f"[{vector.low.min():g}, {vector.high.max():g}]",
    }
    assert {name: SUMMARY[name] for name in real} == real
    assert gymnasium.make(SUMMARY["Gymnasium id"].strip("`")).observation_space == vector


def test_the_arguments_are_all_there_with_their_defaults():
    call = re.search(r"## Arguments.*?skyjo_env\.env(\(.*?\n\))", CARD, re.DOTALL)[1]
    listed = eval(f"dict{call}")
    *own, _ = inspect.signature(skyjo_env.env).parameters.values()
    assert list(listed) == [parameter.name for parameter in own] + list(vars(Rules()))
    assert [listed.pop(parameter.name) for parameter in own] == [parameter.default for parameter in own]
    assert Rules(**listed) == Rules()
