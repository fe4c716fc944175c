PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test test-wheel check bench tables vscode

demo: $(READY)
	@PATH="$(CURDIR)/$(BIN):$$PATH" sh examples/demo.sh

test: .venv/.ready-dev
	$(BIN)/pytest -q -n auto --dist loadfile

test-wheel:
	PYTHON=$(PYTHON) .ci/wheel

check: .venv/.ready-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.ready-dev .venv-peers/.ready
	$(BIN)/python -m benchmarks

# Tests the VS Code extension's grammar and builds editors/vscode/ruledsl.vsix. It needs Node.js.
vscode: $(READY)
	cd editors/vscode && npm install --silent && PYTHON="$(CURDIR)/$(BIN)/python" npm test && npm run package

# Run this after a change to rules.lark; a test fails until you do.
tables: $(READY)
	$(BIN)/python -m ruledsl.grammar.generate > .venv/rules.json
	mv .venv/rules.json ruledsl/grammar/rules.json

$(READY): pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	@touch $@

.venv/.ready-dev: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e '.[dev]'
	@touch $@ $(READY)

# The peers have an environment of their own, as PDDLGym pins old libraries.
.venv-peers/.ready: benchmarks/peers/requirements.txt
	test -x .venv-peers/bin/pip || $(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install -q -r $<
	@touch $@
