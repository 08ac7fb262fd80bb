package adversary

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/steps"
	"github.com/workerkit/workerkit/internal/testing/apistore"
)

// gardenlet plays Gardener's flows of a control plane migration. After a failure it
// runs a flow again from its start. It shares no code with the SDK's moves.
type gardenlet struct {
	w *world
	// home has the Shoot, or is restoring it. target is where it is migrated to.
	home, target *seed
	// moving lasts until the destination's Worker was seen ready.
	moving bool
	// awaitsSnapshot lasts from the request to migrate until the snapshot.
	awaitsSnapshot bool
	// shootState is the machine state in the garden cluster. persisted says that
	// the source's Worker was deleted after it was written.
	shootState []byte
	persisted  bool
	flow       *process
}

func (g *gardenlet) uses(s *seed) bool { return s == g.home || s == g.target }

func (g *gardenlet) begin(target *seed) {
	g.w.note("== gardenlet moves the Shoot from %s to %s", g.home.name, target.name)
	g.target, g.moving, g.persisted, g.shootState = target, true, false, nil
	g.setLastOperation(g.home, gardencorev1beta1.LastOperationTypeMigrate, gardencorev1beta1.LastOperationStateProcessing)
	g.retry()
}

// retry starts the flow that is due.
func (g *gardenlet) retry() {
	flow := g.restore
	if g.target != nil {
		flow = g.migrate
	}
	s := g.home
	g.flow = g.w.spawn(&process{role: byGardenlet, name: "gardenlet", from: s, to: s}, func(ctx context.Context, p *process) error {
		return flow(ctx, p.client(s))
	})
}

// advance does what follows a flow, and returns the flow's error.
func (g *gardenlet) advance() error {
	flow := g.flow
	g.flow = nil
	if flow.killed.Load() {
		return errCut
	}
	g.w.note("== gardenlet's flow in %s ends%s", g.home.name, outcome{flow.err})
	switch {
	case flow.err != nil:
	case g.target != nil:
		g.deleteNamespace(g.home)
		g.home, g.target = g.target, nil
		g.home.supply()
		g.setLastOperation(g.home, gardencorev1beta1.LastOperationTypeRestore, gardencorev1beta1.LastOperationStateProcessing)
	case g.w.lossy && g.w.oneIn(3):
		g.moving = true
		return errors.New("a later task of the flow failed")
	default:
		g.w.moves++
		g.setLastOperation(g.home, gardencorev1beta1.LastOperationTypeRestore, gardencorev1beta1.LastOperationStateSucceeded)
	}
	return flow.err
}

func (g *gardenlet) setLastOperation(s *seed, operation gardencorev1beta1.LastOperationType, state gardencorev1beta1.LastOperationState) {
	cluster := *g.w.cluster
	cluster.Shoot = cluster.Shoot.DeepCopy()
	cluster.Shoot.Status.LastOperation = &gardencorev1beta1.LastOperation{Type: operation, State: state}
	objects, err := actuatortest.Surroundings(g.w.newWorker(), &cluster)
	g.w.must(err)
	edit(s, s.cluster(), func(c *extensionsv1alpha1.Cluster) { c.Spec = objects[0].(*extensionsv1alpha1.Cluster).Spec })
}

func (g *gardenlet) deleteNamespace(s *seed) {
	purge(s, machineObjects(s)...)
	purge(s, apistore.PeekAll[*corev1.Secret](s.store)...)
	purge(s, s.cluster())
	s.closed, g.w.history.of(s).unfenced = true, true
}

func machineObjects(s *seed) []client.Object {
	return slices.Concat(objectsOf[*machinev1alpha1.Machine](s), objectsOf[*machinev1alpha1.MachineSet](s),
		objectsOf[*machinev1alpha1.MachineDeployment](s), objectsOf[*machinev1alpha1.MachineClass](s))
}

func objectsOf[T client.Object](s *seed) (objects []client.Object) {
	for _, object := range apistore.PeekAll[T](s.store) {
		objects = append(objects, object.DeepCopyObject().(client.Object))
	}
	return objects
}

func (g *gardenlet) migrate(ctx context.Context, c client.Client) error {
	s := g.home
	return steps.Run(ctx,
		func(ctx context.Context) error {
			if s.mcmDeployment() == nil {
				return nil
			}
			return c.Delete(ctx, s.mcmDeployment().DeepCopy())
		},
		await(c, "MCM to be deleted", func(*worker) bool { return !s.mcmRuns() }),
		func(ctx context.Context) error {
			g.awaitsSnapshot = !g.persisted
			return client.IgnoreNotFound(patchWorker(ctx, c, func(live *worker) { request(live, v1beta1constants.GardenerOperationMigrate) }))
		},
		await(c, "the Worker to be migrated", func(live *worker) bool { return live == nil || migrated(live) && requestOf(live) == "" }),
		func(ctx context.Context) (err error) {
			if err := c.List(ctx, &machinev1alpha1.MachineList{}); err != nil || g.persisted {
				return err
			}
			g.shootState, err = snapshot(s)
			g.awaitsSnapshot = false
			g.w.history.addShootState(g.shootState, contents{pause: g.w.judge.paused})
			return err
		},
		func(ctx context.Context) error { return client.IgnoreNotFound(c.Delete(ctx, g.w.newWorker())) },
		await(c, "the Worker to be deleted", func(live *worker) bool { return live == nil }),
		func(ctx context.Context) error {
			g.persisted = true
			for _, object := range machineObjects(s) {
				patch := client.MergeFrom(object.DeepCopyObject().(client.Object))
				object.SetFinalizers(nil)
				if err := client.IgnoreNotFound(c.Patch(ctx, object, patch)); err != nil {
					return err
				}
				if err := client.IgnoreNotFound(c.Delete(ctx, object)); err != nil {
					return err
				}
			}
			return nil
		},
	)
}

