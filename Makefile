PYTHON ?= python3
UV := .tools/uv/bin/uv
BIN := .venv/bin
SYNC := $(UV) sync --quiet --frozen --inexact --compile-bytecode --python .tools/uv/bin/python
DEMO_DIR = $(shell $(BIN)/python -c "import platformdirs as p; print(p.user_data_dir('pinkfish-demo'))")
# Where llama.cpp, the model and mcp-server-git are kept.
export REAL_MODEL_DIR ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/pinkfish/real-model
# Without it, each test process would compile the project and rewrite its assertions again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-peers test-postgres test-model real-model test-all lint

# More options go in ARGS, as in: make run ARGS="--port 8080"
run: .venv/installed
	@PINKFISH_DATA_DIR="$${PINKFISH_DATA_DIR:-$(DEMO_DIR)}" exec $(BIN)/pinkfish serve --demo $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest -n auto --maxprocesses 4 $(ARGS)

# These need Node 22, Chromium, PostgreSQL and Redis.
test-peers: .venv/installed-dev tests/node_modules
	$(BIN)/pytest -m peers $(ARGS)

# The tests marked `postgres` again, on PostgreSQL and Redis. For all: ARGS="-m 'not peers'"
test-postgres: .venv/installed-dev
	$(BIN)/python -m tests.support.services \
		$(BIN)/pytest -n auto --maxprocesses 4 -m 'postgres and not peers' $(ARGS)

# A real model on real servers. This needs micromamba, git, Node 22 and Chromium.
test-model: real-model
	$(BIN)/pytest -m peers tests/real_model $(ARGS)

real-model: .venv/installed-dev tests/node_modules $(addprefix $(REAL_MODEL_DIR)/,llama/installed python/installed granite.gguf)

test-all: test test-postgres test-peers test-model

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/python .ci/check-cycles
	$(BIN)/mypy

$(UV):
	@$(PYTHON) -c "import sys; sys.version_info >= (3, 11) or sys.exit('Pinkfish needs Python 3.11 or later.')"
	@$(PYTHON) -m venv .tools/uv
	@.tools/uv/bin/pip install --quiet "uv>=0.13,<0.14"

.venv/installed: pyproject.toml uv.lock | $(UV)
	@echo "Installing Pinkfish into .venv"
	@$(SYNC) --no-dev
	@touch $@

.venv/installed-dev: pyproject.toml uv.lock | $(UV)
	@echo "Installing Pinkfish and its test tools into .venv"
	@$(SYNC)
	@touch $@ .venv/installed

tests/node_modules: tests/package-lock.json
	npm ci --prefix tests
	touch $@

$(REAL_MODEL_DIR)/llama/installed:
	rm -rf $(@D)
	micromamba create --quiet --yes --prefix $(abspath $(@D)) --channel conda-forge 'llama.cpp=9222=cpu*'
	@touch $@

$(REAL_MODEL_DIR)/python/installed: tests/real_model/requirements.txt | $(UV)
	@$(UV) venv --quiet --clear --python .tools/uv/bin/python $(@D)
	$(UV) pip install --quiet --compile-bytecode --python $(@D) --requirement $<
	@touch $@

$(REAL_MODEL_DIR)/granite.gguf: tests/real_model/convert.py | $(REAL_MODEL_DIR)/python/installed
	$(@D)/python/bin/python $< $@
