.PHONY: bench

# One package at a time, so that they do not compete for the cores.
bench: ## Compare with Gardener's implementation on a real API server
	assets="$$(../hack/envtest-assets)" && \
		KUBEBUILDER_ASSETS="$$assets" go test -p 1 -v -run '^$$' -bench '$(or $(BENCH),.)' -benchtime 1x -timeout 1h ./bench/...
