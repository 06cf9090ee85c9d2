"""`TableEncoder`, and every trainer on tokens."""

import numpy as np
import pytest
import torch
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from tiny_runs import after, resume, same_weights, train_small
from torch import nn

from skyjo_agents import SymmetricNetwork, TableEncoder, TableNetwork, evaluate, load
from skyjo_agents.models import ModelError
from skyjo_agents.value.evaluators.queue import QUERY
from skyjo_agents.value.features.encoders import TokenEncoder
from skyjo_env import EMPTY, HIDDEN, UNKNOWN, Batch, Bot, Game, Rules, observation_slices
from users_models import Policy, Quirky

SLOTS = np.arange(12).reshape(4, 3)


def encoder_and_tokens(rules):
    """Of games in the middle of a turn, each with some pairs."""
    batch, bot = Batch(rules, 16, seed=0, observation="tokens"), Bot("guide")
    batch.reset()
    for _ in range(14 * rules.num_players + 1):
        step = batch.step(bot.act_batch(batch.views()))
    torch.manual_seed(0)
    return TableEncoder(rules, width=24).requires_grad_(False), torch.from_numpy(step.observation)


def reordered(x, rules, *orders):
    """With the slots of the first grids in these orders."""
    x, start = x.clone(), observation_slices(rules, "tokens")["cards"].start
    for grid, order in enumerate(orders):
        first = start + 12 * grid
        x[:, first : first + 12] = x[:, first + np.ravel(order)]
    return x


def test_tokens_that_a_wrapper_has_normalised_are_refused():
    encoder, x = encoder_and_tokens(Rules())
    torch.testing.assert_close(encoder(x.float()), encoder(x))
    normalised = (x - x.float().mean(0)) / (x.float().std(0) + 1)
    for model in encoder, encoder.table, TableNetwork(Rules(), x.shape[1]):
        with pytest.raises(ValueError, match=r"whole numbers.*VecNormalize"):
            model(normalised)


def assert_symmetric(rules, own, *others):
    encoder, x = encoder_and_tokens(rules)
    table, slots = encoder(x)
    assert table.shape == (16, 24) and slots.shape == (16, 12, 24) and slots.std(1).sum(1).min() > 0.01
    torch.testing.assert_close(encoder(reordered(x, rules, own, *others)), (table, slots[:, np.ravel(own)]))


@pytest.mark.parametrize("rules", [Rules(), Rules(3), Rules(8), Rules.mini()], ids=Rules.describe)
def test_the_order_of_columns_and_within_them_only_reorders_the_slots(rules):
    generator = np.random.default_rng(0)
    orders = [generator.permuted(generator.permutation(SLOTS), axis=1) for _ in range(rules.num_players)]
    assert_symmetric(rules, *orders)


def test_under_row_elimination_only_whole_rows_and_the_mirror_image_do():
    rules = Rules(clear_rows=True)
    assert_symmetric(rules, SLOTS[::-1, [1, 2, 0]], SLOTS[:, [1, 0, 2]])
    for order in SLOTS[[1, 0, 2, 3]], [[1, 0, 2], *SLOTS[1:]]:
        with pytest.raises(AssertionError, match="not close"):
            assert_symmetric(rules, order)


def test_it_tells_apart_what_is_no_symmetry():
    rules = Rules(4)
    (encoder, x), parts = encoder_and_tokens(rules), observation_slices(rules, "tokens")
    changed = [reordered(x, rules, [3, 1, 2, 0, *range(4, 12)]), reordered(x, rules, SLOTS, SLOTS + 12)]
    for name in "phase", "discard", "held", "finisher", "face_down_pool", "draw_pool", "target_score", "penalty":
        changed.append(x.clone())
        changed[-1][:, parts[name].start] ^= 1 if name != "finisher" else -1
    for last in parts["totals"].stop - 3, parts["cards"].stop - 1:
        changed.append(x.clone())
        changed[-1][:, last] ^= 1
    changed.append(torch.cat([x, torch.ones_like(x[:, :1])], 1))  # the seat of a best response's opponent
    assert [(encoder.table(each) - encoder.table(x)).abs().max() > 1e-4 for each in changed] == [True] * len(changed)


