PYTHON ?= $(shell command -v python3.11 || command -v python3.12 || command -v python3.13 || command -v python3)
BIN := .venv/bin
ENVIRONMENT := .venv/.built

# Without cached bytecode, every stage would spend most of a minute compiling its imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test pytest test-slow test-install test-vllm lint environment settings

run: $(ENVIRONMENT)
	@$(BIN)/reelseek run $(ARGS)

test: lint pytest

pytest: $(ENVIRONMENT)
	$(BIN)/pytest --numprocesses=2 $(ARGS)

# The pipeline's tests with every process started afresh, as a user's are.
test-slow: $(ENVIRONMENT)
	$(BIN)/pytest --numprocesses=2 --no-preloading tests/pipeline $(ARGS)

# Needs a vLLM that works, on a GPU or a CPU. BIN=DIR/bin names another environment that has one.
test-vllm:
	$(BIN)/pytest tests/engine $(ARGS)

# A user's install takes the newest packages that the ranges allow, which .venv may not have.
test-install: | .uv/bin/uv
	@set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	cd "$$scratch"; "$(CURDIR)/.uv/bin/uv" venv --python "$(PYTHON)" venv; \
	"$(CURDIR)/.uv/bin/uv" pip install --python venv --compile-bytecode "$(CURDIR)"; \
	venv/bin/reelseek init mine --profile tiny; cd mine; ../venv/bin/reelseek run

lint: $(ENVIRONMENT)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

# Rewrites params.yaml and docs/reference/settings.md from components/config/settings/.
settings: $(ENVIRONMENT)
	$(BIN)/python scripts/write_settings.py

environment: $(ENVIRONMENT)

# --inexact keeps what you have added yourself, such as the vllm extra.
$(ENVIRONMENT): pyproject.toml | .uv/bin/uv
	UV_PROJECT_ENVIRONMENT=.venv .uv/bin/uv sync --python "$(PYTHON)" --inexact --compile-bytecode
	@touch $@

.uv/bin/uv:
	@"$(PYTHON)" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))' || \
		{ echo "reelseek needs Python 3.11 to 3.13. Name it with: make PYTHON=/path/to/python3.11"; exit 1; }
	"$(PYTHON)" -m venv .uv
	.uv/bin/python -m pip install --quiet --disable-pip-version-check uv
