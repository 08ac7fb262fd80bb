package oracle

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	extensionscontroller "github.com/gardener/gardener/extensions/pkg/controller"
	"github.com/gardener/gardener/extensions/pkg/controller/worker/genericactuator"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/shoot"
	"github.com/workerkit/workerkit/internal/testing/rig"
	"github.com/workerkit/workerkit/test/internal/gardener"
)

// step is what happens to a Shoot between two reconciliations.
type step struct {
	name string
	do   func(*rig.Rig)
}

func poolStep(name string, change func(*extensionsv1alpha1.WorkerPool)) step {
	return step{name, func(r *rig.Rig) { r.EditPool(change) }}
}

// life can be run in any order.
var life = []step{
	{"nothing", func(*rig.Rig) {}},
	{"autoscale", func(r *rig.Rig) {
		if !shoot.WantsHibernation(r.Cluster) {
			r.Autoscale(3)
		}
	}},
	{"foreign annotation", func(r *rig.Rig) {
		rig.Edit(r, r.Objects().Deployments[0], func(d *machinev1alpha1.MachineDeployment) {
			metav1.SetMetaDataAnnotation(&d.ObjectMeta, "example.com/note", "kept")
			metav1.SetMetaDataLabel(&d.ObjectMeta, "example.com/team", "kept")
		})
	}},
	poolStep("lower maximum", func(p *extensionsv1alpha1.WorkerPool) { p.Minimum, p.Maximum = 1, 3 }),
	poolStep("fixed size", func(p *extensionsv1alpha1.WorkerPool) { p.Minimum, p.Maximum = 2, 2 }),
	poolStep("higher minimum", func(p *extensionsv1alpha1.WorkerPool) { p.Minimum, p.Maximum = 3, 7 }),
	poolStep("settings", func(p *extensionsv1alpha1.WorkerPool) {
		p.Labels, p.Annotations = map[string]string{"tier": "web"}, map[string]string{"owner": "shop"}
		p.Taints = []corev1.Taint{{Key: "web", Effect: corev1.TaintEffectNoSchedule}}
		p.Priority, p.MaxSurge = new(int32(7)), intstr.FromString("30%")
		p.ClusterAutoscaler = &extensionsv1alpha1.ClusterAutoscalerOptions{ScaleDownUtilizationThreshold: new("0.4")}
		p.MachineControllerManagerSettings = &gardencorev1beta1.MachineControllerManagerSettings{
			MachineDrainTimeout: &metav1.Duration{Duration: time.Hour}, AutoPreserveFailedMachineMax: new(int32(1)),
		}
	}),
	poolStep("new image", func(p *extensionsv1alpha1.WorkerPool) {
		p.MachineImage.Version = map[string]string{"1.0.0": "2.0.0", "2.0.0": "1.0.0"}[p.MachineImage.Version]
	}),
	{"select for update", func(r *rig.Rig) {
		for _, machine := range r.Objects().Machines {
			if machines.InPlaceReason(machine) == machinev1alpha1.CandidateForUpdate {
				rig.Edit(r, machine, func(m *machinev1alpha1.Machine) {
					metav1.SetMetaDataLabel(&m.ObjectMeta, machinev1alpha1.LabelKeyNodeSelectedForUpdate, "true")
				})
			}
		}
	}},
	poolStep("no settings", func(p *extensionsv1alpha1.WorkerPool) {
		p.Labels, p.Annotations, p.Taints, p.Priority, p.ClusterAutoscaler, p.MachineControllerManagerSettings = nil, nil, nil, nil, nil, nil
	}),
	{"remove pool", func(r *rig.Rig) {
		r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Spec.Pools = w.Spec.Pools[:1] })
	}},
	{"hibernate", func(r *rig.Rig) { r.Hibernate(true, false) }},
	{"stay asleep", func(r *rig.Rig) { r.Hibernate(true, true) }},
	{"wake", func(r *rig.Rig) { r.Hibernate(false, true) }},
}

func TestBothActuatorsThroughAShootsLife(t *testing.T) {
	for _, strategy := range strategies {
		rig.Test(t, string(strategy), func(t *testing.T) { compareActuators(t, strategy, life) })
	}
}

func TestBothActuatorsInAnyOrder(t *testing.T) {
	for _, strategy := range strategies {
		for seed := range uint64(8) {
			rig.Test(t, fmt.Sprint(strategy, "/", seed), func(t *testing.T) {
				steps := slices.Clone(life)
				rand.New(rand.NewPCG(seed, 0)).Shuffle(len(steps), reflect.Swapper(steps))
				compareActuators(t, strategy, steps)
			})
		}
	}
}

