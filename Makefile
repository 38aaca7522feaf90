PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
JOBS ?= 2
SWEEPS := $(patsubst results/%/runs.csv,%,$(wildcard results/*/runs.csv))
SPEED := simulator recurrent cells fit
QUICK := pomdp_gym/test_model pomdp_gym/test_wrappers pomdp_gym/formats/test_writer \
	agents/core/test_settings agents/core/test_evaluation agents/planning/test_point_based agents/latent/test_messages \
	agents/predictive/test_losses agents/recurrent/test_targets agents/tabular/test_analysis

.PHONY: setup train test quick lint docs results pasql-results simulator-results memory-results benchmark-runs page

setup: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

train: $(INSTALLED)
	$(BIN)/python train.py --env Shopping --algo replay-a2c --steps 250000

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

test: lint
	$(BIN)/pytest --numprocesses 2

# For use between edits: the models, the wrappers, and the cheapest checks of each family of agents.
quick: $(INSTALLED)
	$(BIN)/pytest --quiet $(QUICK:%=tests/%.py)

docs: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[docs]"
	rm -rf build/pages && mkdir -p build/pages
	cp -r README.md CHANGELOG.md docs results examples benchmarks build/pages
	$(BIN)/mkdocs build

# The parts run in turn, because each needs the machine to itself.
.NOTPARALLEL:
results: $(SWEEPS:%=sweep-%) $(SPEED:%=speed-%) benchmark-runs pasql-results simulator-results memory-results page

sweep-%: $(INSTALLED)
	PYTHONPATH=benchmarks $(BIN)/python train.py --sweep results/sweeps/$*.toml --out runs/results/$* --jobs $(JOBS)
	$(BIN)/pomdp-gym report runs/results/$* --planner-iterations 100
	$(BIN)/python benchmarks/keep.py runs/results/$*/report/runs.csv runs/results/$*/report/curves.csv results/$*

# A script that fails leaves the committed file as it was.
speed-%: $(INSTALLED)
	rows="$$($(BIN)/python benchmarks/$*.py)" && echo "$$rows" > results/speed/$*.csv

# The suite and the ablation need POMDP_FILES.
benchmark-runs: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[benchmark]"
	$(BIN)/python benchmarks/latent.py --seeds 300 301 > results/latent/domains.csv
	$(BIN)/python benchmarks/recommend.py > results/logs/recommend.csv
	$(BIN)/python benchmarks/trial.py > results/logs/trial.csv
	$(BIN)/python benchmarks/suite.py > results/suite/latent.csv
	$(BIN)/python benchmarks/suite.py --algo replay-q > results/suite/replay-q.csv
	$(BIN)/python benchmarks/deep.py > results/deep/tasks.csv
	$(BIN)/python benchmarks/ablation.py > results/deep/ablation.csv
	PYTHONPATH=benchmarks $(BIN)/python benchmarks/plain_ppo.py > results/plain_ppo/ours.csv
	$(BIN)/python benchmarks/confirm.py > results/confirmed.csv

memory-results: $(INSTALLED)
	$(BIN)/pomdp-gym bench --seed 200 --out runs/results/memory --jobs $(JOBS)
	$(BIN)/python benchmarks/keep.py runs/results/memory/scores.csv runs/results/memory/costs.csv results/memory
	cp runs/results/memory/table.md runs/results/memory/profile.png results/memory

pasql-results: $(INSTALLED)
	$(BIN)/python benchmarks/pasql_results.py

simulator-results: $(INSTALLED)
	rows="$$(PYTHONPATH=. $(BIN)/python benchmarks/simulators.py)" && echo "$$rows" > results/simulators/learned.csv
	rows="$$(PYTHONPATH=. $(BIN)/python benchmarks/online.py)" && echo "$$rows" > results/simulators/online.csv
	$(BIN)/python benchmarks/light_dark.py > results/simulators/light_dark.csv

page: $(INSTALLED)
	$(BIN)/python benchmarks/results_page.py
