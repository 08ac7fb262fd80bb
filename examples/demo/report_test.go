package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/workerkit/workerkit/actuator/component"
)

func TestVerdictFailsOnAnyChange(t *testing.T) {
	one := placement{"m1": "vm-1"}
	assert.NoError(t, result{Move: moveResult{before: one, after: one}}.verdict())

	for want, r := range map[string]result{
		"created 1 VM and deleted 0":               {Move: moveResult{VMsCreated: 1}},
		"created 0 VMs and deleted 2":              {Move: moveResult{VMsDeleted: 2}},
		"1 Machine before, 0 after":                {Move: moveResult{before: one}},
		"which Machine has which VM":               {Move: moveResult{before: one, after: placement{"m1": "vm-2"}}},
		"the recovery created 1 VM":                {recovery: recoveryResult{vmsCreated: 1}},
		"the recovery created 0 VMs and deleted 2": {recovery: recoveryResult{vmsDeleted: 2}},
		"left 3 VMs":                               {VMsLeft: 3},
	} {
		assert.ErrorContains(t, r.verdict(), want)
	}
}

func TestTableShowsMachinesOfEitherSeed(t *testing.T) {
	move := moveResult{before: placement{"kept": "vm-1", "lost": "vm-2"}, after: placement{"kept": "vm-1", "new": "vm-3"}}
	var out strings.Builder

	require.NoError(t, move.printTable(&out))

	assert.Regexp(t, `kept +vm-1 +vm-1 +same\n +lost +vm-2 +- +CHANGED\n +new +- +vm-3 +CHANGED\n$`, out.String())
}

func TestTableShowsHowEachMachineWasRecovered(t *testing.T) {
	recovered := &component.RecoveryResult{Kept: []string{"a"}, Adopted: []string{"b", "c"}, Unverified: []string{"c"}}
	var out strings.Builder

	require.NoError(t, printRecovered(&out, recovered, placement{"a": "vm-1", "b": "vm-2", "c": "vm-3", "d": "vm-4"}))

	assert.Regexp(t, `a +vm-1 +kept\n +b +vm-2 +adopted\n +c +vm-3 +adopted, may be out of date\n +d +vm-4 +NEW\n$`, out.String())
}
