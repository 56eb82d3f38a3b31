PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint requirements.lock
# Halves a start where Python may not write bytecode. Packages' own tests need none.
BYTECODE := $(BIN)/python -m compileall -q -j 0 -x '/(tests|pip|setuptools)/' .venv/lib app gmm client

.PHONY: serve test kernels bench chaos fuzz lint lock
.PHONY: install-test image-test lowest-test newest-test examples-test budget-test

serve: .venv/.runtime
	$(BIN)/gmm serve $(ARGS)

test: kernels
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

# Beforehand, or each test process and each of its servers would compile them.
kernels: .venv/.dev
	$(BIN)/python -m app.kernels

# DATA names a folder of labelled sets, and adds the benchmarks of detection.
BENCHMARKS ?= library search serving operations costs client tables records drift fleet scale
bench: .venv/.bench
	@for name in $(BENCHMARKS); do echo; echo "## $$name"; $(BIN)/python -m benchmarks.$$name || exit; done
	$(if $(DATA),$(BIN)/python -m benchmarks.detection $(DATA) && $(BIN)/python -m benchmarks.context $(DATA))
	$(if $(DATA),$(BIN)/python -m benchmarks.mclust $(DATA)/mclust)

chaos: .venv/.dev
	KILL_ROUNDS=100 $(BIN)/pytest tests/app/jobs/test_runner.py
	KILL_ROUNDS=50 $(BIN)/pytest tests/app/usecases/test_interruptions.py

examples-test: .venv/.dev
	EVERY_EXAMPLE=1 $(BIN)/pytest tests/app/web/pages/test_browser.py -k every_example

budget-test: .venv/.dev
	$(BIN)/python -m benchmarks.budget $(ARGS)

# The tests in an environment of their own, from wheels alone: $(call TEST_IN,python,constraints).
# Packages of different ages warn of each other, which is no fault of ours.
lowest-test newest-test: export NUMBA_CACHE_DIR = $(CURDIR)/.venv/$@/kernels
define TEST_IN
	$(BIN)/uv venv --quiet --clear --python $(1) .venv/$@
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv/$@ --only-binary :all: \
		--constraint $(2) --editable '.[dev]'
	.venv/$@/bin/python -m app.kernels
	.venv/$@/bin/pytest -W ignore::DeprecationWarning $(ARGS)
endef

lowest-test: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --resolution lowest-direct --only-binary :all: --no-deps \
		$(addprefix --extra ,sklearn dask postgres s3 otel) pyproject.toml > .venv/lowest.txt
	$(call TEST_IN,$(BIN)/python,.venv/lowest.txt)

NEWEST_PYTHON ?= 3.14
newest-test: $(BIN)/uv
	$(call TEST_IN,$(NEWEST_PYTHON),requirements.lock)

fuzz: .venv/.dev
	$(BIN)/python -m tests.fuzz $(ARGS)

install-test: .venv/.dev
	INSTALL_FROM_GIT=1 $(BIN)/pytest tests/test_install.py

image-test:
	tests/image/prove.sh

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras \
		--no-header --no-annotate --output-file requirements.lock pyproject.toml

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.lock uv

.venv/.runtime: pyproject.toml requirements.lock | $(BIN)/uv
	$(INSTALL) --editable .
	$(BYTECODE)
	touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml requirements.lock | $(BIN)/uv
	$(INSTALL) --editable '.[$*]'
	$(BYTECODE)
	touch $@
