// Package oracle compares workerkit with Gardener's own implementation.
package oracle

import (
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/gardener/gardener/pkg/utils/gardener/shootstate"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/workerkit/workerkit/state"
)

func TestMain(m *testing.M) {
	// Set before the command line is parsed, so that -rapid.seed still wins.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
}

func TestGardenerReadsOurState(t *testing.T) {
	for _, sealed := range []bool{false, true} {
		t.Run(fmt.Sprint("sealed=", sealed), rapid.MakeCheck(func(t *rapid.T) {
			want := drawDeployments(t)
			encoded, err := state.Encode(&state.Snapshot{MachineDeployments: want, Sealed: sealed})
			require.NoError(t, err)

			read, err := shootstate.UnmarshalMachineState(encoded)
			require.NoError(t, err)
			requireSame(t, want, fromGardener(read))
		}))
	}
}

func TestWeReadGardenersState(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := drawDeployments(t)
		encoded, err := shootstate.MarshalMachineState(toGardener(want))
		require.NoError(t, err)

		read, err := state.Decode(encoded)
		require.NoError(t, err)
		requireSame(t, want, read.MachineDeployments)
		require.False(t, read.Sealed)
	})
}

func TestGardenerReadsOurEmptyState(t *testing.T) {
	for name, snapshot := range map[string]*state.Snapshot{"nil": nil, "unsealed": {}, "sealed": {Sealed: true}} {
		t.Run(name, func(t *testing.T) {
			encoded, err := state.Encode(snapshot)
			require.NoError(t, err)
			require.NotEmpty(t, encoded, "an empty state is not a missing one")

			read, err := shootstate.UnmarshalMachineState(encoded)
			require.NoError(t, err)
			assert.Empty(t, read.MachineDeployments)
		})
	}
}

func TestWeReadGardenersEmptyState(t *testing.T) {
	encoded, err := shootstate.MarshalMachineState(&shootstate.MachineState{})
	require.NoError(t, err)

	read, err := state.Decode(encoded)
	require.NoError(t, err)
	assert.Empty(t, read.MachineDeployments)
}

// requireSame takes an empty list or map for a missing one, as an API server does.
func requireSame(t *rapid.T, want, got deployments) {
	t.Helper()
	require.Empty(t, cmp.Diff(want, got, cmpopts.EquateEmpty()))
}

func fromGardener(theirs *shootstate.MachineState) deployments {
	ours := deployments{}
	for name, d := range theirs.MachineDeployments {
		ours[name] = &state.Deployment{Replicas: d.Replicas, MachineSets: d.MachineSets, Machines: d.Machines}
	}
	return ours
}

func toGardener(ours deployments) *shootstate.MachineState {
	theirs := &shootstate.MachineState{MachineDeployments: map[string]*shootstate.MachineDeploymentState{}}
	for name, d := range ours {
		theirs.MachineDeployments[name] = &shootstate.MachineDeploymentState{Replicas: d.Replicas, MachineSets: d.MachineSets, Machines: d.Machines}
	}
	return theirs
}

func TestOnlyGardenerAcceptsWrappedNull(t *testing.T) {
	encoded, err := shootstate.MarshalMachineState(nil)
	require.NoError(t, err)
	_, err = shootstate.UnmarshalMachineState(encoded)
	require.NoError(t, err)

	_, err = state.Decode(encoded)
	assert.ErrorIs(t, err, state.ErrUnreadable)
}
