PYTHON ?= python3
VENV ?= .venv
export PATH := $(abspath $(VENV))/bin:$(PATH)
PIP = $(VENV)/bin/python -m pip install --quiet

.PHONY: demo test lint bench sweep sanitize packages docs clean

demo: $(VENV)/.installed
	$(VENV)/bin/fastnn demo

test: $(VENV)/.installed
	$(VENV)/bin/fastnn info
	$(VENV)/bin/python -m pytest -q -n auto $(ARGS)

lint: $(VENV)/.installed
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/cython-lint $$(find src -name '*.pyx' -o -name '*.pxd')
	$(VENV)/bin/mypy

bench: $(VENV)/.peers
	$(VENV)/bin/python -m pytest bench -q --benchmark-columns=min,median $(ARGS)

sweep: $(VENV)/.peers
	$(VENV)/bin/python -m bench.sweep $(ARGS)

# Python itself is not instrumented, so the sanitizer's runtime has to be loaded first.
SANITIZERS = -Csetup-args=-Db_sanitize=address,undefined -Csetup-args=-Db_lundef=false \
	-Csetup-args=-Dbounds_checks=true -Csetup-args=-Dbuildtype=plain -Csetup-args=-Dc_args=-O1
sanitize:
	$(MAKE) .venv-sanitize/.installed VENV=.venv-sanitize \
		BUILD_OPTIONS="-Cbuild-dir=build/sanitize $(SANITIZERS)"
	PATH="$(abspath .venv-sanitize)/bin:$$PATH" ninja -C build/sanitize
	PATH="$(abspath .venv-sanitize)/bin:$$PATH" LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONMALLOC=malloc \
		UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 \
		.venv-sanitize/bin/python -m pytest -q -n auto --capture=sys $(ARGS)

packages:
	PYTHON=$(PYTHON) .ci/packages

docs: $(VENV)/.installed
	$(VENV)/bin/python -m docs.make_api

clean:
	rm -rf .venv .venv-sanitize build dist

# An editable install recompiles changed kernels at import, so the build tools stay installed.
$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(PIP) "pip>=25.1"
	$(PIP) --group build --group test --group lint
	@echo "Compiling the kernels: this takes about three minutes on two cores, once."
	$(PIP) --no-build-isolation --editable ".[all]" $(BUILD_OPTIONS)
	touch $@

$(VENV)/.peers: $(VENV)/.installed
	$(PIP) --group bench
	touch $@
