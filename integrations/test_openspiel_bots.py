"""Our agents as OpenSpiel's bots, and its bots as our agents."""

import re
from pathlib import Path

import gymnasium
import numpy as np
import pyspiel
import pytest
from open_spiel.python.algorithms import evaluate_bots, mcts

from outside_agents import EXPERT, NoteTaker, Planner, Recurrent, plain_loop
from skyjo_agents import evaluate, load
from skyjo_env import DRAW, AgentError, Bot, Game, Phase, Rules, Views
from skyjo_env.openspiel import AgentBot, BotRolloutEvaluator, OpenSpielAgent, load_game
from tree_paths import VARIANTS, path_of, played

SHORT = Rules(num_players=3, max_rounds=3, target_score=1000)
WITH_MEMORY = pytest.mark.parametrize("kind", [Planner, NoteTaker, Recurrent])


def advance(state, bots, generator, steps=10**6):
    for _ in range(steps):
        if state.is_chance_node():
            state.apply_action(pyspiel.sample_action(state.chance_outcomes(), generator.random())[0])
        elif not state.is_terminal():
            state.apply_action(bots[state.current_player()].step(state))
        else:
            break
    return state


def history_of(bots, seed, start=None):
    state = load_game(SHORT).new_initial_state() if start is None else start.clone()
    pyspiel.evaluate_bots(state, bots, seed)
    return state.history()


def experts():
    return [AgentBot("expert")] * 3


def midway():
    """In the second round, after random moves."""
    state, generator = load_game(SHORT).new_initial_state(), np.random.default_rng(0)
    while (view := state.view(0)).round < 1 or view.turns < 7 or view.phase is not Phase.CHOOSING:
        advance(state, [AgentBot("random", len(state.history()))] * 3, generator, steps=1)
    return state


# Ours there


@pytest.mark.parametrize("name", ["greedy", "expert", "champion"])
def test_an_agent_makes_its_own_moves_as_a_bot(name):
    match = plain_loop(Game(SHORT, seed=1), [load(name)] * 3)
    state, bot = load_game(SHORT).new_initial_state(), AgentBot(load(name))
    for branch in path_of(match):
        assert state.is_chance_node() or bot.step(state) == branch.number
        state.apply_action(branch.number)


@WITH_MEMORY
@pytest.mark.parametrize("shared", ["agent", "bot"])
def test_an_agent_with_memory_plays_right_in_all_seats_and_match_after_match(kind, shared):
    agent = kind()
    bots = [AgentBot(agent)] * 3 if shared == "bot" else [AgentBot(agent) for _ in range(3)]
    for seed in range(2):
        assert history_of(bots, seed) == history_of(experts(), seed)
    mine, expected = (load_game(SHORT).new_initial_state() for _ in range(2))
    evaluate_bots.evaluate_bots(mine, bots, np.random.RandomState(0))
    evaluate_bots.evaluate_bots(expected, experts(), np.random.RandomState(0))
    assert mine.history() == expected.history()


@WITH_MEMORY
def test_one_agent_keeps_apart_two_matches_from_clones_of_one_state(kind):
    agent, first = kind(), load_game(SHORT).new_initial_state()
    matches = [(first.clone(), [AgentBot(agent)] * 3, np.random.default_rng(seed)) for seed in range(2)]
    while not all(state.is_terminal() for state, *_ in matches):
        for match in matches:
            advance(*match, steps=1)
    for seed, (state, *_) in enumerate(matches):
        assert state.history() == advance(first.clone(), experts(), np.random.default_rng(seed)).history()


@WITH_MEMORY
def test_it_can_restart_in_the_middle_of_a_match(kind):
    bots, start = [AgentBot(kind())] * 3, midway()
    for seed in range(2):
        assert history_of(bots, seed, start) == history_of(experts(), seed, start)


