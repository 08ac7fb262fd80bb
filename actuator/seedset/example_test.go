package seedset_test

import (
	"context"
	"fmt"

	seedmanagementv1alpha1 "github.com/gardener/gardener/pkg/apis/seedmanagement/v1alpha1"
	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/workerkit/workerkit/actuator/seedset"
)

func Example() {
	ctx, scheme := context.Background(), runtime.NewScheme()
	if err := seedset.AddToScheme(scheme); err != nil {
		panic(err)
	}
	gardenClient := fake.NewClientBuilder().WithScheme(scheme).Build()

	match := map[string]string{"region": "eu"}
	set := &seedmanagementv1alpha1.ManagedSeedSet{ObjectMeta: metav1.ObjectMeta{Namespace: "garden", Name: "eu"}}
	set.Spec.Replicas, set.Spec.Selector.MatchLabels = new(int32(3)), match
	set.Spec.ShootTemplate.Labels, set.Spec.Template.Labels = match, match

	// Under a manager, seedset.Add(mgr) does this whenever a replica has moved.
	a := seedset.New(gardenClient)
	for range 2 {
		status, _, err := a.Reconcile(ctx, logr.Discard(), set)
		if err != nil {
			panic(err)
		}
		set.Status = *status
		fmt.Printf("%d of 3 replicas; %s is pending: %s\n", status.Replicas, status.PendingReplica.Name, status.PendingReplica.Reason)
	}
	// Output:
	// 1 of 3 replicas; eu-0 is pending: ShootReconciling
	// 1 of 3 replicas; eu-0 is pending: ShootReconciling
}
