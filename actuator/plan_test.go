package actuator_test

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/mock/gomock"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/delegate/mock"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/testing/rig"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
)

func plan(r *rig.Rig, worker *extensionsv1alpha1.Worker) *actuator.Plan {
	r.Calls()
	p, err := actuator.New(r.SDK(), r.Factory).Plan(r.T.Context(), logr.Discard(), worker, r.Cluster)
	require.NoError(r.T, err)
	require.Empty(r.T, r.Writes())
	return p
}

func TestPlanSaysWhatReconcileThenDoes(t *testing.T) {
	for why, c := range map[string]struct {
		strategy gardencorev1beta1.MachineUpdateStrategy
		change   func(*pool)
		action   actuator.Action
		cause    string
		deleted  int
	}{
		"nothing":          {change: func(*pool) {}, action: actuator.ActionUnchanged},
		"labels":           {change: func(p *pool) { p.Labels = map[string]string{"a": "b"} }, action: actuator.ActionUpdate, cause: "node labels"},
		"the maximum":      {change: func(p *pool) { p.Maximum = 9 }, action: actuator.ActionUpdate, cause: "bounds 3..5 become 3..9"},
		"the priority":     {change: func(p *pool) { p.Priority = new(int32(2)) }, action: actuator.ActionUpdate, cause: "priority"},
		"a higher minimum": {change: func(p *pool) { p.Minimum = 4 }, action: actuator.ActionScale, cause: "the minimum is 4"},
		"a lower maximum":  {change: func(p *pool) { p.Minimum, p.Maximum = 1, 2 }, action: actuator.ActionScale, cause: "the maximum is 2", deleted: 1},
		"the image":        {change: func(p *pool) { p.MachineImage.Version = "2.0.0" }, action: actuator.ActionRoll, cause: "class shoot--test--demo-cpu-z1-", deleted: 3},
		"the image, in place": {
			strategy: gardencorev1beta1.AutoInPlaceUpdate, change: func(p *pool) { p.MachineImage.Version = "2.0.0" },
			action: actuator.ActionUpdateInPlace, cause: "becomes", deleted: 1, // MCM replaces the surge
		},
	} {
		p := rig.Pool("cpu", 3, 5, "a")
		p.UpdateStrategy = &c.strategy
		r := rig.Running(t, p)
		worker := r.Worker()
		c.change(&worker.Spec.Pools[0])
		got := plan(r, worker).Changes
		require.Len(t, got, 1, why)
		assert.Equal(t, c.action, got[0].Action, why)
		assert.Contains(t, got[0].Cause, c.cause, why)

		r.EditPool(c.change)
		require.NoError(t, r.Reconcile())
		assert.Equal(t, []int32{got[0].To}, r.Replicas(), why)
		assert.Len(t, r.Cloud.Ledger().Deleted, c.deleted, why)
	}
}

func TestPlanNamesTheMachinesThatANewZoneCosts(t *testing.T) {
	r := rig.Running(t, rig.Pool("cpu", 2, 4, "a"), rig.Pool("old", 1, 1, "a"))
	r.Autoscale(4)
	rig.Edit(r, r.Objects().Machines[3], func(m *machinev1alpha1.Machine) { m.Annotations = map[string]string{machines.PriorityAnnotation: "1"} })
	r.EditWorker(func(w *extensionsv1alpha1.Worker) {
		w.Spec.Pools = w.Spec.Pools[:1]
		w.Spec.Pools[0].Zones = []string{"a", "b"}
	})
	got := plan(r, r.Worker())
	assert.Regexp(t, `^DEPLOYMENT +POOL +ACTION +REPLICAS +CAUSE
shoot--test--demo-cpu-z1 +cpu +scale +4 -> 2 +the maximum is 2
shoot--test--demo-cpu-z2 +cpu +create +0 -> 1 +a new deployment starts at its minimum
shoot--test--demo-old-z1 +old +delete +1 -> 0 +it is no longer generated

3 machines would be deleted: `, got.String())
	assert.Contains(t, got.Changes[0].Removed, r.Objects().Machines[3].Name)

	require.NoError(t, r.Reconcile())
	var went []string
	for _, vm := range r.Cloud.Ledger().Deleted {
		went = append(went, vm.Machine)
	}
	assert.ElementsMatch(t, went, slices.Concat(got.Changes[0].Removed, got.Changes[2].Removed))
}

