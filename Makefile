# onnxruntime and h5py, which the tests need, have no build for Python 3.15 yet.
PYTHON ?= $(or $(shell command -v python$(shell cat .python-version)),python3)
BIN := .venv/bin

.PHONY: demo test lint docs proofs benchmark gpu-check

demo: .venv/.demo
	$(BIN)/asbm demo

test: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.docs
	$(BIN)/sphinx-build -q -W --keep-going -E -c docs . build/docs

proofs: .venv/.demo
	$(BIN)/python -m benchmarks.proofs

benchmark: .venv/.dev
	$(BIN)/python -m benchmarks.speed

gpu-check: .venv/.dev
	$(BIN)/python -m benchmarks.gpu_check "$(or $(SOURCE),$(error Name two image folders: make gpu-check SOURCE=... TARGET=...))" "$(or $(TARGET),$(error Name TARGET too))"

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.demo: setup.cfg | $(BIN)/python
	$(BIN)/pip install -e ".[demo]"
	touch $@

.venv/.docs: setup.cfg | $(BIN)/python
	$(BIN)/pip install -e ".[docs]"
	touch $@

.venv/.dev: setup.cfg | $(BIN)/python
	$(BIN)/pip install -e ".[demo,dev,excel,export,h5ad,heic,latent,volumes]"
	touch $@
