"""The sample notebook runs from top to bottom in a real kernel."""

from pathlib import Path

import pytest

nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")


def test_the_lecture_runs_and_shows_its_steps(tmp_path):
    notebook = nbformat.read(Path(__file__).parents[1] / "demos" / "lecture.ipynb", as_version=4)
    nbformat.validate(notebook)
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=300)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    pages = "".join(output.get("data", {}).get("text/html", "") for output in outputs)
    assert "Traceback" not in str(outputs)
    for words in ("0.36 / 0.48 = 0.75", "Cancer – Bronchitis", "Rain@Wet", "0.2×0.7 = 0.14", "<svg"):
        assert words in pages
