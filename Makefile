# Each target builds the virtual environment it needs. Only Python 3.11+ and make are assumed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
# An editable install has no bytecode, and each child process would otherwise compile its own.
BYTECODE := $(BIN)/python -m compileall -q impl oracle spec

.PHONY: run test test-installs lint nightly bench ablation-report gate-report fault-report check-report hardware-report

# Always afresh, so that it works after any edit and shows what the code now does.
run: $(VENV)/has-product
	$(BIN)/fixloop run --out results/builtin --overwrite

test: $(VENV)/has-tools
	$(BYTECODE)
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

test-installs: $(VENV)/has-tools
	$(BIN)/pytest -q -n 2 tests/packaging

lint: $(VENV)/has-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

nightly: $(VENV)/has-nightly
	$(BIN)/python -m nightly $(NIGHTLY)

bench: $(VENV)/has-tools
	$(BYTECODE)
	$(BIN)/pytest tests/benchmarks -q --benchmark-quiet --report reports

ablation-report: run
	cp results/builtin/report.html reports/ablation.html

gate-report: $(VENV)/has-product
	$(BIN)/fixloop gate --out results/gate-ab --overwrite
	$(BIN)/fixloop gate settle --out results/gate-settling --overwrite
	for job in ab settling; do cp results/gate-$$job/report.html reports/gate-$$job.html; done

fault-report: $(VENV)/has-tools
	$(BIN)/python -m firmware.faults

check-report: $(VENV)/has-tools
	$(BIN)/python -m firmware.check_faults

hardware-report: $(VENV)/has-tools
	$(BIN)/python -m sizing.hardware_report

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-product: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/has-tools: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[test,lint]'
	touch $@ $(VENV)/has-product

$(VENV)/has-nightly: $(VENV)/has-tools
	$(INSTALL) '.[nightly]'
	touch $@
