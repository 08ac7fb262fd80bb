package delegate

import "context"

// VMLister is optional, like the hooks. With it, no first MachineClass is written in a
// seed until each VM has a Machine there, so an old or lost snapshot costs no VM.
type VMLister interface {
	// ListVMs maps the provider ID of each of the Shoot's VMs to its Machine's name.
	// It must return what ListMachines of the provider's MCM driver would: the same
	// VMs, of all pools, with their IDs in the same form. MCM deletes a VM whose
	// Machine has another ID.
	//
	// It runs after the pre hook: once in a Restore, and in a Reconcile or Plan only if
	// the namespace has no machine objects. It must change nothing. If it cannot list
	// every VM it must fail, and then no machine object is written.
	ListVMs(context.Context) (map[string]string, error)
}
