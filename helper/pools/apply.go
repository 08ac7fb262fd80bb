package pools

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
)

type pointerTo[T any] interface {
	*T
	client.Object
}

// needsWrite reports whether an object is missing, or fill would change it.
func needsWrite[T any, P pointerTo[T]](live P, fill func(P)) bool {
	if live == nil {
		return true
	}
	filled := live.DeepCopyObject().(P)
	fill(filled)
	return !equality.Semantic.DeepEqual(live, filled)
}

// apply creates an object with the name of namesake, or patches what fill changes
// in the live one. Others' finalizers, labels and annotations stay. A terminating
// object is patched like any other, because MCM still uses it.
func apply[T any, P pointerTo[T]](ctx context.Context, c client.Client, namesake client.Object, live P, fill func(P)) error {
	patch := func(live P) error {
		if !needsWrite(live, fill) {
			return nil
		}
		filled := live.DeepCopyObject().(P)
		fill(filled)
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
