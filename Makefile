BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --only-binary :all: --no-compile
# The settings that make the service's own processes fast.
AS_IN_THE_POOL := OPENBLAS_NUM_THREADS=1 MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=268435456

.PHONY: run test lint bench lock

# Options for the server go in ARGS, as in `make run ARGS="--port 9000"`.
run: .venv/installed
	$(BIN)/rispilot serve $(ARGS)

test: .venv/installed-dev
	@scripts/install-redis || echo "redis-server could not be installed, so its tests will be skipped."
	$(AS_IN_THE_POOL) $(BIN)/pytest -n 2 --dist worksteal $(ARGS)

# app/ and core/ lie inside the package only once it is installed, so that tree is what is checked.
lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build
	$(INSTALL) --no-deps --no-build-isolation --target build/installed .
	cd build/installed && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p rispilot
	cd build/installed && ../../$(BIN)/lint-imports --no-cache ../../pyproject.toml
	rm -rf build

bench: .venv/installed-dev
	@scripts/install-redis
	$(BIN)/python -m benchmarks $(ARGS)
	$(if $(ARGS),,$(MAKE) test ARGS="-m sweep")

# Needs uv. Names and versions only, so that no registry's address is recorded.
COMPILE := uv pip compile pyproject.toml --quiet --universal --no-header --no-annotate
lock:
	$(COMPILE) --upgrade --extra dev -o requirements-dev.txt
	$(COMPILE) -c requirements-dev.txt -o requirements.txt

.venv/installed: .python-version pyproject.toml requirements.txt
	scripts/make-venv
	$(INSTALL) -r requirements.txt -e .
	touch $@

.venv/installed-dev: .venv/installed requirements-dev.txt
	$(INSTALL) -r requirements-dev.txt
	touch $@
