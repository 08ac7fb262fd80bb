package oracle

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	gardenerconfig "github.com/gardener/gardener/pkg/apis/config/controllermanager/v1alpha1"
	core "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	seedmanagement "github.com/gardener/gardener/pkg/apis/seedmanagement/v1alpha1"
	"github.com/gardener/gardener/pkg/controllermanager/controller/managedseedset"
	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/workerkit/workerkit/actuator/seedset"
)

// TestSeedSetStep makes up for Gardener's known faults one by one, in its input
// or its output. Its step must then be exactly ours.
func TestSeedSetStep(t *testing.T) {
	scheme := runtime.NewScheme()
	require.NoError(t, seedset.AddToScheme(scheme))
	seen := outcomes{}
	for seed := range uint64(4000) {
		g := drawGarden(rand.New(rand.NewPCG(seed, 0)))
		ours := g.step(t, scheme, func(c client.Client, r events.EventRecorder) managedseedset.Actuator {
			return seedset.New(c, seedset.WithRecorder(r))
		})
		theirs, pending := g.step(t, scheme, gardenersSetActuator), g.set.Status.PendingReplica
		seen[ours.Event]++
		if cmp.Equal(theirs, ours) {
			seen["the same"]++
		}
		amend := func(fault string, amended setStep) {
			if amended.Failed {
				amended.Pending = withoutTime(pending) // An error leaves it as it really was.
			}
			if !cmp.Equal(theirs, amended) {
				seen[fault]++
			}
			theirs = amended
		}
		if g.foreign {
			g.foreign = false
			amend("foreign Shoot", g.step(t, scheme, gardenersSetActuator))
		}
		if g.awaitUncounted() {
			amend("uncounted replica", g.step(t, scheme, gardenersSetActuator))
		}
		if g.spareProtected() {
			amend("protected pending replica", g.step(t, scheme, gardenersSetActuator))
		}
		counted := stillTrying(pending)
		if p := g.set.Status.PendingReplica; p != nil && p == pending && p.Reason != counted.Reason {
			g.set.Status.PendingReplica = &counted
			amend("retries start again", g.step(t, scheme, gardenersSetActuator))
		}
		amended := theirs
		if p := &amended.Pending; p.Name == counted.Name && p.Reason == counted.Reason && p.Retries == nil {
			p.Retries = counted.Retries
		}
		amend("retries forgotten", amended)
		amended = theirs
		amended.Writes = strings.ReplaceAll(theirs.Writes, "ingress.replica-name", "ingress."+theirs.Pending.Name)
		amend("ingress placeholder", amended)
		amended = theirs
		amended.Garbled = false
		amend("error as format", amended)
		require.Empty(t, cmp.Diff(theirs, ours), "seed %d (-Gardener +ours)", seed)
	}
	seen.requireAll(t, "the same", "retries start again", "retries forgotten", "protected pending replica", "foreign Shoot",
		"ingress placeholder", "error as format", "uncounted replica",
		"", "ReconcileError", "CreatingShoot", "DeletingShoot", "CreatingManagedSeed", "DeletingManagedSeed",
		"RetryingShootReconciliation", "NotRetryingShootReconciliation", "RetryingShootDeletion", "NotRetryingShootDeletion",
		"WaitingForShootReconciled", "WaitingForShootDeleted", "WaitingForShootHealthy", "WaitingForSeedReady",
		"WaitingForManagedSeedRegistered", "WaitingForManagedSeedDeleted")
}

func gardenersSetActuator(c client.Client, r events.EventRecorder) managedseedset.Actuator {
	factory := managedseedset.ReplicaFactoryFunc(managedseedset.NewReplica)
	config := &gardenerconfig.ManagedSeedSetControllerConfiguration{MaxShootRetries: new(int32(3))}
	return managedseedset.NewActuator(c, managedseedset.NewReplicaGetter(c, c, factory), factory, config, r)
}

