# Each target makes the virtual environment that it needs.
PYTHON ?= python3
# Each is a version, which uv finds or downloads, or the path of an interpreter.
LATEST_PYTHON ?= 3.14
OLDEST_PYTHON ?= 3.11
SOURCES := pyproject.toml CMakeLists.txt tools/backend.py $(shell find src cpp -type f -not -name '*.pyc' -not -name '*.so')

CPP := $(shell find cpp -name '*.h' -o -name '*.cpp')
HEADER_CHECKS := $(patsubst %,%.alone,$(filter %.h,$(CPP)))
BINDING_INCLUDES = $(shell .venv-test/bin/python -c "import nanobind, sysconfig; \
	print('-I', nanobind.include_dir(), '-I', sysconfig.get_path('include'))")

.PHONY: demo docs test test-latest test-oldest test-clang test-arm test-windows wheels lint sanitize sanitize-threads bench bench-accuracy bench-forecasts bench-tables bench-scale clean
.PRECIOUS: .venv-%/installed

.venv-test/installed: EXTRAS = [test,lint]
.venv-docs/installed: EXTRAS = [docs]
.venv-docs/installed: export DELTAPROP_NATIVE = 0
.venv-bench/installed: EXTRAS = [bench]
.venv-accuracy/installed: EXTRAS = [bench-accuracy]
.venv-wheels/installed: EXTRAS = [wheels]
.venv-address/installed: SANITIZE = address,undefined
.venv-thread/installed: SANITIZE = thread
.venv-clang/installed: OPTIONS = -C cmake.define.CMAKE_CXX_COMPILER=clang++ -C cmake.define.DELTAPROP_WERROR=ON
.venv-address/installed .venv-thread/installed .venv-clang/installed: ALSO = hypothesis pytest pytest-xdist
.venv-address/installed .venv-thread/installed: OPTIONS = -C cmake.define.DELTAPROP_SANITIZE=$(SANITIZE) -C install.strip=false

