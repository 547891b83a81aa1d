PYTHON ?= python3
BIN := .venv/bin
# More than the two cores that are assumed, since many tests wait on servers.
WORKERS ?= 3
PYTEST_IN_PARALLEL = $(BIN)/pytest -n $(WORKERS) --dist loadfile --no-loadscope-reorder

# The tests start hundreds of processes, and each would compile all that it imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-system test-clients test-install test-programs chaos lint bench

install: .venv/installed

demo: .venv/installed
	exec $(BIN)/phaseline up --demo

test: .venv/installed-dev
	$(PYTEST_IN_PARALLEL) -m "not system and not packaging and not clients"

# Crashes, outages and whole deployments, and real Kubernetes, Temporal and Chromium.
test-system: .venv/installed-dev
	$(PYTEST_IN_PARALLEL) -m system

# Other people's producers, and a real schema registry. Needs Go, Maven, a JDK and kcat.
test-clients: .venv/installed-dev
	$(BIN)/pytest -m clients

test-install: .venv/installed-dev
	$(BIN)/pytest -m packaging

# Programs that some tests need, and that pip cannot bring. chDB 4.0.2 has the engine of ClickHouse 25.8 LTS,
# and is kept apart from the newer chDB that Phaseline embeds.
test-programs: | $(BIN)/pip
	micromamba create --quiet --yes -p $(CURDIR)/.venv/programs -c conda-forge \
		kubernetes-server=1.34.3 etcd=3.4.16 temporalio-cli=1.7.0 kubernetes-client=1.34.3 docker-compose=5.5.1
	$(BIN)/pip install --quiet --no-compile --no-deps --upgrade --target .venv/lts chdb==4.0.2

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

# Most installed modules are never imported, and the others are compiled at their first use.
.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Phaseline and its tools into .venv. The first time takes a minute or two."
	$(BIN)/pip install --quiet --no-compile -c constraints.txt -e '.[dev]'
	@touch .venv/installed $@
