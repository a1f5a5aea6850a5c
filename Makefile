PYTHON ?= python3
VENV ?= .venv
# More than two cores need, as many tests wait for other programs.
WORKERS ?= 4
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test lint

demo: $(VENV)/.for-demo
	@$(BIN)/amibisect demo

test: $(VENV)/.for-tests .wheels/.complete
	@$(BIN)/python -m compileall -q src
	$(BIN)/python -m pytest --quiet --numprocesses $(WORKERS) --dist worksteal

lint: $(VENV)/.for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	git grep -lzE '^(#!/.*sh|# shellcheck shell=.*)$$' -- ':!*.md' ':!*.py' ':!tests/**/fixtures/**' \
		| xargs -0 shellcheck

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "amibisect needs Python 3.11 or later. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.for-demo: pyproject.toml requirements-dev.txt | $(BIN)/python
	$(INSTALL) --constraint requirements-dev.txt --editable '.[sandbox]'
	@touch $@

$(VENV)/.for-tests: pyproject.toml requirements-dev.txt | $(BIN)/python
	$(INSTALL) --requirement requirements-dev.txt --editable '.[sandbox]'
	@touch $@ $(VENV)/.for-demo

# The tests reach no network, so the releases that one of them bisects are fetched first.
.wheels/.complete: examples/pypi-release/releases.txt | $(BIN)/python
	for wheel in pyparsing==3.1.4 $$(sed 's/^/packaging==/' $<); do \
		$(BIN)/python -m pip download --quiet --disable-pip-version-check --no-deps \
			--only-binary :all: --dest $(@D) $$wheel || exit; \
	done
	@touch $@
