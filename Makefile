TOOLS   := hack/tools
BIN     := $(CURDIR)/bin
TOOLSET := $(TOOLS)/go.mod $(TOOLS)/go.sum

.DEFAULT_GOAL := help
.DELETE_ON_ERROR:
.PHONY: help unit test fuzz chaos lint generate

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-9s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

unit: ## Run the quick unit tests
	go test -short ./...

# -short only samples the cuts and random runs. All of them would take minutes under the race detector.
# The tests in test/ mostly wait for servers, so more of them run at once than there are cores.
test: ## Run all unit tests with the race detector, then test/ on real API servers
	go test -race -short -timeout 15m ./...
	go test -timeout 15m ./internal/chaos
	assets="$$(hack/envtest-assets)" && cd test && \
		KUBEBUILDER_ASSETS="$$assets" go test -timeout 25m -parallel 16 ./...

FUZZTIME ?= 1m
fuzz: ## Fuzz the state decoder for FUZZTIME
	go test -run '^$$' -fuzz FuzzDecode -fuzztime $(FUZZTIME) ./state

CHAOS_RUNS ?= 10000
chaos: ## Run CHAOS_RUNS seeded random moves against the simulator
	CHAOS_RUNS=$(CHAOS_RUNS) go test -v -run TestRandom -timeout 2h ./internal/chaos

lint: bin/golangci-lint ## Run go vet and golangci-lint on both modules
	go vet ./...
	bin/golangci-lint run ./...
	cd test && go vet ./...
	cd test && ../bin/golangci-lint run --config ../.golangci.yml ./...

generate: bin/mockgen ## Regenerate the mocks
	PATH="$(BIN):$$PATH" go generate ./...

# go build leaves a binary that is up to date alone, so touch records that it was checked.
bin/golangci-lint: $(TOOLSET)
	go build -C $(TOOLS) -o "$(BIN)/" github.com/golangci/golangci-lint/v2/cmd/golangci-lint
	@touch $@

bin/mockgen: $(TOOLSET)
	go build -C $(TOOLS) -o "$(BIN)/" go.uber.org/mock/mockgen
	@touch $@