def test_a_batched_agent_gets_the_keys_firsts_and_history_of_a_game():
    class Noting:
        def __init__(self):
            self.notes = []

        def act(self, view):
            return self.act_batch(Views.of(view))[0]

        def act_batch(self, views):
            self.notes.append((views.key[0] % 8, views.first[0], views[0], views[0].history))
            return EXPERT.act_batch(views)

    in_game, as_bot = Noting(), Noting()
    state, bot = load_game(SHORT).new_initial_state(), AgentBot(as_bot)
    for branch in path_of(plain_loop(Game(SHORT, seed=2), [in_game] * 3)):
        state.apply_action(bot.step(state.clone()) if branch.game else branch.number)
    assert as_bot.notes == in_game.notes


def test_a_jump_without_a_restart_is_refused_unless_the_agent_has_no_memory():
    state, bot, champion = midway(), AgentBot(Recurrent()), AgentBot(load("champion"))
    assert champion.step(state) == champion.step(state)
    other = state.child(DRAW + (bot.step(state) == DRAW))
    with pytest.raises(ValueError, match=r"'Recurrent' may remember.*restart_at"):
        bot.step(other.child(7) if other.is_chance_node() else other)
    with pytest.raises(ValueError, match="in which a player is to move"):
        bot.step(state.child(DRAW))


def test_a_seed_repeats_a_random_agent_and_a_fault_names_it():
    assert history_of([AgentBot("random", 1)] * 3, 0) == history_of([AgentBot("random", 1)] * 3, 0)
    assert history_of([AgentBot("random", 1)] * 3, 0) != history_of([AgentBot("random", 2)] * 3, 0)

    class Stubborn:
        def act(self, view):
            return DRAW

    with pytest.raises(AgentError, match="'Stubborn' moved illegally"):
        history_of([AgentBot(Stubborn())] * 3, 0)
    with pytest.raises(ValueError, match="is not an agent"):
        AgentBot(3)


# Theirs here


class Mirror(pyspiel.Bot):
    """Plays `expert`'s moves in a state of its own, which it keeps only by what it is told."""

    def __init__(self, game, player, seed):
        super().__init__()
        self.player, self.told, self.restarts = player, [], 0

    def restart_at(self, state):
        self.state, self.restarts = state, self.restarts + 1

    def inform_action(self, state, player, action):
        assert (str(state), player) == (str(self.state), self.state.current_player()) and player != self.player
        self.told.append((action, state.serialize()))
        self.state.apply_action(action)

    def step(self, state):
        assert state.history() == self.state.history() and state.current_player() == self.player
        self.told.append((None, state.serialize()))
        self.state.apply_action(action := self.choose(self.state.view(self.player)))
        return action

    def choose(self, view):
        return EXPERT.act(view)


def outcome(agent, against="greedy", matches=6, **options):
    (result,) = evaluate(agent, against, matches=matches, seed=3, luck=False, progress=False, **options).results
    return result


@pytest.mark.parametrize("rules", VARIANTS, ids=Rules.describe)
def test_a_stateful_bot_is_told_each_round_from_its_first_card_to_its_last_move(rules):
    class Repeating(Mirror):
        def choose(self, view):
            return next(actions)

    match, bots = played(rules, seed=VARIANTS.index(rules)), []
    actions = iter(match.actions)
    agents = [OpenSpielAgent(lambda *given: bots.append(Repeating(*given)) or bots[-1]) for _ in match.totals]
    assert plain_loop(Game(rules, seed=VARIANTS.index(rules)), agents).totals == match.totals
    for seat, bot in enumerate(bots):
        path = [
            None if branch.game and branch.game.player == seat else branch.number
            for branch in path_of(match)
            if branch.kind != "reveal"
        ]
        told = [action for action, _ in bot.told]
        assert told == path[: len(told)] and None not in path[len(told) :]
        assert (bot.player, bot.restarts) == (seat, len(match.rounds))


def test_a_stateful_bot_gets_its_own_result_in_the_arena_on_either_side():
    agent = OpenSpielAgent(Mirror)
    assert outcome(agent, rules=SHORT).margin == outcome("expert", rules=SHORT).margin
    assert outcome("greedy", agent, rules=SHORT).margin == outcome("greedy", "expert", rules=SHORT).margin


