BIN := .venv/bin
PYTEST := $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile
UV ?= uv
COMPILE = $(UV) pip compile --quiet --universal --python-version 3.11 --generate-hashes \
	--custom-compile-command 'make lock'
EMBEDDED := import tomllib; project = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
	print(*project["optional-dependencies"]["embedded"], sep="\n")

.PHONY: setup demo test test-slow test-all chaos fuzz bench check format protos docs lock

# `make setup PYTHON=python3.12` chooses the interpreter of a new .venv.
setup:
	@PYTHON="$(PYTHON)" sh requirements/install.sh

demo: setup
	$(BIN)/foureyes demo

# These spend much of their time waiting, so four at once is quickest even on two cores. The slow ones start
# processes of their own, and more than three would starve each other.
test: setup
	$(PYTEST) -m 'not slow and not long' -n 4

test-slow: setup
	$(PYTEST) -m 'long and not slow' -n 4
	$(PYTEST) -m slow -n 3

test-all: setup
	$(PYTEST) -m 'slow or not slow'

# ARGS='--requests 10000 --faults 230' for a long run. docs/reference/faults.md has the method.
chaos: setup
	$(BIN)/python -m tests.chaos $(ARGS)

fuzz: setup
	$(BIN)/python -m tests.fuzz $(ARGS)

# ARGS='dbos hosts tenants' for some parts only. docs/reference/performance.md has the method.
bench: setup
	$(BIN)/python benchmarks/table.py $(ARGS)

check: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: setup
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

# protoc looks for the mypy plugins on PATH.
protos: setup
	cd protos && PATH="$$PWD/../$(BIN):$$PATH" python -m grpc_tools.protoc -I. \
		--python_out=. --grpc_python_out=. --mypy_out=. --mypy_grpc_out=. foureyes_protos/*.proto

# Rewrites the parts of docs/reference/ that are made from the code.
docs: setup
	$(BIN)/python -m docs.generate

# Needs uv, and no .venv, so it works when the locks do not. dev.lock chooses the versions and the others
# follow it, but for schemathesis, which would hold jsonschema-rs back and so gets an environment of its own.
# Versions already locked are kept, unless you pass UPGRADE=--upgrade or UPGRADE='-P name'.
lock:
	@command -v $(UV) >/dev/null || { echo 'make lock needs uv: install it, or pass UV=/path/to/uv.' >&2; exit 1; }
	$(COMPILE) $(UPGRADE) pyproject.toml requirements/build.in --group dev -o requirements/dev.lock
	$(COMPILE) $(UPGRADE) pyproject.toml --extra azure --extra mcp --extra s3 --extra stamps -c requirements/dev.lock -o requirements/runtime.lock
	$(UV) run --quiet --no-project --python '>=3.11' python -c '$(EMBEDDED)' \
		| $(COMPILE) $(UPGRADE) - -c requirements/dev.lock -o requirements/embedded.lock
	echo 'schemathesis>=4.32' | $(COMPILE) $(UPGRADE) - -o requirements/schemathesis.lock
