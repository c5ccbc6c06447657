PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
GENERATE := $(BIN)/python -m opsmith generate opdefs --out generated --package ops
PYTEST := $(BIN)/python -m pytest -q -n auto

.PHONY: generate check-generated test lint docs schema bench accuracy gpu-report clean
.PHONY: test-cuda test-all-dtypes test-frameworks test-vectorised test-formulas
.PHONY: test-mutations test-large test-install

generate: $(VENV)/.has-core
	$(GENERATE)

check-generated: $(VENV)/.has-core
	$(GENERATE) --check

test: generate $(VENV)/.has-test
	$(PYTEST)

# mypy cannot follow the editable install's mapping of folders, so it checks the wheel's layout.
lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typed && mkdir -p build/typed && cp -r runtime build/typed/opsmith
	cp -r codegen opdefs templates generated/ops build/typed/opsmith
	cd build/typed && $(abspath $(BIN))/python -m mypy --config-file ../../pyproject.toml \
		--cache-dir ../../.mypy_cache -p opsmith

docs: generate $(VENV)/.has-docs
	$(BIN)/python -m opsmith site opdefs --out site --package ops --title Opsmith \
		--pages README.md docs examples

schema: $(VENV)/.has-core
	$(BIN)/python -m opsmith schema > docs/definitions.schema.json

bench: generate $(VENV)/.has-bench
	$(BIN)/python tools/bench $(ARGS)
	$(if $(ARGS),,$(BIN)/python tools/bench_frameworks.py)

accuracy: generate $(VENV)/.has-test
	$(BIN)/python tools/accuracy.py $(ARGS)

test-cuda: generate $(VENV)/.has-test-cuda
	$(PYTEST) tests/cuda

# Uses the machine's own Python and installs nothing.
gpu-report:
	$(PYTHON) tools/gpu_report $(ARGS)

# Longer sweeps, of which `make test` runs a sample or nothing.
test-all-dtypes: generate $(VENV)/.has-test
	OPSMITH_TEST_ALL_DTYPES=1 $(PYTEST) generated/tests

test-frameworks: generate $(VENV)/.has-test
	OPSMITH_TEST_EVERY_OP=1 $(PYTEST) tests/frameworks

test-vectorised: generate $(VENV)/.has-test
	OPSMITH_TEST_EVERY_OP=1 $(PYTEST) tests/generator/test_explain.py -k core_loops

test-formulas: generate $(VENV)/.has-test
	OPSMITH_TEST_FORMULAS=2000 $(PYTEST) tests/robustness/test_random_formulas.py

test-mutations: generate $(VENV)/.has-test
	OPSMITH_TEST_MUTATIONS=5000 $(PYTEST) tests/generator/test_mutations.py

test-large: generate $(VENV)/.has-test
	$(BIN)/python -m pytest -q tests/large

test-install: generate $(VENV)/.has-test
	$(BIN)/python -m pytest -q tests/install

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
