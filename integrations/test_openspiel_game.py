"""The game `python_skyjo`, by OpenSpiel's own checks and against `Game`."""

import copy
import pickle
from collections import Counter

import numpy as np
import pyspiel
import pytest
from open_spiel.python import observation
from open_spiel.python.algorithms import generate_playthrough, ismcts, mcts

import skyjo_env
from skyjo_env import DRAW, EMPTY, FLIP, HIDDEN, TAKE, Game, IllegalAction, Phase, Position, Rules
from skyjo_env.openspiel import BotRolloutEvaluator, load_game
from tree_paths import VARIANTS, path_of, played


def state_after(actions, **parameters):
    state = pyspiel.load_game("python_skyjo", parameters).new_initial_state()
    for action in actions:
        state.apply_action(action)
    return state


def opened(*sums):
    """The first discard, a 5, and an opening in which each player turns up a 0 and a card of this value."""
    return [7, *(action for card in sums for action in (FLIP, 2, FLIP + 1, card + 2))]


@pytest.mark.parametrize("players", range(2, 9))
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"max_rounds": 2, "max_turns": 4, "reward": "margin"},
        {"max_rounds": 1, "clear_rows": True, "penalty": "off"},
        {"max_rounds": 2, "columns": 2, "copies": "-2:3 -1:1 4..6:1", "with_replacement": True, "reward": "margin"},
    ],
    ids=["standard", "turn limit", "rows", "other cards"],
)
def test_it_passes_random_sim_test(players, parameters):
    game = pyspiel.load_game("python_skyjo", {"players": players, **parameters})
    pyspiel.random_sim_test(game, num_sims=3, serialize=True, verbose=False)


@pytest.mark.parametrize("rules", VARIANTS, ids=Rules.describe)
def test_it_agrees_with_game_on_replayed_matches(rules):
    for seed in range(10, 14):
        match, state = played(rules, seed), load_game(rules, "margin").new_initial_state()
        for branch in path_of(match):
            assert not any(state.returns())
            if game := branch.game:
                assert (state.current_player(), state.legal_actions()) == (game.player, game.legal_actions())
                for seat in game.player, (game.player + 1) % rules.num_players:
                    assert state.view(seat) == game.view(seat)
                    assert state.observation_tensor(seat) == game.view(seat).observation().tolist()
            else:
                assert state.is_chance_node() and dict(state.chance_outcomes()) == branch.odds
            state.apply_action(branch.number)
        margins = [np.delete(match.totals, seat).mean() - total for seat, total in enumerate(match.totals)]
        assert state.is_terminal() and state.returns() == pytest.approx(np.array(margins) / 20)
        assert state.view(1).history == match.view(1).history


def test_the_parameters_are_the_rules():
    rules = Rules(num_players=3, target_score=50, max_rounds=7, max_turns=9, penalty="off", clear_rows=True)
    game = pyspiel.load_game(str(load_game(rules)))
    assert game.rules == rules and game.num_players() == 3
    assert (game.min_utility(), game.max_utility()) == (-1 / 3, 1 - 1 / 3)
    assert pyspiel.load_game("python_skyjo").rules == Rules()
    assert pyspiel.load_game(str(load_game(Rules.mini()))).rules == Rules.mini()


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"players": 9}, "players must be an integer from 2 to 8"),
        ({"penalty": "of"}, "did you mean 'off'"),
        ({"reward": "score"}, "use one of 'win', 'margin'"),
        ({"num_players": 3}, "Unknown parameter 'num_players'"),
        ({"players": 8, "max_rounds": 10_000, "max_turns": 10_000}, "lower max_rounds or max_turns"),
    ],
)
def test_bad_parameters_are_refused_with_the_cause(parameters, cause):
    with pytest.raises((ValueError, pyspiel.SpielError), match=cause):
        pyspiel.load_game("python_skyjo", parameters)


@pytest.mark.parametrize(
    ("actions", "action", "cause"),
    [
        ([], 15, "outcome 15 cannot come"),
        ([0, FLIP, 0, FLIP + 1, 0, FLIP, 0, FLIP + 1, 0, 15, DRAW], 0, "outcome 0 cannot come"),  # a sixth −2
        (opened(3, 1), 0, "must draw or take"),
        (opened(3, 1), 64, "must draw or take"),
        (opened(3, 1), -2, "must draw or take"),
    ],
)
def test_an_illegal_action_is_refused_and_changes_nothing(actions, action, cause):
    state = state_after(actions)
    with pytest.raises(IllegalAction, match=cause):
        state.apply_action(action)
    assert (state.history(), str(state)) == (actions, str(state_after(actions)))


