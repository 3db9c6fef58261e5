# Each command makes its own virtual environment. With PYTHON=python3 it uses that interpreter and installs nothing.

.PHONY: example test fuzz lint clean

MINUTES = 10

ifdef PYTHON
EXAMPLE_PYTHON = $(PYTHON)
TEST_PYTHON = $(PYTHON)
else
EXAMPLE_PYTHON = .venv-example/bin/python
TEST_PYTHON = .venv/bin/python
example: .venv-example/installed
test fuzz lint: .venv/installed
endif

example:
	@$(EXAMPLE_PYTHON) -m examples.quickstart

# The suite includes `ruff check` on all code and mypy on the package: see tests/test_lint.py.
test:
	$(TEST_PYTHON) -m tests $(ARGS)

fuzz:
	$(TEST_PYTHON) -m tests.differential --minutes $(MINUTES) $(ARGS)

lint:
	$(TEST_PYTHON) -m unittest tests.test_lint

clean:
	rm -rf .venv .venv-example build dist *.egg-info .mypy_cache .ruff_cache

.venv/installed: EXTRA = [test]
.venv-example/installed: EXTRA = $(shell nvidia-smi 2>/dev/null | sed -nE 's/.*CUDA (UMD )?Version *: *(1[23])\..*/[cuda\2]/p')
.venv/installed .venv-example/installed: setup.cfg
	python3 -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --editable ".$(EXTRA)"
	touch $@
