PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/dialgraph demo

# The models are fetched first, once. Most tests wait on calls, so they share cores, but load tests need their own.
test: .venv/installed
	$(BIN)/dialgraph render worker/examples
	$(BIN)/pytest --numprocesses 3 --dist worksteal --ignore tests/cli/test_load.py
	$(BIN)/pytest tests/cli/test_load.py

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11+ is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@
