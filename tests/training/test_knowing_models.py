"""A model is known by its answers, on loading and on saving; and training does to it what it says."""

import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from tiny_runs import resume, train_small
from torch import nn
from torch.utils.checkpoint import checkpoint

from skyjo_agents import load, runs
from skyjo_agents.loading import read_checkpoint
from skyjo_agents.sb3 import SkyjoVecEnv, save_checkpoint
from skyjo_env import Game
from users_models import Extractor, Policy, Recurrent

pytestmark = pytest.mark.filterwarnings("ignore:.*learns in evaluation mode")


class Net(nn.Module):
    activation = staticmethod(torch.relu)

    def __init__(self, rules, inputs, outputs=27):
        super().__init__()
        self.first, self.last = nn.Linear(inputs, 8), nn.Linear(8, outputs)

    def hidden(self, x):
        return self.activation(self.first(x))

    def forward(self, x):
        outputs = self.last(self.hidden(x))
        return (outputs[:, :26], outputs[:, 26]) if outputs.shape[1] > 2 else outputs


class Other(Net):
    activation = staticmethod(torch.tanh)


def arguments(algo):
    return {"model_args": {"outputs": 2 if algo == "td" else 27}}


@pytest.mark.parametrize("algo", ["ppo", "td"])
def test_other_code_with_the_same_tensors_is_refused_by_load_init_and_resume(tmp_path, monkeypatch, algo):
    run = train_small(tmp_path / "run", algo, Net, callback=lambda _: True, **arguments(algo))
    with pytest.raises(ValueError, match="answers otherwise"):
        load(f"{__name__}:Other@{run.out}")
    with pytest.raises(ValueError, match="answers otherwise"):
        train_small(tmp_path / "next", algo, Other, {"init": str(run.out)})
    with monkeypatch.context() as patch, pytest.raises(ValueError, match="answers otherwise"):
        patch.setattr(Net, "activation", Other.activation)
        resume(run.out, model=Net)
    assert resume(run.out, model=Net).finished


class Centring(Net):
    """Fits the mean of its inputs, once it has seen enough of them."""

    def __init__(self, rules, inputs, outputs, keeps):
        super().__init__(rules, inputs, outputs)
        self.register_buffer("seen", torch.tensor(0), persistent=keeps)
        self.register_buffer("mean", torch.zeros(inputs), persistent=keeps)

    def hidden(self, x):
        if self.seen < 400 <= self.seen + len(x):
            self.mean += x.mean(0)
        self.seen += len(x)
        return super().hidden(x - self.mean)


@pytest.mark.parametrize("algo", ["ppo", "td"])
def test_what_a_model_learns_outside_its_state_dict_is_noticed_whenever_it_happens(tmp_path, algo):
    named = arguments(algo)["model_args"]
    kept = train_small(tmp_path / "kept", algo, Centring, model_args=named | {"keeps": True}, steps=1024)
    assert read_checkpoint(kept.out).tensors["mean"].any()
    with pytest.raises(ValueError, match="state_dict"):
        train_small(tmp_path / "lost", algo, Centring, model_args=named | {"keeps": False}, steps=1024)
    assert list(runs.checkpoints(tmp_path / "lost")) == [0]


class NoisyExtractor(Extractor):
    def __init__(self, space):
        super().__init__(space)
        self.layer = nn.Sequential(self.layer, nn.BatchNorm1d(8), nn.Dropout(0.3))


@pytest.mark.parametrize(("algo", "model"), [("ppo", Policy), ("sb3", NoisyExtractor)])
def test_the_ratio_is_one_before_the_first_step_and_the_user_is_told_once_what_that_turns_off(tmp_path, algo, model):
    with pytest.warns(UserWarning, match="dropout is off") as told:
        train_small(tmp_path, algo, model, {"learning_rate": 1e-12})
    assert len(told) == 1
    assert all(line["clip_fraction"] == 0 and line["approx_kl"] < 1e-7 for line in runs.read_metrics(tmp_path))
    assert all(mean.any() for name, mean in read_checkpoint(tmp_path).tensors.items() if "running_mean" in name)


