PYTHON ?= python3
VENV ?= .venv
export PATH := $(abspath $(VENV))/bin:$(PATH)
PIP = $(VENV)/bin/python -m pip install --quiet

.PHONY: demo test lint bench clean

demo: $(VENV)/.installed
	$(VENV)/bin/fastnn demo

test: $(VENV)/.installed
	$(VENV)/bin/python -c "import fastnn; fastnn.show_config()"
	$(VENV)/bin/pytest -q -n auto

lint: $(VENV)/.installed
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/cython-lint src/fastnn/_kernels/*.pyx src/fastnn/_kernels/*.pxd
	$(VENV)/bin/mypy

bench: $(VENV)/.peers
	$(VENV)/bin/pytest bench -q $(ARGS)

clean:
	rm -rf $(VENV) build

# An editable install recompiles changed kernels at import, so the build tools stay installed.
$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(PIP) "pip>=25.1"
	$(PIP) --group build --group test --group lint
	@echo "Compiling the kernels: this takes a few minutes, once."
	$(PIP) --no-build-isolation --editable ".[all]"
	touch $@

$(VENV)/.peers: $(VENV)/.installed
	$(PIP) --group bench
	touch $@