func TestPlanCallsOnlyGenerateAndNeedsNoStoredWorker(t *testing.T) {
	r, d := rig.New(t), mock.NewMockHookedDelegate(gomock.NewController(t))
	r.Factory = delegate.FactoryFunc(func(context.Context, *extensionsv1alpha1.Worker, *delegate.Cluster) (delegate.WorkerDelegate, error) {
		return d, nil
	})
	d.EXPECT().GenerateMachineDeployments(gomock.Any()).Return(delegate.MachineDeployments{{Name: "d", Strategy: helper.Strategy(rig.Pool("cpu", 1, 1), 0, 1), PoolName: "cpu", ClassName: "c", Minimum: 1, Maximum: 1}}, nil).MinTimes(1)
	worker := r.Worker()
	worker.Name = "not-stored"
	assert.Equal(t, []actuator.Change{{Deployment: "d", Pool: "cpu", Action: actuator.ActionCreate, Cause: "a new deployment starts at its minimum", To: 1}}, plan(r, worker).Changes)
}

func TestPlanRefusesAWorkerWhoseRestoreIsYetToCome(t *testing.T) {
	r := rig.Running(t)
	require.NoError(t, r.SaveState())
	r = r.Destination(workers.State(r.Worker()))
	r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Annotations = nil })
	_, err := actuator.New(r.SDK(), r.Factory).Plan(t.Context(), logr.Discard(), r.Worker(), r.Cluster)
	assert.ErrorIs(t, err, state.ErrSealed)
	assert.Empty(t, r.Writes())
}

// placed puts the name of a placement group, which its hook creates, into its classes' names.
type placed struct {
	delegate.WorkerDelegate
	want, group string
}

func (p *placed) PreReconcileHook(context.Context) error {
	p.group = p.want
	return nil
}

func (p *placed) GenerateMachineDeployments(ctx context.Context) (delegate.MachineDeployments, error) {
	wanted, err := p.WorkerDelegate.GenerateMachineDeployments(ctx)
	for i := range wanted {
		wanted[i].ClassName += p.group
	}
	return wanted, err
}

type previewed struct {
	*placed
	failure error
}

func (p previewed) PreviewHook(ctx context.Context) error {
	return cmp.Or(p.failure, p.PreReconcileHook(ctx))
}

func TestPlanSaysUnchangedOnlyIfItKnows(t *testing.T) {
	type wrap = func(delegate.WorkerDelegate) delegate.WorkerDelegate
	previewing := func(group string, failure error) wrap {
		return func(d delegate.WorkerDelegate) delegate.WorkerDelegate {
			return previewed{&placed{WorkerDelegate: d, want: group}, failure}
		}
	}
	for name, c := range map[string]struct {
		wrap wrap
		want actuator.Action
	}{
		"no hook":                    {func(d delegate.WorkerDelegate) delegate.WorkerDelegate { return struct{ delegate.WorkerDelegate }{d} }, actuator.ActionUnchanged},
		"a hook without a preview":   {func(d delegate.WorkerDelegate) delegate.WorkerDelegate { return &placed{WorkerDelegate: d, want: "-g"} }, actuator.ActionUnknown},
		"a preview that cannot tell": {previewing("", errors.ErrUnsupported), actuator.ActionUnknown},
		"a preview of no change":     {previewing("", nil), actuator.ActionUnchanged},
		"a preview of a new group":   {previewing("-g", nil), actuator.ActionRoll},
	} {
		r := rig.Running(t, rig.Pool("cpu", 1, 1, "a"))
		inner := r.Factory
		r.Factory = delegate.FactoryFunc(func(ctx context.Context, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) (delegate.WorkerDelegate, error) {
			d, err := inner.WorkerDelegate(ctx, worker, cluster)
			return c.wrap(d), err
		})
		assert.Equal(t, c.want, plan(r, r.Worker()).Changes[0].Action, name)
	}
}
