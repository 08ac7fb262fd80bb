TOOLS   := hack/tools
BIN     := $(CURDIR)/bin
TOOLSET := $(TOOLS)/go.mod $(TOOLS)/go.sum

.DEFAULT_GOAL := help
.DELETE_ON_ERROR:
.PHONY: help unit test race upgrade simulations fuzz chaos bench lint guards mcm062 kcm faulty-moves recoveries version-check install-check generate api

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

# These packages run whole Shoots in memory, and take minutes.
SIMULATIONS := $(addprefix ./internal/testing/,scenario chaos upgrade adversary)
QUICK        = $$(go list ./... | grep -vF $(SIMULATIONS:.%=-e %))

# The heaps are small, so by default much of the time goes to collecting them. make lint runs go vet.
unit: ## Run the quick unit tests
	GOGC=400 go test -short -vet=off $(QUICK)

# The tests in test/e2e mostly wait for servers, so more of them run at once than there are cores. They come
# last, when all is compiled, so that the compiler does not take the CPU from their servers.
test: unit ## Run the unit tests, then test/ on real API servers
	KUBEBUILDER_ASSETS="$$(hack/envtest-assets)" && export KUBEBUILDER_ASSETS && cd test && \
		go test -timeout 15m -parallel 16 $$(go list ./... | grep -v -e /e2e -e /upgrade) && \
		go test -timeout 25m -parallel 16 ./e2e

# These two are not in make test, because each compiles all dependencies once more.
race: ## Run the unit tests with the race detector
	go test -race -short -timeout 25m $(QUICK)

upgrade: ## Move Workers between the last release's programs and today's, on real API servers
	KUBEBUILDER_ASSETS="$$(hack/envtest-assets)" && export KUBEBUILDER_ASSETS && go test -C test -timeout 20m -parallel 16 ./upgrade

# The race detector gets a sample, because it makes them five times slower.
simulations: ## Run the scenarios, every cut of a move, and seeded random runs in memory
	go test -timeout 20m ./actuator/component $(SIMULATIONS)
	go test -race -short -run '^Test(Scenarios|SecondActors)AgainstTheSimulator$$' ./internal/testing/scenario

FUZZTIME ?= 1m
fuzz: ## Fuzz the state decoder for FUZZTIME
	go test -run '^$$' -fuzz FuzzDecode -fuzztime $(FUZZTIME) -fuzzminimizetime 10x ./state

CHAOS_RUNS ?= 10000
chaos: ## Make CHAOS_RUNS seeded random runs with faults and with adversaries, or replay CHAOS_SEED
	CHAOS_RUNS=$(if $(CHAOS_SEED),1,$(CHAOS_RUNS)) CHAOS_SEED=$(CHAOS_SEED) go test -v -run TestRandom -timeout 2h ./internal/testing/chaos ./internal/testing/adversary

bench: ## Compare with Gardener's implementation on a real API server
	$(MAKE) -C test bench

lint: bin/golangci-lint ## Run go vet and golangci-lint on both modules
	go vet ./...
	bin/golangci-lint run ./...
	cd test && go vet -tags kcm ./...
	cd test && ../bin/golangci-lint run --config ../.golangci.yml --build-tags kcm ./...

guards: bin/apilist bin/mockgen ## Fail on an API change, stale mocks or an untidy module
	hack/check-api
	before="$$(cat delegate/mock/*.go)" && PATH="$(BIN):$$PATH" go generate ./... && \
		test "$$before" = "$$(cat delegate/mock/*.go)" || { echo "The mocks were stale: commit the regenerated ones." >&2; exit 1; }
	go mod tidy -diff
	go mod tidy -C test -diff
	go mod tidy -C $(TOOLS) -diff

mcm062: ## Run the lifecycle scenarios against MCM 0.62
	$(MAKE) -C test mcm062

kcm: ## Run moves with kube-controller-manager's garbage collector and namespace controller
	$(MAKE) -C test kcm

faulty-moves: ## Print the table of faulty moves, for both owners and for Gardener's actuator
	$(MAKE) -C test faulty-moves

recoveries: ## Recover 27 VMs from a dead seed with the real MCM, for both owners
	$(MAKE) -C test recoveries

version-check: ## Fail if requiring workerkit changes a version in a module on the oldest supported Gardener
	hack/check-versions

install-check: ## Install the last commit from a git URL and from a module zip
	hack/check-install

api: bin/apilist ## Record new exported names
	hack/check-api --record

generate: bin/mockgen ## Regenerate the mocks
	PATH="$(BIN):$$PATH" go generate ./...

# go build leaves a binary that is up to date alone, so touch records that it was checked.
bin/golangci-lint: $(TOOLSET)
	go build -C $(TOOLS) -o "$(BIN)/" github.com/golangci/golangci-lint/v2/cmd/golangci-lint
	@touch $@

bin/apilist: $(TOOLSET) $(TOOLS)/apilist/main.go
	go build -C $(TOOLS) -o "$(BIN)/" ./apilist
	@touch $@

bin/mockgen: $(TOOLSET)
	go build -C $(TOOLS) -o "$(BIN)/" go.uber.org/mock/mockgen
	@touch $@
