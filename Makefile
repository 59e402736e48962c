PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: run test lint soak trust bench schemas claims-report durability-report libraries-report planted-report

run: $(READY)  ## the core scenarios, or ARGS
	$(BIN)/queuequake run $(ARGS)

test: $(READY)
	$(BIN)/pytest $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: $(READY) trust  ## whole catalogs, version matrices, long hunts and trust counts
	$(BIN)/pytest -m soak $(ARGS)

trust: $(READY)
	$(BIN)/python benchmarks/trust.py

bench: $(READY)
	$(BIN)/python benchmarks/speed.py $(ARGS)
	$(BIN)/python benchmarks/checking.py
	$(BIN)/python benchmarks/properties.py groups

# The published results.
claims-report: $(READY)
	$(BIN)/python reports/publish_claims.py $(ARGS)

durability-report: $(READY)
	$(BIN)/python reports/publish_durability.py $(ARGS)

libraries-report: $(READY)
	$(BIN)/python reports/publish_libraries.py $(ARGS)

planted-report: $(READY)
	$(BIN)/python reports/publish_planted_bugs.py $(ARGS)

schemas: $(READY)
	for kind in scenario result; do $(BIN)/queuequake schema $$kind > schemas/$$kind.schema.json; done

$(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 15) or sys.exit("queuequake needs Python 3.15: make PYTHON=python3.15")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@
