PYTHON ?= python3
BIN := .venv/bin

# Without stored bytecode, every process would compile each module that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-browser test-postgres lint bench openapi lock

run: .venv/.runtime
	$(BIN)/agrupa serve $(ARGS)

# These tests watch deadlines or the use of CPU and memory, so they get the machine to themselves.
ALONE := $(addprefix tests/server/workers/,test_estimates.py test_faults.py test_slow_clients.py) tests/test_deploy.py
# xdist would leave the files with the fewest tests to the end, and those are the slowest.
IN_PARALLEL := --numprocesses=2 --dist=loadfile --no-loadscope-reorder
test: .venv/.dev
	$(BIN)/pytest -q $(addprefix --ignore=,$(ALONE)) $(IN_PARALLEL) $(ARGS)
	$(BIN)/pytest -q $(ALONE) $(ARGS)

# Needs Chromium, curl and nginx on the PATH.
test-browser: .venv/.dev
	$(BIN)/pytest -q -m browser $(ARGS)

# Needs PostgreSQL's server programs. It starts a server of its own, on loopback.
test-postgres: .venv/.dev
	$(BIN)/pytest -q -m postgres tests/sql $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Those two variables pin OpenBLAS to old kernels, which would slow the peers.
bench: .venv/.bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ARGS)

# The command reads the stored document, so that is replaced only once the command has succeeded.
openapi: .venv/.runtime
	document=$$($(BIN)/agrupa openapi) && printf '%s\n' "$$document" > service/agrupa/openapi.json

# Needs uv. Each lock file is held to the versions of the one before.
LOCK := uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --no-header --no-annotate
lock:
	$(LOCK) --extra dask -o requirements/runtime.lock
	$(LOCK) --extra dask --group dev -c requirements/runtime.lock -o requirements/dev.lock
	$(LOCK) --extra dask --group dev --group bench -c requirements/dev.lock -o requirements/bench.lock

$(BIN)/python:
	$(PYTHON) -m venv .venv

# The tests import few of their packages' modules, and compiling them all would double the time to install.
.venv/.dev: PIP_OPTIONS := --no-compile

# A lock file names every package, so there is nothing to resolve.
.venv/.%: requirements/%.lock pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-deps $(PIP_OPTIONS) -r $<
	$(BIN)/python -m pip install --quiet --no-deps -e .
	$(BIN)/python -m compileall -q service
	touch $@
