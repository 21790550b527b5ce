PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
LINKS := $(VENV)/typed/hairpin
DEMO_GENERATORS := scout,random,art,rbst,surrogate-ga

# The libraries are installed uncompiled. With this set, each process of each test would compile them again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test quick lint layers types pytest installed bench pictures

demo: $(VENV)/base.done
	$(BIN)/hairpin compare --generators $(DEMO_GENERATORS) --backend sim --budget 120m --repetitions 20 --prior 100

test: lint layers types pytest

# Without the tests that need an extra or a browser.
quick:
	$(MAKE) --jobs 2 lint layers types pytest SELECT='-m "not extra"'

lint: $(VENV)/dev.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

layers: $(VENV)/dev.done $(LINKS)
	cd $(VENV)/typed && $(CURDIR)/$(BIN)/lint-imports --no-logo --no-cache $(CURDIR)/pyproject.toml

types: $(VENV)/dev.done $(LINKS)
	cd $(VENV)/typed && MYPYPATH=. $(CURDIR)/$(BIN)/mypy --config-file $(CURDIR)/pyproject.toml -p hairpin

# A file stays with one worker, so that its fixtures are built once. tests/conftest.py gives the order.
pytest: $(VENV)/dev.done
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 \
		--dist loadfile --no-loadscope-reorder --durations 15 $(SELECT)

# Installs HEAD as a user would, from a wheel and from git, and runs it there.
installed:
	$(PYTHON) tests/installation.py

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

# mypy and import-linter need the four folders under the package's name.
$(LINKS): | $(BIN)/python
	mkdir -p $@
	for folder in scenarios causal selectors harness; do ln -sfn $(CURDIR)/$$folder $@/$$folder; done

$(VENV)/base.done: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/dev.done: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]' --no-compile
	@# Tests download nothing. Those that need these weights skip without them.
	-$(BIN)/python -c "import huggingface_hub as hub; hub.hf_hub_download('timm/resnet18.a1_in1k', 'model.safetensors')"
	touch $@ $(VENV)/base.done
