"""From a user's model to an ONNX file that plays the same."""

import copy
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnx_by_hand
import pytest
import torch
from torch import nn

from skyjo_agents import SymmetricNetwork, TorchAgent, export, load, train
from skyjo_agents.cli import main
from skyjo_agents.loading import read_checkpoint
from skyjo_agents.policy.slot_encoder import SlotEncoder
from skyjo_env import Batch, Game, Rules, Views

FILES = Path(__file__).parent / "fixtures"
RUNS = Path(__file__).parents[1] / "training" / "fixtures"


def address(run):
    return read_checkpoint(RUNS / run).address(RUNS / run)


def assert_plays_alike(file, agent, answer="logits", tolerance=1e-4):
    """All through a round that the probe does not hold, and in both seats."""
    exported, game = load(file), Game(Rules(max_rounds=1), seed=7)
    while not game.over:
        view = game.view(game.player)
        found, wanted = (getattr(each, answer)(Views.of(view)) for each in (exported, agent))
        np.testing.assert_allclose(found, wanted, atol=tolerance)
        game.step(load("greedy").act(view))


@pytest.mark.parametrize(
    ("file", "run", "answer"),
    [("policy-v1.onnx", "ppo-model-run-v5", "logits"), ("value-v1.onnx", "td-model-run-v5", "action_values")],
)
def test_a_stored_file_plays_as_the_run_that_it_was_exported_from(file, run, answer):
    assert_plays_alike(FILES / file, load(address(run)), answer)


def test_the_command_exports_a_recurrent_model_of_ppo(tmp_path, capfd):
    name, file = address("ppo-model-run-v5"), tmp_path / "new folder" / "Mine.ONNX"
    main(["export", name, "--out", str(file)])
    assert capfd.readouterr() == (f"Wrote {file}, which plays as {name} does.\n", "")
    assert_plays_alike(file, original := load(name))
    assert original.states and b"users_models" not in file.read_bytes()
    assert read_checkpoint(file).steps == read_checkpoint(RUNS / "ppo-model-run-v5").steps


def test_an_extractor_of_sb3_replaces_an_earlier_export(tmp_path):
    file = shutil.copy(FILES / "policy-v1.onnx", tmp_path / "mine.onnx")
    assert_plays_alike(export(address("sb3-model-run-v3"), file), load(address("sb3-model-run-v3")))


def test_a_loaded_model_of_td_keeps_its_inputs(tmp_path):
    agent = load(address("td-model-run-v3"))
    assert_plays_alike(file := export(agent, tmp_path / "mine.onnx"), agent, "action_values")
    assert read_checkpoint(file).architecture["inputs"] == "round"
    assert load(file).evaluator(Rules()).style == agent.evaluator(Rules()).style


class HalfPrecision(SymmetricNetwork):
    def heads(self, table, slots):
        with torch.autocast("cpu", torch.bfloat16):
            return super().heads(table, slots)


class Idle:
    def __init__(self, run):
        self.run, self.module = run, HalfPrecision(run.rules, 196, width=8)

    def iterate(self, spent):
        return {"steps": 1}

    def agent(self):
        return TorchAgent(self.module, self.run.rules)


def test_a_trainers_torch_agent_may_use_the_symmetric_network_and_autocast(tmp_path):
    run = train(out=tmp_path / "run", algo=Idle, steps=1, eval_every=0, progress=False)
    assert_plays_alike(export(run.agent, tmp_path / "mine.onnx"), load(run.agent))


def test_the_symmetric_network_on_tokens_is_refused_by_name(tmp_path):
    agent = TorchAgent(SymmetricNetwork(Rules(), 82), Rules(), "tokens")
    with pytest.raises(ValueError, match="cannot be traced on tokens"):
        export(agent, tmp_path / "mine.onnx")


