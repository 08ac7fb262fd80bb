// Package rig sets unit tests up: one Worker of the test provider in a seed in
// memory, and an actuator that is called directly.
package rig

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/testing/provider"
	"github.com/workerkit/workerkit/internal/workers"
)

// Rig is a Worker in a seed. Its methods fail the test on an error, except for
// the operations, which return theirs.
type Rig struct {
	T     *testing.T
	Seed  *actuatortest.Seed
	Cloud *actuatortest.Cloud
	// Client is the test's own. Its calls are neither recorded nor intercepted.
	Client  client.Client
	Key     client.ObjectKey
	Cluster *delegate.Cluster

	// Factory and Options make the actuator of each operation.
	Factory delegate.Factory
	Options []actuator.Option
	// Around, if set, decides on each call of [Rig.SDK].
	Around intercept.Around

	mu    sync.Mutex
	calls []intercept.Call
}

// Pool is [actuatortest.NewPool].
var Pool = actuatortest.NewPool

// New stores a Worker with the pools, by default one of two zones with three
// machines each. Nothing is reconciled yet.
func New(t *testing.T, all ...extensionsv1alpha1.WorkerPool) *Rig {
	if len(all) == 0 {
		all = append(all, Pool("cpu", 6, 10, "a", "b"))
	}
	worker := actuatortest.NewWorker(provider.Type, all...)
	cluster := actuatortest.NewCluster(worker)
	versions := &cluster.CloudProfile.Spec.MachineImages[0].Versions
	*versions = append(*versions, gardencorev1beta1.MachineImageVersion{ExpirableVersion: gardencorev1beta1.ExpirableVersion{Version: "2.0.0"}})
	return place(t, actuatortest.NewCloud(), worker, cluster)
}

// Running is [New] after a Reconcile.
func Running(t *testing.T, all ...extensionsv1alpha1.WorkerPool) *Rig {
	r := New(t, all...)
	require.NoError(t, r.Reconcile())
	r.Calls()
	return r
}

func place(t *testing.T, cloud *actuatortest.Cloud, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) *Rig {
	r := &Rig{T: t, Seed: actuatortest.NewSeed(), Cloud: cloud, Key: client.ObjectKeyFromObject(worker), Cluster: cluster}
	r.Client = r.Seed.Client()
	r.Factory = provider.NewFactory(r.SDK())
	require.NoError(t, r.Seed.Host(t.Context(), worker.Namespace, cloud))
	require.NoError(t, actuatortest.Install(t.Context(), r.Client, worker, cluster))
	return r
}

// Destination returns a new seed whose Worker has this one's spec, the given
// state, and a restore request.
func (r *Rig) Destination(saved []byte) *Rig {
	return r.DestinationIn(r.Key.Namespace, saved)
}

// DestinationIn is [Rig.Destination] with another namespace.
func (r *Rig) DestinationIn(namespace string, saved []byte) *Rig {
	worker := actuatortest.NewWorker(provider.Type)
	worker.Namespace, worker.Spec = namespace, r.Worker().Spec
	cluster := &delegate.Cluster{CloudProfile: r.Cluster.CloudProfile.DeepCopy(), Shoot: r.Cluster.Shoot.DeepCopy(), Seed: r.Cluster.Seed.DeepCopy()}
	next := place(r.T, r.Cloud, worker, cluster)
	next.Request(v1beta1constants.GardenerOperationRestore)
	next.SetState(saved)
	return next
}

// ListVMs gives the test provider a lister of the rig's cloud.
func (r *Rig) ListVMs() *Rig {
	return r.ListVMsWith(r.Cloud.ListVMs)
}

// ListVMsWith gives the test provider a lister.
func (r *Rig) ListVMsWith(list func(context.Context) (map[string]string, error)) *Rig {
	r.Factory = provider.NewListingFactory(r.SDK(), func(ctx context.Context, _ string) (map[string]string, error) { return list(ctx) })
	return r
}

