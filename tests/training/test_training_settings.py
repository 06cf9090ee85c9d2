import contextlib
import dataclasses
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_runs import ITERATION, TINY_FLAGS

from skyjo_agents import Settings
from skyjo_agents.cli import main
from skyjo_agents.support.files import read_text
from skyjo_agents.training.folder import read_settings
from skyjo_agents.training.ppo import PPOSettings
from skyjo_agents.training.settings import given_settings, parse_settings, read_config
from skyjo_env import Rules

CONFIG = '# café\nalgo = "ppo"\nsteps = 1e6\nnum-players = 3\n\n[rules]\nclear_rows = true\n\n[ppo]\nepochs = 2\n'
MEANT = Settings(
    out=Path("x"),
    algo="ppo",
    steps=10**6,
    rules=Rules(num_players=3, clear_rows=True),
    algo_args=vars(PPOSettings(epochs=2)),
)


def from_file(path):
    return parse_settings(given_settings(read_config(path), {"out": "x"}), {})


def refusal(capsys, *arguments):
    with pytest.raises(SystemExit) as stopped:
        main(["train", *map(str, arguments)])
    output = capsys.readouterr()
    assert stopped.value.code and not output.out and output.err.count("\n") == 1
    return output.err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_config_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    (tmp_path / "run.toml").write_text(CONFIG, encoding=encoding, newline=newline)
    assert from_file(tmp_path / "run.toml") == MEANT


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.text('ab 12?\n"=−é–“\u00a0日', max_size=40), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_unicode_is_never_taken_for_a_code_page(tmp_path_factory, text, encoding):
    path = tmp_path_factory.getbasetemp() / "text"
    path.write_bytes(text.encode(encoding))
    assert read_text(path) == text


def test_settings_survive_being_given_as_an_object():
    assert parse_settings(given_settings(MEANT), {}) == MEANT


def test_named_rules_come_first_and_other_settings_change_them(tmp_path, capsys):
    config = 'algo = "ppo"\nnum-players = 3\nrules = "Mini"\ncopies = {-1 = 3, 5 = 2}\n'
    (tmp_path / "run.toml").write_text(config, encoding="utf-8")
    assert from_file(tmp_path / "run.toml").rules == dataclasses.replace(Rules.mini(), num_players=3, copies="-1:3,5:2")
    flags = ["--columns", "3", "--rules", "mini", "--copies", "-2..0:4,9:1", "--steps", "1"]
    main(["train", "--out", str(tmp_path), *flags, *TINY_FLAGS])
    assert read_settings(tmp_path).rules == dataclasses.replace(Rules.mini(), columns=3, copies="-2..0:4,9:1")
    capsys.readouterr()
    assert "copies is {-2: 4" in refusal(capsys, "--out", tmp_path, "--resume", "--rules", "mini")


def test_flags_win_over_the_file_and_leave_the_rest(tmp_path, capsys):
    (tmp_path / "run.toml").write_text(CONFIG.replace("steps = 1e6", "minutes = 5\nseed = 4"), encoding="utf-8")
    flags = ["--config", f"{tmp_path}/run.toml", "--steps", "1", "--seed", "0", "--penalty", "off", *TINY_FLAGS]
    main(["train", "--out", str(tmp_path), *flags])
    used = read_settings(tmp_path)
    assert (used.steps, used.minutes, used.seed, used.algo_args["epochs"], used.algo_args["width"]) == (
        1,
        None,
        0,
        2,
        8,
    )
    assert used.rules == Rules(num_players=3, clear_rows=True, penalty="off")
    output = capsys.readouterr()
    assert f"{ITERATION} steps" in output.out and "100%" in output.err

    # A flag conflicts even when its value is the default.
    message = refusal(capsys, "--out", tmp_path, "--resume", "--num-players", 2, "--algo", "td")
    assert "num_players is 3 there, not 2" in message and "algo is 'ppo' there, not 'td'" in message


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--minutes 1 --steps 5", "not both"),
        ("--minutes nan", "minutes"),
        ("--minutes 0", "minutes should be greater than 0"),
        ("--workers 0", "workers"),
        ("--seed -1", "seed"),
        ("--num-players 9", "from 2 to 8"),
        ("--algo dqn", "ppo"),
        ("--minuts 1", "--minutes"),
        ("--ppo.epochs 2", "would be ignored"),
        ("--algo ppo --ppo.games 1000000", "at most"),
        ("--device tpu", "device"),
        ("--device cuda:63", "CUDA"),
        ("--config absent.toml", "absent.toml: No such file"),
        ("--model-args nonsense", "--model-args"),
    ],
)
def test_a_bad_flag_gets_one_line_and_leaves_no_run(tmp_path, capsys, flags, message):
    assert message in refusal(capsys, "--out", tmp_path / "run", *flags.split())
    assert not list(tmp_path.glob("run/[!.]*"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("minuts = 3", "did you mean 'minutes'"),
        ("num_player = 3", "did you mean 'rules.num_players'"),
        ("pool_share = 0.1", "did you mean 'ppo.pool_share'"),
        ("algo = 'PPO'\n[ppo]\nlerning_rate = 0.1", "did you mean 'learning_rate'"),
        ("seed = true", "seed must be a number"),
        ("ppo = 3", "ppo should be a table"),
        ("seed = ", "line 1"),
        ('"\\u001b[2J" = 1', r"\x1b"),
        ("a = " + "[" * 5000, "nested too deeply"),
        ("#" * 20_000, "larger than the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_config_gets_one_line(tmp_path, capsys, text, message):
    (tmp_path / "run.toml").write_text(text + "\n")
    assert message in refusal(capsys, "--out", tmp_path / "run", "--config", tmp_path / "run.toml")


NAMES = [field.name for kind in (Settings, Rules, PPOSettings) for field in dataclasses.fields(kind)]
VALUES = [
    "0",
    "3",
    "-1",
    "0.5",
    "nan",
    "1e400",
    "9" * 5000,
    "true",
    '"ppo"',
    '"~nobody/x"',
    "[]",
    "{a = 1}",
    "1979-05-27",
]
LINES = st.one_of(
    st.builds("{} = {}".format, st.sampled_from(NAMES), st.sampled_from(VALUES)).map(str.encode),
    st.sampled_from([b"[ppo]", b"[rules]", b"[[ppo]]", b"[ppo.games]", b'algo = "ppo"']),
    st.binary(max_size=8),
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(LINES, max_size=3))
def test_fuzzed_configs_give_settings_or_a_clear_error(tmp_path_factory, lines):
    path = tmp_path_factory.getbasetemp() / "fuzzed.toml"
    path.write_bytes(b"\n".join(lines))
    with contextlib.suppress(ValueError):
        parsed = parse_settings(given_settings({"out": "x"}, read_config(path)), {})
        assert parsed.spent(0, 0) == 0
