"""Runs tutorial.ipynb in an empty folder, and stores its new outputs in it. `make tutorial` runs this."""

from pathlib import Path
from tempfile import TemporaryDirectory

import nbclient
import nbformat

NOTEBOOK = Path(__file__).with_name("tutorial.ipynb")

notebook = nbformat.read(NOTEBOOK, as_version=4)
with TemporaryDirectory() as folder:
    nbclient.execute(notebook, cwd=folder, record_timing=False)
nbformat.write(notebook, NOTEBOOK)
