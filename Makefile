PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint test-slow host browser canvas benchmark miniature

demo: .venv/.engine
	$(BIN)/fluxscribe demo

test: lint host browser
	$(BIN)/pytest

lint: .venv/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --explicit-package-bases benchmarks scripts training
	@# The nodes import the pack relatively, so mypy must find it under a valid package name.
	mkdir -p .host/lint && ln -sfn ../.. .host/lint/pack
	cd .host/lint && ../../$(BIN)/mypy --explicit-package-bases --config-file pack/pyproject.toml \
		pack/__init__.py pack/nodes pack/flux_core

# Runs the docs' samples, and loads random files of the real widths. Needs 20 GB of RAM and 10 GB of disk.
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

# Trains a miniature into miniature/ and measures it. See docs/miniature.md.
miniature: .venv/.engine
	$(BIN)/python -m training miniature $(OPTIONS)
	$(BIN)/python -m training.measure miniature

$(BIN)/python:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade pip

.venv/.engine: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[ocr]'
	touch $@

.venv/.tools: pyproject.toml requirements-dev.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --requirement requirements-dev.txt
	touch $@ .venv/.engine
