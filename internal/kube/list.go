package kube

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// List reads all objects of the kind of the empty list, a page at a time. T is the type of its items.
func List[T client.Object](ctx context.Context, r client.Reader, empty client.ObjectList, opts ...client.ListOption) ([]T, error) {
	read := func(ctx context.Context, page metav1.ListOptions) (client.ObjectList, error) {
		list := empty.DeepCopyObject().(client.ObjectList)
		return list, r.List(ctx, list, append(slices.Clip(opts), client.Limit(page.Limit), client.Continue(page.Continue))...)
	}
	whole, _, err := pager.New(func(ctx context.Context, page metav1.ListOptions) (runtime.Object, error) {
		list, err := read(ctx, page)
		if err != nil || list.GetResourceVersion() != "" || list.GetContinue() == "" {
			return list, err
		}
		// Only an API server has pages, and its lists have a version. A cache cuts the list at the limit.
		if meta.LenList(list) == int(page.Limit) {
			list, err = read(ctx, metav1.ListOptions{})
		}
		list.SetContinue("")
		return list, err
	}).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var all []T
	err = meta.EachListItem(whole, func(item runtime.Object) error {
		all = append(all, item.(T))
		return nil
	})
	return all, err
}
