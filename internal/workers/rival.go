package workers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
)

// ErrSecondWorker means that another Worker owns the machine objects of the namespace.
var ErrSecondWorker = errors.New("a namespace can have only one Worker")

// RefreshAndFindRival is [Refresh] that also returns the stored Worker, and names another
// that owns the namespace's machine objects, if there is one. It does so for a Worker that is not
// stored too, beside the NotFound error.
func RefreshAndFindRival(ctx context.Context, r client.Reader, worker *extensionsv1alpha1.Worker) (live *extensionsv1alpha1.Worker, rival string, err error) {
	key := client.ObjectKeyFromObject(worker)
	var list extensionsv1alpha1.WorkerList
	if err := r.List(ctx, &list, client.InNamespace(key.Namespace)); err != nil {
		return nil, "", fmt.Errorf("reading Worker %s: %w", key, err)
	}
	all := kube.Pointers(list.Items)
	live = kube.ByName(all)[key.Name]
	if live == nil {
		notFound := apierrors.NewNotFound(extensionsv1alpha1.Resource("workers"), key.Name)
		return nil, rivalAmong(kube.Filter(all, hasDeployments), key.Name), fmt.Errorf("reading Worker %s: %w", key, notFound)
	}
	adopt(worker, live)
	return live, rivalAmong(all, key.Name), nil
}

// rivalAmong gives the namespace to the Worker that has published deployments, else
// to one that has run, else to one that has pools, and among equals to the oldest.
func rivalAmong(all []*extensionsv1alpha1.Worker, name string) string {
	if len(all) == 0 {
		return ""
	}
	claim := func(worker *extensionsv1alpha1.Worker) int {
		switch {
		case hasDeployments(worker):
			return 3
		case worker.Annotations[ClusterAnnotation] != "":
			return 2 // It has run, and has lost its status.
		case len(worker.Spec.Pools) > 0:
			return 1
		default:
			return 0
		}
	}
	owner := slices.MinFunc(all, func(a, b *extensionsv1alpha1.Worker) int {
		return cmp.Or(claim(b)-claim(a), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	if owner.Name == name {
		return ""
	}
	return owner.Name
}

func hasDeployments(worker *extensionsv1alpha1.Worker) bool {
	return len(worker.Status.MachineDeployments) > 0
}
