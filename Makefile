PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test bounds fuzz lint

demo: $(VENV)/installed
	$(BIN)/counterplay fit examples/mystery.csv --player mystery

test: $(VENV)/installed
	$(BIN)/pytest -q -n auto --dist loadgroup

bounds: $(VENV)/installed
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -q -n auto --dist loadgroup

# Fresh random input on every run, in 6 GB of address space.
fuzz: $(VENV)/installed
	ulimit -v 6000000; $(BIN)/pytest -q -n auto --hypothesis-profile deep tests/test_fuzz.py

lint: $(VENV)/installed
	$(BIN)/pip install -q -e ".[lint]"
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e ".[test]"
	touch $@
