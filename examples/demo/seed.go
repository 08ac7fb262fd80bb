package main

import (
	"context"
	"fmt"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/examples/provider"
	"github.com/workerkit/workerkit/state"
)

// impatient ends a wait soon after an error. A simulated cloud has no passing errors:
// an error comes from the manifest, and a retry would not help.
var impatient = component.WithErrorTolerance(time.Second)

// seed is an in-memory seed with a place for one Shoot.
type seed struct {
	component.Location
	// extension runs the example provider's controller, once it is started.
	extension manager.Manager
	cluster   *delegate.Cluster
	// stop ends a started seed for good. Its simulated MCM works only during a call
	// on the seed's client, so it ends with the extension.
	stop func()
}

// newSeed prepares a seed as gardenlet would before it deploys a Worker.
func newSeed(ctx context.Context, s *shoot, cloud *actuatortest.Cloud) (*seed, error) {
	simulated := actuatortest.NewSeed()
	if err := simulated.Host(ctx, s.worker.Namespace, cloud); err != nil {
		return nil, err
	}
	surroundings, err := actuatortest.Surroundings(s.worker, s.cluster)
	if err != nil {
		return nil, err
	}
	for _, object := range surroundings {
		if err := simulated.Client().Create(ctx, object); err != nil {
			return nil, err
		}
	}

	mgr, err := simulated.NewManager()
	if err != nil {
		return nil, err
	}
	// The example provider plays whichever provider the Worker asks for.
	factory := provider.NewListingFactory(mgr.GetClient(), func(ctx context.Context, _ string) (map[string]string, error) {
		return cloud.ListVMs(ctx) // The cloud has only this Shoot's network.
	})
	if err := controller.Add(mgr, s.worker.Spec.Type, actuator.NewForManager(mgr, factory, actuator.WithRollGuard())); err != nil {
		return nil, err
	}
	return &seed{
		Location:  component.Location{Client: simulated.Client(), Namespace: s.worker.Namespace},
		extension: mgr,
		cluster:   s.cluster,
	}, nil
}

// start runs the extension in group.
func (s *seed) start(ctx context.Context, group *errgroup.Group) {
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan struct{})
	group.Go(func() error {
		defer close(stopped)
		return s.extension.Start(ctx)
	})
	s.stop = func() {
		cancel()
		<-stopped
	}
}

// backUp returns a Worker with its machines in its status. The extension saves them
// there at intervals, for which the demo does not wait.
func (s *seed) backUp(ctx context.Context, name string) (*extensionsv1alpha1.Worker, error) {
	worker, key := &extensionsv1alpha1.Worker{}, client.ObjectKey{Namespace: s.Namespace, Name: name}
	if err := s.Client.Get(ctx, key, worker); err != nil {
		return nil, fmt.Errorf("reading Worker %s: %w", key, err)
	}
	if err := state.NewActuator(s.Client).Save(ctx, worker, s.cluster); err != nil {
		return nil, fmt.Errorf("saving the machines of Worker %s: %w", key, err)
	}
	return worker, nil
}

// scaleUp adds a replica as the autoscaler does, and reports whether there was room.
func (s *seed) scaleUp(ctx context.Context, bounds extensionsv1alpha1.MachineDeployment) (bool, error) {
	var live machinev1alpha1.MachineDeployment
	if err := s.Client.Get(ctx, client.ObjectKey{Namespace: s.Namespace, Name: bounds.Name}, &live); err != nil {
		return false, fmt.Errorf("reading MachineDeployment %s: %w", bounds.Name, err)
	}
	if live.Spec.Replicas >= bounds.Maximum {
		return false, nil
	}
	patch := client.MergeFrom(live.DeepCopy())
	live.Spec.Replicas++
	if err := s.Client.Patch(ctx, &live, patch); err != nil {
		return false, fmt.Errorf("scaling up MachineDeployment %s: %w", bounds.Name, err)
	}
	return true, nil
}

// worker returns the caller's handle on a Worker in this seed.
func (s *seed) worker(name string) *component.Worker {
	return component.New(s.Client, component.Values{Namespace: s.Namespace, Name: name}, impatient)
}

func (s *seed) countDeployments(ctx context.Context) (int, error) {
	var deployments machinev1alpha1.MachineDeploymentList
	if err := s.Client.List(ctx, &deployments, client.InNamespace(s.Namespace)); err != nil {
		return 0, fmt.Errorf("listing MachineDeployments: %w", err)
	}
	return len(deployments.Items), nil
}

func (s *seed) placement(ctx context.Context) (placement, error) {
	var machines machinev1alpha1.MachineList
	if err := s.Client.List(ctx, &machines, client.InNamespace(s.Namespace)); err != nil {
		return nil, fmt.Errorf("listing Machines: %w", err)
	}
	found := placement{}
	for _, machine := range machines.Items {
		found[machine.Name] = machine.Spec.ProviderID
	}
	return found, nil
}
