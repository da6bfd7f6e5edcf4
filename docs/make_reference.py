"""Build the API reference from the docstrings: python docs/make_reference.py [OUTPUT_DIRECTORY]."""

import sys
from pathlib import Path

import pdoc

import bayescount

pdoc.render.configure(
    docformat="numpy",
    footer_text=f"bayescount {bayescount.__version__}",
    show_source=False,
)
output_directory = Path(sys.argv[1] if len(sys.argv) > 1 else "build/reference")
pdoc.pdoc("bayescount", output_directory=output_directory)  # pdoc follows each module's __all__
print(f"Open {output_directory / 'index.html'}")
