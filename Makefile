PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The release that the project is developed on. The package itself accepts a range.
TORCH ?= torch==2.13.0

# These models are small: a second thread costs more than it gains.
export OMP_NUM_THREADS ?= 1

.PHONY: demo test lint doc clean

demo: $(VENV)/.examples
	$(BIN)/python examples/plot_two_futures.py
	$(BIN)/python examples/plot_heart_failure_causes.py

test: $(VENV)/.test
	$(BIN)/python -m pytest -n 2 --dist loadfile

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

doc: $(VENV)/.doc
	$(BIN)/sphinx-build -W --keep-going -b html doc doc/_build/html

clean:
	rm -rf build dist doc/_build doc/auto_examples doc/generated doc/sg_execution_times.rst

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Each target installs the extra that it needs.
$(VENV)/.%: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet "$(TORCH)" --editable ".[$*]"
	touch $@