// Moved migrates the Worker, and returns a destination that is ready to restore it.
func (r *Rig) Moved() *Rig {
	r.T.Helper()
	require.NoError(r.T, r.Migrate())
	return r.Destination(workers.State(r.Worker()))
}

// SDK returns the client for the code under test.
func (r *Rig) SDK() client.Client {
	return intercept.Client(r.Client, func(ctx context.Context, call intercept.Call, do func() error) error {
		r.mu.Lock()
		r.calls = append(r.calls, call)
		around := r.Around
		r.mu.Unlock()
		if around != nil {
			return around(ctx, call, do)
		}
		return do()
	})
}

// Calls returns those of [Rig.SDK] since it was last asked.
func (r *Rig) Calls() []intercept.Call {
	r.mu.Lock()
	defer r.mu.Unlock()
	calls := r.calls
	r.calls = nil
	return calls
}

// Writes is [Rig.Calls] without the reads, as text.
func (r *Rig) Writes() []string {
	var writes []string
	for _, call := range kube.Filter(r.Calls(), intercept.Call.Writes) {
		writes = append(writes, call.String())
	}
	return writes
}

// ErrInjected is what [Rig.FailFrom] makes calls return.
var ErrInjected = errors.New("injected failure")

// FailFrom fails the nth call, from 1, of the verb on the kind, and all such
// calls after it. Set Around to nil to end that.
func (r *Rig) FailFrom(n int32, verb, kind string) {
	var seen atomic.Int32
	r.Around = func(_ context.Context, call intercept.Call, do func() error) error {
		if call.Verb == verb && call.Kind == kind && seen.Add(1) >= n {
			return ErrInjected
		}
		return do()
	}
}

// FailStartOfMCM fails each write to MCM's Deployment once the replay is complete.
func (r *Rig) FailStartOfMCM() {
	r.Around = func(_ context.Context, call intercept.Call, do func() error) error {
		if call.Writes() && call.Kind == "Deployment" && lifecycle.Glance(r.Worker()).Marker {
			return ErrInjected
		}
		return do()
	}
}

// Operation is a method of the actuator.
type Operation func(*actuator.Actuator, context.Context, logr.Logger, *extensionsv1alpha1.Worker, *delegate.Cluster) error

// Run runs an operation on a new actuator, with the Worker as it is stored.
func (r *Rig) Run(operation Operation) error {
	return operation(actuator.New(r.SDK(), r.Factory, r.Options...), r.T.Context(), logr.Discard(), r.Worker(), r.Cluster)
}

// Reconcile runs that operation.
func (r *Rig) Reconcile() error { return r.Run((*actuator.Actuator).Reconcile) }

// Delete runs that operation.
func (r *Rig) Delete() error { return r.Run((*actuator.Actuator).Delete) }

// Migrate runs that operation.
func (r *Rig) Migrate() error { return r.Run((*actuator.Actuator).Migrate) }

// Restore runs that operation, and after a success removes the request.
func (r *Rig) Restore() error {
	err := r.Run((*actuator.Actuator).Restore)
	if err == nil {
		r.Request("")
	}
	return err
}

// SaveState runs that operation.
func (r *Rig) SaveState() error { return r.Run((*actuator.Actuator).SaveState) }

// UnderBothOwners runs a test on a running Worker with each owner of the machine state.
func UnderBothOwners(t *testing.T, test func(*testing.T, *Rig), pools ...extensionsv1alpha1.WorkerPool) {
	Test(t, "extension-owned", func(t *testing.T) { test(t, Running(t, pools...)) })
	Test(t, "under a gardenlet", func(t *testing.T) {
		r := New(t, pools...)
		r.UnderGardenlet("v1.148.1")
		r.StartMCM()
		require.NoError(t, r.Reconcile())
		r.Calls()
		test(t, r)
	})
}
