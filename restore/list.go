package restore

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/delegates"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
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
	vms, err := delegates.ListVMs(ctx, lister, r.worker)
	if err != nil {
		return err
	}
	// Of two VMs with one name the first gets the Machine, so one that is given up comes last.
	if r.worker.Annotations[AbandonVMsAnnotation] != "" {
		givenUp := func(vm delegates.VM) bool { return workers.AbandonsVM(r.worker, vm.ID, "") }
		vms = slices.Concat(slices.DeleteFunc(slices.Clone(vms), givenUp), kube.Filter(vms, givenUp))
	}
	if err := r.preferServedObjects(ctx, vms); err != nil {
		return err
	}
	found := compare(r.snapshot, vms)
	if err := r.refuseDoubtfulList(found, vms); err != nil {
		return err
	}
	a := &adoption{goal: rollout.Goal{Worker: r.worker, Wanted: r.wanted}, snapshot: r.snapshot, found: found, live: &machines.Objects{}, served: r.served}
	if len(found.unknown) > 0 || len(found.gone) > 0 || r.retry {
		live, err := machines.Read(ctx, r.client, r.worker.Namespace, machines.Tree)
		if err != nil {
			return err
		}
		_, live = r.separateStale(live)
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

func (r *replay) refuseDoubtfulList(found comparison, vms []delegates.VM) error {
	switch {
	case found.otherForm != nil && len(found.unknown) > 0:
		return fmt.Errorf("%w for %s: ListVMs returns %s, and that Machine was saved with provider ID %s; "+
			"MCM would delete the VMs that are adopted under such IDs, so return them as the MCM driver does",
			delegate.ErrInvalidOutput, kube.Describe(r.worker), found.otherForm.listed, found.otherForm.saved)
	case shoot.WantsHibernation(r.cluster) && len(vms) > 0 &&
		(r.recovering() || len(found.unknown) == len(vms) || shoot.Hibernated(r.cluster) && len(found.unknown) > 0):
		return fmt.Errorf("%w: the Cluster of %s asks for hibernation, which would delete the VMs %s; if the Cluster is out of date, turn hibernation off in it; "+
			"otherwise delete the VMs in the cloud", ErrUnwanted, kube.Describe(r.worker), prose.List(delegates.DescribeVMs(vms)))
	default:
		return nil
	}
}

// giveUp refuses VMs that fit no deployment, unless an operator has abandoned them.
func (r *replay) giveUp(unfit, all []delegates.VM) error {
	kept := kube.Filter(unfit, func(vm delegates.VM) bool { return !workers.AbandonsVM(r.worker, vm.ID, vm.Machine) })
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
	described := delegates.DescribeVMs(kept)
	for i, vm := range kept {
		if twin := slices.IndexFunc(all, func(other delegates.VM) bool { return other.Machine == vm.Machine && other != vm }); twin >= 0 {
			described[i] += ", named like " + all[twin].ID
		}
	}
	return fmt.Errorf("%w: MCM would delete %s without a drain, because the name fits no deployment of %s, or is that of another VM too: %s; "+
		"if a pool or zone is missing from the spec, add it; if the Cluster's technical ID has changed, change it back; "+
		"or give the VMs up by annotating the Worker with %s=%s",
		ErrUnwanted, prose.Count(len(kept), "VM"), kube.Describe(r.worker), prose.List(described), AbandonVMsAnnotation, strings.Join(ids, ","))
}
