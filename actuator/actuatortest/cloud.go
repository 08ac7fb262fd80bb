package actuatortest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// VM is a virtual machine in a [Cloud].
type VM struct {
	// ID is the provider ID. A Cloud never uses one twice.
	ID string
	// Machine names the Machine that the VM was created for, and its node.
	Machine string
	// Class names the MachineClass that the VM was created from.
	Class string
}

// Ledger lists the VMs that a [Cloud] created and deleted, oldest first.
type Ledger struct {
	Created, Deleted []VM
}

// Since returns what happened after the earlier ledger was read.
func (l Ledger) Since(earlier Ledger) Ledger {
	return Ledger{Created: l.Created[len(earlier.Created):], Deleted: l.Deleted[len(earlier.Deleted):]}
}

// Cloud is a simulated cloud account that holds the VMs of one Shoot. A test checks
// its ledger: whatever the objects in a seed say, a VM was
// lost if it is listed as deleted. A Cloud is safe for concurrent use.
type Cloud struct {
	mu        sync.Mutex
	vms       map[string]VM
	booted    sets.Set[string]
	suffixes  int
	ledger    Ledger
	levels    []level
	faults    []*Fault
	listeners []func()
	// driver, if set, chooses the provider IDs and is called for each deletion.
	driver *driver
}

// NewCloud returns an empty account.
func NewCloud() *Cloud {
	return &Cloud{vms: map[string]VM{}, booted: sets.New[string](), levels: []level{{}}}
}

// CreateVM starts a VM for a Machine, as an MCM driver does.
func (c *Cloud) CreateVM(machine, class string) (VM, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.faultLocked(machine).CreateError; err != nil {
		return VM{}, err
	}
	vm := VM{ID: fmt.Sprintf("sim:///vm-%05d", len(c.ledger.Created)+1), Machine: machine, Class: class}
	c.addLocked(vm)
	return vm, nil
}

func (c *Cloud) createThroughDriver(ctx context.Context, machine string, class *machinev1alpha1.MachineClass, secret *corev1.Secret) error {
	id, err := c.driver.createVM(ctx, machine, class, secret)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.addLocked(VM{ID: id, Machine: machine, Class: class.Name})
	return nil
}

func (c *Cloud) addLocked(vm VM) {
	c.vms[vm.ID] = vm
	c.ledger.Created = append(c.ledger.Created, vm)
	c.noteLevelLocked()
}

// deleteVM is DeleteVM, in the driver's cloud too.
func (c *Cloud) deleteVM(ctx context.Context, id string) error {
	if c.driver != nil {
		if err := c.driver.deleteVM(ctx, id); err != nil {
			return err
		}
	}
	return c.DeleteVM(id)
}

// DeleteVM destroys a VM. One that does not exist counts as deleted.
func (c *Cloud) DeleteVM(id string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	vm, ok := c.vms[id]
	if !ok {
		return nil
	}
	if err := c.faultLocked(vm.Machine).DeleteError; err != nil {
		return err
	}
	delete(c.vms, id)
	c.booted.Delete(id)
	c.ledger.Deleted = append(c.ledger.Deleted, vm)
	c.noteLevelLocked()
	return nil
}

// VMs returns the VMs that exist, ordered by ID.
func (c *Cloud) VMs() []VM {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.SortedFunc(maps.Values(c.vms), func(a, b VM) int { return cmp.Compare(a.ID, b.ID) })
}

// ListVMs is [Cloud.VMs] in the form of a [delegate.VMLister].
func (c *Cloud) ListVMs(context.Context) (map[string]string, error) {
	listed := map[string]string{}
	for _, vm := range c.VMs() {
		listed[vm.ID] = vm.Machine
	}
	return listed, nil
}

// Ledger returns the account's history so far.
func (c *Cloud) Ledger() Ledger {
	c.mu.Lock()
	defer c.mu.Unlock()
	return Ledger{Created: slices.Clone(c.ledger.Created), Deleted: slices.Clone(c.ledger.Deleted)}
}

// level counts the VMs after an entry of the ledger. The first is from before any entry.
type level struct{ vms, booted int }

func (c *Cloud) noteLevelLocked() {
	c.levels = append(c.levels, level{len(c.vms), len(c.booted)})
}

// Extremes returns the most VMs that existed at once after the earlier ledger was read,
// and the fewest of them that had joined their cluster.
func (c *Cloud) Extremes(earlier Ledger) (peak, trough int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	since := c.levels[len(earlier.Created)+len(earlier.Deleted):]
	// VMs may have joined between the earlier ledger's last entry and its reading.
	peak, trough = since[0].vms, len(c.booted)
	for _, l := range since[1:] {
		peak, trough = max(peak, l.vms), min(trough, l.booted)
	}
	return peak, trough
}

// Fault is a way in which a [Cloud] misbehaves.
type Fault struct {
	// Match limits the fault to Machines whose name contains it.
	Match string
	// CreateError fails the creation of VMs.
	CreateError error
	// DeleteError fails their deletion.
	DeleteError error
	// StallBoot keeps new VMs from joining the cluster. A roll stops halfway.
	StallBoot bool
	// StallDrain keeps deleted Machines terminating, with their VMs alive.
	StallDrain bool
}

// Inject makes the cloud misbehave until the returned function is called.
func (c *Cloud) Inject(fault Fault) (heal func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.faults = append(c.faults, &fault)
	return func() {
		c.mu.Lock()
		c.faults = slices.DeleteFunc(c.faults, func(f *Fault) bool { return f == &fault })
		listeners := slices.Clone(c.listeners)
		c.mu.Unlock()
		for _, healed := range listeners {
			healed()
		}
	}
}

// FaultFor returns the sum of the injected faults that match a Machine. A
// driver for the real MCM asks it whether to stall.
func (c *Cloud) FaultFor(machine string) Fault {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.faultLocked(machine)
}

func (c *Cloud) faultLocked(machine string) Fault {
	var sum Fault
	for _, f := range c.faults {
		if strings.Contains(machine, f.Match) {
			sum.CreateError = cmp.Or(sum.CreateError, f.CreateError)
			sum.DeleteError = cmp.Or(sum.DeleteError, f.DeleteError)
			sum.StallBoot = sum.StallBoot || f.StallBoot
			sum.StallDrain = sum.StallDrain || f.StallDrain
		}
	}
	return sum
}

func (c *Cloud) onHeal(healed func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listeners = append(c.listeners, healed)
}

// Boot has a VM join its cluster, unless a [Fault] stalls that, and reports whether it has
// joined. A test that plays the kubelets of a real MCM calls it before it registers a Node.
func (c *Cloud) Boot(vm VM) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, exists := c.vms[vm.ID]; exists && !c.faultLocked(vm.Machine).StallBoot {
		c.booted.Insert(vm.ID)
	}
	return c.booted.Has(vm.ID)
}

// newSuffix makes Machine names that are repeatable, and unique across seeds.
func (c *Cloud) newSuffix() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.suffixes++
	return fmt.Sprintf("m%04d", c.suffixes)
}

func (c *Cloud) activity() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.ledger.Created) + len(c.ledger.Deleted)
}
