PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
GENERATE := $(BIN)/python -m opsmith generate opdefs --out generated --package ops

.PHONY: generate check-generated test lint bench clean
.PHONY: test-vectorised schema docs

generate: $(VENV)/.has-core
	$(GENERATE)

check-generated: $(VENV)/.has-core
	$(GENERATE) --check

test: generate $(VENV)/.has-test
	$(BIN)/python -m pytest -q -n auto

# mypy cannot follow the editable install's mapping of folders, so it checks the wheel's layout.
lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typed && mkdir -p build/typed && cp -r runtime build/typed/opsmith
	cp -r codegen opdefs templates generated/ops build/typed/opsmith
	cd build/typed && $(abspath $(BIN))/python -m mypy --config-file ../../pyproject.toml \
		--cache-dir ../../.mypy_cache -p opsmith

bench: generate $(VENV)/.has-bench
	$(BIN)/python tools/bench $(ARGS)

# The suite checks a sample of the core ops' loops, and this checks every one.
test-vectorised: generate $(VENV)/.has-test
	OPSMITH_TEST_EVERY_OP=1 $(BIN)/python -m pytest -q -n auto tests/test_explain.py -k core_loops

schema: $(VENV)/.has-core
	$(BIN)/python -m opsmith schema > docs/definitions.schema.json

docs: generate $(VENV)/.has-docs
	$(BIN)/python -m opsmith site opdefs --out site --package ops --title Opsmith \
		--pages README.md docs examples

clean:
	rm -rf build site $(VENV)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-core: pyproject.toml | $(BIN)/python
	mkdir -p generated/ops
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.has-%: $(VENV)/.has-core
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