def test_a_tied_opening_is_an_even_lot_among_the_tied():
    state = state_after(opened(9, 4, 9, 9), players=4)
    assert state.chance_outcomes() == [(15, 1 / 3), (17, 1 / 3), (18, 1 / 3)]
    assert [state.child(outcome).current_player() for outcome in state.legal_actions()] == [0, 2, 3]
    assert state.action_to_string(17) == "player 2 starts"
    assert state_after(opened(9, 4, 10, 9), players=4).current_player() == 2


def test_the_longest_match_is_as_long_as_the_game_says():
    """Everyone stalls, but for the last seat, which turns up its last card in the last turn that the limit allows."""
    game = pyspiel.load_game("python_skyjo", {"players": 3, "max_rounds": 1, "max_turns": 10})
    state, cards, decisions = game.new_initial_state(), iter(list(range(15)) * 5), 0
    for action in opened(9, 9, 1):
        decisions += not state.is_chance_node()
        state.apply_action(action)
    state.apply_action(15)
    while not state.is_terminal():
        legal, player = state.legal_actions(), state.current_player()
        decisions += player >= 0
        state.apply_action(next(cards) if player < 0 else DRAW if DRAW in legal else legal[-1 if player == 2 else 0])
    assert decisions == game.max_game_length()
    assert len(state.history()) == game.max_history_length()


def test_clones_have_futures_of_their_own_unlike_copies_of_a_game():
    state, generator = state_after([*opened(3, 1), DRAW]), np.random.default_rng(0)
    before = str(state), state.history()
    clones = [state.clone(), copy.deepcopy(state), pickle.loads(pickle.dumps(state))]
    for card, clone in enumerate(clones):
        clone.apply_action(card)
    assert [clone.view(0).held for clone in clones] == [-2, -1, 0] and (str(state), state.history()) == before
    drawn = [pyspiel.sample_action(state.clone().chance_outcomes(), generator.random())[0] for _ in range(300)]
    assert len(set(drawn)) == 15
    assert pickle.loads(pickle.dumps(state.get_game())).rules == Rules()


def told(state, player):
    public = pyspiel.IIGObservationType(perfect_recall=True, private_info=pyspiel.PrivateInfoType.NONE)
    private = pyspiel.IIGObservationType(perfect_recall=False, public_info=False)
    return [
        state.information_state_string(player),
        state.observation_string(player),
        state.observation_tensor(player),
        observation.make_observation(state.get_game(), private).string_from(state, player),
        observation.make_observation(state.get_game(), public).string_from(state, player),
    ]


@pytest.mark.parametrize("choice", [[], [5], [FLIP + 5]], ids=["holding", "placing", "throwing away"])
def test_only_the_drawer_knows_the_drawn_card_until_the_turn_ends(choice):
    low, high = (state_after([*opened(3, 1, 2), DRAW, card, *choice], players=3) for card in (0, 14))
    assert [one == other for one, other in zip(told(low, 0), told(high, 0), strict=True)] == [False] * 4 + [True]
    assert told(low, 1) == told(high, 1) and told(low, 2) == told(high, 2)
    if choice:
        assert low.child(6).information_state_string(1) != high.child(6).information_state_string(1)


def test_information_states_recall_what_observations_forget():
    one, other = (state_after([7, first, 2, second, 2]) for first, second in [(FLIP, FLIP + 1), (FLIP + 1, FLIP)])
    assert one.observation_string(1) == other.observation_string(1)
    assert one.information_state_string(1) != other.information_state_string(1) != other.information_state_string(0)
    with pytest.raises(ValueError, match="only as a string"):
        one.information_state_tensor(0)


def test_the_tensor_may_be_the_tokens():
    state = state_after([7, FLIP, 3], observation="tokens")
    assert state.observation_tensor(1) == state.view(1).observation("tokens").tolist()
    assert pyspiel.load_game(str(state.get_game())).observation_tensor_size() == len(state.observation_tensor(0)) == 82


