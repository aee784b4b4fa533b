PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test lint benchmark gpu-check gpu-bundle lock

demo: .venv/installed
	$(BIN)/kedro run --env demo

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make benchmark DATA=path/to/cifar-10-archive
benchmark: .venv/installed
	$(if $(DATA),,$(error Name the archive: make benchmark DATA=path/to/cifar-10-archive))
	$(BIN)/pip install --quiet --constraint requirements.lock --editable ".[benchmark]"
	$(BIN)/python -m benchmarks $(DATA)

# make gpu-check DATA=path/to/cifar-10-archive [ARGS="compiled graph"]
gpu-check: .venv/installed
	$(if $(DATA),,$(error Name the archive: make gpu-check DATA=path/to/cifar-10-archive))
	$(BIN)/pip install --quiet --constraint requirements.lock --editable ".[benchmark]"
	$(BIN)/python -m benchmarks.gpu_check $(DATA) $(ARGS)

# The same for an offline machine, as dist/gpu-check.tar.gz.
gpu-bundle: .venv/installed
	$(if $(DATA),,$(error Name the archive: make gpu-bundle DATA=path/to/cifar-10-archive))
	$(BIN)/python -m benchmarks.gpu_check.bundle $(DATA) $(ARGS)

.venv/installed: pyproject.toml requirements.lock .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --constraint requirements.lock --editable ".[test]"
	touch $@

lock:
	$(BIN)/pip list --format freeze --exclude barlow --exclude pip > requirements.lock
