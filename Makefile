PYTHON ?= python3
BIN := .venv/bin
# envbuild itself needs 3.11, which may stand beside an older python3.
CANDIDATES := $(PYTHON) $(foreach v,3.14 3.13 3.12 3.11,python$(v) $(HOME)/.local/bin/python$(v))
READY := .venv/ready
# Last, so that the system's own programs win.
export PATH := $(PATH):$(CURDIR)/.venv/tools/bin

.PHONY: demo test test-fast test-full test-upstream test-gpu lint bench bench-gpu tools debian bytecode

## Build cpu-pt200: an image, an offline bundle and a report, proven by the smoke test.
demo: $(READY)
	$(BIN)/envbuild make cpu-pt200

## Two at a time: most tests wait on one program, and each worker installs its own environment.
test: debian bytecode
	$(BIN)/pytest --numprocesses=2 --dist=loadfile

## Lint, and every test that needs no real build.
test-fast: lint
	$(BIN)/pytest --numprocesses=auto --maxprocesses=8 -m "not heavy and not full and not upstream"

## The long and large builds, CUDA among them. They need no GPU.
test-full: tools debian bytecode
	$(BIN)/pytest -m full

## Compile PyTorch3D from its makers' repository, where that can be reached.
test-upstream: debian
	$(BIN)/pytest -m upstream

## Needs a GPU, and a PYTHON that has torch. Uses neither Docker nor the network.
test-gpu:
	$(PYTHON) scripts/test_gpu.py

## Needs the same, and times the operators beside their peers.
bench-gpu:
	$(PYTHON) scripts/test_gpu.py --bench

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

bench: bytecode
	$(BIN)/python -m benchmarks $(ONLY)

## Debian deletes replaced files, and the tests build with --locked. Commit what this changes.
debian: $(READY)
	$(BIN)/python scripts/renew_debian.py lockfiles/*.lock.json tests/support/tiny.lock.json

## Under PYTHONDONTWRITEBYTECODE, each of the many runs of envbuild would compile it again.
bytecode: $(READY)
	$(BIN)/python -m compileall -q envbuild

## Programs from conda-forge that some tests use.
tools: $(READY)
	$(BIN)/python -m tests.support.tools .venv/tools actionlint apptainer micromamba

$(READY): pyproject.toml
	@for python in $(CANDIDATES); do \
		if $$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then \
			exec $$python -m venv .venv; \
		fi; \
	done; \
	echo 'envbuild needs Python 3.11 or later. This gets one:' >&2; \
	echo '    python3 -m pip install --user uv && python3 -m uv python install 3.12' >&2; \
	exit 1
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@
