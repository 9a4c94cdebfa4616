BIN := $(CURDIR)/.venv/bin
REQUIRED_VERSION := $(shell cat .python-version)
# The first that runs and is new enough. onnxruntime needs the version in .python-version; the rest runs on later ones.
PYTHON ?= python$(REQUIRED_VERSION) python3 python3.15
PRINT_EXECUTABLE := import os, sys; \
	sys.version_info < tuple(map(int, '$(REQUIRED_VERSION)'.split('.'))) or print(os.path.realpath(sys.executable))
# Resolved before .venv is on PATH, and to the base interpreter if .venv is active. A pyenv shim fails here if pyenv lacks
# the version in .python-version, so each is also tried with pyenv's latest.
BASE_PYTHON := $(shell for python in $(PYTHON); do "$$python" -c "$(PRINT_EXECUTABLE)"; \
	PYENV_VERSION=3 "$$python" -c "$(PRINT_EXECUTABLE)"; done 2>/dev/null | head -n 1)
PYTHON_VERSION := $(shell "$(BASE_PYTHON)" -c "import platform; print(platform.python_version())" 2>/dev/null)
# A .venv that another Python version created lacks this file, and is created again.
VENV := .venv/python-$(PYTHON_VERSION)
# DVC starts each stage with the `python` that it finds on PATH.
export PATH := $(BIN):$(PATH)

ifeq ($(BASE_PYTHON),)
$(error voxrepro needs Python $(REQUIRED_VERSION) or later, and found none as: $(PYTHON). \
Install it, then run: make PYTHON=python$(REQUIRED_VERSION))
endif

.PHONY: run test bench gpu pin

run: .venv/installed
	"$(BIN)/dvc" repro slurp_direct
	@echo "To use dvc and voxrepro in this shell: source .venv/bin/activate"

test: .venv/installed
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/lint-imports" --no-cache
	"$(BIN)/mypy"
	OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= "$(BIN)/pytest" --numprocesses 2 --dist loadfile

OUT ?= bench.json

# make bench MODEL=FILE.onnx TABLE=orders.csv [NOISE=kitchen.flac] measures a trained model instead.
bench: .venv/installed
ifeq ($(and $(MODEL),$(origin MODEL)),command line)
	"$(BIN)/python" -m benchmarks.stream "$(MODEL)" "$(TABLE)" $(if $(NOISE),--noise "$(NOISE)")
else
	"$(BIN)/python" -m benchmarks.versus "$(OUT)" $(ROWS)
endif

# The CUDA tests and the benchmark. With the packages installed, it needs neither DVC nor a network.
gpu: .venv/installed
	"$(BIN)/python" -c "import sys, torch; torch.cuda.is_available() or sys.exit('torch sees no GPU.')"
	"$(BIN)/pytest" -k cuda
	VOXREPRO_CUDA_GRAPHS=1 $(MAKE) bench

$(VENV):
	"$(BASE_PYTHON)" -m venv --clear .venv
	"$(BIN)/python" -m pip install --constraint constraints.txt uv
	touch $@

# antlr4 is pure Python and has no wheel. Any other package without one is an error, so no extension is built.
.venv/installed: $(VENV) pyproject.toml constraints.txt
	"$(BIN)/uv" pip install --python "$(BIN)/python" --compile-bytecode --only-binary :all: --no-binary antlr4-python3-runtime \
		--constraint constraints.txt --editable ".[dev]"
	touch $@

# Pin the latest release of each package that the others allow.
pin: $(VENV)
	"$(BIN)/uv" pip compile --python "$(BIN)/python" --quiet --upgrade --no-header --no-annotate --extra dev \
		--output-file constraints.txt pyproject.toml