.venv-%/installed: $(SOURCES)
	test -x $(@D)/bin/pip || $(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check -C build-dir=build/$* $(OPTIONS) ".$(EXTRAS)" $(ALSO)
	touch $@

demo: .venv-demo/installed
	.venv-demo/bin/deltaprop demo

test: .venv-test/installed
	.venv-test/bin/pytest -n 2 --dist loadgroup

# A broken link is a warning, and any warning fails the build.
docs: .venv-docs/installed
	.venv-docs/bin/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs . build/site
	@echo "Open build/site/index.html"

UV = .venv-uv/bin/uv
LOWEST = --quiet --python .venv-oldest --resolution lowest-direct
BUILD_REQUIREMENTS = import tomllib; \
	print(*tomllib.load(open('pyproject.toml', 'rb'))['build-system']['requires'], sep='\n')

$(UV):
	$(PYTHON) -m venv .venv-uv
	.venv-uv/bin/pip install --quiet --disable-pip-version-check uv

.venv-latest/installed: $(SOURCES) | $(UV)
	$(UV) venv --quiet --allow-existing --python $(LATEST_PYTHON) $(@D)
	$(UV) pip install --quiet --python $(@D) --upgrade --reinstall-package deltaprop \
		-C build-dir=build/latest ".[test]"
	touch $@

# The build tools and the dependencies are held at their minimums. The tests' own tools have no
# minimums, so they are added afterwards, at the newest versions that fit.
.venv-oldest/installed: $(SOURCES) | $(UV)
	$(UV) venv --quiet --clear --python $(OLDEST_PYTHON) $(@D)
	$(@D)/bin/python -c "$(BUILD_REQUIREMENTS)" | $(UV) pip compile $(LOWEST) - -o $(@D)/build.txt
	$(UV) pip compile $(LOWEST) pyproject.toml --extra dask --extra onnx --no-deps -o $(@D)/run.txt
	$(UV) pip install --quiet --python $(@D) --reinstall-package deltaprop -C build-dir=build/oldest \
		--build-constraints $(@D)/build.txt --constraints $(@D)/run.txt ".[test]"
	touch $@

test-latest test-oldest: TESTS = tests -n 2 --dist loadgroup
test-latest test-oldest: test-%: .venv-%/installed
	.venv-$*/bin/pytest $(TESTS)

lint: .venv-test/installed
	.venv-test/bin/ruff check
	.venv-test/bin/ruff format --check
	.venv-test/bin/mypy
	PYTHONPATH=src .venv-test/bin/lint-imports
	.venv-test/bin/clang-format --dry-run -Werror $(CPP) benchmarks/*.cpp
	$(MAKE) -s -j2 $(HEADER_CHECKS) $(addsuffix .cross,x86_64-windows-gnu aarch64-linux-gnu aarch64-macos)

# All of the engine but its bindings must compile for the other platforms.
%.cross:
	for file in cpp/kernels.cpp cpp/threads/*.cpp; do \
		.venv-test/bin/python -m ziglang c++ -target $* -std=c++20 -O0 -Wall -Wextra -Werror -Icpp \
			-DBUILD=cross -DTARGET_baseline -DREAL_BITS=32 -c $$file -o build/$*.o || exit; done

# Each header must compile by itself. The `wide` target has every kernel, on any processor.
%.h.alone:
	$(CXX) -std=c++20 -fsyntax-only -Wno-psabi -Icpp -DBUILD=alone -DTARGET_wide -DREAL_BITS=32 \
		$(if $(findstring bindings,$@),$(BINDING_INCLUDES)) -include $*.h -x c++ /dev/null

# Python itself is not instrumented, so GCC's runtimes have to be loaded ahead of it.
preload = LD_PRELOAD="$(shell $(CXX) -print-file-name=$(1)) $(shell $(CXX) -print-file-name=libstdc++.so)"
ENGINE_TESTS = -m pytest --capture=sys tests/engines

test-clang: .venv-clang/installed
	.venv-clang/bin/python $(ENGINE_TESTS) -n 2

sanitize: .venv-address/installed
	$(call preload,libasan.so) ASAN_OPTIONS=detect_leaks=0 .venv-address/bin/python $(ENGINE_TESTS) -n 2

# ThreadSanitizer cannot follow a forked child that starts threads. The other targets test that.
sanitize-threads: .venv-thread/installed
	$(call preload,libtsan.so) TSAN_OPTIONS="halt_on_error=1" OPENBLAS_NUM_THREADS=1 \
		.venv-thread/bin/python $(ENGINE_TESTS) -k "thread and not forked"

wheels: .venv-wheels/installed
	.venv-wheels/bin/python tools/wheels.py
	for platform in linux arm windows; do .venv-wheels/bin/python tools/try_wheels.py $$platform || exit; done

test-arm: TESTS = tests/engines
test-windows: TESTS = tests -n 2 --dist loadgroup
test-arm test-windows: test-%: .venv-wheels/installed
	.venv-wheels/bin/python tools/wheels.py $*
	.venv-wheels/bin/python tools/try_wheels.py $* $(TESTS)

bench: .venv-bench/installed
	.venv-bench/bin/python benchmarks/training.py --chart docs/images/speed.png
	.venv-bench/bin/python benchmarks/training.py --sweep
	.venv-bench/bin/python benchmarks/prediction.py
	.venv-bench/bin/python benchmarks/behaviour.py

bench-accuracy: .venv-accuracy/installed
	.venv-accuracy/bin/python benchmarks/accuracy.py $(or $(DATA),$(error Give DATA=FOLDER)) $(ARGS)
	for folder in $(DATA); do .venv-accuracy/bin/python benchmarks/honesty.py $$folder || exit; done

bench-forecasts: .venv-accuracy/installed
	.venv-accuracy/bin/python benchmarks/forecasts.py $(or $(DATA),$(error Give DATA=FOLDER)) $(ARGS)

bench-tables: .venv-accuracy/installed
	.venv-accuracy/bin/python benchmarks/interfaces.py

bench-scale: .venv-bench/installed
	.venv-bench/bin/python benchmarks/growth.py
	.venv-bench/bin/python benchmarks/scale.py $(or $(FLIGHTS),$(error Give FLIGHTS=FILE))

clean:
	rm -rf .venv-* build dist docs/reference/generated
