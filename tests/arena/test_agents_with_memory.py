"""An agent gets the result of a plain loop, whatever it remembers and whatever it inherits."""

import random
import threading
import warnings

import gymnasium
import numpy as np
import pytest
import torch

from outside_agents import ClassWide, Connected, Forwarding, NoteTaker, Planner, Recurrent, plain_loop, worst
from skyjo_agents import compare, evaluate, load, tournament
from skyjo_agents.value.agent import ValueAgent
from skyjo_env import Bot, Game, Pool, Rules, copies
from skyjo_env.agent import is_batched
from skyjo_env.envs.single import SingleEnv
from skyjo_env.envs.vector import VectorEnv

REMEMBERING = [Planner, NoteTaker, Recurrent]
SHORT = {"luck": False, "target_score": 30, "progress": False}


def figures(agent, against, matches=6, **named):
    (result,) = evaluate(agent, against, matches=matches, **SHORT | named).results
    return result.win_rate, result.margin, result.round_score


def trace(env, steps=60):
    """The observations of a learner that plays its first legal move."""
    observation, info = env.reset(seed=0)
    seen = [observation]
    for _ in range(steps):
        observation, *_, info = env.step(info["action_mask"].argmax(-1))
        seen.append(observation)
    return np.array(seen)


@pytest.mark.parametrize("kind", [*REMEMBERING, Connected, ClassWide])
def test_in_an_evaluation(kind):
    assert figures(kind(), "greedy") == figures("expert", "greedy")


@pytest.mark.parametrize("agent", [NoteTaker(), Recurrent(), "outside_agents:Connected", Connected, Recurrent])
def test_in_several_seats_of_a_table(agent):
    assert figures("greedy", agent, num_players=4) == figures("greedy", "expert", num_players=4)


def test_against_itself():
    agent = NoteTaker()
    assert figures(agent, agent) == figures("expert", "expert")


@pytest.mark.parametrize("kind", REMEMBERING)
def test_in_a_comparison_and_a_timed_tournament(kind):
    ours, experts = (compare(a, "guide", matches=6, num_players=4, **SHORT) for a in (kind(), "expert"))
    assert ours.estimate == experts.estimate
    with warnings.catch_warnings(action="error"):
        ours, experts = (tournament({"a": a}, matches=4, num_players=3, target_score=30) for a in (kind(), "expert"))
    assert [each.habits for each in ours.standings] == [each.habits for each in experts.standings]
    assert all(each.habits.seconds_per_move > 0 for each in ours.standings)


def test_what_it_learns_from_match_to_match_is_as_in_a_plain_loop():
    class Tiring(NoteTaker):
        moves = 0

        def reset(self, seed):
            """Promises nothing about its memory."""

        def act(self, view):
            self.moves += 1
            return super().act(view) if self.moves < 300 else Bot("greedy").act(view)

    looped, evaluated, guide, scores = Tiring(), Tiring(), Bot("guide"), []
    for match in range(8):
        game = plain_loop(Game(seed=0, match=match, purpose="evaluate"), [[looped, guide], [guide, looped]][match % 2])
        scores += [scored.scores[match % 2] for scored in game.rounds]
    assert figures(evaluated, "guide", matches=8, target_score=100, workers=3)[2] == pytest.approx(np.mean(scores))
    assert evaluated.moves == looped.moves > 300


def test_in_a_comparison_no_object_sees_the_same_cards_twice():
    class Spy:
        def __init__(self):
            self.deals = set()

        def act(self, view):
            if view.turns == view.round == 0 and len(view.history) == 2 * view.player:
                deal = view.discard
                assert deal not in self.deals, "it has seen this deal"
                self.deals.add(deal)
            return worst(view)

    assert compare(Spy(), "greedy", matches=2, **SHORT).matches == 2


@pytest.mark.parametrize("kind", REMEMBERING)
def test_as_the_opponent_of_many_games(kind):
    rules = {"num_players": 3, "max_rounds": 1}
    expected = trace(VectorEnv(6, opponents="expert", **rules))
    assert np.array_equal(trace(VectorEnv(6, opponents=kind(), **rules)), expected)
    assert np.array_equal(trace(VectorEnv(6, opponents=Pool([kind(), kind()]), **rules)), expected)


@pytest.mark.parametrize("kind", REMEMBERING)
def test_as_the_opponent_of_several_environments(kind):
    def environments(opponent):
        return gymnasium.vector.SyncVectorEnv([lambda: SingleEnv(opponents=opponent, max_rounds=1)] * 3)

    assert np.array_equal(trace(environments(kind())), trace(environments("expert")))


def test_a_single_game_plays_the_object_itself():
    agent = Connected()
    assert np.array_equal(trace(SingleEnv(opponents=agent), 20), trace(SingleEnv(opponents="expert"), 20))
    assert len(agent.notes) > 10


def test_one_that_cannot_be_copied_is_refused_by_name_and_its_class_is_built_for_each_seat():
    with pytest.raises(ValueError, match=r"'Connected'.*cannot be copied.*its class.*act_batch"):
        VectorEnv(2, opponents=Connected())
    with pytest.raises(ValueError, match=r"'Connected'.*cannot be copied"):
        agent = Connected()
        trace(gymnasium.vector.SyncVectorEnv([lambda: SingleEnv(opponents=agent, seat=1)] * 2))
    assert np.array_equal(trace(VectorEnv(3, opponents=Connected)), trace(VectorEnv(3, opponents="expert")))


def test_an_object_that_cannot_take_several_seats_is_refused_before_any_match():
    with pytest.raises(ValueError, match=r"'Connected'.*cannot be copied"):
        evaluate("greedy", Connected(), num_players=3)