func compareActuators(t *testing.T, strategy gardencorev1beta1.MachineUpdateStrategy, steps []step) {
	newRig := func() *rig.Rig {
		cpu, gpu := rig.Pool("cpu", 3, 7, "a", "b"), rig.Pool("gpu", 1, 1, "a")
		cpu.UpdateStrategy, gpu.UpdateStrategy = &strategy, &strategy
		return rig.New(t, cpu, gpu)
	}
	ours, theirs := newRig(), newRig()
	var done []string
	for _, s := range slices.Concat([]step{{"create", func(*rig.Rig) {}}}, steps) {
		done = append(done, s.name)
		for _, r := range []*rig.Rig{ours, theirs} {
			s.do(r)
			if !shoot.WantsHibernation(r.Cluster) {
				r.StartMCM() // as gardenlet does
			}
		}
		require.NoError(t, ours.Reconcile(), "ours, after %q", done)
		if shoot.WantsHibernation(theirs.Cluster) && halfUpdatedInPlace(theirs) {
			// A deliberate difference: MCM does not scale such a deployment, and Gardener waits for ever.
			require.ErrorContains(t, reconcileWithGardener(theirs), "hibernated", "Gardener's, after %q", done)
			require.NotEmpty(t, theirs.Cloud.VMs())
			require.Empty(t, ours.Cloud.VMs())
			return
		}
		require.NoError(t, reconcileWithGardener(theirs), "Gardener's, after %q", done)
		require.Empty(t, cmp.Diff(observe(theirs), observe(ours), cmpopts.EquateEmpty(),
			// The two deliberate differences in the status.
			cmpopts.IgnoreFields(extensionsv1alpha1.WorkerStatus{}, "MachineDeploymentsLastUpdateTime"),
			cmpopts.IgnoreFields(extensionsv1alpha1.MachineDeployment{}, "AutoPreserveFailedMachineMax"),
		), "-Gardener's +ours, after %q", done)
	}
}

func halfUpdatedInPlace(r *rig.Rig) bool {
	groups, _ := r.Objects().Groups()
	for _, group := range groups {
		active := kube.Filter(group.Sets, func(set *machinev1alpha1.MachineSet) bool { return set.Spec.Replicas > 0 })
		if machines.InPlace(group.Deployment.Spec.Strategy) && len(active) > 1 {
			return true
		}
	}
	return false
}

func reconcileWithGardener(r *rig.Rig) error {
	mgr, err := r.Seed.NewManager()
	require.NoError(r.T, err)
	theirs := genericactuator.NewActuator(mgr, nil, gardener.Factory(r.Factory), nil)
	reconcile := func() error {
		return theirs.Reconcile(r.T.Context(), logr.Discard(), r.Worker(), (*extensionscontroller.Cluster)(r.Cluster))
	}
	// Gardener must see two MachineSets during a roll. If the old one is pruned
	// before its first look, it times out, and its controller tries again. Its
	// last poll falls on the deadline, so the error has either of two forms.
	err = reconcile()
	if errors.Is(err, context.DeadlineExceeded) || err != nil && strings.Contains(err.Error(), "to create the machine sets") {
		return reconcile()
	}
	return err
}

type observation struct {
	Deployments map[string]machinev1alpha1.MachineDeployment
	Classes     []string
	Secrets     []string
	Status      extensionsv1alpha1.WorkerStatus
	MCM         mcm.State
	// Created and Deleted count VMs by class, because their order is chance.
	Created, Deleted map[string]int
}

func observe(r *rig.Rig) observation {
	live := r.Objects()
	o := observation{
		Deployments: map[string]machinev1alpha1.MachineDeployment{},
		Classes:     kube.Names(live.Classes), Secrets: kube.Names(live.Secrets),
		Status: r.Worker().Status, MCM: r.MCM(),
		Created: byClass(r.Cloud.Ledger().Created), Deleted: byClass(r.Cloud.Ledger().Deleted),
	}
	for _, d := range live.Deployments {
		o.Deployments[d.Name] = machinev1alpha1.MachineDeployment{ObjectMeta: metav1.ObjectMeta{Labels: d.Labels, Annotations: d.Annotations}, Spec: d.Spec}
	}
	require.NotEmpty(r.T, o.Deployments)
	require.NotNil(r.T, o.Status.MachineDeploymentsLastUpdateTime)
	return o
}

func byClass(vms []actuatortest.VM) map[string]int {
	counts := map[string]int{}
	for _, vm := range vms {
		counts[vm.Class]++
	}
	return counts
}
