package machines_test

import (
	"slices"
	"testing"
	"time"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
)

func TestFirstToGo(t *testing.T) {
	machine := func(name, priority string, phase machinev1alpha1.MachinePhase, created int64) *machinev1alpha1.Machine {
		m := &machinev1alpha1.Machine{ObjectMeta: metav1.ObjectMeta{
			Name: name, CreationTimestamp: metav1.Unix(created, 0), Annotations: map[string]string{machines.PriorityAnnotation: priority},
		}}
		m.Status.CurrentStatus.Phase = phase
		return m
	}
	now := time.Unix(50, 0)
	preserved := func(name, by string, until int64) *machinev1alpha1.Machine {
		m := machine(name, "1", machinev1alpha1.MachineFailed, 1)
		m.Annotations["node.machine.sapcloud.io/preserve"] = by
		m.Status.CurrentStatus.PreserveExpiryTime = new(metav1.Unix(until, 0))
		return m
	}
	marked := func(name, at string) *machinev1alpha1.Machine {
		m := machine(name, "1", machinev1alpha1.MachineRunning, 9)
		m.Annotations["machine.sapcloud.io/marked-for-deletion-time"] = at
		return m
	}
	want := []*machinev1alpha1.Machine{
		marked("marked early", "2026-01-01T00:00:00Z"),
		marked("marked at last", "2026-01-02T00:00:00Z"),
		preserved("no longer preserved", "now", 49),
		machine("picked", "1", machinev1alpha1.MachineRunning, 9),
		machine("terminating", "", machinev1alpha1.MachineTerminating, 8),
		machine("failed", "", machinev1alpha1.MachineFailed, 7),
		machine("crashing", "3", machinev1alpha1.MachineCrashLoopBackOff, 6),
		machine("unknown", "", machinev1alpha1.MachineUnknown, 5),
		machine("pending", "", machinev1alpha1.MachinePending, 4),
		machine("available", "", machinev1alpha1.MachineAvailable, 3),
		machine("old", "", machinev1alpha1.MachineRunning, 1),
		machine("new", "", machinev1alpha1.MachineRunning, 2),
		machine("cherished", "4", machinev1alpha1.MachineFailed, 1),
		preserved("preserved by MCM", "auto-preserved", 90),
		preserved("preserved for a while", "now", 60),
		preserved("preserved even longer", "now", 70),
	}
	reversed := slices.Clone(want)
	slices.Reverse(reversed)
	assert.Equal(t, kube.Names(want), kube.Names(machines.DeletionOrder(reversed, now)))
}
