PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
LINKS := $(VENV)/typed/hairpin
DEMO_GENERATORS := scout,random,art,rbst,surrogate-ga

.PHONY: demo test lint types bench pictures

demo: $(VENV)/base.done
	$(BIN)/hairpin compare --generators $(DEMO_GENERATORS) --backend sim --budget 120m --repetitions 20 --prior 100

test: lint types
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: $(VENV)/dev.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy needs the four folders under the package's name.
types: $(VENV)/dev.done
	mkdir -p $(LINKS)
	for folder in scenarios causal selectors harness; do ln -sfn $(CURDIR)/$$folder $(LINKS)/$$folder; done
	cd $(VENV)/typed && MYPYPATH=. $(CURDIR)/$(BIN)/mypy --config-file $(CURDIR)/pyproject.toml -p hairpin

# One benchmark: make bench ONLY=generators_recorded
bench: $(VENV)/dev.done
	for script in benchmarks/$(or $(ONLY),[a-z]*).py; do echo "== $$script"; $(BIN)/python $$script || exit 1; done

# The README's picture and replay. Needs chromium.
pictures: $(VENV)/dev.done
	$(BIN)/python benchmarks/_pages.py

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit(0 if (3, 11) <= sys.version_info[:2] <= (3, 13) else \
		"Hairpin needs Python 3.11 to 3.13. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/base.done: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/dev.done: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]' --no-compile
	@# Tests download nothing. Those that need these weights skip without them.
	-$(BIN)/python -c "import timm; timm.create_model('resnet18.a1_in1k', pretrained=True)"
	touch $@ $(VENV)/base.done
