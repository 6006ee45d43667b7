PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: install demo test test-slow lint

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[test]'
	@# Unlike pip, on every core. Some packages have files for other versions of Python.
	$(BIN)/python -m compileall -qq -j 0 -x '/tests/' $(VENV)/lib || true
	touch $@

demo: install
	$(BIN)/hpsearch demo

test: MARKS = not slow
test-slow: MARKS = slow
test test-slow: install
	$(BIN)/python -m compileall -q hpsearch
	$(BIN)/pytest --numprocesses 3 --dist worksteal -m '$(MARKS)'

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
