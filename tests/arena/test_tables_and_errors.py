import json
from collections import Counter

import numpy as np
import pytest

from outside_agents import NoteTaker, Recurrent, plain_loop
from skyjo_agents import evaluate, load
from skyjo_agents.arena.errors import KINDS
from skyjo_agents.cli import main
from skyjo_env import Bot, Game, Phase, Pool, Rules, Views

QUIET = {"progress": False, "luck": False}


def share(game, seat):
    return (seat in game.winners) / len(game.winners)


def test_a_mixed_table_sits_in_turn_order_after_the_agent():
    rules, others, wins, scores = Rules(num_players=4, max_rounds=2), ["greedy", "expert", "greedy"], [], []
    for match in range(24):
        seat = match % 4
        table = np.roll(np.array([NoteTaker(), *map(Bot, others)]), seat)
        game = plain_loop(Game(rules, seed=3, match=match, purpose="evaluate"), table)
        wins.append(share(game, seat))
        scores += [scored.scores[seat] for scored in game.rounds]
    (result,) = evaluate(NoteTaker(), [others], matches=24, seed=3, rules=rules, **QUIET).results
    assert result.opponent == "greedy + expert + greedy"
    assert (result.win_rate, result.round_score) == pytest.approx((np.mean(wins), np.mean(scores)))
    with pytest.raises(ValueError, match="3 at a table of 4, not 2"):
        evaluate("expert", [["greedy", "guide"]], rules=rules)


def test_a_pool_is_drawn_by_its_weights_whatever_the_workers():
    def rate(against, workers=1):
        return evaluate("greedy", against, matches=3000, workers=workers, **QUIET).results[0].win_rate

    pool = Pool(["random", "expert"], weights=[1, 3])
    assert rate(pool) == rate(pool, workers=2)
    assert rate(pool) == pytest.approx((rate("random") + 3 * rate("expert")) / 4, abs=0.03)


def test_several_agents_get_what_each_gets_alone():
    together = evaluate([Recurrent(), "guide"], "greedy", matches=12, **QUIET)
    assert together == tuple(evaluate(agent, "greedy", matches=12, **QUIET) for agent in [Recurrent(), "guide"])


class Slip:
    """Plays as `expert`, but answers `wrong` whenever it holds a 12 in the first round."""

    def __init__(self, wrong):
        self.wrong = wrong

    def slips(self, view):
        return view.held == 12 and view.round == 0

    def act(self, view):
        return self.wrong if self.slips(view) else Bot("expert").act(view)


class BatchedSlip(Slip):
    def act_batch(self, views):
        return [self.act(view) for view in views]


@pytest.mark.parametrize("agent", [Slip(24), Slip(99), Slip(None), BatchedSlip(24), BatchedSlip(-1)])
def test_an_illegal_move_can_forfeit_its_match_alone(agent):
    wins, slipped = 0, 0
    for match in range(20):
        game, seat = Game(Rules(), seed=0, match=match, purpose="evaluate"), match % 2
        while not game.over and not (game.player == seat and agent.slips(game.view(seat))):
            game.step((agent if game.player == seat else Bot("greedy")).act(game.view(game.player)))
        wins, slipped = wins + (game.over and share(game, seat)), slipped + (not game.over)
    (result,) = evaluate(agent, "greedy", matches=20, illegal="forfeit", **QUIET).results
    assert (result.forfeits, result.opponent_forfeits, result.win_rate) == (slipped, 0, wins / 20) and 0 < slipped < 20
    (other,) = evaluate("greedy", agent, matches=20, illegal="forfeit", progress=False, luck=True).results
    assert other.forfeits == 0 < other.opponent_forfeits
    with pytest.raises(ValueError, match=r"illegal|act_batch"):
        evaluate(agent, "greedy", matches=20, **QUIET)


class Careless:
    """Plays as `greedy`, but a share of its answers is illegal."""

    def __init__(self, share):
        self.share, self.bot = share, Bot("greedy")

    def act(self, view):
        return self.act_batch(Views.of(view))[0]

    def act_batch(self, views):
        return np.where(np.random.random(len(views)) < self.share, 99, self.bot.act_batch(views))


FORFEITING = {"illegal": "forfeit", **QUIET}


@pytest.mark.parametrize("share", [0.2, 0.01])
def test_a_forfeit_flatters_no_figure_of_the_agents(share):
    clean, careless = (
        evaluate(agent, "greedy", matches=12, errors=True, target_score=50, **FORFEITING).results[0]
        for agent in ("greedy", Careless(share))
    )
    assert careless.forfeits > 4
    for figure in "per_move", "per_match", "points_per_move":
        assert getattr(careless.errors, figure) > getattr(clean.errors, figure)
    assert all(loss.per_match > clean.errors.by_kind[kind].per_match for kind, loss in careless.errors.by_kind.items())
    assert careless.round_score > clean.round_score and careless.margin < clean.margin


