PYTHON ?= python3
BIN := .venv/bin
NEWEST_PYTHON ?= $(PYTHON)
RUN := runs/$(shell date +%Y%m%d-%H%M%S)

# On too old a Python, such as a Mac's own, pip would fail with an error about something else.
REQUIRE_PYTHON = $(PYTHON) -c 'import platform, sys; sys.version_info >= (3, 11) or sys.exit(\
	"Skyjo needs Python 3.11 or later, and %s is %s. Install a newer one and name it, as in: make run PYTHON=python3.13"\
	% (sys.executable, platform.python_version()))'

.PHONY: setup setup-docs run docs tutorial test test-wheel test-installs test-integrations

setup: .venv/installed
setup-docs: .venv/docs-installed

.venv/installed: pyproject.toml constraints.txt
	@$(REQUIRE_PYTHON)
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[train,dev]"
	touch $@

.venv/docs-installed: .venv/installed
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable ".[docs]"
	touch $@

run: setup
	$(BIN)/skyjo train --out $(RUN) --minutes 0.5
	$(BIN)/skyjo evaluate $(RUN) --against random greedy guide expert --matches 1000 --no-luck

docs: setup-docs
	rm -rf docs/_build
	$(BIN)/sphinx-build --quiet --fail-on-warning docs docs/_build/html
	$(BIN)/python tests/check_site.py
	@echo "The manual is at docs/_build/html/index.html"

tutorial: setup-docs
	$(BIN)/python docs/run_tutorial.py

# Compiled code checks its indices in the tests. Each process gets one thread, since every core runs a process.
test: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	NUMBA_BOUNDSCHECK=1 OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

test-wheel: setup
	$(BIN)/python tests/check_wheel.py

# The newest torch may be a CUDA build of several GB: a file named by PIP_CONSTRAINT can pin another.
test-installs: setup
	$(BIN)/python tests/check_wheel.py --commands --train --git --read-only
	$(BIN)/python tests/check_wheel.py --commands --train --versions oldest
	$(BIN)/python tests/check_wheel.py --commands --train --versions newest --python $(NEWEST_PYTHON)

# RLlib pins an older Gymnasium, so the outside trainers get an environment of their own. The language model's tests
# download a model and talk to a server on loopback, so they run apart from those that may use no network.
test-integrations:
	@$(REQUIRE_PYTHON)
	$(PYTHON) -m venv .venv-integrations
	.venv-integrations/bin/python -m pip install --quiet $$(grep ^torch== constraints.txt)
	.venv-integrations/bin/python -m pip install --quiet --requirement integrations/requirements.txt --editable .
	.venv-integrations/bin/python -m pip install --quiet --no-deps d3rlpy==2.8.1
	.venv-integrations/bin/pytest -rP --show-capture=stdout integrations --ignore integrations/language_models \
		tests/pipelines/test_single_env.py tests/pipelines/test_vector_env.py tests/pipelines/test_opponents.py
	.venv-integrations/bin/pytest -rP --show-capture=stdout --noconftest integrations/language_models
