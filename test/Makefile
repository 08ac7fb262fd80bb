.PHONY: bench mcm062 faulty-moves recoveries

# Only MCM's process is built with the old versions. The tests stay as they are.
mcm062: ## Run the lifecycle scenarios against MCM 0.62
	go build -modfile mcm062.mod -o ../bin/mcm062 ./internal/mcm/child
	assets="$$(../hack/envtest-assets)" && \
		KUBEBUILDER_ASSETS="$$assets" WORKERKIT_TEST_MCM_PROGRAM="$(abspath ../bin/mcm062)" \
		go test -count 1 -timeout 15m -run '^(TestScenarios|TestInPlaceUpdates)$$' ./e2e

# The build tag keeps these tests, and the program that they need, out of make test.
.PHONY: kcm
kcm: ## Run moves with kube-controller-manager's garbage collector and namespace controller
	assets="$$(../hack/envtest-assets kube-controller-manager)" && \
		KUBEBUILDER_ASSETS="$$assets" go test -tags kcm -count 1 -timeout 15m -run '^TestWithControllerManager$$' ./e2e

# One package at a time, so that they do not compete for the cores.
bench: ## Compare with Gardener's implementation on a real API server
	assets="$$(../hack/envtest-assets)" && \
		KUBEBUILDER_ASSETS="$$assets" go test -p 1 -v -run '^$$' -bench '$(or $(BENCH),.)' -benchtime 1x -timeout 90m ./bench/...

# Each scenario has an MCM of its own with 27 machines, so fewer run at once than in make test.
faulty-moves: ## Print the table of faulty moves, for both owners and for Gardener's actuator
	assets="$$(../hack/envtest-assets)" && \
		KUBEBUILDER_ASSETS="$$assets" go test -v -count 1 -timeout 45m -parallel 8 -run '^TestFaultyMoves$$' ./e2e -whole-table

recoveries: ## Recover 27 VMs from a dead seed, for both owners
	assets="$$(../hack/envtest-assets)" && \
		KUBEBUILDER_ASSETS="$$assets" go test -v -count 1 -timeout 45m -parallel 8 -run '^TestRecoveries$$' ./e2e -whole-table
