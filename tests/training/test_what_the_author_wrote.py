"""What the user gave is used, or refused by name; and what is recorded is what ran."""

import json
import shutil

import pytest
import torch
from tiny_runs import SMALL, build_trainer, resume, same_weights, seeds_in_this_process, train_tiny
from torch import nn

import skyjo_agents
from skyjo_agents import TorchAgent, evaluate, load, runs, train
from skyjo_agents.cli import main
from skyjo_agents.loading import read_checkpoint
from skyjo_agents.training.folder import read_experiment, read_settings
from skyjo_agents.training.settings import given_settings, read_config
from skyjo_env import Bot, Game, Rules
from users_models import Policy
from users_trainers import Reinforce

ONE_ROUND = {"max_rounds": 1, "max_turns": 12}
QUIET = {"steps": 16, "report_seconds": 0, "save_seconds": 0, "eval_every": 0, "progress": False, **ONE_ROUND}


class OnTokens:
    """Reads neither the run's model nor its observation."""

    def __init__(self, run, sizes=(4, 2), activation=nn.Tanh, drops=None):
        assert isinstance(sizes, tuple) and activation is nn.Tanh
        self.rules = run.rules
        self.module = Policy(run.rules, 82, sizes[0]).eval()

    def iterate(self, spent):
        return {"steps": 8}

    def agent(self):
        return TorchAgent(self.module, self.rules, "tokens")

    def state_dict(self):
        return {}

    def load_state_dict(self, state):
        pass


@pytest.mark.parametrize(
    ("algo", "given", "message"),
    [
        (OnTokens, {"model": Policy}, r"model 'users_models:Policy' would be ignored.*run\.build_model"),
        (OnTokens, {"observation": "no_counts"}, "observation 'no_counts' would be ignored.*plays on 'tokens'"),
        (OnTokens, {"observation": "full"}, "observation 'full' would be ignored"),
        (Reinforce, {"observation": "no_counts"}, r"would be ignored.*reads no run\.observation"),
        (Reinforce, {"observation": "no_counts", "seeds": [1, 2]}, "would be ignored"),
        (OnTokens, {"algo_args": {"drops": [{512: 0.1}]}}, "drops has the key 512"),
    ],
)
def test_what_a_trainer_would_not_get_is_refused_and_leaves_the_folder_free(tmp_path, algo, given, message):
    with pytest.raises(ValueError, match=message):
        train(out=tmp_path, algo=algo, **QUIET, **given)
    assert train(out=tmp_path, algo=algo, **QUIET).finished


@seeds_in_this_process()
def test_the_agents_observation_and_the_arguments_defaults_are_recorded(tmp_path):
    experiment = train(out=tmp_path, algo=OnTokens, seeds=[1], **QUIET)
    run = experiment.runs[1]
    for recorded in (
        vars(read_experiment(tmp_path)),
        vars(read_settings(run.out)),
        read_checkpoint(run.out).architecture,
    ):
        assert (recorded["observation"], recorded["algo_args"]) == ("tokens", {"sizes": [4, 2], "drops": None})
    assert resume(tmp_path, algo=OnTokens, steps=32).runs[1].steps == 32
    assert read_settings(train(out=tmp_path / "unstated", algo=Reinforce, **QUIET).out).observation is None


@seeds_in_this_process()
def test_an_experiment_that_was_recorded_as_full_takes_further_seeds(tmp_path):
    train(out=tmp_path, algo=OnTokens, seeds=[1], **QUIET)
    stored = json.loads((tmp_path / runs.EXPERIMENT).read_text())
    (tmp_path / runs.EXPERIMENT).write_text(json.dumps(stored | {"version": 3, "observation": "full", "algo_args": {}}))
    assert list(resume(tmp_path, algo=OnTokens, seeds=[2]).runs) == [1, 2]


