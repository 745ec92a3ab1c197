PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-quick test-matrix e2e e2e-quick e2e-image soak bench lint docs install

demo: install  ## Watch Snug work on a real local control plane.
	$(BIN)/vpa demo $(ARGS)

test: install  ## Run all tests, most of them against that control plane.
	$(BIN)/pytest --numprocesses=2 --dist=loadgroup $(ARGS)

test-quick: install  ## Only those that need no control plane, Prometheus, Helm or browser.
	$(BIN)/pytest -m 'not integration' --numprocesses=auto --maxprocesses=8 --dist=worksteal $(ARGS)

test-matrix: install  ## The main job on three versions of Kubernetes, and the chart under Helm 3 and 4.
	$(BIN)/python -m tests.matrix $(ARGS)

e2e: install  ## Run the three programs against a real kubelet, in a virtual machine.
	$(BIN)/python -m tests.vm tests/node tests/e2e $(ARGS)

e2e-quick: install  ## The part of that which fits in five minutes.
	$(BIN)/python -m tests.vm tests/node tests/e2e -m smoke $(ARGS)

e2e-image: install  ## Build the image in that virtual machine, and install the chart from it.
	$(BIN)/python -m tests.image $(ARGS)

soak: install  ## Twenty minutes of random changes and faults, after which all must be well.
	$(BIN)/python -m tests.soak $(ARGS)

bench: install  ## Measure the three programs with 1,000 VPAs and 10,000 pods.
	$(BIN)/python -m bench.fleet $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install  ## Write the files that are generated from the source.
	$(BIN)/python docs/generate.py
	$(BIN)/python deploy/render.py

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
