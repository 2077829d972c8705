PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The release that the project is developed on. The package itself accepts a range.
TORCH ?= torch==2.13.0

# These models are small: a second thread costs more than it gains.
export OMP_NUM_THREADS ?= 1

# Keep this in step with python_requires in setup.cfg.
CHECK_PYTHON := import sys; sys.exit(sys.version_info < (3, 11))
# An environment that is missing, half built or of too old a Python is built anew.
REBUILD := $(shell $(BIN)/python -c 'import pip; $(CHECK_PYTHON)' 2>/dev/null || echo new-venv)

.PHONY: demo test lint doc clean new-venv

demo: $(VENV)/.examples
	$(BIN)/python examples/plot_trial_course.py
	$(BIN)/python examples/plot_two_futures.py
	$(BIN)/python examples/plot_heart_failure_causes.py

test: $(VENV)/.test
	$(BIN)/python -m pytest -n 2 --dist loadfile

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The examples on these pages fit whole models, so they run here, and the tests run all the others.
SLOW_PAGES := README.md doc/user_guide/trajectories.rst doc/user_guide/uncertainty.rst \
  doc/user_guide/decisions.rst doc/user_guide/nets.rst doc/user_guide/outcomes.rst \
  doc/user_guide/schedules.rst doc/user_guide/plans.rst doc/user_guide/survival.rst

doc: $(VENV)/.doc
	$(BIN)/python -m doctest -o ELLIPSIS -o NORMALIZE_WHITESPACE $(SLOW_PAGES)
	$(BIN)/sphinx-build -W --keep-going -b html doc doc/_build/html

clean:
	rm -rf build dist doc/_build doc/auto_examples doc/generated doc/sg_execution_times.rst

# --clear empties the folder, so it is given only for one that venv made.
new-venv:
	@$(PYTHON) -c '$(CHECK_PYTHON)' || { \
	  echo "$(PYTHON) is not Python 3.11 or later. Name one that is: make PYTHON=python3.12" >&2; \
	  exit 1; }
	$(PYTHON) -m venv $(if $(wildcard $(VENV)/pyvenv.cfg),--clear) $(VENV)

# Each target installs the extra that it needs.
$(VENV)/.%: setup.cfg $(REBUILD)
	$(BIN)/python -m pip install --quiet "$(TORCH)" --editable ".[$*]"
	touch $@
