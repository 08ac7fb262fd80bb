package kube

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	pageSize = 500
	// cacheToken is what controller-runtime's cache answers in place of a
	// continue token. It has cut the list at the limit, and has no next page.
	cacheToken = "continue-not-supported"
)

// List reads all objects of a kind, a page at a time. newList makes an empty
// list of the kind, and T is the type of its items.
func List[T client.Object](ctx context.Context, r client.Reader, newList func() client.ObjectList, opts ...client.ListOption) ([]T, error) {
	var all []T
	for page := (&client.ListOptions{Limit: pageSize}); ; {
		list := newList()
		err := r.List(ctx, list, append(slices.Clip(opts), page)...)
		if page.Continue != "" && apierrors.IsResourceExpired(err) ||
			err == nil && list.GetContinue() == cacheToken && page.Limit > 0 && meta.LenList(list) >= pageSize {
			all, page = nil, &client.ListOptions{}
			continue
		}
		if err != nil {
			return nil, err
		}
		if err := meta.EachListItem(list, func(item runtime.Object) error {
			all = append(all, item.(T))
			return nil
		}); err != nil {
			return nil, err
		}
		if page.Continue = list.GetContinue(); page.Continue == "" || page.Continue == cacheToken {
			return all, nil
		}
	}
}
