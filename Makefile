PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
FORMATTER := .venv-snakefmt

.PHONY: paper test benchmark lint

# The whole appendix. ARGS goes to Snakemake: make paper ARGS="--config scale=cpu"
paper: $(VENV)/.main
	$(BIN)/snakemake --quiet rules --cores all $(ARGS)

# ARGS goes to pytest: make test ARGS="-m 'not workflow'"
test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

# ARGS chooses cases and the device: make benchmark ARGS="ntk_mlp --device cuda"
benchmark: $(VENV)/.main
	$(BIN)/python -m benchmarks $(ARGS)

lint: $(VENV)/.dev $(FORMATTER)/.ready
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(FORMATTER)/bin/snakefmt --check Snakefile workflow
	$(BIN)/snakemake --lint

$(VENV)/.main: envs/main.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14) and \
	"ntkvar needs Python 3.11 to 3.13: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --requirement envs/main.txt --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.main envs/dev.txt
	$(BIN)/pip install --constraint envs/main.txt --requirement envs/dev.txt
	touch $@

$(FORMATTER)/.ready: envs/snakefmt.txt
	$(PYTHON) -m venv $(FORMATTER)
	$(FORMATTER)/bin/pip install --requirement envs/snakefmt.txt
	touch $@
