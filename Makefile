PYTHON ?= python3
VENV ?= .venv
NPU_VENV ?= .venv-npu
OLDER_NPU ?= .venv-npu-older
STACKS ?= .venv-stacks
DEVICE ?= cpu

BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
PACKAGE := pyproject.toml setup.py $(wildcard goldenstore/native/*.[ch])
SUITES := builtin:rotary_mul builtin:addmm builtin:mm builtin:cat

.PHONY: install demo test test-npu test-npu-older test-stacks lint bench

install: $(INSTALLED)

$(INSTALLED): $(PACKAGE) constraints.txt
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
$(NPU_VENV)/.installed: $(PACKAGE) constraints.txt
	$(PYTHON) -m venv $(NPU_VENV)
	$(NPU_VENV)/bin/pip install --quiet -c constraints.txt -e '.[npu]' pytest pytest-xdist hypothesis expecttest
	touch $@

test-npu: $(NPU_VENV)/.installed
	$(NPU_VENV)/bin/python tests/npu/host/build.py $(NPU_VENV)/cann
	LD_LIBRARY_PATH=$(abspath $(NPU_VENV))/cann $(NPU_VENV)/bin/pytest -q -n 2 tests/npu

# The wheel for CANN 8.5. It asks for torch 2.9.0+cpu, which PyPI lacks, and works with conda-forge's 2.9.1.
$(OLDER_NPU)/.installed: $(PACKAGE)
	rm -rf $(OLDER_NPU)
	micromamba create -q -y -p $(abspath $(OLDER_NPU)) -c conda-forge python=3.11 'pytorch=2.9.1=cpu_generic*' pip
	$(OLDER_NPU)/bin/pip install --quiet --no-compile -e . pyyaml pytest hypothesis expecttest
	$(OLDER_NPU)/bin/pip install --quiet --no-compile --no-deps torch-npu==2.9.0
	touch $@

test-npu-older: $(OLDER_NPU)/.installed
	$(OLDER_NPU)/bin/python tests/npu/host/build.py $(OLDER_NPU)/cann
	LD_LIBRARY_PATH=$(abspath $(OLDER_NPU))/cann $(OLDER_NPU)/bin/pytest -q --disable-warnings tests/npu/test_device.py

# Other people's software that golden must work with: Paddle, Ray, an old torch, an S3 server, Hugging Face's datasets.
$(STACKS)/.installed: $(PACKAGE) constraints.txt
	rm -rf $(STACKS)
	$(PYTHON) -m venv $(STACKS)/new
	$(STACKS)/new/bin/pip install --quiet --no-compile -c constraints.txt -e '.[dev,paddle,ray,s3]' datasets playwright
	$(STACKS)/new/bin/pip install --quiet --no-compile --no-deps -c constraints.txt triton liger-kernel
	micromamba create -q -y -p $(abspath $(STACKS))/s3 -c conda-forge seaweedfs
	micromamba create -q -y -p $(abspath $(STACKS))/old -c conda-forge python=3.10 'pytorch=2.1.2=cpu*' 'numpy<2' pip
	$(STACKS)/old/bin/pip install --quiet --no-compile -e '.[s3]' 'numpy<2'
	touch $@

# The torch-npu wheel of each CANN release. Only their schemas are read, so one platform's wheels serve every host.
NPU_WHEELS := 2.7.1 2.9.0 2.9.0.post2 2.12.0 2.13.0
$(STACKS)/wheels/.downloaded: $(STACKS)/.installed
	for version in $(NPU_WHEELS); do \
		$(STACKS)/new/bin/pip download --quiet --no-deps --python-version 3.11 --platform manylinux_2_28_x86_64 \
			-d $(@D) torch-npu==$$version || exit 1; \
	done
	touch $@

test-stacks: $(STACKS)/wheels/.downloaded
	GOLDEN_WEED=$(abspath $(STACKS))/s3/bin/weed GOLDEN_OLD_PYTHON=$(abspath $(STACKS))/old/bin/python \
		GOLDEN_NPU_WHEELS=$(abspath $(STACKS))/wheels \
		$(STACKS)/new/bin/pytest -q -n 2 --dist loadfile tests/stacks

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks.speed
