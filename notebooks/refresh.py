"""Run notebooks and store their outputs: python notebooks/refresh.py [NOTEBOOK ...]."""

import os
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

os.environ["TQDM_DISABLE"] = "1"  # keep progress bars out of the stored outputs
os.environ.pop("MPLBACKEND", None)  # the kernel then draws figures inline

for path in sys.argv[1:] or sorted(Path(__file__).parent.glob("*.ipynb")):
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, record_timing=False).execute()
    notebook.metadata.language_info = {"name": "python"}
    notebook.metadata.pop("widgets", None)
    nbformat.write(notebook, path)
