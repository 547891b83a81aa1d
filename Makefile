PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-clients test-install test-programs chaos lint bench

install: .venv/installed

demo: .venv/installed
	exec $(BIN)/phaseline up --demo

test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder -m "not packaging and not clients"

# Other people's producers, and a real schema registry. Needs Go, Maven, a JDK and kcat.
test-clients: .venv/installed-dev
	$(BIN)/pytest -m clients

test-install: .venv/installed-dev
	$(BIN)/pytest -m packaging

# Programs that some tests need, and that pip cannot bring.
test-programs: | $(BIN)/pip
	micromamba create --quiet --yes -p $(CURDIR)/.venv/programs -c conda-forge \
		kubernetes-server=1.34.3 etcd=3.4.16 temporalio-cli=1.7.0 kubernetes-client=1.34.3 docker-compose=5.5.1

chaos: .venv/installed-dev
	$(BIN)/python -m tests.chaos

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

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
