"""docs/tutorial.ipynb runs, and its stored outputs are fit to show."""

import json
import re
from pathlib import Path

import matplotlib

NOTEBOOK = Path(__file__).parents[1] / "docs" / "tutorial.ipynb"
CELLS = [cell for cell in json.loads(NOTEBOOK.read_text(encoding="utf-8"))["cells"] if cell["cell_type"] == "code"]
SMALL_BUDGETS = {"ACTIONS": 1_000, "SHORT_ACTIONS": 1_500, "SEEDS": [1, 2], "MATCHES": 8, "CURVE_MATCHES": 2}


def test_the_tutorial_runs_with_small_budgets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    variables = {"__name__": "tutorial"}
    for cell in CELLS:
        exec(compile("".join(cell["source"]), f"cell {cell['execution_count']}", "exec"), variables)
        if "parameters" in cell["metadata"].get("tags", ()):
            assert SMALL_BUDGETS.keys() <= variables.keys()
            variables |= SMALL_BUDGETS
    assert variables["game"].over
    assert variables["run"].finished and variables["mini"].finished
    (difference,) = variables["summary"].advantages
    assert difference.difference_ci is not None
    assert len({final.margin for final in variables["summary"].finals}) == 2, "the subclass has changed nothing"
    assert [len(line.get_xdata()) for line in variables["axes"].lines] == [5, 5]
    assert Path(variables["FOLDER"], "curves.pdf").read_bytes().startswith(b"%PDF")
    variables["plt"].close()


def test_the_stored_outputs_are_of_one_clean_run_and_name_no_machine():
    assert [cell["execution_count"] for cell in CELLS] == list(range(1, len(CELLS) + 1)), "run `make tutorial`"
    outputs = [output for cell in CELLS for output in cell["outputs"]]
    assert not [output for output in outputs if output["output_type"] == "error" or output.get("name") == "stderr"]
    pictures = [output["data"]["image/png"] for output in outputs if "image/png" in output.get("data", {})]
    assert len(pictures) == 1
    text = NOTEBOOK.read_text(encoding="utf-8").replace(json.dumps(pictures[0]), "")
    assert not re.findall(r"(?<![\w.}<])/\w+/\S*|\b[A-Z]:\\\\\S*", text)
