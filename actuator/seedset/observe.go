package seedset

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	seedmanagementv1alpha1 "github.com/gardener/gardener/pkg/apis/seedmanagement/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
)

// serverSeedFields are the selectors by which Gardener's API server finds a Seed's Shoots.
var serverSeedFields = []string{"spec.seedName", "status.seedName"}

// observe reads the set's replicas. r finds a Seed's Shoots by the seedFields.
func (a *Actuator) observe(ctx context.Context, r client.Reader, seedFields []string, set *seedmanagementv1alpha1.ManagedSeedSet) (situation, error) {
	s := situation{set: set, taken: sets.New[int32](), maxRetries: a.maxRetries}
	// Not by the selector: a replica whose labels were edited is still the set's.
	shoots, errShoots := kube.List[*gardencorev1beta1.Shoot](ctx, r, &gardencorev1beta1.ShootList{}, client.InNamespace(set.Namespace))
	managedSeeds, err := kube.List[*seedmanagementv1alpha1.ManagedSeed](ctx, r, &seedmanagementv1alpha1.ManagedSeedList{}, client.InNamespace(set.Namespace))
	if err := cmp.Or(errShoots, err); err != nil {
		return s, fmt.Errorf("listing the replicas of %s: %w", kube.Describe(set), err)
	}
	for _, object := range slices.Concat(kube.Objects(shoots), kube.Objects(managedSeeds)) {
		if ordinal, named := ordinalOf(set.Name, object.GetName()); named && !owns(set, object) {
			s.taken.Insert(ordinal)
		}
	}
	byName := kube.ByName(kube.Filter(managedSeeds, func(ms *seedmanagementv1alpha1.ManagedSeed) bool { return owns(set, ms) }))
	for _, own := range shoots {
		if ordinal, named := ordinalOf(set.Name, own.Name); named && owns(set, own) {
			s.replicas = append(s.replicas, &replica{ordinal: ordinal, shoot: own, managedSeed: byName[own.Name], inUse: s.taken.Has(ordinal)})
		}
	}
	slices.SortFunc(s.replicas, func(a, b *replica) int { return cmp.Compare(a.ordinal, b.ordinal) })
	return s, observeSeeds(ctx, r, seedFields, s)
}

func observeSeeds(ctx context.Context, r client.Reader, seedFields []string, s situation) error {
	for _, one := range s.replicas {
		seed := &gardencorev1beta1.Seed{}
		if err := r.Get(ctx, client.ObjectKey{Name: one.shoot.Name}, seed); err == nil {
			one.seed = seed
		} else if !apierrors.IsNotFound(err) {
			return fmt.Errorf("reading Seed %s: %w", one.shoot.Name, err)
		}
		if !s.scalingIn() || one.inUse {
			continue
		}
		var err error
		if one.inUse, err = occupied(ctx, r, seedFields, one.shoot.Name); err != nil {
			return fmt.Errorf("looking for Shoots on Seed %s: %w", one.shoot.Name, err)
		}
	}
	return nil
}

// seedsOf returns the Seeds that a Shoot needs. They differ while it migrates.
func seedsOf(shoot *gardencorev1beta1.Shoot) sets.Set[string] {
	return sets.New(ptr.Deref(shoot.Spec.SeedName, ""), ptr.Deref(shoot.Status.SeedName, "")).Delete("")
}

func occupied(ctx context.Context, r client.Reader, seedFields []string, seed string) (bool, error) {
	onSeed := func(shoot *gardencorev1beta1.Shoot) bool { return seedsOf(shoot).Has(seed) }
	for _, field := range seedFields {
		shoots, err := kube.List[*gardencorev1beta1.Shoot](ctx, r, &gardencorev1beta1.ShootList{}, client.MatchingFields{field: seed})
		if err != nil {
			// A server that has Shoots as a CRD does not know these fields.
			shoots, err = kube.List[*gardencorev1beta1.Shoot](ctx, r, &gardencorev1beta1.ShootList{})
			return slices.ContainsFunc(shoots, onSeed), err
		}
		if slices.ContainsFunc(shoots, onSeed) {
			return true, nil
		}
	}
	return false, nil
}

var setKind = seedmanagementv1alpha1.SchemeGroupVersion.WithKind("ManagedSeedSet")

func owns(set *seedmanagementv1alpha1.ManagedSeedSet, object metav1.Object) bool {
	owner := metav1.GetControllerOfNoCopy(object)
	return owner != nil && owner.Kind == setKind.Kind && owner.Name == set.Name && owner.UID == set.UID
}
