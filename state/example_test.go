package state_test

import (
	"errors"
	"fmt"

	"github.com/workerkit/workerkit/state"
)

// State that an extension wrote years ago is read, and written in today's format.
func Example() {
	old := []byte(`{"machineDeployments":{"web":{"replicas":1,"machines":[
		{"metadata":{"name":"web-x1"},"spec":{"providerID":"vm-1"},"status":{"node":"node-1"}}]}}}`)
	snapshot, err := state.Decode(old)
	if err != nil {
		panic(err)
	}
	for _, machine := range snapshot.Machines() {
		fmt.Println(machine.Name, machine.Spec.ProviderID, machine.Labels["node"])
	}
	encoded, err := state.Encode(snapshot)
	if err != nil {
		panic(err)
	}
	fmt.Println(state.FormatOf(encoded))

	_, err = state.Decode(encoded[:len(encoded)/2])
	fmt.Println("half of it is unreadable:", errors.Is(err, state.ErrUnreadable))
	// Output:
	// web-x1 vm-1 node-1
	// workerkit <nil>
	// half of it is unreadable: true
}
