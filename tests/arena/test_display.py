"""Results and progress in a terminal, a pipe and a notebook."""

import sys
from types import SimpleNamespace

import pytest

from skyjo_agents import compare, evaluate, report, tournament
from skyjo_agents.cli import main
from skyjo_agents.support import terminal
from skyjo_agents.support.tables import TextTable
from skyjo_env import Bot

SHORT = {"matches": 4, "max_rounds": 1}


@pytest.mark.parametrize(
    ("command", "run"),
    [
        ("evaluate guide --against random", lambda: evaluate("guide", "random", **SHORT)),
        ("evaluate guide expert --against random", lambda: evaluate(["guide", "expert"], "random", **SHORT)),
        ("compare guide random", lambda: compare("guide", "random", **SHORT)),
        ("tournament guide", lambda: tournament("guide", **SHORT)),
        ("report guide expert", lambda: report(["guide", "expert"], **SHORT)),
    ],
)
def test_a_result_prints_as_the_command_does(command, run, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    main([*command.split(), "--matches", "4", "--max-rounds", "1"])
    assert capsys.readouterr().out == f"{run()}\n" and "Rules(" not in str(run())


def test_a_notebook_shows_tables_in_which_names_stay_text():
    class Marked(Bot):
        pass

    opponent = Marked("random")
    opponent.name = "<b>\x1b"
    evaluation = evaluate("guide", opponent, habits=True, luck=False, **SHORT)
    for shown in evaluation, evaluation.results[0]:
        assert shown._repr_html_().count("<td>&lt;b&gt;\\x1b</td>") == 2 and "<b>" not in shown._repr_html_()
        assert "<b>\\x1b" in str(shown) == shown._repr_mimebundle_(include=None)["text/plain"]


def test_a_name_too_long_for_the_terminal_becomes_a_footnote(monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "30")
    lines = str(TextTable(["agent", "wins"], [["a/" * 20, "50.0%"], ["short", "1.0%"]])).splitlines()
    assert [line.split() for line in lines[-3:]] == [["[1]", "50.0%"], ["short", "1.0%"], ["[1]", "a/" * 20]]


def test_in_a_notebook_a_whole_evaluation_has_one_bar(monkeypatch):
    outputs = []

    def display(first, **_):
        outputs.append(states := [first])
        return SimpleNamespace(update=lambda state, **_: states.append(state))

    monkeypatch.setattr("rich.console._is_jupyter", lambda: True)
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    evaluate(["guide", "expert"], **SHORT)
    ((*_, full, cleared),) = outputs
    assert '<progress value="1.000">' in full["text/html"] and "32 of 32 matches" in full["text/plain"]
    assert cleared == {"text/plain": ""}


@pytest.mark.parametrize(("keep", "expected"), [(True, ["  0%  step 0", "100%  step 4"]), (False, [])])
def test_a_pipe_gets_a_line_now_and_then_only_of_progress_that_is_kept(keep, expected, capsys):
    with terminal.progress_bar(keep=keep) as show:
        for step in range(5):
            show(step / 4, f"step {step}")
    assert capsys.readouterr().err.splitlines() == expected
