PYTHON ?= python3
NEWER_PYTHON ?= $$(.ci/newer-python)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable
NEWEST_JAX := build/newest-jax

.PHONY: demo test test-newest-jax doc dist bench lint install clean

demo: .venv/installed-for-demo
	$(BIN)/python examples/kelvin_helmholtz.py --backend lazy-cpu

# XLA then compiles a quarter faster. test-newest-jax checks its numerics with the usual settings.
test: lint
	XLA_FLAGS=--xla_llvm_disable_expensive_passes=true $(BIN)/pytest -n auto --dist worksteal

# The tests that bear on XLA's numerics and fusion, without the pins of constraints.txt.
test-newest-jax:
	"$(NEWER_PYTHON)" -m venv $(NEWEST_JAX)
	$(NEWEST_JAX)/bin/python -m pip install --quiet --no-compile --upgrade jax jaxlib pytest scipy --editable '.[jax]'
	$(NEWEST_JAX)/bin/pytest $(patsubst %,test/test_%.py,jax numerics complex_range pitfalls) \
		-k 'test_jax.py or (lazy-jax and not scale_) or test_difference[jax-'

doc: install
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --doctree-dir build/doctrees doc build/html

dist: install
	$(BIN)/python -m hatchling build

bench: install
	$(BIN)/python benchmarks/run.py --write

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) '.[dev]'
	touch $@ .venv/installed-for-demo

.venv/installed-for-demo: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) '.[cpu,examples]'
	touch $@

clean:
	rm -rf .venv build dist
