package wait

import (
	"context"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Changes tells the waits of a namespace when an object in it has changed.
type Changes struct {
	informers cache.Informers
	kinds     []client.Object

	connecting sync.Mutex
	connected  int // how many of kinds have their handler

	mu      sync.Mutex
	waiters map[string]sets.Set[chan struct{}]
}

// NewChanges follows the given kinds, from the first subscription on.
func NewChanges(informers cache.Informers, kinds ...client.Object) *Changes {
	return &Changes{informers: informers, kinds: kinds, waiters: map[string]sets.Set[chan struct{}]{}}
}

// Subscribe returns a channel for [Until], and the function that ends the
// subscription. The channel is nil if c is, or if the kinds are not served.
func (c *Changes) Subscribe(ctx context.Context, namespace string) (changed <-chan struct{}, stop func()) {
	if c == nil {
		return nil, func() {}
	}
	if err := c.connect(ctx); err != nil {
		logr.FromContextOrDiscard(ctx).V(1).Info("Polling, because informers are not available", "cause", err.Error())
		return nil, func() {}
	}
	// One slot is enough: a check sees all changes up to its start.
	signal := make(chan struct{}, 1)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waiters[namespace] == nil {
		c.waiters[namespace] = sets.New[chan struct{}]()
	}
	c.waiters[namespace].Insert(signal)
	return signal, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.waiters[namespace].Delete(signal).Len() == 0 {
			delete(c.waiters, namespace)
		}
	}
}

func (c *Changes) connect(ctx context.Context) error {
	c.connecting.Lock()
	defer c.connecting.Unlock()
	for ; c.connected < len(c.kinds); c.connected++ {
		informer, err := c.informers.GetInformer(ctx, c.kinds[c.connected], cache.BlockUntilSynced(false))
		if err != nil {
			return err
		}
		if _, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc:    c.notify,
			UpdateFunc: func(_, object any) { c.notify(object) },
			DeleteFunc: c.notify,
		}); err != nil {
			return err
		}
	}
	return nil
}

func (c *Changes) notify(object any) {
	name, err := toolscache.DeletionHandlingObjectToName(object)
	if err != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for signal := range c.waiters[name.Namespace] {
		select {
		case signal <- struct{}{}:
		default:
		}
	}
}
