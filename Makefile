# 3.14 if it is there, since the ONNX export needs it, and otherwise any later one. The second round is outside the
# checkout, where .python-version makes pyenv refuse every other version.
FIND_PYTHON := for place in . /; do for name in python3.14 python3 python3.15; do (cd $$place && $$name -c \
	'import sys; assert sys.version_info >= (3, 14); print(sys.executable)' 2>/dev/null) && exit; done; done; echo python3
PYTHON ?= $(shell $(FIND_PYTHON))
NEWEST_PYTHON ?= python3.15
VENV := .venv
PY := $(VENV)/bin/python
READY := $(VENV)/.installed
BCCD ?= $(or $(CA_SWEEP_TEST_DATA),../shared/data)/bccd/data.yaml
# gpu-check takes .venv if that is there. Otherwise it takes the machine's own Python, with what gpu-wheels has gathered.
GPU_PYTHON ?= $(if $(wildcard $(READY)),$(PY),python3)
GPU_SITE := $(if $(wildcard $(READY)),,$(if $(wildcard .wheels),.wheels-site))
GPU_RUN := $(if $(GPU_SITE),PYTHONPATH=$(CURDIR)/$(GPU_SITE) )$(GPU_PYTHON)
# What a PyTorch image for Python 3.12 lacks, at the versions in .venv.
GPU_LACKS := ultralytics ultralytics-thop hotcoco filelock platformdirs \
	pydantic pydantic-core annotated-types typing-inspection
GPU_TESTS := tests/backends/test_resume.py $(addprefix tests/training/test_,graphs.py kernels.py learner.py)
STAGES ?= tests search compile ours tuned default table
# The installs compile nothing, which saves minutes. Each import would then take three times as long, unless it is cached.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help smoke test test-long lint test-slurm test-install bench bench-commands bench-verdicts bench-settle gpu-wheels gpu-check

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-15s %s\n", $$1, $$2}' Makefile

$(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 14) or sys.exit("ca-sweep needs Python 3.14 or later. Install it, or pass PYTHON=path/to/python to make.")'
	@echo "Installing into $(VENV). PyTorch with CUDA takes about 6 GB and some minutes."
	$(PY) -c 'import sys; assert sys.version_info >= (3, 14)' 2>/dev/null || $(PYTHON) -m venv --clear $(VENV)
	$(PY) -m pip install --quiet --no-compile --editable '.[dev]'
	touch $@

smoke: $(READY) ## Train a baseline and four ratios on generated data, and print the table
	$(VENV)/bin/ca-sweep run configs/smoke.yaml
	@echo "To put ca-sweep on the PATH: source $(VENV)/bin/activate"

test: $(READY) ## Run the tests; those that need a GPU skip without one
	$(PY) -m pytest --quiet --numprocesses auto --maxprocesses 4 --dist worksteal

test-long: $(READY) ## Run the longest tests, which interrupt whole sweeps
	$(PY) -m pytest --quiet --numprocesses 2 --dist worksteal -m long

lint: $(READY) ## Check style, types and the order of imports
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(PY) -m mypy
	$(VENV)/bin/lint-imports --no-cache --no-logo

test-slurm: $(READY) ## As root on Debian: install Slurm, start it on loopback, test against it, stop it
	command -v slurmd >/dev/null || { apt-get update -qq && DEBIAN_FRONTEND=noninteractive \
		apt-get install -qq --no-install-recommends slurmctld slurmd slurm-client munge; }
	$(PY) -m pytest --quiet -m slurm tests/backends

test-install: $(READY) ## Install from a wheel, then from git on the newest Python, and run small sweeps in each
	PYTHON=$(PYTHON) tests/install.sh wheel --ratios 8 --epochs 8
	PYTHON=$(NEWEST_PYTHON) tests/install.sh git --ratios 8 --epochs 8

bench: $(READY) ## Time one grid on the CPU as ca-sweep, as stock Ultralytics, and as tuned stock
	$(PY) -m benchmarks.compare cpu --data $(BCCD) $(BENCH)

bench-commands: $(READY) ## Time the other commands, on small and large inputs
	$(PY) -m benchmarks.commands

bench-verdicts: $(READY) ## Simulate sweeps, and count false winners and gains found
	OMP_NUM_THREADS=1 $(PY) -m benchmarks.verdicts

bench-settle: $(READY) ## Simulate --settle, and count its runs and its errors
	OMP_NUM_THREADS=1 $(PY) -m benchmarks.settle

gpu-wheels: $(READY) ## Gather into .wheels what gpu-check lacks on an offline machine with Python 3.12 and PyTorch
	rm -rf .wheels
	$(PY) -m pip download --quiet --no-deps --only-binary :all: --python-version 3.12 --dest .wheels \
		$(addprefix --platform manylinux,2014_x86_64 _2_28_x86_64) \
		$$($(PY) -c 'import importlib.metadata as m, sys; print(*(f"{n}=={m.version(n)}" for n in sys.argv[1:]))' $(GPU_LACKS))

.wheels-site: $(wildcard .wheels/*.whl)
	$(GPU_PYTHON) -m pip install --quiet --no-index --no-deps --upgrade --target $@ $^
	touch $@

gpu-check: $(GPU_SITE) ## On a GPU, offline: the GPU tests, then the benchmark; STAGES picks some of the stages
	$(if $(filter tests,$(STAGES)),$(GPU_RUN) -m pytest --quiet -m gpu $(GPU_TESTS) $(TESTS))
	$(if $(filter-out tests,$(STAGES)),$(GPU_RUN) -m benchmarks.compare gpu --stages $(filter-out tests,$(STAGES)) $(BENCH))