@pytest.mark.parametrize(
    "hidden", [lambda self, x: torch.dropout(self.first(x), 0.3, True), lambda self, x: self.first(x - x[-1])]
)
def test_a_policy_whose_ratio_cannot_be_one_is_refused(tmp_path, monkeypatch, hidden):
    monkeypatch.setattr(Net, "hidden", hidden)
    with pytest.raises(ValueError, match="by chance, or by what else is in the batch"):
        train_small(tmp_path, "ppo", Net)


class Signed(Net):
    """Its state is the bias of the weights that wrote it, which every update moves."""

    strangers = 0

    def initial_state(self, count):
        return torch.zeros(count, 1)

    def forward(self, x, state):
        own = self.last.bias[26].detach()
        if own != Signed.learner.last.bias[26]:
            Signed.strangers += ((state != 0) & (state != own)).sum().item()
        return *super().forward(x), own.expand(len(x), 1)


def test_a_past_self_reads_only_the_states_that_it_wrote(tmp_path):
    built = []

    def model(rules, inputs):
        built.append(Signed(rules, inputs))
        Signed.learner = built[0]
        return built[-1]

    train_small(tmp_path, "ppo", model, {"pool_every": 1, "pool_size": 4}, steps=3000)
    assert Signed.strangers == 0 and len(built) > 1


class Pretrained(Extractor):
    def __init__(self, space):
        super().__init__(space)
        nn.init.constant_(self.layer.requires_grad_(False).weight, 0.01)


class Lazy(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 8)
        self.layer = nn.LazyLinear(8)

    def forward(self, observations):
        return self.layer(observations)


def test_sb3_keeps_a_pretrained_extractor_and_takes_a_lazy_one_and_weight_decay(tmp_path):
    run = train_small(tmp_path / "frozen", "sb3", Pretrained, steps=1)
    assert (read_checkpoint(run.out).tensors["features_extractor.layer.weight"] == np.float32(0.01)).all()
    assert load(train_small(tmp_path / "lazy", "sb3", Lazy, steps=1).agent)

    def size(decay):
        keywords = {"policy_kwargs": {"optimizer_kwargs": {"weight_decay": decay}}}
        return abs(
            read_checkpoint(train_small(tmp_path / str(decay), "sb3", None, keywords).out).tensors["0.weight"]
        ).mean()

    assert size(10) < 0.8 * size(0)
    with pytest.raises(ValueError, match=r"^Stable-Baselines3 refuses the policy_kwargs.*momentum"):
        train_small(tmp_path / "bad", "sb3", Lazy, {"policy_kwargs": {"optimizer_kwargs": {"momentum": 1}}})


def compiled(rules, inputs, outputs):
    return torch.compile(Net(rules, inputs, outputs), backend="eager", dynamic=True)


class Recomputing(Net):
    def hidden(self, x):
        return (
            checkpoint(torch.relu, self.first(x), use_reentrant=True) if torch.is_grad_enabled() else super().hidden(x)
        )


@pytest.mark.parametrize("algo", ["ppo", "td"])
@pytest.mark.parametrize("model", [compiled, Recomputing])
def test_ordinary_torch_trains_and_its_checkpoint_fits_the_plain_class(tmp_path, algo, model):
    named = {"outputs": np.int64(arguments(algo)["model_args"]["outputs"])}
    run, view = train_small(tmp_path, algo, model, model_args=named, steps=300), Game(seed=0).view(0)
    assert load(run.agent).act(view) == load(run.out, model=Net).act(view)


class Autocast(Recurrent):
    def forward(self, x, state):
        with torch.autocast("cpu", torch.bfloat16):
            logits, value, state = super().forward(x, state)
        return logits, value, state.bfloat16()


def test_a_recurrent_model_trains_under_autocast(tmp_path):
    assert load(train_small(tmp_path, "ppo", Autocast, steps=512).agent).act(Game(seed=0).view(0)) in range(12, 24)


def test_a_compiled_sb3_policy_is_saved(tmp_path):
    model = MaskablePPO("MlpPolicy", SkyjoVecEnv(2), n_steps=32)
    save_checkpoint(model, tmp_path / "plain")
    model.policy = torch.compile(model.policy, backend="eager")
    save_checkpoint(model, tmp_path / "compiled")
    assert (tmp_path / "plain").read_bytes() == (tmp_path / "compiled").read_bytes()
