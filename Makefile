# Thin calls to the `nightowl` program. Every target sets up what it needs.
PYTHON ?= $(shell command -v python3.11 || command -v python3)
BIN := .venv/bin
READY := .venv/.ready
INSTALL = $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python \
	$${PIP_INDEX_URL:+--default-index "$$PIP_INDEX_URL"}
# Two workers a core, since many tests wait for processes.
SIDE_BY_SIDE = --dist worksteal -n $$((2 * $$(nproc))) --maxprocesses 16

.PHONY: setup nightly repro report test test-slow test-real test-full test-gpu lint bench lock

setup: $(READY)

nightly: $(READY)
	@$(BIN)/nightowl run --nightly

# Values travel in the environment, so that the shell never reads them as code.
repro: export REPRO_CHECK := $(value CHECK)
repro: export REPRO_N := $(value N)
repro: export REPRO_ATTEMPT := $(value ATTEMPT)
repro: $(READY)
	@$(BIN)/nightowl repro $${REPRO_N:+-n "$$REPRO_N"} \
		$${REPRO_ATTEMPT:+--attempt "$$REPRO_ATTEMPT"} $${REPRO_CHECK:+"$$REPRO_CHECK"}

report: $(READY)
	@$(BIN)/nightowl report

test: $(READY)
	$(BIN)/pytest -q $(SIDE_BY_SIDE)

test-slow: $(READY)
	$(BIN)/pytest -q $(SIDE_BY_SIDE) -m "slow and not full"

test-real: test-slow
	$(BIN)/pytest -v --durations=0 --durations-min=5 -m real

test-full: test-slow
	$(BIN)/pytest -v --durations=0 --durations-min=5 -m "real or full"

# TORCH_PYTHON is a Python with a CUDA torch. The tools' answers are kept in GPU_SAMPLES.
test-gpu: $(READY)
	$(BIN)/pytest -v -rs --durations=0 --durations-min=5 -m gpu tests/gpu

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	@$(INSTALL) -c requirements.lock -e '.[bench]'
	@status=0; for script in benchmarks/bench_*.py; do \
		$(BIN)/python -m benchmarks.$$(basename $$script .py) || status=1; done; exit $$status

lock: $(READY)
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --extra postgres \
		--no-header --no-annotate pyproject.toml -o requirements.lock

$(READY): pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Nightowl needs Python 3.11 or newer: make PYTHON=/path/to/python3.11")'
	@echo "Setting up .venv" >&2
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(BIN)/pip install -qq --disable-pip-version-check "$$(grep '^uv==' requirements.lock)"
	@$(INSTALL) -r requirements.lock -e .
	@touch $@
