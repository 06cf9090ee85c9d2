import json
import os
import random
import re
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import arena_agents
import numpy as np
import pytest

from outside_agents import plain_loop
from skyjo_agents import load
from skyjo_agents.arena import AgentFailure, Processes, evaluate
from skyjo_agents.arena.evaluation import play_matches
from skyjo_agents.arena.scoring import score
from skyjo_agents.cli import main
from skyjo_agents.entrants import Entrant, enter, judge_of_luck
from skyjo_agents.matches.series import Series, play_chunk, rotated
from skyjo_agents.value.agent import ValueAgent
from skyjo_env import DRAW, EMPTY, TAKE, Bot, Game, IllegalAction, Rules

SHORT = {"max_rounds": 1, "luck": False}


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("rules", [Rules(), Rules(num_players=3, max_turns=11, target_score=60, clear_rows=True)])
def test_every_figure_equals_that_of_plain_play(rules):
    players, agent, opponent = rules.num_players, arena_agents.Quick(), Bot("greedy")
    wins, margins, rounds, own_rounds, piles = [], [], [], [], []
    for match in range(30):
        game, seat = Game(rules, seed=5, match=match, purpose="evaluate"), match % players
        while not game.over:
            mine = game.player == seat
            action = (agent if mine else opponent).act(game.view(game.player))
            piles += [action] if mine and action >= DRAW else []
            game.step(action)
        wins.append((seat in game.winners) / len(game.winners))
        margins.append((sum(game.totals) - game.totals[seat]) / (players - 1) - game.totals[seat])
        rounds.append(len(game.rounds))
        own_rounds += [(scored, seat) for scored in game.rounds]

    (result,) = evaluate(agent, "greedy", matches=30, seed=5, rules=rules, luck=False, habits=True).results

    margin = sum(margins) / sum(rounds)
    error = np.std(np.array(margins) - margin * np.array(rounds), ddof=1) / np.mean(rounds) / 30**0.5
    scores = [scored.scores[seat] for scored, seat in own_rounds]
    finished = [scored for scored, seat in own_rounds if scored.finisher == seat]
    assert (result.win_rate, result.margin, result.raw_margin) == pytest.approx((np.mean(wins), margin, margin))
    assert result.margin_ci == pytest.approx((margin - 2.045 * error, margin + 2.045 * error), abs=3e-3)
    assert result.round_score == pytest.approx(np.mean(scores))
    habits = result.habits
    assert habits.round_scores == {points: scores.count(points) for points in scores}
    assert habits.round_score_sd == pytest.approx(np.std(scores))
    assert habits.finishes == pytest.approx(len(finished) / len(scores))
    assert habits.doubled == pytest.approx(np.mean([scored.doubled for scored in finished]))
    assert habits.columns_cleared == pytest.approx(np.mean([r.grids[seat].count(EMPTY) / 3 for r, seat in own_rounds]))
    assert (habits.discards_taken, habits.turns_per_round) == (piles.count(TAKE), len(piles) / len(scores))
    assert habits.seconds_per_move > 0


def test_habits_count_takes_and_the_turn_limit():
    (result,) = evaluate("random", "random", matches=500, max_turns=4, habits=True).results
    assert (result.habits.turn_limit, result.habits.finishes, result.habits.turns_per_round) == (1, 0, 4)
    assert result.habits.discards_taken == pytest.approx(0.5, abs=0.03)


def test_a_bot_plays_the_same_inside_and_outside_compiled_code():
    inside, outside = (evaluate(a, "random", matches=70, luck=False) for a in ("greedy", arena_agents.Wrapped()))
    assert inside.results == outside.results


@pytest.mark.parametrize(
    ("make", "matches"),
    [
        (lambda: "random", 3000),
        (arena_agents.Wrapped, 100),
        (arena_agents.Seeded, 20),
        (arena_agents.NeverReset, 20),
        (arena_agents.GlobalRandom, 20),
        (lambda: "arena_agents:NeverReset", 20),
        (lambda: load("champion"), 20),
    ],
)
def test_workers_change_nothing_and_the_seed_does(make, matches):
    one, three, other = (
        evaluate(make(), "greedy", matches=matches, workers=count, seed=seed, **SHORT).results
        for count, seed in [(1, 0), (3, 0), (1, 1)]
    )
    assert one == three != other