def test_the_observation_has_the_environments_named_parts():
    state = state_after([*opened(3, 1), TAKE])
    observer = observation.make_observation(state.get_game())
    observer.set_from(state, 0)
    assert list(observer.dict) == list(skyjo_env.observation_slices(Rules()))
    assert observer.dict["held_value"] == pytest.approx(5 / 6)


@pytest.mark.parametrize("choice", [[], [5]])
def test_resampling_draws_anothers_card_anew_by_its_odds(choice):
    before, sampler = state_after([*opened(3, 1), DRAW]), pyspiel.UniformProbabilitySampler(1, 0, 1)
    state = state_after([*before.history(), 14, *choice])
    assert state.resample_from_infostate(0, sampler).history() == state.history()
    samples = [state.resample_from_infostate(1, sampler) for _ in range(2000)]
    assert {sample.information_state_string(1) for sample in samples} == {state.information_state_string(1)}
    cards = Counter(sample.view(0).held + 2 for sample in samples)
    assert all(abs(cards[outcome] / 2000 - odds) < 0.025 for outcome, odds in before.chance_outcomes())


def test_openspiel_writes_a_playthrough():
    text = generate_playthrough.playthrough("python_skyjo(max_rounds=1,max_turns=2)", None, seed=0)
    assert "IsTerminal() = True" in text and "PublicObservationString()" in text


def test_a_state_can_begin_at_a_view():
    game, view = load_game(), Position([[5, 5] + [HIDDEN] * 10] * 2, [34, 51], discard=5).view(Rules())
    state = game.state_at(view)
    assert state.view(0) == view and state.history() == [] and state.clone().view(0).phase is Phase.CHOOSING
    assert state.information_state_string(0) != game.new_initial_state().information_state_string(0)
    for view in Game(Rules(num_players=3)).view(0), Game().view(1), None:
        with pytest.raises(ValueError, match="the view of the player to move, under this game's rules"):
            game.state_at(view)


@pytest.mark.parametrize("search", ["mcts", "ismcts"])
def test_openspiels_searches_clear_a_column_to_win(search):
    grids = [[12, 12, 5, 0, 1, HIDDEN, *[EMPTY] * 6], [4, 5, 6, 0, 1, -1, *[EMPTY] * 6]]
    game, generator = load_game(Rules(max_rounds=1)), np.random.RandomState(0)
    state = game.state_at(Position(grids, [0, 0], discard=12, finisher=1).view(game.rules))
    evaluator = mcts.RandomRolloutEvaluator(1, generator)
    if search == "mcts":
        bot = mcts.MCTSBot(game, 0.5, 500, evaluator, random_state=generator)
    else:
        bot = ismcts.ISMCTSBot(game, evaluator, 0.5, 500, random_state=generator)
    assert (bot.step(state), bot.step(state.child(TAKE))) == (TAKE, 2)


@pytest.mark.parametrize("bot", ["random", "greedy"])
def test_compiled_rollouts_have_the_mean_of_real_games(bot):
    game, player = load_game(Rules(max_rounds=1), "margin"), skyjo_env.Bot(bot, 0)
    grids = [[9, 9, HIDDEN, 0, 1, HIDDEN, *[EMPTY] * 6], [4, 5, HIDDEN, 0, HIDDEN, HIDDEN, *[EMPTY] * 6]]
    view, margins = Position(grids, [0, 0], discard=9).view(game.rules), []
    for seed in range(3000):
        match = Game.from_view(view, seed)
        while not match.over:
            match.step(player.act(match.view(match.player)))
        margins.append((match.totals[1] - match.totals[0]) / 20)
    mean = BotRolloutEvaluator(bot, 100_000, seed=0).evaluate(game.state_at(view))
    assert mean.tolist() == pytest.approx([np.mean(margins), -np.mean(margins)], abs=3 * np.std(margins) / 3000**0.5)
    assert abs(mean[0]) > 6 * np.std(margins) / 3000**0.5


def test_a_rollout_for_the_margin_ends_with_its_round_and_one_for_the_win_with_the_match():
    def value(reward, max_rounds):
        state = state_after(opened(12, -2), reward=reward, max_rounds=max_rounds)
        return BotRolloutEvaluator("greedy", 5000, seed=0).evaluate(state)[1]

    assert value("margin", 200) == value("margin", 1) > 0
    assert value("win", 1) > value("win", 200) > 0.01
