PYTHON ?= python3
# dbt does not install on Python 3.15 yet.
DBT_PYTHON ?= python3.14
BIN := .venv/bin
# worksteal keeps adjacent tests on one worker, where they share fixtures and compiled SQL.
# Without bytecode files, every subprocess of a test would compile the package again.
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n auto --dist worksteal
QUICK_TESTS := tests/config tests/sql tests/traffic \
	$(patsubst %,tests/builder/test_%.py,definition_errors extensions hook_errors projects python_syntax settings) \
	$(patsubst %,tests/models/test_%.py,event session transaction) tests/models/marts/test_marts.py \
	$(patsubst %,tests/execution/test_%.py,definition_changes preconditions upgrades) \
	$(patsubst %,tests/engines/duckdb/files/test_%.py,discovery reader) \
	tests/incremental/test_invalidation.py tests/state/released/test_first_release.py

.PHONY: help demo test test-quick lint docs bench test-declarations test-packaging test-farmhash

demo: .venv/product ## Publish a sample shop and write a report
	$(BIN)/ga4sdk demo

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-18s %s\n", $$1, $$2 }' Makefile

test: .venv/group-test ## Run the tests
	$(PYTEST)

test-quick: .venv/group-test ## Run the core tests, on DuckDB only, in about a minute
	$(PYTEST) -k 'not bigquery' $(QUICK_TESTS)

lint: .venv/group-lint .venv/group-test ## Check style, types and import layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# --clean, because the cache does not track the source that the column pages are generated from.
docs: .venv/group-docs ## Build the manual into site/
	$(BIN)/zensical build --strict --clean

bench: .venv/group-test ## Run the benchmarks; ARGS="jobs bytes" selects some
	$(BIN)/python -m benchmarks $(ARGS)

test-declarations: .venv/group-test .tools/dataform/ready .tools/dbt/ready ## Run Dataform and dbt on the generated declarations (needs Node.js 26 and Python 3.14)
	$(BIN)/pytest tests/report/test_dataform.py tests/report/test_dbt.py

test-packaging: .venv/group-test ## Install a wheel and the last commit, each in a new environment with no compiler
	$(BIN)/pytest -n 2 -m packaging tests/packaging

test-farmhash: .venv/group-test ## Install the farmhash extra and run its tests (needs a C++ compiler)
	$(BIN)/pip install --quiet --editable '.[farmhash]'
	$(BIN)/python -c 'import farmhash'
	$(BIN)/pytest -m farmhash

.venv/product: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/group-%: .venv/product
	$(BIN)/pip install --quiet --group $*
	touch $@

.tools/dataform/ready: Makefile
	npm install --prefix $(@D) --no-package-lock --no-audit --no-fund --ignore-scripts --engine-strict @dataform/cli@3 @dataform/core@3
	touch $@

# Wheels only: the source distribution of dbt's parser downloads a binary from outside the package index.
.tools/dbt/ready: pyproject.toml
	$(DBT_PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --no-compile --only-binary :all: --group dbt
	touch $@
