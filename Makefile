# Each target makes its own virtual environment, and needs neither a GPU nor a system CUDA.
PYTHON ?= python3
DEMO := .venv/demo
TEST := .venv/test

.PHONY: demo test wheel

demo: $(DEMO)/installed
	$(DEMO)/bin/python examples/demo.py

# The tests start hundreds of processes, which may not be allowed to write bytecode themselves.
test: $(TEST)/installed .venv/source/xptx
	$(TEST)/bin/ruff check .
	$(TEST)/bin/ruff format --check .
	$(TEST)/bin/basedpyright --pythonpath $(TEST)/bin/python
	$(TEST)/bin/python -m compileall -q -j0 */
	$(TEST)/bin/pytest -q -n auto --dist loadfile

wheel: $(DEMO)/installed
	$(DEMO)/bin/pip wheel --quiet --no-deps --wheel-dir dist .

# The optimisations import `xptx` by name, as users do. A type checker cannot follow an editable
# install of it, so it gets a folder of that name.
.venv/source/xptx:
	mkdir -p $@
	ln -s $(addprefix ../../../,analysis dialects ir support transforms) $@

$(DEMO)/installed: EXTRAS := cuda
$(TEST)/installed: EXTRAS := cuda,test
.venv/%/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --editable '.[$(EXTRAS)]'
	touch $@
