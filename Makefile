PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint test-slow host browser canvas benchmark

demo: .venv/.engine
	$(BIN)/fluxscribe demo

test: lint host browser
	$(BIN)/pytest

lint: .venv/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Loads random files of the real widths through the nodes and the library. Needs 20 GB of RAM and 10 GB of disk.
test-slow: host
	$(BIN)/pytest -m slow -s

host: .venv/.tools
	$(BIN)/python scripts/host.py fetch

browser: .venv/.tools
	$(BIN)/python scripts/browser.py

canvas: host
	$(BIN)/python scripts/host.py canvas $(OPTIONS)

benchmark: host
	$(BIN)/python -m benchmarks.table $(OPTIONS)

$(BIN)/python:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade pip

.venv/.engine: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[ocr]'
	touch $@

.venv/.tools: pyproject.toml requirements-dev.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --requirement requirements-dev.txt
	touch $@ .venv/.engine
