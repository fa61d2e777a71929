# `make demo` and `make test` do their own set-up, in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow lint bench pictures

demo: .venv/base
	@$(BIN)/gpusim step hgemv_k32_f16

test: .venv/test
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 -m "not slow"

test-slow: .venv/test
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 -m slow

lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/base
	$(BIN)/python benchmarks/run.py

pictures: .venv/base
	$(BIN)/python -m gpusim.tutorials
	$(BIN)/gpusim step hgemv_k32_f16 --step 18 --lane 2 --svg docs/stepper.svg

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	@touch $@

.venv/test .venv/lint: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$(@F)]"
	@touch $@ .venv/base
