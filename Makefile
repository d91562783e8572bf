# Each target installs what it needs in $(VENV). docs/development.md describes the targets and the variables.
VENV := .venv
BIN := $(VENV)/bin
KERNEL_DIRECTORY := src/xiphias/engine/kernels
KERNEL_SOURCES := $(wildcard $(addprefix $(KERNEL_DIRECTORY)/*.,pyx pxi h))
# Some tools run other tools by name.
WITH_VENV_PATH := PATH="$(abspath $(BIN)):$$PATH"

# The interpreter of .python-version, or another supported one on a machine that lacks it.
PREFERRED_PYTHON := python$(shell cat .python-version)
is_supported = $(shell $(1) -c 'import sys; sys.exit(sys.version_info < (3, 14))' 2>/dev/null && echo yes)
ifndef PYTHON
PYTHON := $(firstword $(foreach name,$(PREFERRED_PYTHON) python3.15 python3,$(if $(call is_supported,$(name)),$(name))))
endif
VENV_STAMP := $(VENV)/created-with-$(notdir $(PYTHON))

.PHONY: demo test lint bench asan wheel clean
.PRECIOUS: $(VENV)/%.installed

demo: $(VENV)/compiled
	$(BIN)/xiphias demo

test: $(VENV)/test.installed $(VENV)/compiled
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4

lint: $(VENV)/lint.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(WITH_VENV_PATH) cython-lint $(filter-out %.h,$(KERNEL_SOURCES))
	$(BIN)/mypy
	$(BIN)/lint-imports

# To run a subset: make bench ONLY=benchmarks/test_core.py
ONLY ?= benchmarks
bench: $(VENV)/bench.installed $(VENV)/compiled
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/pytest -q --benchmark-quiet --benchmark-autosave $(ONLY)

asan: $(VENV)/test.installed
	CFLAGS="-fsanitize=address -fno-omit-frame-pointer" LDFLAGS=-fsanitize=address \
		$(BIN)/python setup.py -q build --force --build-base build/asan --build-lib build/asan/lib
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so)" ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc \
		PYTHONPATH=build/asan/lib $(BIN)/pytest -q -s tests/engine/test_parity.py

# Builds the sdist and a wheel from it in dist/, and a manylinux copy of that wheel in wheelhouse/.
wheel: $(VENV)/wheel.installed
	rm -rf dist wheelhouse
	$(BIN)/python -m build --no-isolation
	$(WITH_VENV_PATH) auditwheel repair --wheel-dir wheelhouse dist/*.whl

clean:
	rm -rf $(VENV) build dist wheelhouse src/*.egg-info $(KERNEL_DIRECTORY)/*.c $(KERNEL_DIRECTORY)/*.so

$(VENV_STAMP):
	$(if $(and $(PYTHON),$(call is_supported,$(PYTHON))),,$(error xiphias needs Python 3.14 or later, and \
		$(or $(PYTHON),$(PREFERRED_PYTHON)) is missing or older. Install one, for example with \
		'uv python install 3.14' or 'pyenv install 3.14', or name one: make PYTHON=/path/to/python3.14))
	@test ! -e $(VENV) || test "$$($(BIN)/python -V)" = "$$($(PYTHON) -V)" || \
		{ echo "$(VENV) was not created with $(PYTHON). Run 'make clean', or set VENV to a new directory." >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)
	touch $@

# The editable install skips the kernels, so that adding an extra does not recompile them.
$(VENV)/installed: $(VENV_STAMP) pyproject.toml
	$(BIN)/python -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["build-system"]["requires"])' \
		| xargs $(BIN)/pip install -q
	XIPHIAS_PURE_PYTHON=1 $(BIN)/pip install -q --no-build-isolation -e .
	touch $@

$(VENV)/%.installed: $(VENV)/installed
	XIPHIAS_PURE_PYTHON=1 $(BIN)/pip install -q --no-build-isolation -e ".[$*]"
	touch $@

# An old extension with a more specific suffix would shadow the new one.
$(VENV)/compiled: $(VENV)/installed setup.py $(KERNEL_SOURCES)
	rm -f $(KERNEL_DIRECTORY)/*.so
	$(BIN)/python setup.py -q build_ext --inplace --force
	touch $@
