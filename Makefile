VENV := .venv
LOCK := requirements.lock
BIN := $(VENV)/bin
# An environment that exists keeps its Python, unless another is given.
PYTHON ?= $(if $(wildcard $(BIN)/pip),$(BIN)/python,python3)
ROOMS := protocol marketdata stats engines strategies analysis artifacts runner
INSTALL := $(BIN)/python -m pip install --quiet --constraint $(LOCK) --editable
PYTEST := $(BIN)/pytest --numprocesses auto --dist loadgroup
# An ordinary install compiles the source. An editable one does not, and some environments forbid it at import.
COMPILE := $(BIN)/python -m compileall -q $(ROOMS)

.PHONY: demo test test-long test-floors lint benchmark error-rates generated fixtures recent-python

demo: $(VENV)/installed
	$(BIN)/prereg demo

test: $(VENV)/installed-dev
	$(COMPILE)
	$(PYTEST) -m "not long"

test-long: $(VENV)/installed-dev
	$(COMPILE)
	$(PYTEST) -m long

# The oldest version of each library that pyproject.toml allows, in an environment of its own.
test-floors:
	$(MAKE) demo test VENV=.venv-floors LOCK=requirements-floors.lock

# mypy and import-linter cannot follow an editable install's import hook, so they read the rooms through links.
lint: $(VENV)/installed-dev build/rooms
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=build/rooms $(BIN)/lint-imports

benchmark: $(VENV)/installed-benchmark
	$(COMPILE)
	$(BIN)/python -m benchmarks

error-rates: $(VENV)/installed-benchmark
	$(BIN)/python -m benchmarks.error_rates
	$(BIN)/python -m benchmarks.grid_error_rates
	$(BIN)/python -m benchmarks.sequential_error_rates
	$(BIN)/python -m benchmarks.risk_error_rates

generated: $(VENV)/installed
	$(BIN)/python docs/generate.py

# The records that later releases must open. Made once, for the version in pyproject.toml.
fixtures: $(VENV)/installed-dev
	PYTHONPATH=tests $(BIN)/python -m support.make_fixtures

build/rooms: Makefile
	rm -rf $@ && mkdir -p $@/prereg
	for room in $(ROOMS); do ln -s ../../../$$room $@/prereg/$$room; done

recent-python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "prereg needs Python 3.11 or later, and $(PYTHON) gives: $$($(PYTHON) -V 2>&1)"; \
		echo "Name another, as in: make $(MAKECMDGOALS) PYTHON=python3.13"; \
		exit 1; } >&2

ifneq ($(shell $(BIN)/python -V 2>&1 || true),$(shell $(PYTHON) -V 2>&1 || true))
.PHONY: $(BIN)/pip
endif
$(BIN)/pip: | recent-python
	$(PYTHON) -m venv --clear $(VENV)

$(VENV)/installed: pyproject.toml $(LOCK) $(BIN)/pip
	$(INSTALL) .
	touch $@

$(VENV)/installed-%: pyproject.toml $(LOCK) $(BIN)/pip
	$(INSTALL) '.[$*]'
	touch $@
