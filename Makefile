# ONNX Runtime has no build for a later Python than this yet.
VERSION := $(shell read version < "$(dir $(firstword $(MAKEFILE_LIST))).python-version"; echo $$version)
PYTHONS := python$(VERSION) python3
SUITABLE := -c 'import sys; sys.exit(not sys.version.startswith("$(VERSION)."))'
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint docs venv

demo: venv
	@$(MAKE) --no-print-directory --silent .venv/demo-installed
	$(BIN)/actdb demo

test: lint
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: venv
	@$(MAKE) --no-print-directory --silent .venv/dev-installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: venv
	@$(MAKE) --no-print-directory --silent .venv/dev-installed
	$(BIN)/python docs/generate.py

# A .venv that an unsuitable Python made, or whose Python has gone, is made again.
venv:
	@$(BIN)/python $(SUITABLE) 2>/dev/null && $(BIN)/python -c 'import pip' 2>/dev/null || { \
		for python in $(or $(PYTHON),$(PYTHONS)); do \
			if "$$python" $(SUITABLE) 2>/dev/null; then exec "$$python" -m venv --clear .venv; fi; \
		done; \
		echo "actdb needs Python $(VERSION), and found none among: $(or $(PYTHON),$(PYTHONS))." >&2; \
		echo "Install one, or name it: make PYTHON=/path/to/python$(VERSION)" >&2; \
		exit 1; \
	}

.venv/demo-installed: pyproject.toml constraints.txt
	@echo "Installing into .venv. The first time, torch makes this several gigabytes."
	$(INSTALL) ".[demo]"
	touch $@

.venv/dev-installed: pyproject.toml constraints.txt
	$(INSTALL) ".[dev]"
	touch $@