func (g *gardenlet) restore(ctx context.Context, c client.Client) error {
	return steps.Run(ctx,
		func(ctx context.Context) error { return g.deployMCM(ctx, c) },
		func(ctx context.Context) error {
			wanted := g.w.newWorker()
			request(wanted, v1beta1constants.GardenerOperationWaitForState)
			err := patchWorker(ctx, c, func(live *worker) { request(live, v1beta1constants.GardenerOperationWaitForState) })
			if apierrors.IsNotFound(err) {
				return c.Create(ctx, wanted)
			}
			return err
		},
		func(ctx context.Context) error { return putState(ctx, c, g.shootState) },
		func(ctx context.Context) error {
			return patchWorker(ctx, c, func(live *worker) { request(live, v1beta1constants.GardenerOperationRestore) })
		},
		await(c, "the Worker to be ready", func(live *worker) bool {
			g.moving = live == nil || !ready(live)
			return !g.moving
		}),
		func(ctx context.Context) error {
			err := putState(ctx, c, nil)
			g.moving = err != nil
			return err
		},
	)
}

// deployMCM starts MCM on a retry as soon as there is a deployment, whoever has stopped it.
func (g *gardenlet) deployMCM(ctx context.Context, c client.Client) error {
	var deployments machinev1alpha1.MachineDeploymentList
	if err := c.List(ctx, &deployments); err != nil {
		return err
	}
	d := g.home.mcmDeployment().DeepCopy()
	d.Spec.Replicas = nil
	patch := client.MergeFrom(d.DeepCopy())
	d.Spec.Replicas = new(int32(min(len(deployments.Items), 1)))
	return c.Patch(ctx, d, patch)
}

func patchWorker(ctx context.Context, c client.Client, change func(*worker)) error {
	live := &worker{}
	if err := c.Get(ctx, workerKey, live); err != nil {
		return err
	}
	patch := client.MergeFrom(live.DeepCopy())
	change(live)
	return c.Patch(ctx, live, patch)
}

func putState(ctx context.Context, c client.Client, state []byte) error {
	live := &worker{}
	if err := c.Get(ctx, workerKey, live); err != nil {
		return err
	}
	live.Status.State = nil
	if state != nil {
		live.Status.State = &runtime.RawExtension{Raw: state}
	}
	return c.Status().Update(ctx, live)
}

// await polls the Worker, which is nil if there is none.
func await(c client.Client, what string, reached func(*worker) bool) steps.Step {
	return func(ctx context.Context) error {
		var reported string
		for range 10 {
			live := &worker{}
			if err := c.Get(ctx, workerKey, live); apierrors.IsNotFound(err) {
				live = nil
			} else if err != nil {
				return err
			} else if live.Status.LastError != nil {
				reported = live.Status.LastError.Description
			}
			if reached(live) {
				return nil
			}
			time.Sleep(time.Second)
		}
		return fmt.Errorf("timed out waiting for %s: %s", what, reported)
	}
}

type savedDeployment struct {
	Replicas    int32                        `json:"replicas"`
	MachineSets []machinev1alpha1.MachineSet `json:"machineSets,omitempty"`
	Machines    []machinev1alpha1.Machine    `json:"machines,omitempty"`
}

// snapshot keeps the name, labels, annotations and spec of the sets and Machines, and
// of a deployment only its replicas. It is nil if there are none.
func snapshot(s *seed) ([]byte, error) {
	kept := func(m metav1.ObjectMeta) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: m.Namespace, Name: m.Name, Labels: m.Labels, Annotations: m.Annotations}
	}
	all := map[string]savedDeployment{}
	for _, d := range apistore.PeekAll[*machinev1alpha1.MachineDeployment](s.store) {
		saved := savedDeployment{Replicas: d.Spec.Replicas}
		for _, set := range apistore.PeekAll[*machinev1alpha1.MachineSet](s.store) {
			if set.Labels["name"] == d.Name {
				saved.MachineSets = append(saved.MachineSets, machinev1alpha1.MachineSet{ObjectMeta: kept(set.ObjectMeta), Spec: set.Spec})
			}
		}
		for _, machine := range s.machines() {
			if machine.Labels["name"] == d.Name && machine.Spec.ProviderID != "" {
				saved.Machines = append(saved.Machines, machinev1alpha1.Machine{ObjectMeta: kept(machine.ObjectMeta), Spec: machine.Spec})
			}
		}
		if len(saved.MachineSets) > 0 {
			all[d.Name] = saved
		}
	}
	if len(all) == 0 {
		return nil, nil
	}
	return json.Marshal(map[string]map[string]savedDeployment{"machineDeployments": all})
}
