package restore_test

import (
	"context"
	"sync/atomic"
	"testing"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/testing/rig"
)

func TestAdoptedMachinesGetTheirPriorityBackAfterTheScaleDown(t *testing.T) {
	rig.UnderBothOwners(t, func(t *testing.T, source *rig.Rig) {
		source.Autoscale(3)
		like, r := source.Objects().Machines[0], afterDeath(source, nil)
		// No set adopts this one, so the scale-down leaves it.
		special := &machinev1alpha1.Machine{ObjectMeta: r.Meta("special"), Spec: like.Spec}
		vm, err := r.Cloud.CreateVM(special.Name, "")
		require.NoError(t, err)
		special.Spec.ProviderID, special.Labels = vm.ID, map[string]string{machines.NameLabel: like.Labels[machines.NameLabel]}
		r.Create(special)
		require.NoError(t, r.Restore())
		adopted := kube.Filter(r.Objects().Machines, func(m *machinev1alpha1.Machine) bool { return m.Name != special.Name })
		require.Len(t, adopted, 2)
		for _, machine := range adopted {
			assert.Equal(t, "3", machine.Annotations[machines.PriorityAnnotation], machine.Name)
		}
	}, rig.Pool("cpu", 2, 2, "a"))
}

func TestAdoptedMachinesKeepTheirPriorityUntilTheSetHasChosen(t *testing.T) {
	rig.Test(t, "MCM stops after it has observed the scale-down", func(t *testing.T) {
		source := rig.Running(t, rig.Pool("cpu", 2, 2, "a"))
		saved, want := backUp(source), source.Machines()
		source.Autoscale(3)
		r := afterDeath(source, saved)
		var lagging atomic.Bool
		r.Around = func(ctx context.Context, call intercept.Call, do func() error) error {
			switch {
			case lagging.Load() && call.Writes() && call.Kind == "Deployment":
				return nil
			case lagging.Load() || !call.Writes() || call.Kind != "MachineDeployment" || r.MCM() != mcm.Running:
				return do()
			}
			lagging.Store(true)
			r.StopMCM()
			err := do()
			d := r.Objects().Deployments[0]
			d.Status.ObservedGeneration = d.Generation
			require.NoError(t, r.Client.Status().Update(ctx, d))
			return err
		}
		require.ErrorContains(t, r.Restore(), "to scale")
		r.StartMCM()
		assert.Equal(t, want, r.Machines())
	})
}

func pauseRolls(r *rig.Rig, pools string) {
	r.EditWorker(func(w *extensionsv1alpha1.Worker) {
		metav1.SetMetaDataAnnotation(&w.ObjectMeta, actuator.PauseRollsAnnotation, pools)
	})
}

func adoptedPriorities(r *rig.Rig) (priorities []string) {
	for _, machine := range r.Objects().Machines {
		if machine.Labels[machines.RecoveredLabel] != "" {
			priorities = append(priorities, machine.Annotations[machines.PriorityAnnotation])
		}
	}
	return priorities
}

func TestAdoptedMachinesOfAPausedPoolGetTheirPriorityBack(t *testing.T) {
	rig.UnderBothOwners(t, func(t *testing.T, source *rig.Rig) {
		pauseRolls(source, "cpu")
		require.NoError(t, source.Reconcile())
		saved := savedByOwner(source)
		source.Autoscale(5)
		r := afterDeath(source, saved)
		require.NoError(t, r.Restore())
		require.True(t, r.Objects().Deployments[0].Spec.Paused)
		assert.Equal(t, []string{"3", "3"}, adoptedPriorities(r))
	}, rig.Pool("cpu", 2, 4, "a"))
}

func TestARetryGivesAdoptedMachinesTheirPriorityBack(t *testing.T) {
	rig.UnderBothOwners(t, func(t *testing.T, source *rig.Rig) {
		saved := savedByOwner(source)
		source.Autoscale(5)
		r := afterDeath(source, saved)
		r.Around = func(_ context.Context, call intercept.Call, do func() error) error {
			if call.Writes() && call.Kind == "Machine" && len(r.Objects().Deployments) > 0 && r.Replicas()[0] == 4 {
				return rig.ErrInjected
			}
			return do()
		}
		require.ErrorIs(t, r.Restore(), rig.ErrInjected)
		require.Equal(t, []string{"2", "2"}, adoptedPriorities(r))
		r.Around = nil
		require.NoError(t, r.Restore())
		assert.Equal(t, []string{"3", "3"}, adoptedPriorities(r))
	}, rig.Pool("cpu", 2, 4, "a"))
}