def test_it_takes_floats_and_any_symbols_and_its_weights_fit_any_table():
    encoder, x = encoder_and_tokens(Rules())
    torch.testing.assert_close(encoder(x.float()), encoder(x))
    torch.testing.assert_close(encoder.table(nn.functional.pad(x, (0, 1))), encoder(x)[0])
    filled = torch.zeros(4, x.shape[1])
    filled[1:, [1, 2, *range(58, 82)]] = torch.tensor([[HIDDEN], [EMPTY], [UNKNOWN]]).float()
    with torch.autocast("cpu"):
        assert all(each.isfinite().all() for each in encoder(filled))
    TableEncoder(Rules(7), width=24).load_state_dict(encoder.state_dict())


def test_it_can_be_traced_for_any_batch():
    encoder, x = encoder_and_tokens(Rules(3, clear_rows=True))
    with pytest.warns((torch.jit.TracerWarning, DeprecationWarning, FutureWarning)):
        traced = torch.jit.trace(encoder, x[:2], check_trace=False)
    torch.testing.assert_close(traced(x[3:]), encoder(x[3:]))


class Value(nn.Module):
    def __init__(self, rules, inputs):
        super().__init__()
        self.encoder, self.head = TableEncoder(rules, 8), nn.Linear(8, 2)

    def forward(self, x):
        return self.head(self.encoder.table(x))


class Extractor(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 8)
        self.encoder = TableEncoder(Rules(), 8)

    def forward(self, x):
        return self.encoder.table(x)


def test_another_observation_is_refused_with_the_flag_to_give(tmp_path):
    with pytest.raises(ModelError, match=r"takes \[batch, 82\] tokens.*--observation tokens"):
        train_small(tmp_path, "td", Value)


def test_an_afterstate_has_a_symbol_for_the_card_that_is_about_to_show():
    view, queries = Game(seed=0).view(0), np.zeros(2, QUERY)
    queries["table"], queries["seat"], queries["frozen"] = view.tables, [0, 1], [False, True]
    queries["table"]["grid"][:, 0, 4] = UNKNOWN
    (x,), cards = TokenEncoder(2).encode(queries), observation_slices(view.rules, "tokens")["cards"]
    assert np.argwhere(x[:, cards] == UNKNOWN).tolist() == [[0, 4], [1, 16]] and x[:, -1].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("algo", "model", "own"),
    [
        ("td", Value, {"memory": 600, "opponent": "greedy"}),
        ("td", Quirky, {}),
        ("ppo", Policy, {"critic": "privileged"}),
        ("ppo", None, {"network": "mlp"}),
        ("sb3", Extractor, {}),
        ("sb3", None, {"network": "mlp"}),
    ],
)
@pytest.mark.filterwarnings("ignore:model Policy learns in evaluation mode")
def test_any_model_trains_on_tokens_and_plays(tmp_path, algo, model, own):
    agent = load(train_small(tmp_path, algo, model, own, observation="tokens").checkpoint, model=model)
    assert evaluate(agent, "random", matches=1, max_rounds=1, max_turns=3, luck=False, workers=1, progress=False)


@pytest.mark.parametrize("algo", ["td", "ppo", "sb3"])
def test_the_default_networks_learn_from_tokens_what_they_do_from_the_full_observation(tmp_path, algo):
    full, tokens = tmp_path / "full", tmp_path / "tokens"
    train_small(full, algo, None)
    assert not train_small(tokens, algo, None, callback=after(0), observation="tokens").finished
    assert resume(tokens).finished and same_weights(full, tokens)
    view = Game(seed=1).view(0)
    assert load(tokens).act(view) == load(full).act(view)


def test_the_symmetric_network_refuses_normalised_tokens():
    with pytest.raises(ValueError, match="not normalised"):
        SymmetricNetwork(Rules(), 82)(torch.full((1, 82), 0.5))
