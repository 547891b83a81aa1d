PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-install lint bench

install: .venv/installed

demo: .venv/installed
	exec $(BIN)/phaseline up --demo

test: .venv/installed-dev
	$(BIN)/pytest -m "not packaging"

test-install: .venv/installed-dev
	$(BIN)/pytest -m packaging

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks.throughput

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Phaseline needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Phaseline into .venv. The first time takes a minute or two."
	$(BIN)/pip install --quiet -c constraints.txt -e .
	@touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	@touch $@
