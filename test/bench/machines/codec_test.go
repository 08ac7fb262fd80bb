package machines

import (
	"testing"

	"github.com/gardener/gardener/pkg/utils/gardener/shootstate"
	"github.com/stretchr/testify/require"

	"github.com/workerkit/workerkit/internal/testing/rig"
	"github.com/workerkit/workerkit/state"
)

// BenchmarkCodec encodes 5,000 machines, and has each side decode its own bytes.
func BenchmarkCodec(b *testing.B) {
	const rounds = 21
	r, fleet := newReport(b), rig.Fleet(100, 50)
	theirFleet := forGardener(fleet)
	ours := func() {
		var encoded []byte
		var decoded *state.Snapshot
		r.measure("encode", func() (err error) { encoded, err = state.Encode(fleet); return err })
		r.measure("decode", func() (err error) { decoded, err = state.Decode(encoded); return err })
		r.add("encode", kilobytes, float64(len(encoded))/1e3)
		require.Equal(b, fleet, decoded)
	}
	theirs := func() {
		var encoded []byte
		var decoded *shootstate.MachineState
		r.measure("Gardener's encode", func() (err error) { encoded, err = shootstate.MarshalMachineState(theirFleet); return err })
		r.measure("Gardener's decode", func() (err error) { decoded, err = shootstate.UnmarshalMachineState(encoded); return err })
		r.add("Gardener's encode", kilobytes, float64(len(encoded))/1e3)
		require.Equal(b, theirFleet, decoded)
	}
	for round := range rounds {
		inTurns(round, ours, theirs)
	}
	r.compare("encode", "Gardener's encode", millis, 1)
	r.compare("encode", "Gardener's encode", kilobytes, 1.1)
	r.compare("decode", "Gardener's decode", millis, 1)
	r.compare("decode", "Gardener's decode", allocated, 1)
}

func forGardener(snapshot *state.Snapshot) *shootstate.MachineState {
	theirs := &shootstate.MachineState{MachineDeployments: map[string]*shootstate.MachineDeploymentState{}}
	for name, saved := range snapshot.MachineDeployments {
		theirs.MachineDeployments[name] = &shootstate.MachineDeploymentState{Replicas: saved.Replicas, MachineSets: saved.MachineSets, Machines: saved.Machines}
	}
	return theirs
}
