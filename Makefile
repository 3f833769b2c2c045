VENV := .venv
BIN := $(VENV)/bin
# uv finds or downloads the Python that .python-version names. If it is absent, pip fetches it.
UV := $(or $(shell command -v uv),.uv/bin/uv)
INSTALL := $(UV) pip install --quiet --python $(BIN)/python --constraint constraints.txt
# uv compiles no bytecode, so with this variable set each process would compile torch anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test lint programs check-chart constraints install-benchmarks

install: $(VENV)/installed-all

# Outside the clone, since pyenv would refuse a .python-version that it does not have.
.uv/bin/uv:
	cd .. && python3 -m venv "$(CURDIR)/.uv"
	.uv/bin/pip install --quiet uv

$(VENV)/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --clear --seed $(VENV)

# The stem is one of demur's extras.
$(VENV)/installed-%: pyproject.toml constraints.txt $(VENV)/pyvenv.cfg | $(UV)
	$(INSTALL) --editable ".[$*]"
	touch $@

$(VENV)/dev-installed: $(VENV)/installed-all | $(UV)
	$(INSTALL) --group dev
	touch $@

# Its client is tested against the service, and its pins clash with demur's.
$(VENV)/kserve/installed: | $(VENV)/pyvenv.cfg $(UV)
	$(UV) venv --quiet --clear $(@D)
	$(UV) pip install --quiet --python $(@D)/bin/python kserve==0.21.0
	touch $@

constraints: | $(UV)
	$(UV) pip compile --quiet --universal --upgrade --python $$(cat .python-version) \
	    --all-extras --group dev --group benchmarks --no-annotate \
	    --custom-compile-command "make constraints" --output-file constraints.txt pyproject.toml

install-benchmarks: $(VENV)/dev-installed
	UV=$(UV) benchmarks/install.sh

demo: $(VENV)/installed-train
	$(BIN)/demur demo $(ARGS)

lint: $(VENV)/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests run a real Prometheus and a real browser, and never skip them.
programs:
	@command -v prometheus promtool >/dev/null && command -v chromium >/dev/null \
	|| { [ "$$(id -u)" = 0 ] && apt-get update -qq && DEBIAN_FRONTEND=noninteractive \
	     apt-get install -y -qq --no-install-recommends prometheus chromium >/dev/null; } \
	|| { echo "The tests need prometheus, promtool and chromium on PATH." \
	     "On Debian: sudo apt-get install prometheus chromium" >&2; exit 1; }

# Two processes of one thread each are quicker than one of two.
test:
	$(MAKE) --no-print-directory --jobs 3 lint programs $(VENV)/kserve/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal $(ARGS)

# Needs micromamba, for helm, etcd and a real kube-apiserver.
check-chart: programs $(VENV)/dev-installed
	test -d $(VENV)/k8s || micromamba create --yes --quiet --prefix $(CURDIR)/$(VENV)/k8s \
	    --channel conda-forge kubernetes-helm kubernetes-server kubernetes-client etcd openssl
	PATH="$(CURDIR)/$(VENV)/k8s/bin:$$PATH" $(BIN)/pytest deploy/helm/test_chart.py
