VENV := .venv
PYTHON := $(VENV)/bin/python
INSTALLED := $(VENV)/.installed
TORCH := $(VENV)/torch
OLDEST := $(VENV)/oldest

# uv finds or downloads the interpreter that .python-version names. If uv is not on PATH, any
# python3 installs it into .uv.
LOCAL_UV := .uv/bin/uv
UV := $(or $(shell command -v uv),$(LOCAL_UV))

# Each worker has one core, where further threads only spin. The tests' XLA programs run too
# briefly to repay optimising their machine code.
ONE_THREAD := OPENBLAS_NUM_THREADS=1 TF_NUM_INTRAOP_THREADS=1 TF_NUM_INTEROP_THREADS=1
FAST_XLA := --xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true
TEST_ENV := $(ONE_THREAD) XLA_FLAGS="$(FAST_XLA)"
PYTEST := -m pytest -q --numprocesses=2 --dist=worksteal $(PYTEST_FLAGS)

.PHONY: install install-cuda demo test test-fast test-wheel test-install test-oldest lint lock bench docs

install: $(INSTALLED)

$(LOCAL_UV):
	python3 -m venv --clear .uv
	.uv/bin/python -m pip install --quiet uv

$(VENV)/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --clear $(VENV)

INSTALL = $(UV) pip install --quiet --python $(PYTHON) --constraint requirements.lock --editable

$(INSTALLED): $(VENV)/pyvenv.cfg pyproject.toml setup.py requirements.lock | $(UV)
	$(INSTALL) '.[dev]'
	touch $@

install-cuda: install
	$(INSTALL) '.[cuda]'

demo: install
	bin/train --dataset=synthetic --method=probgan_psa --workdir=runs/demo
	bin/evaluate --ckpt=runs/demo --figure=runs/demo/hit_sets.png

test: install
	$(TEST_ENV) $(PYTHON) $(PYTEST)

test-fast: install
	$(TEST_ENV) $(PYTHON) $(PYTEST) -m "not slow"

test-wheel: | $(UV)
	$(ONE_THREAD) tests/install.sh $(UV) wheel

test-install: test-wheel
	tests/install.sh $(UV) git

test-oldest: install
	$(UV) venv --quiet --clear $(OLDEST)
	$(UV) pip install --quiet --python $(OLDEST) --resolution lowest-direct --editable '.[dev]'
	$(TEST_ENV) $(OLDEST)/bin/python $(PYTEST)

lock: | $(UV)
	$(UV) pip compile --quiet --universal --all-extras --no-header --no-annotate \
		--output-file requirements.lock pyproject.toml

docs: install
	$(PYTHON) docs/render_pages.py

lint: install
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

# The baseline gets its own environment, so that the package never meets PyTorch.
$(TORCH)/.installed: | $(INSTALLED)
	$(UV) venv --quiet --clear $(TORCH)
	$(UV) pip install --quiet --python $(TORCH) torch numpy
	touch $@

bench: install $(TORCH)/.installed
	$(PYTHON) -m benchmarks.step_speed $(TORCH)/bin/python $(BENCH_FLAGS)
