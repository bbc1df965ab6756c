# Every target installs what it needs first. Only Python 3.11+, Node and make must be present.

PYTHON ?= python3
BIN := .venv/bin
PYTHON_PACKAGES := .venv/.installed
CDK_CLI := node_modules/.installed
TEST_PACKAGES := tests/connect/node_modules/.installed

export PATH := $(CURDIR)/$(BIN):$(CURDIR)/node_modules/.bin:$(PATH)

# No target talks to AWS, so none is given credentials that could.
unexport AWS_PROFILE AWS_DEFAULT_PROFILE AWS_SESSION_TOKEN AWS_SECURITY_TOKEN
export AWS_ACCESS_KEY_ID := testing
export AWS_SECRET_ACCESS_KEY := testing
export AWS_CONFIG_FILE := /dev/null
export AWS_SHARED_CREDENTIALS_FILE := /dev/null
export AWS_EC2_METADATA_DISABLED := true

export CDK_DISABLE_CLI_TELEMETRY := true
export CDK_DISABLE_VERSION_CHECK := true
export JSII_SILENCE_WARNING_DEPRECATED_NODE_VERSION := 1
export JSII_SILENCE_WARNING_END_OF_LIFE_NODE_VERSION := 20
export JSII_SILENCE_WARNING_UNTESTED_NODE_VERSION := 1

.PHONY: help install demo test test-fast lint docs bench

help:
	@echo "make demo      Play an outage on a local emulator, and watch Redrive handle it"
	@echo "make test      Run the tests; pass options with ARGS='-k held'"
	@echo "make test-fast Run those that need no emulator, browser or long simulation"
	@echo "make lint      Check style, types and imports"
	@echo "make docs      Write the reference pages that come from the code"
	@echo "make bench     Print the tables of docs/reference/benchmarks.md; choose parts with ARGS='race soak'"
	@echo "make install   Only set up .venv and the CDK CLI"

install: $(PYTHON_PACKAGES) $(CDK_CLI)

demo: install
	@$(BIN)/redrive demo

test: install $(TEST_PACKAGES)
	$(BIN)/pytest -n 2 --dist loadgroup $(ARGS)

test-fast: install
	$(BIN)/pytest -n 2 --dist loadfile --ignore tests/e2e -m "not emulator and not slow" $(ARGS)

docs: $(PYTHON_PACKAGES)
	@$(BIN)/python -m tests.docs.generate

bench: install
	@$(BIN)/python -m benchmarks $(ARGS)

lint: $(PYTHON_PACKAGES)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Redrive needs Python 3.11 or later. Name one: make PYTHON=python3.12 $(MAKECMDGOALS)" >&2; exit 1; }
	$(PYTHON) -m venv .venv

$(PYTHON_PACKAGES): requirements.txt pyproject.toml | $(BIN)/pip
	@echo "Installing Python packages into .venv"
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --requirement requirements.txt
	@touch $@

# The CDK CLI has no dependencies, so the pin in package.json does the work of a lock file.
$(CDK_CLI): package.json
	@command -v npm >/dev/null || \
		{ echo "The CDK CLI needs Node 20 or later, with npm. Install it from https://nodejs.org." >&2; exit 1; }
	@echo "Installing the CDK CLI into node_modules"
	@npm install --include=dev --no-package-lock --no-audit --no-fund --no-update-notifier --loglevel=error
	@touch $@

# For the tests of `redrive connect`. The provider's schema is read from its archive, which unpacked is ten times as large.
$(TEST_PACKAGES): tests/connect/package.json | $(CDK_CLI)
	@echo "Installing TypeScript, the CDK library, Serverless and Terraform's AWS schema into $(@D)"
	@cd tests/connect && npm install --include=dev --ignore-scripts --no-package-lock --no-audit --no-fund --no-update-notifier --loglevel=error
	@cd tests/connect && npm run --silent fetch-provider >/dev/null
	@touch $@
