# Every target first sets up what it needs: system packages, .venv and the build.

PYTHON ?= python3
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/braid
# This is the last torch with the public torch.jit names. `make test-torch-2.16` tries another.
TORCH ?= torch==2.15.0 torchvision==0.29.2
DEPENDENCIES ?= $(CACHE)/venv
CMAKE_FLAGS ?=
ARGS ?=

TARGETS := $(shell sed -n 's/^ *\.name = "\(.*\)",$$/\1/p' csrc/codegen/targets.cpp)
# Without a dot product, with the signed one, and with the mixed one both with and without SVE.
ARM_CPUS ?= cortex-a72 neoverse-n1 max,pauth=off max,pauth=off,sve=off
BIN := .venv/bin
PYTEST := OMP_WAIT_POLICY=PASSIVE $(BIN)/python -m pytest -n auto --maxprocesses 4
CTEST := ctest --output-on-failure --no-tests=error --parallel 2
CXX_FILES = $(shell find $(wildcard benchmarks csrc examples scripts tests) \
                -name build -prune -o \( -name '*.h' -o -name '*.c' -o -name '*.cpp' \) -print)
# The check of function types reads the bytes before a function, which generated code lacks.
SANITIZERS := -fsanitize=address,undefined -fno-sanitize=vptr,function -fno-sanitize-recover=all \
              -shared-libsan -gline-tables-only
SANITIZER_RUNTIME = $(shell clang-19 -print-file-name=libclang_rt.asan-$(shell uname -m).so)

export PYTHON
unexport PYTHONDONTWRITEBYTECODE

.PHONY: build demo test test-arm soak bench cliffs lint format wheel sanitize clean \
        system-packages sanitizer-runtime

build: build/build.ninja
	@cmake --build build --parallel $(shell nproc)
	@test -x $(BIN)/braid || $(BIN)/python -m pip install -q --no-build-isolation --no-deps -e .

demo: build
	$(BIN)/python -m torch_braid.demo

# Pytest's first run takes neon on Arm. Elsewhere that target is left to GoogleTest and test-arm.
test: build
	$(CTEST) --test-dir build
	$(PYTEST) $(ARGS)
	for target in $(filter-out neon,$(TARGETS)); do \
	  TORCH_BRAID_TARGET=$$target $(PYTEST) -m 'every_target and not soak' || exit; \
	done

test-arm:
	@scripts/install_system_packages.sh arm
	@scripts/make_arm_root.sh $(CACHE)/arm-root
	BRAID_ARM_ROOT=$(CACHE)/arm-root cmake -S . -B build-arm -G Ninja --toolchain cmake/arm.cmake \
	  -DBRAID_TORCH=OFF -DBRAID_PCH_DIR=$(CACHE)/pch
	cmake --build build-arm --parallel $(shell nproc)
	for cpu in $(ARM_CPUS); do QEMU_CPU=$$cpu $(CTEST) --test-dir build-arm $(ARGS) || exit; done

soak: build
	BRAID_PROGRAMS=20000 build/tests/cpp/engine_test --gtest_filter='RandomPrograms.*'
	for target in $(TARGETS); do \
	  TORCH_BRAID_TARGET=$$target $(PYTEST) -m soak $(ARGS) || exit; \
	done

bench: build .venv/llama-cpp
	$(BIN)/python -m benchmarks $(ARGS)
	$(if $(ARGS),,$(BIN)/python -m benchmarks.memory)
	$(if $(ARGS),,$(BIN)/python -m benchmarks.saved_memory)
	$(if $(ARGS),,$(BIN)/python -m benchmarks.forces)
	$(if $(ARGS),,$(BIN)/python -m benchmarks.training_memory)

cliffs: build
	$(BIN)/python -m benchmarks.cliffs $(ARGS)

lint: build/build.ninja
	@scripts/install_system_packages.sh lint
	@clang-format-19 --dry-run --Werror $(CXX_FILES)
	@cmake --build build --target check_includes
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy --cache-dir $(CACHE)/mypy python
	$(BIN)/python scripts/tidy.py build $(CACHE)/tidy

format: .venv/ready
	@scripts/install_system_packages.sh lint
	@clang-format-19 -i $(CXX_FILES)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

wheel: .venv/ready
	scripts/make_wheel.sh $(CURDIR)/$(BIN)/python $(CACHE)

# Python is not instrumented, so it needs the runtime preloaded, and it leaks by design. The
# hosts' tests preload a library of their own. OpenVINO loads one with RTLD_DEEPBIND, which ASan
# refuses.
sanitize: sanitizer-runtime copy-to-sanitize
	$(MAKE) -C build/sanitize build CMAKE_FLAGS="-DCMAKE_CXX_FLAGS='$(SANITIZERS)' \
	  -DCMAKE_CXX_FLAGS_RELEASE=-O1 -DCMAKE_BUILD_RPATH=$(dir $(SANITIZER_RUNTIME))"
	cd build/sanitize && export ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 && \
	  $(CTEST) --test-dir build && LD_PRELOAD="$(SANITIZER_RUNTIME) libstdc++.so.6" $(PYTEST) \
	    -m 'not soak and not measures_memory' -k 'not openvino' \
	    --ignore tests/runtime/test_hosts.py $(ARGS)

# The version may be a minor one, as in test-torch-2.9, or an exact one. Pip finds its torchvision.
test-torch-%: copy-to-torch-%
	$(MAKE) -C build/torch-$* test TORCH='torch==$*.* torchvision' \
	  DEPENDENCIES=$(CACHE)/venv-torch-$*

clean:
	rm -rf .venv build build-arm build-wheel dist python/*.egg-info python/torch_braid/*.so

# The libraries are built into python/, so another configuration gets its own copy of the tree.
copy-to-%:
	@mkdir -p build/$*
	@find build/$* -mindepth 1 -maxdepth 1 ! -name build ! -name .venv -exec rm -rf {} +
	@git ls-files -z --cached --others --exclude-standard | \
	  tar -c --null --ignore-failed-read -T - | tar -x --touch -C build/$*

system-packages:
	@scripts/install_system_packages.sh

# A prerequisite, because make looks for the runtime before it runs the first line of a recipe.
sanitizer-runtime:
	@scripts/install_system_packages.sh sanitize

.venv/ready: requirements-dev.txt pyproject.toml scripts/make_venv.py | system-packages
	$(PYTHON) scripts/make_venv.py $(DEPENDENCIES) $(TORCH)
	@touch $@

# Published builds of llama.cpp lack this CPU's instructions, so it is built here. Without the
# flags, GCC 12 drops the stores that configure AMX, and the quantised kernels crash.
.venv/llama-cpp: .venv/ready
	CXXFLAGS='-fno-tree-dse -fno-dse' CMAKE_ARGS='-DGGML_NATIVE=ON -DLLAVA_BUILD=OFF' \
	  $(BIN)/python -m pip install --no-binary llama-cpp-python llama-cpp-python gguf
	@touch $@

build/build.ninja: .venv/ready
	cmake -S . -B build -G Ninja -DPython_EXECUTABLE=$(CURDIR)/$(BIN)/python \
	  -DBRAID_PCH_DIR=$(CACHE)/pch $(CMAKE_FLAGS)
