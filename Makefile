PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable

COMPILE := $(BIN)/python -m compileall -q src

.PHONY: run dev test lint soak bench

run: .venv/.base  ## Load and verify the reference project
	$(BIN)/lakewright ingest
	$(BIN)/lakewright verify --deep

dev: .venv/.all  ## Dagster's web server and daemon on the reference project
	mkdir -p .dagster && cp dagster.yaml .dagster/
	DAGSTER_HOME=$(CURDIR)/.dagster $(BIN)/dagster dev -w workspace.yaml

test: .venv/.all
	$(BIN)/pytest -q -n 2 --dist loadscope

lint: .venv/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: .venv/.all  ## The long run of crashes, races and fuzzing
	SOAK=1 HYPOTHESIS_PROFILE=soak $(BIN)/pytest -q -n 2 tests/promises tests/reading tests/contract

bench: .venv/.bench  ## Every figure in docs/performance.md
	for part in values load floor inputs_of_all_kinds changes small stores scale orchestration spark; do $(BIN)/python benchmarks/$$part.py || exit; done
	for part in inputs_of_all_kinds changes; do BENCH_SMALL=1 $(BIN)/python benchmarks/$$part.py || exit; done

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) . && $(COMPILE) && touch $@

.venv/.all: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[all,dev]' && $(COMPILE) && touch $@

.venv/.bench: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[all,dev,bench]' && $(COMPILE) && touch $@
