# Each target sets up what it needs in a virtual environment. Pass options as ARGS="...".
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test lint docs bench gpu

run: $(VENV)/has-rushlight
	$(BIN)/rushlight train $(ARGS)

test: $(VENV)/has-test
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 $(ARGS)

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src
	$(BIN)/lint-imports

docs: $(VENV)/has-docs
	$(BIN)/python scripts/build_reference.py build/reference

bench: $(VENV)/has-bench
	$(BIN)/python -m benchmarks $(ARGS)

gpu: $(VENV)/has-cuda $(VENV)/has-test
	$(BIN)/python -c "import rushlight; print(rushlight.cuda.get_device_name())"
	$(BIN)/pytest --thorough -n auto tests/cuda
	$(BIN)/python -m benchmarks --cuda --rounds 3 mlp cnn resnet18 mobilenet gpt lstm

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-rushlight: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	$(BIN)/python -m compileall -q src
	@touch $@

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	$(BIN)/python -m compileall -q src
	@touch $@
