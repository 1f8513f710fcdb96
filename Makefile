# Needs only Python 3.11+ and make. Each target installs what it uses into .venv, at the versions in uv.lock.

PYTHON ?= python3
UV := .tools/bin/uv
RUN := $(UV) run --frozen --python $(PYTHON)

.PHONY: demo test lint bench dist clean

demo: $(UV)
	$(RUN) --no-dev infoloop demo $(ARGS)

test: $(UV)
	$(RUN) --all-extras pytest $(ARGS)

lint: $(UV)
	$(UV) lock --check
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) --all-extras mypy
	$(RUN) lint-imports

bench: $(UV)
	$(RUN) --all-extras --group bench python -m tests.bench $(ARGS)

dist: $(UV)
	$(UV) build --python $(PYTHON)

clean:
	rm -rf .tools .venv dist

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/python -m pip install --quiet "uv>=0.14,<0.15"
