"""The programs of docs/tracking.md, with the real Weights & Biases and Optuna."""

import json
import re
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[1] / "docs" / "tracking.md"
# wandb's helper process is beyond the reach of conftest.py, so turn off all that it might send or look up.
QUIET_WANDB = {
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_X_DISABLE_STATS": "true",
    "WANDB_X_DISABLE_MACHINE_INFO": "true",
}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_section(heading):
    """Run the program under a heading, and return its variables."""
    section = PAGE.read_text(encoding="utf-8").partition(f"\n## {heading}\n")[2]
    variables = {"__name__": "page"}
    exec(compile(re.search(r"```python\n(.*?)```", section, re.DOTALL)[1], PAGE.name, "exec"), variables)
    return variables


def logged(run, figure):
    """The figure's values in a run's own log, by step."""
    lines = map(json.loads, (run / "metrics.jsonl").read_text(encoding="utf-8").splitlines())
    return {line["steps"]: line[figure] for line in lines if figure in line}


def test_wandb_gets_the_evaluations_and_the_checkpoint_offline(tmp_path, monkeypatch):
    folders = dict.fromkeys(["WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"], str(tmp_path))
    for name, value in (QUIET_WANDB | folders).items():
        monkeypatch.setenv(name, value)
    import wandb

    settings = wandb.setup().settings
    assert settings.x_disable_stats and settings.x_disable_machine_info and settings.mode == "offline"
    summaries = []

    def finish(tracker, *_):
        summaries.append(dict(tracker.summary))  # from wandb's helper process, which forgets it at the end
        tracker.finish()

    monkeypatch.setattr(wandb.Run, "__exit__", finish)
    try:
        result = run_section("Weights & Biases")["result"]
    finally:
        wandb.teardown()
    (summary,) = summaries
    for figure in "eval/expert/margin", "eval/greedy/win_rate", "loss":
        assert summary[figure] == result.metrics[figure]
    (stored,) = tmp_path.glob("wandb/offline-run-*/*.wandb")
    assert result.checkpoint.name.encode() in stored.read_bytes()


def test_optuna_gets_each_evaluation_and_stops_a_pruned_run():
    page = run_section("Optuna")
    study, figure = page["study"], page["FIGURE"]
    assert {trial.state.name for trial in study.trials} == {"COMPLETE", "PRUNED"}
    for trial in study.trials:
        run = Path("runs/search", str(trial.number))
        margins = logged(run, figure)
        assert trial.intermediate_values == margins
        assert json.loads((run / "settings.json").read_text())["settings"]["algo_args"].items() >= trial.params.items()
        if trial.state.name == "COMPLETE":
            assert trial.value == margins[30_000]
        else:
            assert max(margins) < 30_000
