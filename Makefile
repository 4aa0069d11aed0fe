# `make run` and `make test` each do all their set-up; docs/development.md lists the other targets.
PYTHON ?= python3
JOBS ?= $(shell nproc 2>/dev/null || echo 2)
export PYTHON
export PATH := $(CURDIR)/.venv/bin:$(PATH)
# Containers often set this, and each process that a test starts would then compile all it imports.
unexport PYTHONDONTWRITEBYTECODE
MAKEFLAGS += --no-print-directory

BIN := .venv/bin
C_SOURCES := $(shell find examples tests -name '*.c')
HEADERS := $(shell find core tests -name '*.hpp' -o -name '*.h')
SOURCES := $(shell find core tests -name '*.cpp')
# Only with the SGX SDK's headers can these be parsed.
UNPARSABLE := $(if $(SGX_SDK),,core/platform/sgx/%)
# clang-tidy spends most of its time in the standard headers, so it reads each of these folders as
# one unit, as the fuzzers' builds do. Files for an instruction set have flags of their own.
UNITS := core/api core/audit core/bindings core/channels core/enclave core/engines core/oblivious \
  core/platform core/swarm tests/core tests/hostile
sources_of = $(filter-out %_avx2.cpp %_avx512.cpp,$(sort $(wildcard $(1)/*.cpp)))
SINGLES := $(filter-out $(UNPARSABLE) $(foreach unit,$(UNITS),$(call sources_of,$(unit))),$(SOURCES))
TIDIED := $(UNITS:%=build/tidy/%.unit) $(SINGLES:%=build/tidy/%.ok)

.PHONY: run test lint lint-python lint-format lint-types lint-tidy test-core test-python format \
  check-install clean build-sanitized test-sanitized fuzz messenger-wheel wheel test-aarch64 \
  check-deploy check-container

run: build-run
	@$(BIN)/teems short-test

# The linters fill the cores that the compiler leaves idle; pytest then has them all to itself.
test:
	@$(MAKE) -j$(JOBS) --keep-going --output-sync=target test-core test-sanitized lint
	@$(MAKE) test-python

test-core: build-test
	build/test/core_tests --gtest_brief=1
	build/test/hostile_tests --gtest_brief=1

# docs/testing.md describes the next three.
FUZZERS := parsers ecalls
FUZZ_SECONDS ?= 600
FUZZ_FLAGS := -len_control=0 -max_len=1024 -timeout=120 -artifact_prefix=build/fuzz/
test-sanitized fuzz: export ASAN_OPTIONS := quarantine_size_mb=16:malloc_context_size=4

build-sanitized: system-test
	@cmake -S tests/fuzz -B build/fuzz -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER=clang++
	@cmake --build build/fuzz --parallel $(JOBS)

test-sanitized: build-sanitized
	for name in $(FUZZERS); do \
	  build/fuzz/fuzz_$$name $(FUZZ_FLAGS) -seed=1 -runs=600 -verbosity=0 || exit; done
	build/fuzz/threads

fuzz: build-test build-sanitized
	SEEDS=10000 build/test/hostile_tests --gtest_filter='HostileFleet.*'
	ROUNDS=20000 $(BIN)/pytest tests/fuzz
	CAMPAIGNS=1000 RESTORES=200 $(BIN)/pytest --numprocesses $(JOBS) tests/privacy
	build/fuzz/threads large
	for name in $(FUZZERS); do mkdir -p build/fuzz/corpus-$$name && \
	  build/fuzz/fuzz_$$name $(FUZZ_FLAGS) -max_total_time=$(FUZZ_SECONDS) \
	    build/fuzz/corpus-$$name || exit; done

test-python: build-test
	$(BIN)/pytest --numprocesses $(JOBS) --dist loadfile --no-loadscope-reorder --durations 10

lint: lint-python lint-format lint-types lint-tidy

lint-python: .venv/test.ok
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache

lint-format: system-test
	@clang-format --dry-run --Werror $(SOURCES) $(C_SOURCES) $(HEADERS)

lint-types: .venv/test.ok
	$(BIN)/mypy

lint-tidy: $(TIDIED)

# Without carets, clang does not count aloud the warnings that it ignored in system headers.
TIDY := clang-tidy -p build/test --quiet --extra-arg=-fno-caret-diagnostics

build/tidy/%.ok: % $(HEADERS) .clang-tidy | configure-test
	@echo clang-tidy $<
	@$(TIDY) $(TIDY_FLAGS) $<
	@mkdir -p $(@D) && touch $@

.SECONDEXPANSION:
build/tidy/%.unit: $$(call sources_of,$$*) $(HEADERS) .clang-tidy | configure-test
	@echo clang-tidy $*
	@$(TIDY) --header-filter='/core/|\.cpp$$' $< \
	  $(patsubst %,--extra-arg=-include'$(CURDIR)/%',$(filter-out $<,$(call sources_of,$*)))
	@mkdir -p $(@D) && touch $@

# The SDK's C++ library reads its own configuration only under GCC.
build/tidy/core/platform/sgx/trusted/%.ok: TIDY_FLAGS := --extra-arg=-include__sgx \
  --extra-arg=-D_LIBCPP_DISABLE_AVAILABILITY

format: .venv/test.ok
	$(BIN)/ruff check --select I --fix .
	$(BIN)/ruff format .
	@clang-format -i $(SOURCES) $(C_SOURCES) $(HEADERS)

messenger-wheel:
	$(PYTHON) -m pip wheel --quiet --no-deps --wheel-dir dist ./messenger

wheel: system-run
	scripts/build-wheel.sh

test-aarch64:
	@scripts/install-system-packages.sh aarch64
	JOBS=$(JOBS) scripts/test-aarch64.sh

check-deploy: build-test
	@scripts/install-system-packages.sh deploy
	promtool check rules deploy/alerts.yml
	$(BIN)/pytest tests/packaging/test_deploy.py

check-container:
	@scripts/install-system-packages.sh container
	scripts/check-container.sh $(BUILDAH_FLAGS)

check-install: .venv/test.ok
	scripts/check-install.sh

clean:
	rm -rf build dist .venv *.egg-info pyteems/*.so

# Set-up comes in two sizes: `run` is the product alone, and `test` adds the checking tools.
SIZES := run test
PIP_TARGET_run := .
PIP_TARGET_test := .[dev]
TEEMS_TESTS_run := OFF
TEEMS_TESTS_test := ON
.PHONY: $(SIZES:%=system-%) $(SIZES:%=configure-%) $(SIZES:%=build-%)

$(SIZES:%=system-%): system-%:
	@scripts/install-system-packages.sh $*

$(SIZES:%=.venv/%.ok): .venv/%.ok: pyproject.toml setup.py | system-%
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	TEEMS_SKIP_EXTENSION=1 $(BIN)/pip install --quiet --disable-pip-version-check --no-compile \
	  'pybind11>=3,<4' --editable '$(PIP_TARGET_$*)'
	@touch $@

$(SIZES:%=configure-%): configure-%: .venv/%.ok
	@cmake -S core -B build/$* -G Ninja --log-level=WARNING -DTEEMS_TESTS=$(TEEMS_TESTS_$*) \
	  -DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DPython_EXECUTABLE="$(CURDIR)/$(BIN)/python" \
	  -Dpybind11_DIR="$$($(BIN)/python -m pybind11 --cmakedir)"

$(SIZES:%=build-%): build-%: configure-%
	@cmake --build build/$* --parallel $(JOBS)
	@cmake --install build/$* --prefix .
