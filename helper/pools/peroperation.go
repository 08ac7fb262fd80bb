package pools

import (
	"context"
	"sync"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"

	"github.com/workerkit/workerkit/delegate"
)

// PerOperation wraps open, which makes a value such as a cloud client, so that
// the hooks and the spec function of one delegate share its result. Call
// PerOperation once, and its result with the context that those functions get.
//
// open runs at the first use, so an operation that needs no cloud does not log
// in. An error is not remembered. The context may end before the operation does,
// so the value must not keep it.
func PerOperation[T any](open func(context.Context, *extensionsv1alpha1.Worker, *delegate.Cluster) (T, error),
) func(context.Context, *extensionsv1alpha1.Worker, *delegate.Cluster) (T, error) {
	key := new(byte)
	return func(ctx context.Context, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) (T, error) {
		shared, ok := ctx.Value(sharedKey{}).(*sharedValues)
		if !ok { // a provider's unit test calls its hook
			return open(ctx, worker, cluster)
		}
		stored, _ := shared.byKey.LoadOrStore(key, &sharedValue[T]{})
		entry := stored.(*sharedValue[T])
		entry.mutex.Lock()
		defer entry.mutex.Unlock()
		if entry.value == nil {
			value, err := open(ctx, worker, cluster)
			if err != nil {
				return value, err
			}
			entry.value = &value
		}
		return *entry.value, nil
	}
}

type sharedKey struct{}

// sharedValues holds one delegate's sharedValue for each call of PerOperation.
type sharedValues struct {
	byKey sync.Map
}

type sharedValue[T any] struct {
	mutex sync.Mutex
	value *T
}

func (s *sharedValues) attach(ctx context.Context) context.Context {
	return context.WithValue(ctx, sharedKey{}, s)
}
