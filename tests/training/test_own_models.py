"""A user's own model gets all that the built-in ones have."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from tiny_runs import SMALL, resume, same_weights, train_small

import users_models
from outside_agents import plain_loop
from skyjo_agents import advise, evaluate, exploit, load, runs, tournament, train
from skyjo_agents.cli import main
from skyjo_agents.loading import read_checkpoint
from skyjo_agents.models import ModelError
from skyjo_agents.training.rank_zero import Diverged
from skyjo_agents.web.server import open_lobby
from skyjo_env import Bot, Game, Rules, Views
from skyjo_env.envs.vector import VectorEnv
from table_client import Table
from users_models import Extractor, Faulty, Policy, Quirky, Recurrent

MODELS = [("td", Quirky), ("ppo", Policy), ("ppo", Recurrent), ("sb3", Extractor)]
SHORT = {"luck": False, "progress": False, "workers": 1}
TWO_ROUNDS = {"max_rounds": 2, "max_turns": 15}


@pytest.fixture(scope="module", params=MODELS, ids=lambda pair: pair[1].__name__)
def trained(request, tmp_path_factory):
    algo, model = request.param
    return algo, model, train_small(tmp_path_factory.mktemp("own"), algo, model, model_args={"width": 6})


def test_it_learns_and_its_run_is_like_any_other(trained):
    _, model, run = trained
    first, last = (read_checkpoint(path) for path in (runs.checkpoints(run.out)[0], run.out))
    changed = {name for name, tensor in last.tensors.items() if not np.array_equal(tensor, first.tensors[name])}
    assert (
        changed >= {Quirky: {"head.weight", "body.1.running_mean"}, Recurrent: {"start"}}.get(model, set()) and changed
    )
    assert not changed & {"frozen.weight", "unused.weight"}
    assert all("loss" in report for report in runs.read_metrics(run.out))
    assert run.agent == f"users_models:{model.__name__}@{run.checkpoint}"


def test_a_resumed_run_ends_as_an_unbroken_one_once_its_model_is_named_again(trained, tmp_path):
    algo, model, whole = trained
    stop = {"callback": lambda report: report.steps > whole.steps / 3, "model_args": {"width": 6}}
    assert not train_small(tmp_path, algo, model, **stop).finished
    with pytest.raises(ValueError, match=f"name it again: --model users_models:{model.__name__}"):
        resume(tmp_path)
    with pytest.raises(ValueError, match=r"model_args\.width is 6 there, not 7"):
        resume(tmp_path, model=model, model_args={"width": 7})
    resume(tmp_path, model=f"users_models:{model.__name__}")
    assert same_weights(tmp_path, whole.out)


def test_the_bare_folder_is_refused_with_the_name_to_type(trained):
    _, model, run = trained
    with pytest.raises(ValueError, match="may not choose code") as caught:
        load(run.out)
    name, view = str(caught.value).split()[-1], Game(seed=0).view(0)
    assert name == f"users_models:{model.__name__}@{run.out}"
    assert load(name).act(view) == load(run.out, model=model).act(view)


@pytest.mark.filterwarnings("ignore:.*trained under other rules")
def test_it_plays_everywhere_as_in_a_plain_loop(trained, tmp_path):
    name, rules = trained[2].agent, Rules(**TWO_ROUNDS)
    scores = []
    for match in range(4):
        seats = [load(name), Bot("greedy")][:: -1 if match % 2 else 1]
        game = plain_loop(Game(rules, 0, match=match, purpose="evaluate"), seats)
        scores += [scored.scores[match % 2] for scored in game.rounds]
    assert evaluate(name, "greedy", matches=4, **SHORT, **TWO_ROUNDS).results[0].round_score == pytest.approx(
        np.mean(scores)
    )
    folder = name.partition("@")[0] + f"@{trained[2].out}"
    names = tournament(folder, matches=4, timed=False, progress=False, workers=1, **TWO_ROUNDS).agents
    assert names == (f"{folder}@0", f"{folder}@{trained[2].steps}", "greedy")
    assert VectorEnv(3, opponents=load(name), seat=1).reset(seed=0)[1]["action_mask"].sum() == 36
    record = Table(open_lobby([name], rules, tmp_path), [name] * 2, max_rounds=1, max_turns=9).finish()
    watched = Game.from_json(record)
    assert plain_loop(next(watched.replay())[0], [load(name), load(name)]).actions == watched.actions
    assert exploit(name, steps=1, td=SMALL["td"], matches=1, **SHORT, **TWO_ROUNDS).result.opponent == name


def test_a_recurrent_agent_keeps_a_state_for_each_game_and_seat(tmp_path):
    agent = load(train_small(tmp_path, "ppo", Recurrent).agent)
    games, states = [Game(seed=seed) for seed in range(3)], {}
    for _ in range(30):
        views = [game.view(game.player) for game in games]
        actions = agent.act_batch(Views.of(*views))
        for game, view, action in zip(games, views, actions, strict=True):
            state = states.get((id(game), view.player), agent.module.initial_state(1))
            logits, _, states[id(game), view.player] = agent.module(torch.tensor(view.observation())[None], state)
            assert logits[0, action].item() == pytest.approx(logits[0, view.legal_actions].max().item(), abs=1e-5)
            game.step(action)


@pytest.mark.parametrize("td", [{}, {"inputs": "endings", "table_sizes": [2, 4], "memory": 400}])
def test_a_value_model_judges_measures_luck_and_can_be_continued(tmp_path, td):
    name, view = train_small(tmp_path / "first", "td", Quirky, td).agent, Game(seed=0).view(0)
    assert len(advise(view, judge=name).moves) == 12
    assert evaluate("greedy", "guide", matches=2, luck=name).results[0].luck_network.startswith(name)
    later = train(
        out=tmp_path / "later", steps=1, td=SMALL["td"] | {"init": name}, workers=1, eval_every=0, progress=False
    )
    assert same_weights(runs.checkpoints(later.out)[0], tmp_path / "first")


def test_a_callback_can_play_the_model_of_the_moment(tmp_path):
    moves = []

    def play(report):
        moves.append(load(report.checkpoint).act(Game(seed=0).view(0)))

    train(
        out=tmp_path, algo="ppo", model=Policy, ppo=SMALL["ppo"], steps=1, callback=play, eval_every=0, progress=False
    )
    assert moves[0] in range(12, 24)


@pytest.mark.parametrize("algo", ["ppo", "td"])
@pytest.mark.parametrize("fault", ["constructor", "exception", "nan", "shape"])
def test_an_error_points_at_the_models_line(tmp_path, algo, fault):
    place = "forward" if fault in ("nan", "shape") else fault
    source = Path(users_models.__file__).read_text().splitlines()
    line = next(number for number, text in enumerate(source, start=1) if text.endswith(f"# {place}"))
    with pytest.raises(ModelError, match=rf"model Faulty .*users_models\.py:{line}\b"):
        train_small(tmp_path, algo, Faulty, model_args={"fault": fault, "policy": algo == "ppo"})
    assert not runs.checkpoints(tmp_path)


def test_the_command_shows_the_users_part_of_the_traceback(tmp_path, capsys):
    (tmp_path / "run.toml").write_text('[model_args]\nfault = "constructor"\n')
    flags = ["--model", "users_models:Faulty", "--config", f"{tmp_path}/run.toml", "--model-args", '{"policy": false}']
    with pytest.raises(SystemExit, match="1"):
        main(["train", "--out", f"{tmp_path}/run", *flags])
    error = capsys.readouterr().err
    assert 'raise ValueError("no such width")' in error and set(re.findall(r"\w+\.py", error)) == {"users_models.py"}


def test_runaway_weights_are_a_divergence_and_not_the_models_fault(tmp_path):
    with pytest.raises(Diverged, match="last good checkpoint"):
        train_small(tmp_path, "td", Quirky, {"learning_rate": 1e30}, steps=5000)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "users_models"}, "my_module:Net"),
        ({"model": "users_models:Absent"}, r"no attribute 'Absent'.*users_models\.py"),
        ({"model": dict}, "must be a torch.nn.Module"),
        ({"model": Quirky, "model_args": {"widht": 3}}, "unexpected keyword argument 'widht'"),
        ({"model": Quirky, "model_args": {"width": object()}}, "numbers, text, lists or tables"),
        ({"model_args": {"width": 3}}, "no model is named"),
        ({"model": Quirky, "td": {"width": 256}}, "use model_args"),
        ({"model": Quirky, "td": {"table_sizes": [2, 3]}}, "set td.inputs"),
        ({"td": {"inputs": "observation"}}, "--model"),
        ({"algo": "sb3", "sb3": {"policy_kwargs": {"net_arc": [8]}}}, "did you mean 'net_arch'"),
        ({"algo": "sb3", "sb3": {"policy_kwargs": {"activation_fn": "Mish"}}}, "cannot hold the activation"),
    ],
)
def test_bad_settings_are_refused_by_name(tmp_path, settings, message):
    with pytest.raises(ValueError, match=message):
        train(settings, out=tmp_path, steps=1, progress=False)


def test_a_file_cannot_name_a_model(tmp_path, capsys):
    for text in 'model = "users_models:Quirky"', '[td]\ninit = "users_models:Quirky@run"':
        (tmp_path / "run.toml").write_text(text)
        with pytest.raises(SystemExit):
            main(["train", "--out", f"{tmp_path}/run", "--config", f"{tmp_path}/run.toml"])
        assert re.search("give it as --(model|td.init) users_models:Quirky", capsys.readouterr().err)


def test_a_name_that_is_no_model_is_called_with_the_path(tmp_path):
    assert load("skyjo_env:Bot@guide").name == "guide"
    run = train_small(tmp_path, "ppo", Policy).out
    with pytest.raises(ValueError, match="does not fit Recurrent"):
        load(f"users_models:Recurrent@{run}")
    with pytest.raises(ValueError, match="is a model, not an agent"):
        load("users_models:Policy")


def test_sb3_takes_policy_keywords_as_its_users_write_them(tmp_path):
    keywords = {
        "net_arch": {"pi": [5], "vf": [4]},
        "activation_fn": torch.nn.Tanh,
        "optimizer_class": torch.optim.AdamW,
    }
    plain = train_small(tmp_path / "plain", "sb3", None, {"policy_kwargs": keywords})
    assert read_checkpoint(plain.out).architecture["hidden"] == [5] and load(plain.out)
    keywords |= {"features_extractor_class": Extractor, "features_extractor_kwargs": {"width": 3}}
    own = train_small(tmp_path / "own", "sb3", None, {"policy_kwargs": keywords})
    assert read_checkpoint(own.out).tensors["mlp_extractor.policy_net.0.weight"].shape == (5, 3) and load(own.agent)


@pytest.mark.parametrize(("algo", "model"), [*MODELS, ("ppo", None), ("sb3", None)])
def test_an_agent_trained_without_counts_never_sees_them(tmp_path, algo, model):
    def moves(observation):
        agent = load(train_small(tmp_path / observation, algo, model, observation=observation, steps=1).agent)
        game, views = Game(Rules(max_rounds=1), seed=2), []
        while not game.over:
            views.append(game.view(game.player))
            game.step(Bot("random").act(views[-1]))
        counted, miscounted = Views.of(*views), Views.of(*views)
        miscounted.tables["unseen"] = np.where(np.arange(15) < 3, counted.tables["unseen"], 0) + 1
        if algo == "td":
            return [agent.action_values(each) for each in (counted, miscounted)]
        return [agent.inputs(each) for each in (counted, miscounted)], agent.act_batch(counted)

    seen, full = (moves(observation) for observation in ("no_counts", "full"))
    assert np.array_equal(*(seen if algo == "td" else seen[0]), equal_nan=True)
    assert not np.array_equal(*(full if algo == "td" else full[0]), equal_nan=True)


def test_the_built_in_value_network_cannot_do_without_counts(tmp_path):
    with pytest.raises(ValueError, match="--algo ppo"):
        train(out=tmp_path, observation="no_counts")
