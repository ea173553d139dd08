# Each target installs what it needs. Only python3 (3.11 or later), pip and make must be there.

PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin
INSTALL := $(UV) pip install --quiet --compile-bytecode

.PHONY: demo test lint constraints

demo: .venv/.train
	$(BIN)/dpops demo

test: .venv/.dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pins hold no download addresses. Existing pins stay unless ARGS=--upgrade.
constraints: $(UV)
	$(UV) pip compile --quiet --no-header --no-annotate --python-version 3.11 pyproject.toml \
		--extra train --extra airflow --group dev -o constraints/main.txt $(ARGS)

$(UV):
	$(PYTHON) -m pip install --quiet --no-warn-script-location --target .tools uv

$(BIN)/python: | $(UV)
	$(UV) venv --quiet --seed --python $(PYTHON) .venv

.venv/.train: pyproject.toml constraints/main.txt | $(BIN)/python $(UV)
	$(INSTALL) --python $(BIN)/python -c constraints/main.txt -e '.[train]'
	touch $@

.venv/.dev: pyproject.toml constraints/main.txt | $(BIN)/python $(UV)
	$(INSTALL) --python $(BIN)/python -c constraints/main.txt -e '.[train,airflow]' --group dev
	touch $@ .venv/.train