def test_it_is_an_opponent_in_many_environments_at_once():
    def observations(opponents):
        env = gymnasium.make_vec("Skyjo-v0", 4, opponents=opponents, num_players=3, max_rounds=2, max_turns=6)
        env.reset(seed=0)
        return np.array([env.step(env.action_masks().argmax(axis=1))[0] for _ in range(70)])

    assert np.array_equal(observations(OpenSpielAgent(Mirror)), observations("expert"))


def test_it_joins_at_any_view():
    agent, views = OpenSpielAgent(Mirror), [game.view(game.player) for game, _ in played(SHORT, 0).replay()]
    assert [agent.act(view) for view in views[::-7]] == [EXPERT.act(view) for view in views[::-7]]
    for view in views[1], views[3], views[40]:
        from_position = [
            plain_loop(Game.from_view(view, 1), players) for players in ([EXPERT, agent, EXPERT], [EXPERT] * 3)
        ]
        assert from_position[0].actions == from_position[1].actions


def test_a_bot_is_told_nothing_that_a_hidden_card_changes():
    def told(seed, hidden):
        """All up to its choice of pile after player 0's first turn, in which every card that shows is the same."""
        bot = Mirror(None, 1, 0)
        agents = [Bot("greedy"), OpenSpielAgent(lambda *_: bot)]
        game = Game(Rules(), seed, deck=[12, 1, 2, 12, *hidden[:8], *[0, -1] * 6, 11, 5, *hidden[8:]])
        for _ in range(7):
            game.step(agents[game.player].act(game.view(game.player)))
        return bot.told

    cards = list(range(1, 11)) * 2
    assert len(told(1, cards)) > 10 and told(1, cards) == told(2, cards[::-1])


def test_openspiels_own_stateful_bot_repeats_with_the_arenas_seed():
    agent = OpenSpielAgent(pyspiel.make_stateful_random_bot)  # it checks every state against its own
    first, second = (outcome(agent, agent, rules=SHORT) for _ in range(2))
    assert first == second and first.round_score > 40


def test_the_cpp_search_does_not_crash():
    def search(game, player, seed):
        return pyspiel.MCTSBot(game, pyspiel.RandomRolloutEvaluator(1, seed), 1.0, 20, 100, True, seed, False)

    assert outcome(OpenSpielAgent(search), matches=2, max_rounds=2, max_turns=3, target_score=1000).matches == 2


def test_mcts_beats_random():
    def search(game, player, seed):
        evaluator = BotRolloutEvaluator("greedy", 10, seed)
        return mcts.MCTSBot(game, 1.0, 50, evaluator, random_state=np.random.RandomState(seed))

    assert outcome(OpenSpielAgent(search, reward="margin"), "random", matches=20, max_rounds=1).margin_ci.low > 20


def test_a_bot_needs_restart_at_only_if_it_follows_the_match():
    class Stateless(pyspiel.Bot):
        def step(self, state):
            return EXPERT.act(state.view(state.current_player()))

    class Following(Stateless):
        def inform_action(self, state, player, action):
            pass

    assert outcome(OpenSpielAgent(lambda *_: Stateless())).margin == outcome("expert").margin
    following = OpenSpielAgent(lambda *_: Following())
    assert outcome(following, max_rounds=1).margin == outcome("expert", max_rounds=1).margin
    with pytest.raises(AgentError, match=r"Following follows the match by inform_action, so it needs restart_at"):
        outcome(following)


def test_what_makes_no_bot_is_refused():
    with pytest.raises(ValueError, match=r"expected a function \(game, player, seed\)"):
        OpenSpielAgent(pyspiel.make_uniform_random_bot(0, 0))
    with pytest.raises(ValueError, match=r"returned 3, which is no pyspiel\.Bot"):
        OpenSpielAgent(lambda *_: 3).act(Game().view(0))


def test_the_pages_code_runs():
    page = (Path(__file__).parents[1] / "docs" / "openspiel.md").read_text(encoding="utf-8")
    blocks, namespace = re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL), {"__name__": "page"}
    assert blocks
    for block in blocks:
        exec(compile(block, "openspiel.md", "exec"), namespace)
