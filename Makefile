PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --constraint constraints.txt --editable
LOWEST := .venv-lowest
# Two processes of tests that each start a thread for every core wait on each other for minutes.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1
# The rivals, and the quicker tests of whatever leans on pandas, NumPy, SciPy or scikit-learn.
LOWEST_TESTS := rivals dtypes boards contract errors events formats light_curves matching models own_data \
	scores sources states table_tasks tables uneven_curves units

.PHONY: run test test-lowest lint docs verify bench install install-dev

run: install
	$(BIN)/kevbench run

test: install-dev
	$(ONE_THREAD) $(BIN)/pytest --numprocesses 2 --dist loadfile

# Verifying shows that the published entries have the same tasks and scores there.
test-lowest: $(LOWEST)/.installed
	KEVBENCH_TEST_RIVALS=true $(ONE_THREAD) $(LOWEST)/bin/pytest --numprocesses 2 --dist loadfile \
		$(LOWEST_TESTS:%=tests/test_%.py)
	$(LOWEST)/bin/kevbench verify $(wildcard submissions/*/)

lint: .venv/.docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The site is build/site/index.html. A broken link or anchor, or a page that the index lacks, fails the build.
docs: .venv/.docs
	rm -rf build/site
	$(BIN)/sphinx-build -W --keep-going --quiet --fresh-env -d build/doctrees -c docs . build/site
	$(BIN)/pytest tests/built_site

verify: install
	$(BIN)/kevbench verify --check

bench: .venv/.bench
	$(BIN)/pytest benchmarks -s

install: .venv/.run

install-dev: .venv/.dev

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) ".[dev]"
	touch $@ .venv/.run

.venv/.docs: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) ".[dev,docs]"
	touch $@ .venv/.dev .venv/.run

.venv/.bench: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) ".[dev,bench]"
	touch $@ .venv/.dev .venv/.run

$(LOWEST)/.installed: pyproject.toml constraints-lowest.txt
	$(PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/pip install --constraint constraints-lowest.txt --editable ".[dev,rivals]"
	touch $@
