PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: demo test test-editors lint

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(READY)
	-$(BIN)/warplens check examples/saxpy.cu
	-$(BIN)/warplens check --diff examples/saxpy.cu
	$(BIN)/warplens ptx examples/saxpy.cu

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses auto --ignore tests/editors

# The editors take 1.5 GB, so all checkouts share them.
export WARPLENS_TEST_EDITORS ?= $(HOME)/.cache/warplens-editor-tests

test-editors: $(READY)
	tests/editors/install.sh "$(WARPLENS_TEST_EDITORS)"
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[editor-tests]'
	cd editors/vscode && npm install --silent --ignore-scripts && npm run check && npm run package
	$(BIN)/pytest tests/editors
