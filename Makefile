PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test lint wheel-check bounds-check benchmark

demo: $(INSTALLED)  ## Map the bundled pair
	$(BIN)/geochange run pipelines/demo.yaml --overwrite
	@echo "Open the report: $(CURDIR)/out/demo/report.html"

test: $(INSTALLED)  ## On every core, where threads of BLAS would only get in each other's way
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel-check: $(INSTALLED)  ## Install the wheel and the git URL in a clean environment, and use them
	PYTHON=$(PYTHON) bash .ci/check-install

bounds-check: $(INSTALLED)  ## Test at the lowest declared versions, then at the newest on Python 3.13
	PYTHON=$(PYTHON) bash .ci/check-bounds

benchmark: $(INSTALLED)  ## Measure the tables of docs/performance.md. WRITE=1 also puts them there
	$(BIN)/python -m compileall -q geochange
	$(BIN)/python benchmarks/run.py $(if $(WRITE),--write)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	$(BIN)/python -m compileall -q geochange
	touch $@