@pytest.mark.parametrize(("players", "observation"), [(2, "full"), (5, "no_counts")])
def test_the_slot_encoder_computes_the_same_in_torch(players, observation):
    batch, greedy = Batch(Rules(players), 16, seed=0, observation=observation), load("greedy")
    batch.reset()
    x = np.vstack([batch.step(greedy.act_batch(batch.views())).observation for _ in range(150)])
    encoder = SlotEncoder(players, x.shape[1])
    for found, wanted in zip(encoder.encode_in_torch(torch.from_numpy(x)), encoder.encode(x), strict=True):
        assert wanted[..., -1].any()
        np.testing.assert_allclose(found, wanted, atol=1e-6)


class Plain(nn.Linear):
    def forward(self, x):
        return super().forward(x), x[:, 0]


class Branching(Plain):
    def forward(self, x):
        return super().forward(x if x.sum() > 0 else -x)


class Searching(TorchAgent):
    def act_batch(self, views):
        return views.action_mask().argmax(1)


@pytest.mark.parametrize(
    ("agent", "out", "message"),
    [
        ("champion", "a.onnx", "champion already plays without torch"),
        (RUNS / "ppo-mlp.safetensors", "a.onnx", "already plays without torch"),
        (Searching(Plain(196, 26), Rules()), "a.onnx", "chooses its moves by its own code"),
        (TorchAgent(Branching(196, 26), Rules()), "a.onnx", "cannot export Branching: .*data-dependent"),
        (TorchAgent(Plain(196, 26), Rules()), "a.zip", "must end in .onnx"),
        (TorchAgent(Plain(196, 26), Rules()), "other.onnx", "exists, and export did not write it"),
    ],
)
def test_a_refusal_says_why_and_writes_nothing(tmp_path, capfd, agent, out, message):
    (tmp_path / "other.onnx").write_text("somebody's")
    with pytest.raises(ValueError, match=message):
        export(agent, tmp_path / out)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["somebody's"] and capfd.readouterr() == ("", "")


def test_a_graph_that_plays_otherwise_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr("skyjo_agents.exporting._traced", lambda *_: onnx_by_hand.linear())
    with pytest.raises(ValueError, match="gives other outputs"):
        export(TorchAgent(Plain(196, 26), Rules()), tmp_path / "a.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("copies_metadata", [False, True])
def test_a_file_that_was_built_by_hand_is_not_replaced(tmp_path, copies_metadata):
    model = onnx_by_hand.linear()
    if copies_metadata:
        model.metadata_props[0].value = onnx.load(FILES / "policy-v1.onnx").metadata_props[0].value
    else:
        model.producer_name = "pytorch"
    file = onnx_by_hand.saved(model, tmp_path / "mine.onnx")
    with pytest.raises(ValueError, match="exists, and export did not write it"):
        export(TorchAgent(Plain(196, 26), Rules()), file)
    assert file.read_bytes() == model.SerializeToString()


class Regularised(nn.Sequential):
    def __init__(self, layer):
        super().__init__(nn.Linear(196, 8), layer, nn.Linear(8, 26))

    def forward(self, x):
        return super().forward(x), x[:, 0]


@pytest.mark.parametrize("layer", [nn.BatchNorm1d(8), nn.Dropout(0.5)], ids=["batch norm", "dropout"])
def test_a_model_that_training_mode_changes_is_refused_by_that_cause_and_left_as_it_was(tmp_path, layer):
    module = Regularised(layer)
    before = copy.deepcopy(module.state_dict())
    with pytest.raises(ValueError, match=r"Regularised is in training mode.*\.eval\(\)"):
        export(TorchAgent(module, Rules()), tmp_path / "a.onnx")
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert layer.training and not list(tmp_path.iterdir())


class Counting(Regularised):
    def __init__(self):
        super().__init__(nn.BatchNorm1d(8).eval())
        self.calls = nn.Buffer(torch.zeros(()))

    def forward(self, x):
        self.calls += 1
        return super().forward(x)


def test_an_export_leaves_the_models_buffers_and_modes_as_they_were(tmp_path):
    agent = TorchAgent(module := Counting(), Rules())
    file = export(agent, tmp_path / "a.onnx")
    assert module.calls == 0 and module.training and not module[1].training
    assert_plays_alike(file, agent)
