PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The extra whose CuPy suits the NVIDIA driver and the card. CUDA 13 has dropped Volta.
VOLTA := $(filter 7.0 7.2,$(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null))
CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA[A-Z ]* Version: *\([0-9]*\).*/\1/p' | head -1)
GPU ?= $(if $(filter-out 9 10 11,$(CUDA)),$(if $(filter 12,$(CUDA))$(VOLTA),cu12,cu13))
EXTRAS ?= test

comma := ,
WANTED := $(EXTRAS)$(if $(GPU),$(comma)$(GPU))
READY := $(VENV)/.has-$(subst $(comma),-,$(WANTED))

.PHONY: demo test lint env clean

demo: $(READY)
	@mkdir -p demo
	$(BIN)/vdbtool devices
	$(BIN)/vdbtool build samples/survey.laz -s 1 -o demo/survey.nvdb \
		--channel count --channel color --channel classification --channel top=z:max
	$(BIN)/vdbtool stats demo/survey.nvdb
	$(BIN)/vdbtool probe demo/survey.nvdb --world 512316.8,5412320.8,422.4 512377.2,5412417.6,441.5 512377,5412417,450
	$(BIN)/vdbtool render demo/survey.nvdb -o demo/survey.png
	@echo "See demo/survey.png. To run vdbtool yourself: . $(BIN)/activate"

test: $(READY)
	$(BIN)/python -m pytest -q -n auto --maxprocesses 8 --dist worksteal $(PYTEST_ARGS)

lint: EXTRAS = dev
lint:
	@$(MAKE) --no-print-directory env EXTRAS=$(EXTRAS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

env: $(READY)

# With UV set to the path of uv, that installs in place of pip, in a fraction of the time.
$(READY): pyproject.toml
ifdef UV
	$(UV) venv --quiet --allow-existing --python $(PYTHON) $(VENV)
	$(UV) pip install --quiet --python $(VENV) --editable ".[$(WANTED)]"
else
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[$(WANTED)]"
endif
	@touch $@

clean:
	rm -rf $(VENV) demo dist
