PYTHON ?= python3
VENV ?= .venv
INSTALLED := $(VENV)/.installed

.PHONY: test demo lint gpu-check

test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(VENV)/bin/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# ARGS takes further options of `hf-genome run`, such as another model.
demo: $(INSTALLED)
	rm -rf demo-results
	$(VENV)/bin/python -m hf_genome run examples/reads.pod5 --reference examples/genome.fa -o demo-results $(ARGS)
	@echo "These reads are simulated: the first half of their genome is methylated, and the second is not."
	@echo "See report.html, methylation.bed, calls.bam and summary.json in demo-results/."

lint: $(INSTALLED)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

# Uses the active environment, whose torch suits the card, and so needs no network.
gpu-check:
	$(PYTHON) -m benchmarks.gpu_check $(ARGS)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
