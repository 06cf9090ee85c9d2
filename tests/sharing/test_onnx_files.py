"""An ONNX file is an agent wherever one is taken, and a bad one is refused by its cause."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_by_hand import INPUTS, START, TO_LOGITS, TO_STATE, linear, recurrent, saved, value

from skyjo_agents import evaluate, load, tournament, train
from skyjo_agents.entrants import Entrant
from skyjo_agents.web.server import open_lobby
from skyjo_env import Game, Rules, Views
from table_client import Table

FIXTURES = Path(__file__).parent / "fixtures"  # never regenerate them
ROUND = Rules(max_rounds=1, max_turns=10)
RULES = {"rules": ROUND.as_dict()}


class InNumpy:
    """What the graph of `recurrent` computes, for one seat."""

    def __init__(self, state=START):
        self.state = state

    def act(self, view):
        x = view.observation()
        logits, self.state = (x @ TO_LOGITS + self.state)[0], x @ TO_STATE + self.state
        return max(view.legal_actions, key=logits.item)


def follows(game, start=START):
    seats = [InNumpy(start), InNumpy(start)]
    return [seats[before.player].act(before.view(before.player)) for before, _ in game.replay()] == game.actions


@pytest.mark.parametrize(("outputs", "start"), [(["initial_state"], START), ([], 0 * START)])
def test_a_recurrent_graph_keeps_a_state_for_each_game_and_seat(tmp_path, outputs, start):
    agent = pickle.loads(pickle.dumps(load(saved(recurrent(["logits", "next_state", *outputs]), tmp_path / "a.onnx"))))
    games = [Game(ROUND, seed) for seed in range(3)]
    while playing := [game for game in games if not game.over]:
        actions = agent.act_batch(Views.of(*(game.view(game.player) for game in playing)))
        for game, action in zip(playing, actions, strict=True):
            game.step(action)
    assert all(follows(game, start) for game in games) and not follows(games[0], start + 3 * START)


@pytest.mark.parametrize(("build", "on_threads"), [(linear, True), (value, True), (recurrent, False)])
def test_a_worker_gets_the_file_as_it_was_read_and_only_a_state_keeps_it_off_threads(tmp_path, build, on_threads):
    entrant, view = Entrant.of(file := saved(build(), tmp_path / "a.onnx")), Game(seed=0).view(0)
    file.unlink()
    assert pickle.loads(pickle.dumps(entrant)).agent.act(view) == entrant.agent.act(view)
    assert entrant.is_ours == on_threads


def test_at_the_table_a_restart_rebuilds_the_state(tmp_path):
    name = str(saved(recurrent(), tmp_path / "a.onnx"))
    table = Table(open_lobby([name], Rules(), tmp_path), [name] * 2, max_rounds=1, max_turns=10)
    table.play(*[None] * 12)
    table.restart(open_lobby([name], Rules(), tmp_path))
    assert follows(Game.from_json(table.finish()))


def test_a_tournament_knows_a_file_by_its_bytes(tmp_path):
    file, settings = tmp_path / "a.onnx", {"rules": ROUND, "out": tmp_path / "out", "progress": False}
    tournament([saved(linear(**RULES), file), "random"], matches=4, **settings)
    tournament([saved(linear(**RULES), file), "random"], matches=6, **settings)
    with pytest.raises(ValueError, match="changed"):
        tournament([saved(linear(-TO_LOGITS, **RULES), file), "random"], matches=8, **settings)


def test_it_is_an_opponent_in_training_but_no_start(tmp_path):
    file, tiny = str(saved(recurrent(), tmp_path / "a.onnx")), {"games": 4, "horizon": 32, "minibatches": 1}
    settings = {"algo": "ppo", "steps": 1, "eval_every": 0, "progress": False}
    assert train(**settings, out=tmp_path / "run", ppo=tiny | {"opponent": [file]}).finished
    with pytest.raises(ValueError, match="is only for playing"):
        train(**settings, out=tmp_path / "more", ppo=tiny | {"init": file})


def test_a_value_graph_measures_luck_and_errors(tmp_path):
    file = saved(value(**RULES), tmp_path / "a.onnx")
    (result,) = evaluate("random", "greedy", rules=ROUND, matches=2, luck=file, errors=file, progress=False).results
    assert result.luck_network.startswith(str(file)) and result.errors.judge == result.luck_network


WITHOUT_TORCH = """
import os, sys

class Watch:
    def find_spec(self, name, *_):
        assert name != "onnxruntime" or os.environ["ORT_DISABLE_TELEMETRY"] == "1"

