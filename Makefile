# Every target does its own set-up, given Python 3.11 or later and Rust. See docs/development.md.

PYTHON ?= python3
# PyTorch takes gigabytes, so all checkouts share one environment for it.
HEAVY_VENV ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/robustcore/heavy-venv

BIN := .venv/bin
LOWEST := .venv-lowest/bin
PIP := -m pip install --quiet
# For --group and --only-deps.
RECENT_PIP := "pip>=26.3"
LIGHT_EXTRAS := cli,dask,plot,sklearn,sos
EXTENSION := python/robustcore/_robustcore.abi3.so
# Folders are listed too, since deleting a file changes only its folder.
RUST_SOURCES := Cargo.toml Cargo.lock $(shell find src)
ESTIMATOR_TESTS := $(addprefix tests/test_,auto.py cells.py evidence.py invariants.py plain_cases.py promises.py)
MANYLINUX := $(if $(filter Linux,$(shell uname)),--zig --compatibility manylinux2014)

# PyO3 targets the stable ABI, so it needs no interpreter, and is compiled once for build and tests.
STABLE_ABI := PYO3_CONFIG_FILE="$(CURDIR)/.cargo/pyo3-abi3.txt" PYO3_BUILD_EXTENSION_MODULE=1
MATURIN := VIRTUAL_ENV="$(CURDIR)/.venv" PATH="$(CURDIR)/$(BIN):$$PATH" maturin
# maturin refuses to run when two environments seem active.
unexport CONDA_PREFIX
export FLWR_TELEMETRY_ENABLED := 0

.PHONY: help build demo test accuracy refit test-older-cpu test-heavy test-all test-lowest lint format bench wheel clean
.DELETE_ON_ERROR:
.NOTPARALLEL:

help: ## list the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-15s %s\n", $$1, $$2 }' Makefile

build: $(EXTENSION) ## compile the extension and install the package in .venv

demo: build .venv/.demo ## corrupt real data, and print each estimator's error and time
	$(BIN)/python examples/demo.py

test: build .venv/.dev ## Rust tests, Python tests and doctests, without PyTorch or Flower
	$(STABLE_ABI) cargo test --release --locked --quiet
	$(BIN)/python -m pytest -m "not heavy" $(ARGS)

accuracy: build ## the estimator's error on seeded cases, beside the stored baseline
	$(BIN)/python -m accuracy.check $(ARGS)

refit: build .venv/.refit ## fit the estimator's rule from nothing, and build with it
	$(STABLE_ABI) cargo build --release --locked --features training
	ROBUSTCORE_TRAINING_CORE="$$(ls target/release/lib_robustcore.so target/release/lib_robustcore.dylib 2>/dev/null)" \
		$(BIN)/python -m accuracy.refit $(ARGS)
	$(MAKE) build

test-older-cpu: build .venv/.dev ## the estimator's tests, as on a processor without AVX-512
	OPENBLAS_CORETYPE=Haswell ROBUSTCORE_SIMD=avx2 \
		$(BIN)/python -m pytest $(ESTIMATOR_TESTS) $(ARGS)

test-heavy: build ## only the tests and doctests that need PyTorch or Flower
	test -x "$(HEAVY_VENV)/bin/pip" || $(PYTHON) -m venv --clear "$(HEAVY_VENV)"
	"$(HEAVY_VENV)/bin/python" $(PIP) $(RECENT_PIP)
	"$(HEAVY_VENV)/bin/python" $(PIP) --group test
	"$(HEAVY_VENV)/bin/python" $(PIP) --only-deps ".[$(LIGHT_EXTRAS),flower,torch]"
	"$(HEAVY_VENV)/bin/python" -c "import flwr, torch"
	PYTHONPATH="$(CURDIR)/python" "$(HEAVY_VENV)/bin/python" -m pytest -m heavy $(ARGS)

test-all: test test-heavy ## every test

test-lowest: build ## the Python tests, on the lowest versions that pyproject.toml allows
	test -x $(LOWEST)/pip || $(PYTHON) -m venv --clear .venv-lowest
	$(LOWEST)/python $(PIP) $(RECENT_PIP)
	$(LOWEST)/python .ci/lowest.py $(LIGHT_EXTRAS) > .venv-lowest/pins.txt
	$(LOWEST)/python $(PIP) --requirement .venv-lowest/pins.txt --group test
	PYTHONPATH="$(CURDIR)/python" $(LOWEST)/python -m pytest tests -m "not heavy" $(ARGS)

lint: build .venv/.dev ## ruff, rustfmt, clippy, mypy and stubtest
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	cargo fmt --check
	$(STABLE_ABI) cargo clippy --release --all-targets --all-features --locked --quiet -- -D warnings
	$(BIN)/mypy
	$(BIN)/stubtest --mypy-config-file pyproject.toml robustcore._robustcore

format: .venv/.dev ## sort the imports, and format Python and Rust
	$(BIN)/ruff check --select I --fix
	$(BIN)/ruff format
	cargo fmt

# Left set, these variables would hold back NumPy or robustcore. test_bias is a long study of
# accuracy, which runs only when a later -k asks for it.
bench: build .venv/.dev ## time everything; ARGS="-k test_mean" picks a part
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE -u OPENBLAS_NUM_THREADS -u OMP_NUM_THREADS \
		$(BIN)/python -m pytest benches --benchmark-columns=min,rounds -k "not test_bias" $(ARGS)

# zig is another linker, so in a shared target folder each build would undo the other.
wheel: .venv/.release ## an abi3 wheel (manylinux on Linux) and an sdist, in dist/
	rm -rf dist
	$(MATURIN) build --release --locked --target-dir target/wheel --out dist $(MANYLINUX)
	$(MATURIN) sdist --out dist

clean: ## remove all that was built in this checkout
	rm -rf .venv .venv-lowest target dist $(EXTENSION)

$(EXTENSION): $(RUST_SOURCES) .venv/.build
	$(STABLE_ABI) $(MATURIN) develop --release --locked --group build
	touch $@

.venv/.build: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv --clear .venv
	$(BIN)/python $(PIP) $(RECENT_PIP)
	$(BIN)/python $(PIP) --group build
	touch $@

.venv/.demo: .venv/.build
	$(BIN)/python $(PIP) --only-deps ".[sklearn]"
	$(BIN)/python $(PIP) statsmodels
	touch $@

.venv/.dev: .venv/.build
	$(BIN)/python $(PIP) --group dev
	$(BIN)/python $(PIP) --only-deps ".[$(LIGHT_EXTRAS)]"
	touch $@

.venv/.refit: .venv/.build
	$(BIN)/python $(PIP) --group refit
	touch $@

.venv/.release: .venv/.build
	$(BIN)/python $(PIP) --group release
	touch $@
