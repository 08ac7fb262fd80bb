package state

import (
	"cmp"
	"context"
	"errors"
	"slices"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/carry"
	"github.com/workerkit/workerkit/internal/machines"
)

// Capture takes a snapshot of a namespace. It leaves out, and lists in
// [Snapshot.LeftOut], the Machines that have no VM yet or belong to no saved
// deployment. An annotation on one set of each deployment carries the classes, the
// pause and the deployment's annotations.
func Capture(ctx context.Context, r client.Reader, namespace string) (*Snapshot, error) {
	if namespace == "" {
		return nil, errors.New("capturing machine state: name the Worker's namespace")
	}
	return capture(ctx, r, r, namespace)
}

// capture takes the classes from a reader of their own, because no cache holds them.
func capture(ctx context.Context, tree, classes client.Reader, namespace string) (*Snapshot, error) {
	objects, err := machines.Read(ctx, tree, namespace, machines.Tree)
	if err != nil {
		return nil, err
	}
	used, err := machines.Read(ctx, classes, namespace, machines.Classes)
	if err != nil {
		return nil, err
	}
	objects.Classes = used.Classes
	carry.Annotate(objects)
	return snapshotOf(objects), nil
}

func snapshotOf(objects *machines.Objects) *Snapshot {
	snapshot := &Snapshot{MachineDeployments: map[string]*Deployment{}}
	groups, strays := objects.Groups()
	snapshot.leaveOut("it belongs to no MachineDeployment", strays...)
	for name, group := range groups {
		if len(group.Sets) == 0 {
			snapshot.leaveOut("its MachineDeployment has no MachineSet", group.Machines...)
			continue
		}
		saved := &Deployment{Replicas: group.Deployment.Spec.Replicas}
		for _, set := range group.Sets {
			saved.MachineSets = append(saved.MachineSets, machinev1alpha1.MachineSet{ObjectMeta: portable(&set.ObjectMeta), Spec: set.Spec})
		}
		for _, machine := range group.Machines {
			if !machines.HasVM(machine) {
				snapshot.leaveOut("it has neither a provider ID nor a node", machine)
				continue
			}
			saved.Machines = append(saved.Machines, machinev1alpha1.Machine{ObjectMeta: portable(&machine.ObjectMeta), Spec: machine.Spec})
		}
		saved.sort()
		snapshot.MachineDeployments[name] = saved
	}
	slices.SortFunc(snapshot.LeftOut, func(a, b Omission) int { return cmp.Compare(a.Machine, b.Machine) })
	return snapshot
}

func (s *Snapshot) leaveOut(reason string, all ...*machinev1alpha1.Machine) {
	for _, machine := range all {
		s.LeftOut = append(s.LeftOut, Omission{Machine: machine.Name, ProviderID: machine.Spec.ProviderID, Reason: reason})
	}
}
