STATICCHECK := honnef.co/go/tools/cmd/staticcheck@v0.8.2
CONDA       ?= micromamba
PYTHON      ?= python3
ENVS        := $(CURDIR)/.envs
TORCH       := $(ENVS)/transformers/bin/python
CASES       ?= 10000
FUZZTIME    ?= 2m
SET         ?= tenth
GGML        ?= -I$(ENVS)/ggml/include -L$(ENVS)/ggml/lib -Wl,-rpath,$(ENVS)/ggml/lib -lggml-cpu -lggml-base -lm

.PHONY: build dist test-install test-docs fuzz soak-operators soak-references soak-production soak-field test lint lint-go lint-python test-real test-gpu test-ggml test-remote test-arm soak soak-faults soak-ascend soak-bisect bench bench-memory clean

build:
	CGO_ENABLED=0 go build -o bin/opdiff ./cmd/opdiff

dist:
	rm -rf dist
	for target in linux-amd64 linux-arm64 darwin-amd64 darwin-arm64; do \
		CGO_ENABLED=0 GOOS=$${target%-*} GOARCH=$${target#*-} go build -buildvcs=auto -trimpath -ldflags=-s -o dist/opdiff-$$target ./cmd/opdiff || exit; \
	done

# The Python tests need NumPy, and some need PyTorch. Without these they say that they skip, or fail if CI is set. Vet is left to lint.
# Without cgo the tests reuse what build compiled, and they spend less time on garbage with more room for it.
test: build
	CGO_ENABLED=0 GOGC=400 OPDIFF_PYTHON=$(PYTHON) go test -vet=off ./...
	@if $(PYTHON) -c 'import numpy' 2>/dev/null; then \
		cd python && $(PYTHON) -m unittest tests.test_adapter tests.test_adapter_guards tests.test_layout; \
	else \
		echo "SKIPPED the Python adapter's tests: $(PYTHON) has no NumPy (set PYTHON to one that has)"; \
		test -z "$$CI"; \
	fi
	@if $(PYTHON) -c 'import torch' 2>/dev/null; then \
		cd python && $(PYTHON) -m unittest tests.test_reference tests.test_kernelbench tests.test_flashinfer_bench; \
	else \
		echo "SKIPPED the tests of PyTorch references: $(PYTHON) has no PyTorch (set PYTHON to one that has)"; \
		test -z "$$CI"; \
	fi

lint: lint-go lint-python

lint-go:
	@unformatted=$$(git ls-files -co --exclude-standard '*.go' ':!testdata/release1' | xargs gofmt -l); \
		test -z "$$unformatted" || { echo "run gofmt -w on:" $$unformatted; exit 1; }
	go mod tidy -diff
	go vet ./...
	go run $(STATICCHECK) ./...

lint-python: $(ENVS)/dev/.ready
	$(ENVS)/dev/bin/ruff check .
	$(ENVS)/dev/bin/ruff format --check .
	$(ENVS)/dev/bin/mypy

# Kernels that others wrote. This takes some minutes.
test-real: export OPDIFF := $(CURDIR)/bin/opdiff
test-real: export PYTHONPATH := $(CURDIR)/python
test-real: build $(ENVS)/transformers/.ready $(ENVS)/onnxruntime/.ready test-ggml test-operators
	$(ENVS)/onnxruntime/bin/python -m pytest -q python/tests/test_testing.py
	cd python && $(TORCH) -m unittest tests.test_adapter_torch tests.test_layout
	$(TORCH) -m unittest discover -v -s examples/transformers
	$(TORCH) -m unittest discover -v -s examples/torch_npu
	$(TORCH) -m unittest discover -v -s examples/fla
	rm -rf bin/found
	for kernel in torch/add torch/softmax torch/matmul transformers/decode; do \
		$(OPDIFF) check --out bin/found -- $(TORCH) examples/$$kernel.py || exit; \
	done
	go run ./examples/rmsnorm check --out bin/found -- $(TORCH) examples/rmsnorm/rms_norm.py
	$(OPDIFF) check --out bin/found -- $(ENVS)/onnxruntime/bin/python examples/onnxruntime/serve_onnxruntime.py
	$(OPDIFF) check --out bin/found -- $(ENVS)/onnxruntime/bin/python examples/onnxruntime/serve_onnxruntime.py --queries 3

# Sound CUDA and Triton kernels against the error bounds. Each gets 40 s, and as many run at once as there are cores.
test-gpu:
	OPDIFF_PYTHON=$(PYTHON) go test ./internal/gpu -run 'SoundKernels|CUDAHooks' -v -count 1 -timeout 0 -args -gpu

# GGML may hold the flags that link another version.
test-ggml: build $(ENVS)/ggml/.ready
	$(CC) -O2 -Wall -Wextra internal/speed/peers/ggml_loop.c -o bin/ggml_loop $(GGML)
	$(CC) -O2 -Wall -Wextra -Ic examples/ggml/kernel.c -o bin/ggml_kernel $(GGML)
	rm -rf bin/found-ggml
	bin/opdiff check --out bin/found-ggml -- bin/ggml_kernel

# Shards under GNU parallel, and a kernel behind an sshd that the test starts on loopback.
test-remote: $(ENVS)/remote/.ready
	PATH="$(ENVS)/remote/bin:$$PATH" go test ./cmd/opdiff -run Remote -v -count 1 -args -remote

# What make dist builds, and go install and an import of the committed tree, all from outside the checkout.
test-install: dist
	go test ./cmd/opdiff -run Install -v -count 1 -args -install

# Every command in the docs that needs no cluster.
test-docs: build $(ENVS)/transformers/.ready $(ENVS)/remote/.ready
	PATH="$(ENVS)/transformers/bin:$(ENVS)/remote/bin:$$PATH" go test ./cmd/opdiff -run Docs -v -count 1 -timeout 0 -args -docs

# Each parser's fuzz target, for FUZZTIME.
fuzz:
	git grep -o '^func Fuzz[A-Za-z]*' -- '*_test.go' | while IFS=': ' read -r file _ name; do \
		go test "./$$(dirname $$file)" -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x || exit; \
	done

# The search for false alarms: CASES cases for every sound variant in plain Go.
soak:
	go test ./internal/engine/campaign -run TestSoundVariantsPass -v -timeout 0 -args -cases $(CASES)

# Each fault of the catalogue is caught from 20 seeds, and explained by a whole campaign.
soak-faults:
	go test ./variants -run 'EveryFaultIsCaught|OneFinding' -v -timeout 0 -args -seeds 20 -whole
	go test ./variants -run EveryFaultIsCaught -v -timeout 0 -args -seeds 20 -compiles

# Strides, far offsets, updates in place, allocations and the whole range: each fault from 20 seeds, and each sound kernel on 2,000 cases.
soak-production: $(ENVS)/dev/.ready
	OPDIFF_PYTHON=$(ENVS)/dev/bin/python go test ./internal/production -v -timeout 0 -args -seeds 20 -cases 2000

# How early the faults of SET are caught, and how true their rules and hints are. A miss or an untruth fails it.
soak-field:
	go test ./internal/field -v -timeout 0 -args -set $(SET) -seeds 5

# The repaired Ascend kernels on CASES cases, and each fault and bisection from 20 seeds.
soak-ascend:
	go test ./variants -run 'RepairedKernels|FoundAndShrunk|Bisection|FiveFaults' -v -timeout 0 -args -cases $(CASES) -sanitized 1000 -seeds 20 -whole

# Decode, matmul, softmax and add: CASES cases on each sound variant, and each fault from 20 seeds.
soak-operators:
	go test ./variants/internal/decode ./variants/internal/matmul ./variants/internal/softmax ./variants/internal/add -v -timeout 0 -args -cases $(CASES) -seeds 20

# Operators from PyTorch references: 2,200 cases on each sound kernel, and each fault in bf16 from 20 seeds.
soak-references: $(ENVS)/dev/.ready
	OPDIFF_PYTHON=$(ENVS)/dev/bin/python go test ./internal/reference -run 'SoundKernels|FaultsAreCaught' -v -timeout 0 -args -cases 2200 -seeds 20

# A flaky fault in 100 generated repositories, and 400 kills at random moments.
soak-bisect:
	go test ./cmd/opdiff -run 'SixtyFourCommits|AnyMoment' -v -timeout 0 -args -bisections 100

# Needs qemu-aarch64, from qemu-user.
test-arm:
	GOARCH=arm64 go test -exec qemu-aarch64 ./internal/base/simd ./tensor ./oracle/... ./internal/operators/...
	GOARCH=arm64 go test -exec qemu-aarch64 ./shapes/... ./internal/operators/... ./define -run 'Golden|Directed|Positions|Cancellation'

bench: build $(ENVS)/transformers/.ready $(ENVS)/ggml/.ready
	$(CC) -O2 internal/speed/peers/ggml_loop.c -o bin/ggml_loop $(GGML)
	go build -o bin/speed ./internal/speed
	bin/speed -torch '$(TORCH) internal/speed/peers/torch_loop.py' -ggml bin/ggml_loop oracle
	bin/speed scaling
	bin/speed campaign
	bin/speed dumps
	bin/speed -python $(TORCH) references swiglu/formula rms_norm/fused conv1d/shifted cross_entropy/formula layer_norm/eager-formula attention/flash delta_rule/chunked
	go test ./variants/ascend -run '^$$' -bench . -count 3

# The memory of a campaign of 100,000 cases.
bench-memory:
	go run ./internal/speed memory

$(ENVS)/dev/.ready:
	$(CONDA) create -q -y -p $(@D) -c conda-forge python=3.12 'pytorch=*=cpu*' numpy ml_dtypes ruff mypy
	touch $@

$(ENVS)/transformers/.ready:
	$(CONDA) create -q -y -p $(@D) -c conda-forge python=3.12 'pytorch=*=cpu*' 'transformers>=5.17' safetensors
	touch $@

$(ENVS)/onnxruntime/.ready:
	$(CONDA) create -q -y -p $(@D) -c conda-forge python=3.11 'onnxruntime=1.26.*=*cpu' onnx pytest pip setuptools
	touch $@

$(ENVS)/ggml/.ready:
	$(CONDA) create -q -y -p $(@D) -c conda-forge 'llama.cpp=9222=cpu*'
	touch $@

$(ENVS)/remote/.ready:
	$(CONDA) create -q -y -p $(@D) -c conda-forge parallel openssh
	touch $@

clean:
	rm -rf bin dist $(ENVS)

include examples/operators.mk