// garden is a generated state.
type garden struct {
	set      *seedmanagement.ManagedSeedSet
	replicas []setReplica
	// foreign adds a Shoot that has the set's labels and no owner.
	foreign, unreadable bool
}

type setReplica struct {
	managedseedset.Replica // Gardener's view of the objects
	objects                []client.Object
}

// awaitUncounted makes the newest unready replica that the status has not counted the pending one.
func (g garden) awaitUncounted() bool {
	status := &g.set.Status
	for _, r := range slices.Backward(g.replicas) {
		if r.GetOrdinal() < status.NextReplicaNumber || r.GetName() == withoutTime(status.PendingReplica).Name {
			break
		}
		if r.GetStatus() != managedseedset.StatusManagedSeedRegistered || !r.IsSeedReady() || r.GetShootHealthStatus() != "healthy" {
			status.PendingReplica = &seedmanagement.PendingReplica{Name: r.GetName()}
			return true
		}
	}
	return false
}

// spareProtected forgets a pending replica whose Shoot Gardener would delete without asking.
func (g garden) spareProtected() bool {
	scalingIn := g.set.DeletionTimestamp != nil || len(g.replicas) > int(*g.set.Spec.Replicas)
	for _, r := range g.replicas {
		if scalingIn && r.GetName() == withoutTime(g.set.Status.PendingReplica).Name && r.GetStatus() == managedseedset.StatusShootReconciled && !r.IsDeletable() {
			g.set.Status.PendingReplica = nil
			return true
		}
	}
	return false
}

// stillTrying returns the entry under the only reason for which Gardener reads its retries.
func stillTrying(pending *seedmanagement.PendingReplica) seedmanagement.PendingReplica {
	p := withoutTime(pending)
	switch p.Reason {
	case seedmanagement.ShootReconcileFailedReason:
		p.Reason = seedmanagement.ShootReconcilingReason
	case seedmanagement.ShootDeleteFailedReason:
		p.Reason = seedmanagement.ShootDeletingReason
	}
	return p
}

func withoutTime(pending *seedmanagement.PendingReplica) seedmanagement.PendingReplica {
	p := ptr.Deref(pending, seedmanagement.PendingReplica{})
	p.Since = metav1.Time{}
	return p
}

// setStep is what one pass did.
type setStep struct {
	Writes, Event             string
	Pending                   seedmanagement.PendingReplica
	Replicas, Ready           int32
	Failed, Garbled, Released bool
}

func (g garden) step(t *testing.T, scheme *runtime.Scheme, build func(client.Client, events.EventRecorder) managedseedset.Actuator) (s setStep) {
	builder := fake.NewClientBuilder().WithScheme(scheme).
		// The default tracker manages fields, which takes most of the time.
		WithObjectTracker(clienttesting.NewObjectTracker(scheme, serializer.NewCodecFactory(scheme).UniversalDecoder())).
		WithIndex(&core.Shoot{}, "spec.seedName", func(o client.Object) []string { return []string{ptr.Deref(o.(*core.Shoot).Spec.SeedName, "")} })
	for _, r := range g.replicas {
		builder.WithObjects(r.objects...)
	}
	if g.foreign {
		builder.WithObjects(&core.Shoot{ObjectMeta: metav1.ObjectMeta{Namespace: g.set.Namespace, Name: "foreign", Labels: g.set.Spec.Selector.MatchLabels}})
	}
	record := func(verb string, o client.Object) error {
		content, err := json.Marshal(o)
		var sorted map[string]any // A raw config keeps the order of its keys.
		err = errors.Join(err, json.Unmarshal(content, &sorted))
		s.Writes += fmt.Sprintf("%s %T %v\n", verb, o, sorted)
		return err
	}
	c := builder.WithInterceptorFuncs(interceptor.Funcs{
		Create: func(_ context.Context, _ client.WithWatch, o client.Object, _ ...client.CreateOption) error {
			return record("create", o)
		},
		Update: func(_ context.Context, _ client.WithWatch, o client.Object, _ ...client.UpdateOption) error {
			return record("change", o)
		},
		Patch: func(_ context.Context, _ client.WithWatch, o client.Object, _ client.Patch, _ ...client.PatchOption) error {
			return record("change", o)
		},
		Delete: func(_ context.Context, _ client.WithWatch, o client.Object, _ ...client.DeleteOption) error {
			return record("delete", o)
		},
		List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
			if g.unreadable {
				return errors.New("100% of quota")
			}
			return c.List(ctx, list, opts...)
		},
	}).Build()

	recorder := events.NewFakeRecorder(4)
	status, done, err := build(c, recorder).Reconcile(t.Context(), logr.Discard(), g.set.DeepCopy())
	close(recorder.Events)
	for event := range recorder.Events {
		s.Event += strings.Fields(event)[1]
		s.Garbled = g.unreadable && !strings.Contains(event, "100% of quota")
	}
	s.Pending, s.Replicas, s.Ready = withoutTime(status.PendingReplica), status.Replicas, status.ReadyReplicas
	// Gardener's controller heeds done only for a set that is being deleted.
	s.Failed, s.Released = err != nil, done && g.set.DeletionTimestamp != nil
	return s
}

