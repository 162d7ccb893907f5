PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint proofs benchmark

demo: .venv/.demo
	$(BIN)/asbm demo

test: .venv/.dev
	$(BIN)/pytest -q -n 2

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

proofs: .venv/.demo
	$(BIN)/python -m benchmarks.proofs

benchmark: .venv/.dev
	$(BIN)/python -m benchmarks.speed

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.demo: setup.cfg | $(BIN)/python
	$(BIN)/pip install -e ".[demo]"
	touch $@

.venv/.dev: setup.cfg | $(BIN)/python
	$(BIN)/pip install -e ".[demo,dev,excel,export,h5ad,heic,volumes]"
	touch $@
