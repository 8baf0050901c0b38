# make fuzz [DURATION=1h] [DEVICE=GPU] [EMULATE=1] [ROUTES=...] [SEED=...] [WORKERS=...]
# make legacy | test | conformance | replay | triage | gpu-check | docs | lint
# make bench | bench-power | bench-check
# PYTHON=path uses that environment as it is, and installs nothing.

# Without .PHONY, make would take the fuzz/ folder for a finished target.
.PHONY: fuzz legacy test conformance replay triage gpu-check docs lint setup devices
.PHONY: bench bench-power bench-check

# Values reach the shell only through the environment, so that they stay text.
VARIABLES := DURATION DEVICE EMULATE ROUTES SEED WORKERS PYTHON ONLY BASELINE
$(foreach name,$(VARIABLES),$(eval override $(name) := $$(value $(name))))
export $(VARIABLES)

RUN := "$${PYTHON:-.venv/bin/python}"
option = $(if $($(2)),--$(1)="$$$(2)")
emulate := $(if $(filter-out 0,$(EMULATE)),--emulate)

fuzz: devices
	@$(RUN) -m seqfuzz run $(call option,duration,DURATION) $(call option,device,DEVICE) $(emulate) \
		$(call option,routes,ROUTES) $(call option,seed,SEED) $(call option,workers,WORKERS)

legacy: setup
	@$(RUN) -m seqfuzz env create legacy

# Two processes where pytest-xdist is there. Each loads every runtime, so more would cost memory.
PYTEST := $(RUN) -m pytest $$($(RUN) -c 'import xdist; print("-n2 --dist=worksteal")' 2>/dev/null)

test: setup
	@$(PYTEST) --only=quick

conformance: setup
	@$(PYTEST) --only=slow

replay: devices
	@$(RUN) -m seqfuzz replay $(call option,device,DEVICE) $(emulate)

gpu-check:
	@$(MAKE) --no-print-directory devices DEVICE=GPU
	@$(RUN) -m benchmarks.gpu_check $(emulate)

triage: setup
	@$(RUN) -m seqfuzz triage

bench: setup
	@$(RUN) -m benchmarks.speed $(call option,duration,DURATION) $(call option,routes,ROUTES) \
		$(call option,only,ONLY) $(call option,baseline,BASELINE)

bench-power: setup
	@$(RUN) -m benchmarks.power $(call option,only,ONLY) $(call option,workers,WORKERS)

bench-check: setup
	@$(RUN) -m benchmarks.real_models $(call option,duration,DURATION) $(call option,only,ONLY)

docs: setup
	@$(RUN) -m seqfuzz.fuzz.manual

lint: setup
	@$(RUN) -m ruff check .
	@$(RUN) -m ruff format --check .
	@$(RUN) -m mypy
	@$(RUN) -c 'from importlinter.cli import lint_imports_command as lint; lint()' --no-logo
	@if command -v actionlint >/dev/null; then actionlint .github/workflows/*.yml; \
		else echo "actionlint is not installed, so the workflows were not checked" >&2; fi

devices: setup
ifneq ($(emulate),)
	@$(RUN) -m seqfuzz env create emulated >/dev/null
endif

setup:
ifeq ($(PYTHON),)
	@sh scripts/setup.sh
else
	@command -v "$$PYTHON" >/dev/null || \
		{ echo "error: the interpreter $$PYTHON does not exist or is not executable" >&2; exit 2; }
	@$(RUN) -c 'import attrs, cattrs, click, hypothesis, numpy, packaging, psutil, rich' 2>/dev/null || \
		{ echo "error: $$PYTHON lacks packages that seqfuzz needs: see pyproject.toml" >&2; exit 2; }
endif