func anyOf[T any](r *rand.Rand, among ...T) T { return among[r.IntN(len(among))] }

func drawGarden(r *rand.Rand) garden {
	labels := map[string]string{"set": "set"}
	set := &seedmanagement.ManagedSeedSet{ObjectMeta: metav1.ObjectMeta{Namespace: "garden", Name: "set", UID: "uid"}}
	set.Spec.Selector.MatchLabels, set.Spec.Template.Labels, set.Spec.ShootTemplate.Labels = labels, labels, labels
	set.Spec.ShootTemplate.Spec.DNS = &core.DNS{Domain: new("replica-name.example.com")}
	set.Spec.Template.Spec.Gardenlet.Config.Raw = fmt.Appendf(nil, `{"apiVersion":"gardenlet.config.gardener.cloud/v1alpha1",
		"kind":"GardenletConfiguration","seedConfig":{"spec":{"ingress":{"domain":"ingress.%s.example.com"}}}}`, anyOf(r, "replica-name", "fixed"))
	if r.IntN(8) == 0 {
		set.DeletionTimestamp = new(metav1.Unix(1, 0))
	}
	g := garden{set: set, foreign: r.IntN(12) == 0, unreadable: r.IntN(50) == 0}
	var next int32
	for range r.IntN(5) {
		next += anyOf[int32](r, 1, 1, 4)
		g.replicas = append(g.replicas, drawReplica(r, set, fmt.Sprintf("set-%d", next-1)))
	}
	set.Spec.Replicas = new(max(0, int32(len(g.replicas))+anyOf[int32](r, -2, -1, 0, 0, 0, 1)))
	set.Status.NextReplicaNumber = max(0, next+anyOf[int32](r, -2, -1, 0, 0, 0, 0, 0, 0, 2))
	if len(g.replicas) > 0 && r.IntN(4) > 0 {
		p := &seedmanagement.PendingReplica{Name: anyOf(r, g.replicas...).GetName()}
		if r.IntN(10) == 0 {
			p.Name = "set-99" // It is gone.
		}
		if r.IntN(3) == 0 {
			p.Reason = anyOf(r, seedmanagement.ManagedSeedPreparingReason, seedmanagement.ManagedSeedDeletingReason, seedmanagement.SeedNotReadyReason, seedmanagement.ShootNotHealthyReason)
		} else {
			p.Reason = anyOf(r, seedmanagement.ShootReconcilingReason, seedmanagement.ShootReconcileFailedReason, seedmanagement.ShootDeletingReason, seedmanagement.ShootDeleteFailedReason)
			p.Retries = anyOf(r, nil, new(int32(1)), new(int32(2)), new(int32(3)))
		}
		set.Status.PendingReplica = p
	}
	return g
}

