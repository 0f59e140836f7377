PYTHON ?= python3
BIN := .venv/bin
ROOMS := protocol marketdata stats engines strategies analysis artifacts runner
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements.lock --editable
# An ordinary install compiles the source. An editable one does not, and some environments forbid it at import.
COMPILE := $(BIN)/python -m compileall -q $(ROOMS)

.PHONY: demo test lint benchmark generated

demo: .venv/installed
	$(BIN)/prereg demo

test: .venv/installed-dev
	$(COMPILE)
	$(BIN)/pytest --numprocesses auto --dist loadgroup

# mypy and import-linter cannot follow an editable install's import hook, so they read the rooms through links.
lint: .venv/installed-dev build/rooms
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=build/rooms $(BIN)/lint-imports

benchmark: .venv/installed-benchmark
	$(COMPILE)
	$(BIN)/python -m benchmarks

generated: .venv/installed
	$(BIN)/python docs/generate.py

build/rooms: Makefile
	rm -rf $@ && mkdir -p $@/prereg
	for room in $(ROOMS); do ln -s ../../../$$room $@/prereg/$$room; done

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/installed-%: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) '.[$*]'
	touch $@
