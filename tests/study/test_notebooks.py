from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from study_helpers import CHILD_ENVIRONMENT

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
PICTURES = {"1-tour": 1, "2-figures": 2, "3-engines": 3, "4-evaluation": 4, "5-board-and-tally": 2}


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_and_shows_its_pictures(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(notebook, timeout=240, startup_timeout=120)
    scratch = {"TMPDIR": str(tmp_path), "IPYTHONDIR": str(tmp_path)}
    client.execute(cwd=NOTEBOOKS, env={**CHILD_ENVIRONMENT, **scratch})
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == PICTURES[path.stem]