// drawReplica leaves out two states that Gardener's API server does not store: a
// failed Shoot that still asks for a retry, and a Shoot on a Seed that is gone.
func drawReplica(r *rand.Rand, set *seedmanagement.ManagedSeedSet, name string) setReplica {
	rarely := func() bool { return r.IntN(10) == 0 }
	meta := func(deleted bool) metav1.ObjectMeta {
		m := metav1.ObjectMeta{Namespace: set.Namespace, Name: name, Generation: 1, Labels: map[string]string{"set": "set"}, Finalizers: []string{"gardener"},
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(set, seedmanagement.SchemeGroupVersion.WithKind("ManagedSeedSet"))}}
		if rarely() {
			m.Generation++
		}
		if rarely() {
			m.Annotations = map[string]string{"seedmanagement.gardener.cloud/protect-from-deletion": anyOf(r, "true", "true", "false")}
		}
		if deleted {
			m.DeletionTimestamp = new(metav1.Unix(1, 0))
		}
		return m
	}
	conditions := func(kinds ...core.ConditionType) (drawn []core.Condition) {
		for _, kind := range kinds {
			if !rarely() {
				drawn = append(drawn, core.Condition{Type: kind, Status: core.ConditionTrue})
			} else if status := anyOf(r, "", core.ConditionFalse, core.ConditionUnknown); status != "" {
				drawn = append(drawn, core.Condition{Type: kind, Status: status})
			}
		}
		return drawn
	}
	shoot := &core.Shoot{ObjectMeta: meta(r.IntN(4) == 0), Status: core.ShootStatus{ObservedGeneration: 1}}
	if !rarely() {
		shoot.Status.LastOperation = &core.LastOperation{
			Type:  anyOf(r, core.LastOperationTypeCreate, core.LastOperationTypeReconcile),
			State: anyOf(r, core.LastOperationStateSucceeded, core.LastOperationStateSucceeded, core.LastOperationStateFailed, core.LastOperationStateFailed, core.LastOperationStateError),
		}
		if rarely() {
			shoot.Status.LastOperation.Type = core.LastOperationTypeMigrate
		} else if shoot.DeletionTimestamp != nil && !rarely() {
			shoot.Status.LastOperation.Type = core.LastOperationTypeDelete
		}
	}
	if health := anyOf(r, "healthy", "healthy", "healthy", "healthy", "progressing", "unknown", "unhealthy", ""); health != "" {
		shoot.Labels["shoot.gardener.cloud/status"] = health
	}
	objects := []client.Object{shoot}
	var managedSeed *seedmanagement.ManagedSeed
	if r.IntN(2) == 0 {
		managedSeed = &seedmanagement.ManagedSeed{ObjectMeta: meta(rarely())}
		managedSeed.Status = seedmanagement.ManagedSeedStatus{ObservedGeneration: 1, Conditions: conditions(seedmanagement.SeedRegistered)}
		objects = append(objects, managedSeed)
	}
	var seed *core.Seed
	if (managedSeed != nil) != rarely() {
		seed = &core.Seed{ObjectMeta: meta(rarely())}
		seed.Namespace, seed.OwnerReferences = "", nil
		seed.Status = core.SeedStatus{ObservedGeneration: 1, Conditions: conditions(core.GardenletReady, core.SeedSystemComponentsHealthy, core.SeedBackupBucketsReady)}
		objects = append(objects, seed)
	}
	occupied := seed != nil && r.IntN(4) == 0
	if occupied {
		objects = append(objects, &core.Shoot{ObjectMeta: metav1.ObjectMeta{Namespace: "tenant", Name: name}, Spec: core.ShootSpec{SeedName: &name}})
	}
	return setReplica{managedseedset.NewReplica(set, shoot, managedSeed, seed, occupied), objects}
}