class LeavesTheLastTurn(OnTokens):
    def __init__(self, run, helper="outside_agents:Planner"):
        super().__init__(run)
        self.helper = run.load(helper)

    def agent(self):
        helper, policy = self.helper, Bot("guide")

        class Player:
            def act(self, view):
                return (policy if view.finisher is None else helper).act(view)

        return Player()


ROUNDS = QUIET | {"max_rounds": 5, "max_turns": 100}


@pytest.mark.parametrize(
    "arguments", [{}, {"helper": type("Mine", (), {"act": lambda _, view: view.legal_actions[0]})()}]
)
def test_an_agent_that_plays_by_code_which_no_checkpoint_can_name_is_refused(tmp_path, arguments):
    with pytest.raises(ValueError, match="is code, which a checkpoint may not choose: import it"):
        train(out=tmp_path, algo=LeavesTheLastTurn, algo_args=arguments, **ROUNDS)


def test_no_other_agent_stands_in_for_a_helper_that_has_changed_or_gone(tmp_path):
    helper = train_tiny(tmp_path / "helper", 1).out
    run = train(out=tmp_path / "run", algo=LeavesTheLastTurn, algo_args={"helper": str(helper)}, **ROUNDS)
    assert load(run.checkpoint, model=LeavesTheLastTurn)
    for change in lambda: resume(helper, steps=1024), lambda: shutil.rmtree(helper):
        change()
        with pytest.raises(ValueError, match="helper, but that has gone or changed"):
            load(run.checkpoint, model=LeavesTheLastTurn)


def test_code_that_a_default_names_need_not_be_named_to_resume(tmp_path):
    class Taught(OnTokens):
        def __init__(self, run, teacher="outside_agents:Planner"):
            super().__init__(run)
            self.teacher = run.load(teacher)

    train(out=tmp_path, algo=Taught, **QUIET)
    assert resume(tmp_path, algo=Taught, steps=32).finished


class Sampling(TorchAgent):
    def act_batch(self, views):
        return torch.distributions.Categorical(logits=torch.from_numpy(self.legal_logits(views))).sample().numpy()


class SamplingPPO(skyjo_agents.PPO):
    def agent(self):
        return Sampling(self.module, self.run.rules, self.run.observation)


def test_a_checkpoint_plays_by_the_agent_of_a_subclass(tmp_path):
    agent = load(train_tiny(tmp_path, 1, algo=SamplingPPO).checkpoint, model=SamplingPPO)
    torch.manual_seed(0)
    assert len({agent.act(Game(seed=0).view(0)) for _ in range(20)}) > 1


def test_a_checkpoint_method_that_disagrees_with_the_agent_is_refused(tmp_path):
    class Copied(SamplingPPO):
        checkpoint = skyjo_agents.PPO.checkpoint

    with pytest.raises(ValueError, match=r"plays other moves than its agent\(\)"):
        train_tiny(tmp_path, 1, algo=Copied)


def with_optimizer(base, build):
    return type("Mine", (base,), {"build_optimizer": build})


BASES = pytest.mark.parametrize("algo", ["ppo", "td"])
CLASSES = {"ppo": skyjo_agents.PPO, "td": skyjo_agents.TD}


@BASES
@pytest.mark.parametrize(("given", "peak"), [({}, 3e-4), ({"learning_rate": 0.01}, 0.01)])
def test_an_optimiser_keeps_its_authors_rates_in_proportion(algo, given, peak):
    def build(self, parameters):
        groups = [
            {"params": parameters[2:]},
            {"params": parameters[:1], "lr": 0},
            {"params": parameters[1:2], "lr": 1e-4},
        ]
        return torch.optim.Adam(groups, lr=3e-4)

    trainer = build_trainer(algo=with_optimizer(CLASSES[algo], build), **{algo: SMALL[algo] | given})
    frozen = next(trainer.module.parameters()).clone()
    assert trainer.iterate(0.5)["learning_rate"] == pytest.approx(peak / 2)
    assert [group["lr"] for group in trainer.optimizer.param_groups] == pytest.approx([peak / 2, 0, peak / 6])
    assert torch.equal(frozen, next(trainer.module.parameters())) and trainer.settings.learning_rate == peak


