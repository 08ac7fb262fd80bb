// Package kube holds the client mechanics that know nothing of machines.
package kube

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilwait "k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/steps"
)

// Manager is the part of controller-runtime's manager that has the clients.
type Manager interface {
	GetClient() client.Client
	GetAPIReader() client.Reader
}

// Live returns a client of the manager whose reads bypass the cache.
func Live(mgr Manager) client.Client {
	return Split(mgr.GetAPIReader(), mgr.GetClient())
}

// Split returns a client that reads from r and does all else through c.
func Split(r client.Reader, c client.Client) client.Client {
	return split{Client: c, reader: r}
}

type split struct {
	client.Client
	reader client.Reader
}

func (s split) Get(ctx context.Context, key client.ObjectKey, object client.Object, opts ...client.GetOption) error {
	return s.reader.Get(ctx, key, object, opts...)
}

func (s split) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	return s.reader.List(ctx, list, opts...)
}

// LockedPatch returns a merge patch from the object as it is now. The server
// refuses it if the object has changed since it was read.
func LockedPatch(object client.Object) client.Patch {
	return client.MergeFromWithOptions(object.DeepCopyObject().(client.Object), client.MergeFromWithOptimisticLock{})
}

// OnConflict repeats a read-check-write step that fails with a conflict.
func OnConflict(step func() error) error {
	backoff := utilwait.Backoff{Duration: 2 * time.Millisecond, Factor: 2, Jitter: 0.2, Steps: 10}
	// Not client-go's retry.OnError, which reports a step whose context has ended as a success.
	for {
		err := step()
		if backoff.Steps == 1 || !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
			return err
		}
		time.Sleep(backoff.Step())
	}
}

// Pointers returns pointers to the items of a list.
func Pointers[T any](items []T) []*T {
	pointers := make([]*T, len(items))
	for i := range items {
		pointers[i] = &items[i]
	}
	return pointers
}

// Objects returns the given objects as a slice of their interface.
func Objects[T client.Object](items []T) []client.Object {
	objects := make([]client.Object, len(items))
	for i, item := range items {
		objects[i] = item
	}
	return objects
}

// Names returns the names of the objects.
func Names[T metav1.Object](objects []T) []string {
	names := make([]string, len(objects))
	for i, object := range objects {
		names[i] = object.GetName()
	}
	return names
}

// ByName indexes objects by their name.
func ByName[T metav1.Object](objects []T) map[string]T {
	index := make(map[string]T, len(objects))
	for _, object := range objects {
		index[object.GetName()] = object
	}
	return index
}

// Filter returns the items that keep accepts.
func Filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// Describe names an object for a message: "Machine shoot--a/cpu-x1".
func Describe(object client.Object) string {
	return Kind(object) + " " + strings.TrimPrefix(client.ObjectKeyFromObject(object).String(), "/")
}

// Kind returns an object's kind, which typed objects do not carry.
func Kind(object runtime.Object) string {
	return cmp.Or(object.GetObjectKind().GroupVersionKind().Kind, reflect.TypeOf(object).Elem().Name())
}

// Delete deletes the objects in parallel, and never a later one of the same name.
// One that is missing or terminating counts as deleted.
func Delete[T client.Object](ctx context.Context, c client.Writer, objects []T) error {
	return steps.EachInParallel(ctx, objects, func(ctx context.Context, object T) error {
		if object.GetDeletionTimestamp() != nil {
			return nil
		}
		if err := c.Delete(ctx, object, SameUID(object)); client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
			return fmt.Errorf("deleting %s: %w", Describe(object), err)
		}
		return nil
	})
}

// SameUID limits a delete to the very object that was read.
func SameUID(object client.Object) client.Preconditions {
	if object.GetUID() == "" {
		return client.Preconditions{}
	}
	return client.Preconditions{UID: new(object.GetUID())}
}

// SameVersion limits a delete to the object as it was read.
func SameVersion(object client.Object) client.Preconditions {
	only := SameUID(object)
	only.ResourceVersion = new(object.GetResourceVersion())
	return only
}
