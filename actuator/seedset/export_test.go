package seedset

import "sigs.k8s.io/controller-runtime/pkg/client"

// WithCache gives an Actuator the cache that [Add] takes from the manager.
func WithCache(cached client.Reader) Option {
	return func(s *settings) { s.cached = cached }
}
