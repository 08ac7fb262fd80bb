package state

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"
)

// register checks the objects of one snapshot, one at a time. Gardener's older
// releases could save a Machine several times, so a repeat is no error.
type register struct {
	objects     int
	sets        sets.Set[string]
	providerIDs map[string]string
}

func newRegister() *register {
	return &register{sets: sets.New[string](), providerIDs: map[string]string{}}
}

func (r *register) deployment(name string, replicas int32) error {
	if replicas < 0 {
		return fmt.Errorf("deployment %q has %d replicas", name, replicas)
	}
	return r.count("deployment", name)
}

func (r *register) set(name string) (first bool, err error) {
	first = !r.sets.Has(name)
	r.sets.Insert(name)
	return first, r.count("MachineSet", name)
}

func (r *register) machine(name, providerID string) (first bool, err error) {
	earlier, repeated := r.providerIDs[name]
	if repeated && earlier != providerID {
		return false, fmt.Errorf("the Machine %q appears with two provider IDs, %q and %q", name, earlier, providerID)
	}
	r.providerIDs[name] = providerID
	return !repeated, r.count("Machine", name)
}

func (r *register) count(kind, name string) error {
	if name == "" {
		return fmt.Errorf("a %s has no name", kind)
	}
	r.objects++
	if r.objects > maxObjects {
		return fmt.Errorf("%w: it has more than %d objects, so it is not the state of a real Worker; use an earlier copy", ErrTooLarge, maxObjects)
	}
	return nil
}