def test_names_classes_and_objects_play_and_fail_the_same_in_other_processes(tmp_path, monkeypatch):
    def outcome(workers):
        agents = ["arena_agents:Seeded", arena_agents.Seeded, arena_agents.GlobalRandom(), FailsSoon]
        with pytest.raises(AgentFailure) as caught:
            evaluate(agents, "greedy", matches=20, workers=workers, **SHORT)
        return str(caught.value), caught.value.record, caught.value.finished

    class FailsSoon(arena_agents.Quick):
        def act(self, view):
            return DRAW if view.held == view.discard == 7 else super().act(view)

    monkeypatch.setenv("ARENA_TEST_PIDS", str(tmp_path))
    in_order = outcome(2)
    assert [int(path.name) for path in tmp_path.iterdir()] == [os.getpid()]
    assert outcome(Processes(2)) == in_order and len(in_order[2]) == 4
    assert len(list(tmp_path.iterdir())) > 1
    with pytest.raises(ValueError, match=r"cannot be sent to other processes.*its class"):
        evaluate(arena_agents.Seeded(), "greedy", workers=Processes(2), **SHORT)


def test_one_line_says_how_the_cores_are_used(capsys):
    evaluate(["guide", "champion"], ["greedy", "random"], matches=1, workers=3, **SHORT)
    assert capsys.readouterr().err == "Playing on 3 cores.\n"
    evaluate("guide", arena_agents.Quick, matches=1, workers=3, **SHORT)
    assert re.fullmatch(r"Playing on 1 core of 3, since Quick may .* --processes 3.*\n", capsys.readouterr().err)
    evaluate("guide", arena_agents.Quick, matches=1, progress=False, **SHORT)
    assert not capsys.readouterr().err


def test_matches_of_another_purpose_come_with_each_ones_share():
    rules, pair = Rules(num_players=3, max_rounds=1), [Entrant.of("guide"), Entrant.of("greedy")]
    result, shares = play_matches(*pair, rules, matches=230, seed=4, purpose="validate", workers=2)
    for match in 0, 1, 2, 150, 229:
        table = [Bot("guide" if seat == match % 3 else "greedy") for seat in range(3)]
        game = plain_loop(Game(rules, seed=4, match=match, purpose="validate"), table)
        assert shares[match] == (match % 3 in game.winners) / len(game.winners)
    assert (result.matches, result.win_rate) == (len(shares), pytest.approx(shares.mean()))


def test_a_users_agent_stays_on_the_callers_thread_and_global_generators_are_given_back():
    agent, before = arena_agents.NeverReset(), (random.getstate(), np.random.get_state()[1].tolist())
    evaluate(agent, "greedy", matches=12, workers=4, **SHORT)
    assert agent.threads == {threading.get_ident()}
    assert before == (random.getstate(), np.random.get_state()[1].tolist())


@pytest.mark.parametrize("players", [2, 3])
def test_luck_from_a_bad_network_has_a_mean_of_zero_and_does_no_harm(players):
    bad, rules = ValueAgent.untrained(seed=1), Rules(players, max_rounds=1)
    entrants = enter(["greedy", "random"], rules)
    series = Series(entrants, rules, 0, partial(rotated, players), judge_of_luck(bad, entrants, rules))
    for luck in score(series, play_chunk(series, range(600))).luck:
        assert 0 < abs(luck[:, 0].mean()) < 4 * luck[:, 0].std() / 600**0.5
    (result,) = evaluate("greedy", "random", matches=100, luck=bad, rules=rules).results
    assert result.luck_network == f"untrained {bad.network.digest}"
    assert result.margin_ci.width <= result.raw_margin_ci.width
    assert result.adjusted_win_rate_ci.width <= result.win_rate_ci.width


def test_a_few_wins_in_a_row_do_not_look_like_certainty(capsys):
    main(["evaluate", "expert", "--against", "random", "--matches", "10", "--luck", "--seed", "104"])
    assert "100.0% (71.5-100.0)" in capsys.readouterr().out


def test_all_rows_of_a_table_have_one_kind_of_figure(capsys):
    results = evaluate("guide", ["greedy", "champion"], matches=2, max_rounds=1).results
    assert all(result.luck_network for result in results)
    main(["evaluate", "guide", "--against", "greedy", "champion", "--matches", "2", "--max-rounds", "1", "--habits"])
    output = capsys.readouterr().out
    assert output.splitlines()[2].split() == ["against", "wins", "margin", "score"] and "±" not in output


