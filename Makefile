# Every target sets up what it needs in .venv.
PYTHON ?= python3
MARKERS ?= not slow
PYTEST_ARGS ?=

BIN := .venv/bin
INSTALLED := .venv/.installed

# Runs the tests in the environment $(1). One BLAS thread each, or the workers contend for the cores.
run_tests = OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 MPLBACKEND=agg $(1)/bin/python -m pytest \
	-n auto --maxprocesses 4 --dist worksteal -m "$(MARKERS)" $(PYTEST_ARGS)

.PHONY: benchmarks demo test test-lowest test-newest lint docs install

demo: $(INSTALLED)
	$(BIN)/python examples/demo.py

test: $(INSTALLED)
	$(call run_tests,.venv)

# The lowest allowed version of each runtime dependency, with current test tools.
test-lowest: | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python build/lowest
	$(BIN)/uv pip compile --quiet --python build/lowest --resolution lowest-direct pyproject.toml \
		> build/lowest/constraints.txt
	$(BIN)/uv pip install --quiet --python build/lowest --constraint build/lowest/constraints.txt \
		--editable ".[dev]"
	$(call run_tests,build/lowest)

test-newest: | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python build/newest
	$(BIN)/uv pip install --quiet --python build/newest --upgrade --editable ".[dev]"
	$(call run_tests,build/newest)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)
	$(BIN)/python docs/make_reference.py build/reference

# R's side needs Rscript on the PATH or in RSCRIPT; `python -m benchmarks --help` names its packages.
benchmarks: $(INSTALLED)
	$(BIN)/python -m pip install --quiet --editable ".[benchmarks]"
	$(BIN)/python -m benchmarks

install: $(INSTALLED)

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 12) or sys.exit("bayescount needs Python 3.12 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

# uv is quicker, but only pip reads pip's settings, such as a company's package index.
$(INSTALLED): pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable ".[dev]" \
		|| $(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
