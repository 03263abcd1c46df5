PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: demo test lint wheel-check

demo: $(READY)
	$(BIN)/dpm run sample_data/coherence --event $$(cat sample_data/event.txt) -o demo --overwrite
	@echo "Open demo/dpm.tif in QGIS, or demo/report.html in a browser."

test: $(READY)
	$(BIN)/pytest --numprocesses auto --maxprocesses 6 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Installs the wheel into a new environment outside the checkout, and maps the sample there.
wheel-check: $(READY)
	bash .ci/check-wheel

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
