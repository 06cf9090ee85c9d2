import runpy
from pathlib import Path

import pytest

from skyjo_agents import runs

EXAMPLES = Path(__file__).parents[2] / "examples"
QUICK = {"games": 128, "minibatches": 16}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("value_mlp", {"steps": 30_000}),
        ("transformer", {"steps": 80_000, "ppo": QUICK}),
        ("gru", {"steps": 150_000, "ppo": QUICK}),
    ],
)
def test_an_example_learns_and_is_evaluated(tmp_path, name, settings):
    main = runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"]
    assert main(tmp_path, matches=20, workers=1, report_seconds=0, progress=False, **settings).matches == 20
    scores = [report["round_score"] for report in runs.read_metrics(tmp_path) if "round_score" in report]
    assert scores[-1] < 50  # random play scores about 70