def test_habits_and_a_matchs_errors_leave_out_what_an_opponents_forfeit_cut_short():
    rules, played_out, forfeits = Rules(max_rounds=2), [], 0
    for match in range(20):
        game, seat, turns = Game(rules, seed=0, match=match, purpose="evaluate"), match % 2, Counter()
        while not game.over and not (game.player != seat and Slip(99).slips(game.view(game.player))):
            view = game.view(game.player)
            turns[view.round] += game.player == seat and view.phase is Phase.CHOOSING
            game.step(Bot("greedy" if game.player == seat else "expert").act(view))
        played_out += [(scored.scores[seat], turns[number]) for number, scored in enumerate(game.rounds)]
        forfeits += not game.over
    (result,) = evaluate("greedy", Slip(99), matches=20, habits=True, rules=rules, **FORFEITING).results
    assert result.opponent_forfeits == forfeits > 0 == result.habits.turn_limit
    assert [result.round_score, result.habits.turns_per_round] == pytest.approx(np.mean(played_out, axis=0))


def test_figures_of_which_forfeits_left_nothing_are_null(capsys, monkeypatch):
    monkeypatch.setitem(globals(), "always", Careless(1))
    command = ["evaluate", "greedy", "--against", f"{__name__}:always", "--illegal", "forfeit", "--matches", "4"]
    main([*command, "--errors", "--habits", "--json"])
    (result,) = json.loads(capsys.readouterr().out)["results"]
    assert (result["round_score"], result["habits"]["finishes"], result["errors"]["per_match"]) == (None, None, None)
    main([*command, "--errors", "--habits"])
    assert "nan" not in capsys.readouterr().out


@pytest.mark.parametrize("side", [1, -1])
def test_where_forfeits_are_possible_the_margins_interval_allows_for_one_that_the_sample_lacks(side):
    def result(matches, seed):
        agents = [Careless(0.002), "greedy"][::side]  # it forfeits one match in twenty
        return evaluate(*agents, matches=matches, seed=seed, max_rounds=1, workers=1, **FORFEITING).results[0]

    truth, samples = result(4000, 1000).margin, [result(20, seed) for seed in range(60)]
    assert sum(each.forfeits + each.opponent_forfeits == 0 for each in samples) > 10
    assert sum(each.margin_ci.low <= truth <= each.margin_ci.high for each in samples) >= 57


def test_intervals_allow_for_a_forfeit_only_where_one_is_possible():
    def result(agent, illegal):
        return evaluate(agent, "greedy", matches=12, errors=True, luck=True, max_rounds=1, illegal=illegal).results[0]

    assert result("greedy", "forfeit") == result("greedy", "raise")
    strict, lenient = result(Careless(0), "raise"), result(Careless(0), "forfeit")
    assert lenient.margin_ci.low < strict.margin_ci.low - 50
    assert lenient.raw_margin_ci.high == strict.raw_margin_ci.high
    assert lenient.errors.per_match_ci.high > strict.errors.per_match_ci.high + 0.1


def test_errors_are_what_the_judge_says_of_each_move():
    champion, lost = load("champion"), {kind: [] for kind in KINDS}
    kinds = dict(zip([Phase.OPENING, Phase.CHOOSING, Phase.HOLDING_DRAWN, Phase.HOLDING_TAKEN], KINDS, strict=True))
    for match in range(4):
        game, agents = Game(Rules(), seed=0, match=match, purpose="evaluate"), [NoteTaker(), Bot("greedy")]
        while not game.over:
            view = game.view(game.player)
            action = agents[(game.player - match) % 2].act(view)
            if game.player == match % 2:
                (values,) = champion.action_values(Views.of(view))
                lost[kinds[view.phase]].append(np.nanmax(values) - values[action])
            game.step(action)
    errors = evaluate(NoteTaker(), "greedy", matches=4, errors=True, **QUIET).results[0].errors
    for kind, each in lost.items():
        assert errors.by_kind[kind].decisions == len(each)
        assert errors.by_kind[kind].per_move == pytest.approx(np.mean(each), abs=1e-6)
    assert errors.per_match == pytest.approx(sum(map(sum, lost.values())) / 4, abs=1e-5) and errors.per_match > 0.02


def test_the_command_shows_errors_of_several_agents(capsys):
    command = ["evaluate", "champion", "guide", "--against", "expert", "--matches", "6", "--errors"]
    main([*command, "--json"])
    ours, theirs = (each["results"][0]["errors"]["per_move"] for each in json.loads(capsys.readouterr().out))
    assert ours < theirs / 20
    main(command)
    assert capsys.readouterr().out.count("drawn card") == 2