@BASES
def test_a_parameter_that_only_the_optimiser_knows_resumes(tmp_path, algo):
    class Weighted(CLASSES[algo]):
        def build_optimizer(self, parameters):
            self.log_weight = nn.Parameter(torch.zeros(()))
            return torch.optim.SGD([{"params": parameters}, {"params": [self.log_weight], "lr": 0.1}], lr=0.01)

        def loss(self, *arguments):
            return {"loss": super().loss(*arguments)["loss"] * self.log_weight.exp() - self.log_weight}

    settings = QUIET | {"algo": Weighted, algo: SMALL[algo], "steps": 700 if algo == "ppo" else 200, "workers": 1}
    whole = train(out=tmp_path / "whole", **settings)
    assert not train(out=tmp_path / "broken", callback=lambda _: True, **settings).finished
    assert same_weights(resume(tmp_path / "broken", algo=Weighted).out, whole.out)


def test_a_log_that_the_constructor_opens_is_whole_after_training_and_after_a_resume(tmp_path):
    class Logging(Reinforce):
        def __init__(self, run):
            super().__init__(run)
            self.log = (tmp_path / "log.txt").open("w")

        def iterate(self, spent):
            print("line", file=self.log, flush=True)
            return super().iterate(spent)

    train(out=tmp_path / "run", algo=Logging, **QUIET | {"eval_every": 8, "eval_matches": 4})
    assert (tmp_path / "log.txt").read_text() == "line\n" * 2
    resume(tmp_path / "run", algo=Logging, steps=40)
    assert (tmp_path / "log.txt").read_text() == "line\n" * 3


def test_an_agent_over_a_table_encoder_is_told_its_own_argument():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder = skyjo_agents.TableEncoder(Rules(), 26)

        def forward(self, x):
            table = self.encoder.table(x)
            return table, table[:, 0]

    with pytest.raises(ValueError, match=r'TorchAgent\(module, rules, observation="tokens"\)') as raised:
        evaluate(TorchAgent(Net(), Rules()), "random", matches=2, progress=False, luck=False)
    assert "--observation" not in str(raised.value)


def test_named_rules_keep_the_single_rules_of_a_config(tmp_path):
    config = tmp_path / "run.toml"
    config.write_text('num-players = 3\npenalty = "off"')
    merged = given_settings(read_config(config), {"rules": {"rules": "mini", "max_turns": 9}})
    assert merged["rules"] == vars(Rules.mini()) | {"num_players": 3, "penalty": "off", "max_turns": 9}
    config.write_text('rules = "mini"\nnum-players = 3')
    assert given_settings(read_config(config), {"rules": "standard"})["rules"] == vars(Rules(3))
    assert given_settings(read_config(config), {"rules": Rules(4)})["rules"] == vars(Rules(4))


@pytest.mark.parametrize("text", ["num-players = 3\nnum_players = 4", "[td]\nlate-starts = 0.1\nlate_starts = 0.2"])
def test_a_config_may_not_give_a_setting_twice(tmp_path, capsys, text):
    (tmp_path / "run.toml").write_text(text)
    with pytest.raises(SystemExit):
        main(["train", "--out", f"{tmp_path}/run", "--config", f"{tmp_path}/run.toml", "--steps", "1"])
    assert "is given twice" in capsys.readouterr().err


def test_a_trainers_arguments_can_be_typed_one_by_one(tmp_path):
    flags = ["--algo-args.rate", "0.5", "--algo-args.opponent", "guide", "--steps", "8", "--eval-every", "0"]
    main(["train", "--out", str(tmp_path), "--algo", "users_trainers:Reinforce", *flags])
    assert read_settings(tmp_path).algo_args == {"rate": 0.5, "opponent": "guide"}