def test_luck_is_removed_by_default_only_where_it_saves_time():
    (bots,), (user,) = (evaluate(a, "greedy", matches=60).results for a in ("greedy", arena_agents.Wrapped()))
    assert (bots.luck_network, bots.adjusted_win_rate, bots.margin) == (None, None, bots.raw_margin)
    assert user.luck_network.startswith("champion ")
    assert (user.win_rate, user.raw_margin, user.raw_margin_ci) == (bots.win_rate, bots.margin, bots.margin_ci)
    assert np.ptp(user.margin_ci) < 0.85 * np.ptp(user.raw_margin_ci)


@pytest.mark.parametrize(("name", "problem"), [("Fragile", "raised KeyError.*arena_agents.py"), ("Cheat", "illegal")])
def test_a_failing_agent_stops_the_run_and_all_matches_before_are_kept(name, problem):
    with pytest.raises(AgentFailure, match=f"arena_agents:{name}.*{problem}.*drew -2") as caught:
        evaluate(f"arena_agents:{name}", "greedy", **SHORT)
    failure = caught.value
    game = Game.from_json(failure.record)
    assert game.view(game.player) == failure.view
    with pytest.raises((KeyError, IllegalAction)):
        game.step(getattr(arena_agents, name)().act(failure.view))
    assert failure.finished == evaluate(f"arena_agents:{name}", "greedy", matches=failure.match, **SHORT)


def test_the_command_saves_the_failed_match_and_prints_the_finished_ones(capsys):
    with pytest.raises(SystemExit, match="1"):
        main(["evaluate", "arena_agents:Fragile", "--against", "greedy", "--no-luck", "--max-rounds", "1", "--json"])
    output = capsys.readouterr()
    (record,) = Path().glob("failed-match-*.json")
    assert str(record) in output.err
    assert f"match {json.loads(output.out)['results'][0]['matches']}: agent 'arena_agents:Fragile'" in output.err
    assert not Game.from_json(record.read_text()).over


def test_json_has_the_documented_keys_and_nothing_that_an_agent_prints(capsys):
    main(["evaluate", "arena_agents:Chatty", "--against", "random", "greedy", "--matches", "1", "--json"])
    results = json.loads(capsys.readouterr().out)["results"]
    assert [(result["opponent"], result["matches"]) for result in results] == [("random", 1), ("greedy", 1)]
    for result in results:
        assert {"raw_margin", "round_score"} < result.keys()
        for figure in "win_rate", "margin":
            low, high = result[f"{figure}_ci"]
            assert low <= result[figure] <= high


def test_the_table_fits_80_columns(capsys):
    main(["evaluate", "expert", "--matches", "8", "--luck", "--habits", "--max-rounds", "1"])
    lines = capsys.readouterr().out.splitlines()
    assert max(map(len, lines)) <= 80
    assert sum(line.startswith("guide") for line in lines) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"against": "gredy"}, "did you mean 'greedy'"),
        ({"against": []}, "at least one opponent"),
        ({"against": [3]}, "not an agent"),
        ({"against": "arena_agents:TwoPlayersOnly", "num_players": 3}, "'arena_agents:TwoPlayersOnly' cannot play"),
        ({"matches": 0}, "matches must be"),
        ({"matchs": 5}, "did you mean 'matches'"),
        ({"seed": -1}, "seed must be"),
        ({"seed": None}, "seed must be"),
        ({"workers": 0}, "workers must be"),
        ({"workers": Processes(0)}, "workers must be"),
        ({"against": Bot}, "'Bot' cannot be built without arguments"),
        ({"luck": "greedy"}, "cannot measure luck"),
        ({"rules": 4}, "must be a Rules"),
    ],
)
def test_bad_input_is_refused_by_name(arguments, message):
    with pytest.raises(ValueError, match=message):
        evaluate("greedy", **arguments)


def test_worker_processes_leave_when_the_command_is_killed(tmp_path):
    command = ["evaluate", "arena_agents:Seeded", "--against", "greedy", "--no-luck", "--processes", "1"]
    paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    environment = os.environ | {"ARENA_TEST_PIDS": str(tmp_path), "PYTHONPATH": paths}
    process = subprocess.Popen(
        [sys.executable, "-m", "skyjo_agents", *command], env=environment, stderr=subprocess.PIPE
    )
    try:
        while process.poll() is None and not any(tmp_path.iterdir()):
            time.sleep(0.02)
        assert process.poll() is None
    finally:
        process.kill()
    process.communicate(timeout=60)  # the pipe stays open for as long as any worker lives
