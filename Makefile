# Every target sets up what it needs. ARGS is passed on, as in `make test ARGS="-k redis"`.

PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps
# Tests mostly wait for servers, so three run side by side, each with servers of its own.
PYTEST := $(BIN)/pytest --numprocesses=3 --dist=loadfile
WITH_TESTS := PYTHONPATH=tests$${PYTHONPATH:+:$$PYTHONPATH}
COMPILE := build/uv/bin/uv pip compile pyproject.toml --quiet --universal --python-version 3.11 \
	--generate-hashes --no-annotate --custom-compile-command "make lock"
BEYOND_DEV := --constraints requirements.lock $$(sed -n 's/==.*//p' requirements.lock | sed 's/^/--no-emit-package=/')

.PHONY: setup demo test test-fast smoke test-all test-matrix bench simulate chaos fuzz lint lock

setup: .venv/.project
	@$(BIN)/python hatch_build.py
	@$(BIN)/python -m compileall -q src services

demo: setup
	$(BIN)/tailrace demo $(ARGS)

test: setup
	$(PYTEST) -m "not slow and not toolkit and not smoke" $(ARGS)

test-fast: setup
	$(PYTEST) -m "not server and not slow and not toolkit and not smoke" $(ARGS)

smoke: setup .venv/.hudi .venv/.engines
	$(PYTEST) -m smoke $(ARGS)

test-all: setup .venv/.hudi .venv/.engines .venv/.django
	$(BIN)/pytest $(ARGS)

test-matrix: setup
	$(WITH_TESTS) $(BIN)/python -m matrix $(ARGS)

bench: setup $(if $(filter hudi all,$(ARGS)),.venv/.hudi) $(if $(filter clickhouse all,$(ARGS)),.venv/.engines)
	$(BIN)/python -m benchmarks $(ARGS)

simulate: setup
	$(WITH_TESTS) $(BIN)/python -m simulation $(ARGS)

chaos: setup
	$(WITH_TESTS) $(BIN)/python -m chaos $(ARGS)

fuzz: setup .venv/.fuzz
	$(WITH_TESTS) $(BIN)/python -m fuzz $(ARGS)

lint: .venv/.packages
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Keeps the versions that are locked already. `make lock ARGS=--upgrade` moves them.
lock: build/uv/bin/uv
	$(COMPILE) --extra dev --output-file requirements.lock $(ARGS)
	$(COMPILE) --extra fuzz $(BEYOND_DEV) --output-file requirements-fuzz.lock $(ARGS)
	$(COMPILE) --extra dev-hudi $(BEYOND_DEV) --output-file requirements-hudi.lock $(ARGS)
	$(COMPILE) --extra dev-engines $(BEYOND_DEV) --output-file requirements-engines.lock $(ARGS)
	$(COMPILE) --extra dev-django $(BEYOND_DEV) --output-file requirements-django.lock $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo 'Tailrace needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12' >&2; exit 2; }
	$(PYTHON) -m venv .venv

.venv/.packages: requirements.lock | $(BIN)/pip
	$(INSTALL) --require-hashes --requirement $<
	@touch $@

.venv/.fuzz: requirements-fuzz.lock .venv/.packages
	$(INSTALL) --require-hashes --requirement $<
	@touch $@

.venv/.django: requirements-django.lock .venv/.packages
	$(INSTALL) --no-compile --require-hashes --requirement $<
	@touch $@

.venv/.engines: requirements-engines.lock .venv/.packages
	$(INSTALL) --no-compile --require-hashes --requirement $<
	@touch $@

.venv/.hudi: requirements-hudi.lock .venv/.packages
	$(INSTALL) --no-build-isolation --no-compile --require-hashes --requirement $<
	@touch $@

# The kernels come first, so that a missing compiler is reported plainly rather than from inside pip.
.venv/.project: pyproject.toml .venv/.packages
	@$(BIN)/python hatch_build.py
	$(INSTALL) --no-build-isolation --editable .
	@touch $@

build/uv/bin/uv:
	$(PYTHON) -m venv build/uv
	build/uv/bin/pip install --quiet --disable-pip-version-check uv
