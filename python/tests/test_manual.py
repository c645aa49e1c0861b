"""The manual's examples and the notebook, run as they stand."""

import re
from pathlib import Path

import nbformat
import numpy as np
from nbclient import NotebookClient

import ares

ROOT = Path(__file__).parents[2]


def run_examples(page):
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL):
        exec(example, names)  # noqa: S102
    return names


def test_the_examples_of_the_package_work(capsys):
    assert len(run_examples("python.md")["env"].schedule()) == 1024
    assert capsys.readouterr().out.count("Scorecard") == 2


def test_the_example_of_a_service_gives_the_scores_of_predict(command, folder):
    command(f"export {ROOT}/models/sample.ares -o priority.onnx")
    names = run_examples("onnx.md")
    jobs = {key: [job.get(key) for job in names["queue"]] for key in ("tokens", "quota", "waiting", "estimate", "x")}
    expected = ares.predict(ROOT / "models/sample.ares", jobs, unit={"waiting": "m", "estimate": "m"})
    np.testing.assert_allclose(names["scores"][:, 0], expected.predicted_priority, atol=0.001)


def test_the_notebook_runs_and_shows_scorecards_and_plots(folder):
    (folder / "examples").mkdir()
    notebook = nbformat.read(ROOT / "examples/main-job.ipynb", 4)
    NotebookClient(notebook, resources={"metadata": {"path": folder / "examples"}}).execute()
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in data for data in shown) == 2
    assert any("Scorecard" in data.get("text/html", "") and "LightGBM" in data["text/html"] for data in shown)
