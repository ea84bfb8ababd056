PYTHON ?= python3
BENCH ?= commands search prompt experts kelly promotion backtest streams dashboard workers
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps

.PHONY: demo test lint test-model bench simulate study figures lock

demo: .venv/installed  ## 30 simulated days
	@$(BIN)/oddsmith run --sandbox --seed 1
	@echo "To put oddsmith on your PATH: . $(BIN)/activate"

test: .venv/installed-dev
	@$(BIN)/python -m compileall -q src  # once, for all the processes that the tests start
	$(BIN)/pytest -q -n auto --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	@if command -v actionlint >/dev/null; then actionlint .github/workflows/*.yml $$(find examples -name "*.yml"); \
	else echo "actionlint is not on PATH: the workflows were not checked"; fi

test-model: .venv/installed-dev  ## needs llama.cpp's llama-server on PATH
	$(BIN)/pytest -q -s -m local_model

bench: .venv/installed-dev  ## one alone: make bench BENCH=commands
	for each in $(BENCH); do $(BIN)/python -m benchmarks.$$each || exit; done

simulate: .venv/installed-dev  ## faults and kills; one seed alone: make simulate HISTORIES="1 4711"
	$(BIN)/python -m tests.simulation $(HISTORIES)

study: .venv/installed-dev  ## the sandbox over many seeds
	$(BIN)/python -m benchmarks.seeds
	$(BIN)/python -m benchmarks.year
	$(BIN)/python -m benchmarks.month

figures: .venv/installed-dev  ## the figures and charts in the docs
	$(BIN)/python -m benchmarks.figures

lock: .venv/installed-dev
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate pyproject.toml --extra dev -o requirements/dev.txt
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate pyproject.toml -c requirements/dev.txt -o requirements/run.txt

.venv/installed: pyproject.toml requirements/run.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Oddsmith needs Python 3.11 or later: make PYTHON=python3.12")'
	@echo "Installing into .venv (once; about a minute)"
	@$(PYTHON) -m venv .venv
	@$(INSTALL) -r requirements/run.txt
	@$(INSTALL) -e .
	@touch $@

# Kalshi's SDK, a test oracle, asks for Python 3.13 but runs on 3.11.
.venv/installed-dev: .venv/installed requirements/dev.txt requirements/oracles.txt
	@$(INSTALL) -r requirements/dev.txt
	@$(INSTALL) --ignore-requires-python -r requirements/oracles.txt
	@touch $@
