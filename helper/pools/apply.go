package pools

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
)

// apply creates an object with the name of namesake, or patches what fill changes
// in the live one. Others' finalizers, labels and annotations stay. A terminating
// object is patched like any other, because MCM still uses it.
func apply[T any, P interface {
	*T
	client.Object
}](ctx context.Context, c client.Client, namesake client.Object, live P, fill func(P)) error {
	patch := func(live P) error {
		filled := live.DeepCopyObject().(P)
		fill(filled)
		if equality.Semantic.DeepEqual(live, filled) {
			return nil
		}
		return c.Patch(ctx, filled, client.MergeFrom(live))
	}
	object := P(new(T))
	object.SetName(namesake.GetName())
	object.SetNamespace(namesake.GetNamespace())

	var err error
	if live != nil {
		err = patch(live)
	}
	if live == nil || apierrors.IsNotFound(err) {
		fill(object)
		err = c.Create(ctx, object)
	}
	// A secret may exist without the label by which it was looked for.
	if apierrors.IsAlreadyExists(err) {
		live = new(T)
		err = c.Get(ctx, client.ObjectKeyFromObject(object), live)
		if err == nil {
			err = patch(live)
		}
	}
	if err != nil {
		return fmt.Errorf("applying %s: %w", kube.Describe(object), err)
	}
	return nil
}
