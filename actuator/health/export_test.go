package health

import (
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// WithManagersCache serves the seed in memory, to which no second cache can connect.
func WithManagersCache() Option {
	return func(s *settings) {
		s.newCache = func(mgr manager.Manager) (cache.Cache, error) { return mgr.GetCache(), nil }
	}
}
