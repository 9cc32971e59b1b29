PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test doc dist bench lint install clean

demo: install
	$(BIN)/python examples/kelvin_helmholtz.py

test: lint
	$(BIN)/pytest -n auto --dist worksteal

doc: install
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --doctree-dir build/doctrees doc build/html

dist: install
	$(BIN)/python -m hatchling build

bench: install
	$(BIN)/python benchmarks/run.py --write doc

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

clean:
	rm -rf .venv build dist
