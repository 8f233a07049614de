PYTHON ?= python3
VENV ?= .venv
NPU_VENV ?= .venv-npu
DEVICE ?= cpu

BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
SUITES := builtin:rotary_mul builtin:addmm builtin:mm builtin:cat

.PHONY: install demo test test-npu lint

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/golden record $(SUITES) --max-case-bytes 1MiB -o build/demo.h5
	$(BIN)/golden replay build/demo.h5 --device $(DEVICE)
	@printf '\nNow a kernel that drops the end of each sum. It is meant to fail.\n\n'
	$(BIN)/golden replay build/demo.h5 --device $(DEVICE) -k 'addmm/long-sum' \
		--kernel torch.addmm=examples/faulty_kernels.py:addmm_without_tail; test $$? -eq 1

test: $(INSTALLED)
	$(BIN)/pytest -q -n auto --maxprocesses 4 --ignore tests/npu --ignore tests/stacks

# Without CANN's libraries the torch-npu wheel breaks `import torch`, so it has a venv of its own.
$(NPU_VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(NPU_VENV)
	$(NPU_VENV)/bin/pip install --quiet -c constraints.txt -e '.[npu]' pytest pytest-xdist hypothesis expecttest
	touch $@

test-npu: $(NPU_VENV)/.installed
	$(NPU_VENV)/bin/python tests/npu/host/build.py $(NPU_VENV)/cann
	LD_LIBRARY_PATH=$(abspath $(NPU_VENV))/cann $(NPU_VENV)/bin/pytest -q -n 2 tests/npu

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