def test_a_copy_keeps_a_dict_whose_items_are_attributes_and_a_wrapper_with_slots():
    class Config(dict):
        __getattr__ = dict.get

    class Slotted:
        __slots__ = ("inner",)

        def __getattr__(self, name):
            return getattr(self.inner, name)

    agent = Slotted()
    agent.inner = Config(depth=2)
    other = copies.copy_agent(agent)
    assert other.depth == 2 and other.inner is not agent.inner


def test_copies_share_weights_and_generators_but_not_memory(monkeypatch):
    class Network(torch.nn.Linear):
        def __init__(self):
            super().__init__(100, 100)
            self.generator = random.Random(0)
            self.register_buffer("hidden", torch.zeros(10_000))

        act = staticmethod(worst)

    agent = Forwarding(Network(), worst)
    other = copies.copy_agent(agent)
    assert type(other) is Forwarding and other.weight is agent.weight and other.generator is agent.generator
    assert other.hidden.data_ptr() != agent.hidden.data_ptr()
    monkeypatch.setattr(copies, "MAX_BYTES", 10**6)
    with pytest.raises(ValueError, match="30 copies of it would take"):
        VectorEnv(30, opponents=agent)


class BadBot(Bot):
    act = staticmethod(worst)


class BadNetwork(ValueAgent):
    act = staticmethod(worst)


class Worst:
    act = staticmethod(worst)


class Transparent:
    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        return getattr(self.inner, name)


class Intercepting(Transparent):
    def __getattr__(self, name):
        return worst if name == "act" else getattr(self.inner, name)


def patched_bot():
    bot = Bot("expert")
    bot.act = worst
    return bot


@pytest.mark.parametrize(
    "make",
    [
        lambda: BadBot("expert"),
        lambda: BadNetwork(load("champion").network, "bad"),
        lambda: Forwarding(load("champion"), worst),
        lambda: Transparent(BadBot("expert")),
        lambda: Intercepting(Bot("expert")),
        patched_bot,
    ],
)
def test_the_most_derived_method_plays(make):
    assert figures(make(), "greedy") == figures(Worst(), "greedy")
    assert np.array_equal(trace(VectorEnv(2, opponents=make()), 10), trace(VectorEnv(2, opponents=Worst()), 10))


def test_a_wrapper_that_changes_nothing_stays_batched():
    assert is_batched(Transparent(Transparent(Bot("expert")))) and not is_batched(Transparent(Worst()))


def test_an_overridden_act_batch_plays_too():
    class Batched(Transparent):
        def act_batch(self, views):
            return views.action_mask().argmax(1)

    assert figures(Batched(Bot("expert")), "greedy") == figures(Worst(), "greedy")


@pytest.mark.parametrize(
    "draw",
    [
        lambda _, count: random.randrange(count),
        lambda _, count: np.random.randint(count),
        lambda _, count: int(torch.randint(count, ())),
        lambda agent, count: agent.generator.randrange(count),
    ],
)
def test_a_seeded_evaluation_repeats_however_the_agent_draws(draw):
    class Sampling:
        thread_safe = True

        def act(self, view):  # seldom, so that the first chunks may never draw
            legal = view.legal_actions
            return legal[draw(self, len(legal))] if view.held == view.discard else Bot("greedy").act(view)

    def sampling():
        agent = Sampling()
        if draw.__code__.co_varnames[0] == "agent":
            agent.generator = random.Random(0)
        return agent

    found = set()
    for workers in 1, 3, 3:
        random.random(), np.random.random(), torch.rand(1)
        before = torch.get_rng_state()
        found.add(figures(sampling(), "greedy", matches=24, workers=workers, max_rounds=1))
        assert torch.equal(before, torch.get_rng_state())
    assert len(found) == 1


class ThroughALambda(NoteTaker):
    def __init__(self):
        super().__init__()
        self.generator, self.policy = random.Random(), lambda view: NoteTaker.act(self, view)

    def act(self, view):
        self.generator.random()
        return self.policy(view)


def test_a_copys_closures_lead_to_the_copy():
    assert figures("greedy", ThroughALambda(), num_players=4) == figures("greedy", "expert", num_players=4)
    assert np.array_equal(trace(VectorEnv(3, opponents=ThroughALambda())), trace(VectorEnv(3, opponents="expert")))


def test_what_a_class_holds_is_shared_as_in_a_plain_loop_and_nothing_is_asked_but_the_matches():
    class Counting:
        moves = 0

        def act(self, view):
            Counting.moves += 1
            return Bot("greedy").act(view)

    figures("guide", Counting(), matches=1, num_players=3)
    evaluated, Counting.moves = Counting.moves, 0
    rules = Rules(num_players=3, target_score=30)
    plain_loop(Game(rules, seed=0, purpose="evaluate"), [Bot("guide"), Counting(), Counting()])
    assert evaluated == Counting.moves


def test_a_copy_has_its_own_closures_and_shares_locks_files_and_what_says_so(tmp_path):
    class Frozen:
        def __deepcopy__(self, memo):
            return self

    def counter():
        count = 0

        def following(*, by=1):
            nonlocal count
            return (count := count + by)

        return following

    agent = Worst()
    with (tmp_path / "log").open("w") as agent.log:
        agent.count, agent.lock, agent.frozen = counter(), threading.Lock(), Frozen()
        agent.count()
        other = copies.copy_agent(agent)
    assert (agent.count(), agent.count(), other.count()) == (2, 3, 2)
    assert other.lock is agent.lock and other.log is agent.log and other.frozen is agent.frozen


def test_an_agent_made_from_a_bot_does_not_pass_for_it():
    names = [evaluate(each, "random", matches=1, **SHORT).agent for each in (BadBot("expert"), Bot("expert"))]
    assert names == ["BadBot(expert)", "expert"]