sys.meta_path.insert(0, Watch())
from skyjo_agents.cli import main
main(["evaluate", sys.argv[1], "--against", sys.argv[2], *"--matches 2 --json --luck-network".split(), sys.argv[2]])
"""


def test_files_play_without_torch_or_telemetry(tmp_path):
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError(name='torch')")
    variables = {name: text for name, text in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    variables["PYTHONPATH"] = os.pathsep.join([str(tmp_path), variables.get("PYTHONPATH", "")])
    command = [sys.executable, "-c", WITHOUT_TORCH, FIXTURES / "policy-v1.onnx", FIXTURES / "value-v1.onnx"]
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["results"][0]["matches"] == 2


def external():
    tensor = TensorProto(name="far", data_type=TensorProto.FLOAT, dims=[1], data_location=TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value="weights.bin")
    return tensor


def sparse():
    return helper.make_sparse_tensor(external(), numpy_helper.from_array(np.zeros(1, np.int64)), [2])


def function(node, domain="mine"):
    return helper.make_function(domain, "F", node.input, node.output, [node], [helper.make_opsetid("", 18)])


def branch(node):
    graph = helper.make_graph([node], "branch", [], [])
    return helper.make_node("If", ["c"], ["y"], then_branch=graph, else_branch=graph)


CONSTANT = helper.make_node("Constant", [], ["y"], value=external())
CUSTOM = helper.make_node("Gelu", ["x"], ["y"], domain="com.microsoft")


@pytest.mark.parametrize(
    ("field", "part", "message"),
    [
        ("initializer", external(), "external data"),
        ("sparse_initializer", sparse(), "external data"),
        ("node", CONSTANT, "external data"),
        ("node", helper.make_node("Constant", [], ["y"], sparse_value=sparse()), "external data"),
        ("node", branch(branch(CONSTANT)), "external data"),
        ("functions", function(CONSTANT), "external data"),
        ("node", CUSTOM, "custom operator 'com.microsoft.Gelu'"),
        ("node", helper.make_node("SimplifiedLayerNormalization", ["x", "w"], ["y"]), "custom operator"),
        ("node", branch(CUSTOM), "custom operator"),
        ("functions", function(CUSTOM), "custom operator"),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_external_data_and_custom_operators_are_refused_anywhere(tmp_path, field, part, message):
    model = linear()
    getattr(model if field == "functions" else model.graph, field).append(part)
    with pytest.raises(ValueError, match=message):
        load(saved(model, tmp_path / "a.onnx"))


def with_function(domain):
    model = linear()
    model.functions.append(function(model.graph.node[0], domain))
    model.graph.node[0].op_type, model.graph.node[0].domain = "F", domain
    model.opset_import.add(domain=domain, version=1)
    return model


def test_a_file_may_have_functions_of_its_own(tmp_path):
    views = Views.of(Game(seed=0).view(0))
    logits = load(saved(with_function("mine"), tmp_path / "a.onnx")).logits(views)
    np.testing.assert_allclose(logits, views.observation() @ TO_LOGITS, atol=1e-5)


def without(field, model):
    model.ClearField(field)
    return model


def with_other_weights():
    model = onnx.load(FIXTURES / "value-v1.onnx")
    weights = max(model.graph.initializer, key=lambda tensor: len(tensor.raw_data))
    weights.raw_data = (-numpy_helper.to_array(weights)).tobytes()
    return model


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no entry 'skyjo'"),
        (b"version https://git-lfs.github.com/spec/v1\n", "not an ONNX file"),
        (linear().SerializeToString()[:9000], "cut short"),
        (without("metadata_props", linear()), "no entry 'skyjo'"),
        (without("graph", linear()), "damaged, or onnxruntime cannot run it"),
        (with_other_weights(), "answers otherwise than when it was saved: it is damaged"),
        (with_function("com.microsoft"), "custom operator"),
        (linear(version=2), "version 2, newer"),
        (linear(kind="q"), "kind should be 'policy' or 'value'"),
        (linear(rules={"num_players": 9}), "num_players"),
        (linear(obsevation="full"), "did you mean 'observation'"),
        (value(table_sizes=7), "table_sizes"),
        (linear(observation="no_counts"), rf"for x float32 \[\d+, 164\].*Expected: {INPUTS}"),
        (linear(x="obs"), "must give logits for x .*'obs'"),
        (linear(output="policy"), "must give logits"),
        (linear(batch=1), "Expected: 1"),
        (linear(TO_LOGITS[:, :25]), r"gives logits as float32 \[\d+, 25\], but must give float32 \[\d+, 26\]"),
        (linear(TO_LOGITS * np.nan), "NaN"),
        (linear(kind="value"), "must give values"),
        (recurrent(["logits"]), "must give logits and next_state"),
        (recurrent(width="any"), "fixed sizes"),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_a_damaged_or_ill_shaped_file_is_refused_as_it_loads(tmp_path, capfd, content, message):
    (tmp_path / "a.onnx").write_bytes(content if isinstance(content, bytes) else content.SerializeToString())
    with pytest.raises(ValueError, match=f"a.onnx .*{message}"):
        load(tmp_path / "a.onnx")
    assert capfd.readouterr() == ("", "")


def test_a_file_past_the_limit_is_not_read(tmp_path, monkeypatch):
    with (tmp_path / "a.onnx").open("wb") as file:
        file.truncate(256 * 2**20 + 1)
    monkeypatch.setattr(Path, "read_bytes", None)
    with pytest.raises(ValueError, match="the limit is 256 MiB"):
        load(tmp_path / "a.onnx")
