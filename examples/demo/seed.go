package main

import (
	"context"
	"fmt"
	"time"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/examples/provider"
)

// impatient ends a wait soon after an error. No outage passes in a simulated
// cloud: an error there comes from the manifest, and retries would not cure it.
var impatient = component.WithErrorTolerance(time.Second)

// seed is an in-memory seed with a place for one Shoot.
type seed struct {
	component.Location
	// extension runs the example provider's controller, once it is started.
	extension manager.Manager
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
	if err := controller.Add(mgr, s.worker.Spec.Type, provider.New(mgr)); err != nil {
		return nil, err
	}
	return &seed{
		Location:  component.Location{Client: simulated.Client(), Namespace: s.worker.Namespace},
		extension: mgr,
	}, nil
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
