package restore

import (
	"context"
	"fmt"
	"slices"
	"strings"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/cloud"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/parallel"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/internal/shoot"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
)

// This file has the steps of a replay that hold invariant 10.

func (r *restoration) recovering() bool {
	return r.worker.Annotations[workers.RequireListAnnotation] != ""
}

func (r *replay) requireList(context.Context) error {
	if _, lists := r.delegate.(delegate.VMLister); lists || !r.recovering() {
		return nil
	}
	return fmt.Errorf("%w: %s comes from a backup, and its provider cannot list VMs, so MCM would delete each VM that the backup lacks; "+
		"if the backup has them all, remove the Worker's annotation %s", ErrMissingState, kube.Describe(r.worker), workers.RequireListAnnotation)
}

// compareWithCloud corrects the snapshot by the provider's list.
func (r *replay) compareWithCloud(ctx context.Context) error {
	lister, lists := r.delegate.(delegate.VMLister)
	if !lists {
		return nil
	}
	vms, err := cloud.List(ctx, lister, r.worker)
	if err != nil {
		return err
	}
	// Of two VMs with one name the first gets the Machine, so one that is given up comes last.
	if r.worker.Annotations[AbandonVMsAnnotation] != "" {
		givenUp := func(vm cloud.VM) bool { return workers.AbandonsVM(r.worker, vm.ID, "") }
		vms = slices.Concat(slices.DeleteFunc(slices.Clone(vms), givenUp), kube.Filter(vms, givenUp))
	}
	if err := r.preferServedObjects(ctx, vms); err != nil {
		return err
	}
	found := compare(r.snapshot, vms)
	if err := r.refuseDoubtfulList(found, vms); err != nil {
		return err
	}
	a := &adoption{goal: rollout.Goal{Worker: r.worker, Wanted: r.wanted}, snapshot: r.snapshot, found: found, live: &machines.Objects{}}
	if len(found.unknown) > 0 || len(found.gone) > 0 || r.retry {
		live, err := machines.Read(ctx, r.client, r.worker.Namespace, machines.Tree)
		if err != nil {
			return err
		}
		if r.leftByEarlierAttempt(live) {
			a.remember(live.Machines, vms)
		} else {
			a.live = live
		}
	}
	a.run()
	if err := r.giveUp(a.unfit, vms); err != nil {
		return err
	}
	r.grown, r.result.Adopted, r.result.Unverified, r.result.Gone = a.grown, a.adopted, a.unverified, a.gone
	return nil
}

// preferServedObjects serves a seed whose etcd was restored. Its objects stay, so the plan
// must start from them, and not from a snapshot of another age.
func (r *replay) preferServedObjects(ctx context.Context, vms []cloud.VM) error {
	if !r.recovering() {
		return nil
	}
	live, err := machines.Read(ctx, r.client, r.worker.Namespace, machines.Deployments)
	if err != nil || !slices.ContainsFunc(live.Deployments, machines.Held) {
		return err
	}
	served, err := state.Capture(ctx, r.client, r.worker.Namespace)
	if err != nil {
		return err
	}
	known := sets.New(kube.Names(served.Machines())...)
	for _, vm := range vms {
		known.Insert(vm.Machine)
	}
	for name, deployment := range served.MachineDeployments {
		if saved := r.snapshot.MachineDeployments[name]; saved != nil {
			// If the list has missed one of these, its Machine gets it a drain.
			deployment.Machines = append(deployment.Machines, slices.DeleteFunc(saved.Machines, func(m machinev1alpha1.Machine) bool { return known.Has(m.Name) })...)
		}
		r.snapshot.MachineDeployments[name] = deployment
	}
	return nil
}

func (r *replay) refuseDoubtfulList(found comparison, vms []cloud.VM) error {
	switch {
	case found.otherForm != nil && len(found.unknown) > 0:
		return fmt.Errorf("%w for %s: ListVMs returns %s, and that Machine was saved with provider ID %s; "+
			"MCM would delete the VMs that are adopted under such IDs, so return them as the MCM driver does",
			delegate.ErrInvalidOutput, kube.Describe(r.worker), found.otherForm.listed, found.otherForm.saved)
	case shoot.WantsHibernation(r.cluster) && len(vms) > 0 &&
		(r.recovering() || len(found.unknown) == len(vms) || shoot.Hibernated(r.cluster) && len(found.unknown) > 0):
		return fmt.Errorf("%w: the Cluster of %s asks for hibernation, which would delete the VMs %s; if the Cluster is out of date, turn hibernation off in it; "+
			"otherwise delete the VMs in the cloud", ErrUnwanted, kube.Describe(r.worker), prose.List(cloud.Describe(vms)))
	default:
		return nil
	}
}

// giveUp refuses VMs that fit no deployment, unless an operator has abandoned them.
func (r *replay) giveUp(unfit, all []cloud.VM) error {
	kept := kube.Filter(unfit, func(vm cloud.VM) bool { return !workers.AbandonsVM(r.worker, vm.ID, vm.Machine) })
	if len(kept) == 0 {
		for _, vm := range unfit {
			r.result.LeftOut = append(r.result.LeftOut, state.Omission{Machine: vm.Machine, ProviderID: vm.ID, Reason: "its VM fits no deployment, and was given up"})
		}
		return nil
	}
	const mostToPrint = 10
	ids := []string{"*"}
	if len(unfit) <= mostToPrint {
		ids = nil
		for _, vm := range unfit {
			ids = append(ids, vm.ID)
		}
	}
	described := cloud.Describe(kept)
	for i, vm := range kept {
		if twin := slices.IndexFunc(all, func(other cloud.VM) bool { return other.Machine == vm.Machine && other != vm }); twin >= 0 {
			described[i] += ", named like " + all[twin].ID
		}
	}
	return fmt.Errorf("%w: MCM would delete %s without a drain, because the name fits no deployment of %s, or is that of another VM too: %s; "+
		"if a pool or zone is missing from the spec, add it; if the Cluster's technical ID has changed, change it back; "+
		"or give the VMs up by annotating the Worker with %s=%s",
		ErrUnwanted, prose.Count(len(kept), "VM"), kube.Describe(r.worker), prose.List(described), AbandonVMsAnnotation, strings.Join(ids, ","))
}

// growSets serves a seed whose sets are older than some of the VMs.
func (r *replay) growSets(ctx context.Context) error {
	planned := kube.ByName(r.plan.sets)
	short := slices.DeleteFunc(slices.Clone(r.live.Sets), func(set *machinev1alpha1.MachineSet) bool {
		return !r.grown.Has(set.Labels[machines.NameLabel]) || planned[set.Name] == nil || planned[set.Name].Spec.Replicas <= set.Spec.Replicas
	})
	if len(short) == 0 {
		return nil
	}
	if err := r.confirm(ctx); err != nil {
		return err
	}
	return parallel.Each(ctx, short, func(ctx context.Context, set *machinev1alpha1.MachineSet) error {
		grown := set.DeepCopy()
		resize(grown, planned[set.Name].Spec.Replicas)
		if err := r.client.Patch(ctx, grown, kube.LockedPatch(set)); err != nil {
			return fmt.Errorf("making room for adopted VMs in %s: %w", kube.Describe(set), err)
		}
		return nil
	})
}
