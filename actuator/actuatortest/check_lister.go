package actuatortest

import (
	"context"
	"maps"
	"slices"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/delegates"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/shoot"
)

// manyVMs is more than a page of 1,000, which is the largest that is common.
const manyVMs = 1001

// listerCases compare the lister's answer with the VMs that the driver has created.
func (s *suite) listerCases() []checkCase {
	const everyPool = "list by the Shoot's tag or network, as the driver does, and not by the pools and zones in the Worker"
	const ownShoot = "compare the whole technical ID, as the driver does. If the class tells Shoots apart only by a value such as the network's name, " +
		"put the technical ID into that value in the sample"
	after := func(remedy string, arrange func(*listing, context.Context) error) func(context.Context) error {
		return func(ctx context.Context) error { return s.checkList(ctx, remedy, arrange) }
	}
	return []checkCase{
		{"list", after(everyPool, (*listing).populate)},
		{"list with an added pool", after(everyPool, (*listing).addPool)},
		{"list with a removed pool", after(everyPool, (*listing).removePool)},
		{"list with a deleted VM", after("leave out the VMs that the driver leaves out, and keep no list from an earlier call", (*listing).deleteOne)},
		{"list of many VMs", after("read every page of the cloud's answer", (*listing).addMany)},
		{"list beside another Shoot", after(ownShoot, besideShoot(func(string) string { return "shoot--other--other" }))},
		{"list beside a longer technical ID", after(ownShoot, besideShoot(func(id string) string { return id + "-2" }))},
	}
}

// listing is a trial whose VMs are created without an MCM.
type listing struct {
	*trial
	classes []GeneratedClass
	// foreign has the Machine names of another Shoot's VMs, by provider ID.
	foreign map[string]string
}

func (s *suite) checkList(ctx context.Context, remedy string, arrange func(*listing, context.Context) error) error {
	t, err := s.newTrial(ctx)
	if err != nil {
		return err
	}
	l := &listing{trial: t, foreign: map[string]string{}}
	if err := arrange(l, ctx); err != nil {
		return err
	}
	listed, err := l.listInNewSeed(ctx)
	if err != nil {
		return err
	}
	return l.compareList(listed, remedy)
}

// populate creates two VMs in each deployment.
func (l *listing) populate(ctx context.Context) (err error) {
	if l.classes, err = l.render(ctx); err != nil {
		return err
	}
	return l.launch(ctx, 2*len(l.classes))
}

// launch shares new VMs out over the deployments.
func (l *listing) launch(ctx context.Context, n int) error {
	if len(l.classes) == 0 {
		return finding("create a MachineClass for each deployment", "there is no class to create a VM from")
	}
	for i := range n {
		g := l.classes[i%len(l.classes)]
		if err := l.cloud.createThroughDriver(ctx, l.newMachineName(g), g.Class, g.Secret); err != nil {
			return err
		}
	}
	return nil
}

func (l *listing) newMachineName(g GeneratedClass) string {
	return g.Deployment.Name + "-5d8c7-" + l.cloud.newSuffix()
}

func (l *listing) addPool(ctx context.Context) error {
	extra := *l.worker.Spec.Pools[0].DeepCopy()
	extra.Name = "extra"
	l.worker.Spec.Pools = slices.Concat(l.worker.Spec.Pools, []extensionsv1alpha1.WorkerPool{extra})
	if err := l.store(ctx); err != nil {
		return err
	}
	return l.populate(ctx)
}

func (l *listing) removePool(ctx context.Context) error {
	err := l.addPool(ctx)
	l.worker.Spec.Pools = l.worker.Spec.Pools[:len(l.sample.Spec.Pools)]
	return err
}

func (l *listing) deleteOne(ctx context.Context) error {
	if err := l.populate(ctx); err != nil {
		return err
	}
	if _, err := l.listInNewSeed(ctx); err != nil {
		return err
	}
	return l.cloud.deleteVM(ctx, l.cloud.VMs()[0].ID)
}

func (l *listing) addMany(ctx context.Context) error {
	if err := l.populate(ctx); err != nil {
		return err
	}
	return l.launch(ctx, manyVMs-len(l.cloud.VMs()))
}

// besideShoot adds the VMs of a Shoot that differs only in its technical ID, namespace and UID.
func besideShoot(rename func(string) string) func(*listing, context.Context) error {
	return func(l *listing, ctx context.Context) error {
		if err := l.populate(ctx); err != nil {
			return err
		}
		other := l.otherShoot(rename)
		for _, g := range l.classes {
			machine := other.Replace(l.newMachineName(g))
			g, err := g.replaced(other)
			if err != nil {
				return err
			}
			id, err := l.driver.createVM(ctx, machine, g.Class, g.Secret)
			if err != nil {
				return err
			}
			l.foreign[id] = machine
		}
		return nil
	}
}

func (l *listing) otherShoot(rename func(string) string) *strings.Replacer {
	id, own := helper.TechnicalID(l.worker, l.cluster), shoot.Of(l.cluster)
	pairs := []string{id, rename(id), l.worker.Namespace, rename(l.worker.Namespace)}
	for _, uid := range []string{string(own.UID), string(own.Status.UID)} {
		if uid != "" {
			pairs = append(pairs, uid, string(uidOf(rename(id))))
		}
	}
	return strings.NewReplacer(pairs...)
}

// listInNewSeed asks as a recovery does: with no machine object and no providerStatus.
func (l *listing) listInNewSeed(ctx context.Context) ([]delegates.VM, error) {
	t, err := l.place(ctx, l.worker, l.cloud)
	if err != nil {
		return nil, err
	}
	d, _, err := t.prepare(ctx)
	if err != nil {
		return nil, err
	}
	lister, lists := d.(delegate.VMLister)
	if !lists {
		return nil, finding("return a delegate with ListVMs for every Worker", "the delegate of this Worker is no VMLister")
	}
	listed, err := delegates.ListVMs(ctx, lister, t.worker)
	if err != nil {
		return nil, finding("let it work in a seed that has no machine objects, and point it at the fake cloud of WithDriver", "listing the VMs failed: %w", err)
	}
	return listed, nil
}

func (l *listing) compareList(listed []delegates.VM, remedy string) error {
	omitted, idOf := map[string]string{}, map[string]string{}
	for _, vm := range l.cloud.VMs() {
		omitted[vm.ID], idOf[vm.Machine] = vm.Machine, vm.ID
	}
	for _, vm := range listed {
		name, exists := omitted[vm.ID]
		switch {
		case l.foreign[vm.ID] != "":
			return finding(remedy, "ListVMs returns %s, which is another Shoot's VM", vm)
		case !exists && idOf[vm.Machine] != "":
			return finding("return each provider ID in the form that the driver writes into a Machine; a Node's often has another",
				"ListVMs returns %s, but the driver's provider ID is %s, so MCM would delete the VM", vm, idOf[vm.Machine])
		case !exists:
			return finding(remedy, "ListVMs returns %s, but the Shoot has no VM with that provider ID or that name", vm)
		case name != vm.Machine:
			return finding("return the Machine's name, which the driver keeps in a tag or as the VM's name, and not the host's or the Node's",
				"ListVMs gives VM %s the name %q, but its Machine is %s", vm.ID, vm.Machine, name)
		}
		delete(omitted, vm.ID)
	}
	if len(omitted) > 0 {
		return finding(remedy, "ListVMs omits %d of %s, which a recovery would lose: %s",
			len(omitted), prose.Count(len(idOf), "VM"), prose.List(slices.Sorted(maps.Values(omitted))))
	}
	return nil
}
