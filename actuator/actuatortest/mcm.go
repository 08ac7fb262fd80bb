package actuatortest

import (
	"context"
	"math/rand/v2"
	"reflect"
	"slices"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
)

// shutdownRounds is how many rounds MCM's pod goes on working after its Deployment
// was scaled to 0.
const shutdownRounds = 3

// MCM simulates the machine-controller-manager of one namespace, with its dangers:
//
//   - it runs for as long as its pod exists, which outlives a scale-down;
//   - it adopts Machines and sets, fills a set that is short, and trims one that
//     is over;
//   - it rolls deployments, or updates them in place, unless they are paused;
//   - it neither scales nor updates an in-place deployment whose replicas change
//     while two of its sets have machines;
//   - it deletes the Machines that the autoscaler names;
//   - it ignores a deployment with an incomplete strategy, a class with an
//     incomplete node template, and each secret in another namespace;
//   - it holds finalizers, and cannot delete a Machine whose class is missing;
//   - through any class, terminating or not, it deletes each VM of its Cloud that
//     has no Machine.
//
// Under the manual in-place strategy, label a Machine
// node.machine.sapcloud.io/selected-for-update, as a user would label its node.
//
// It follows MCM 0.63. Before that version, a Machine keeps its class after an
// update in place. To simulate that, set the label app.kubernetes.io/version of the
// Deployment machine-controller-manager to a version such as v0.62.1.
//
// A [Seed] runs one for each hosted namespace. An MCM is not safe for
// concurrent use.
type MCM struct {
	client    client.Client
	namespace string
	cloud     *Cloud

	// stopping counts the rounds since the Deployment was scaled to 0.
	stopping int
	// vmsSeen is the length of the ledger when the MCM last had nothing to do.
	vmsSeen int
}

// NewMCM returns a simulator that works through c, which must be uncached and
// may be that of a real API server. It acts only when it is told to.
func NewMCM(c client.Client, namespace string, cloud *Cloud) *MCM {
	return &MCM{client: c, namespace: namespace, cloud: cloud}
}

// action is one thing that MCM could do next.
type action func(context.Context) error

// Settle lets MCM work until it has nothing left to do.
func (m *MCM) Settle(ctx context.Context) error {
	if m.stopping > 0 {
		m.stopping++
	}
	for {
		choices, err := m.choices(ctx, false)
		if err != nil || len(choices) == 0 {
			m.vmsSeen = m.cloud.activity()
			return err
		}
		for _, act := range choices {
			if err := ignoreRace(act(ctx)); err != nil {
				return err
			}
		}
	}
}

// Step has MCM do one of the things that it could do next, chosen by random. It
// reports whether there was any.
func (m *MCM) Step(ctx context.Context, random *rand.Rand) (bool, error) {
	choices, err := m.choices(ctx, true)
	if err != nil || len(choices) == 0 {
		return false, err
	}
	return true, ignoreRace(choices[random.IntN(len(choices))](ctx))
}

// ignoreRace lets a write fail that somebody else overtook. The next round reads again.
func ignoreRace(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}

// hasPendingWork reports whether MCM has something to do although no object has changed.
func (m *MCM) hasPendingWork() bool {
	return m.stopping > 0 || m.vmsSeen != m.cloud.activity()
}

// choices returns what all controllers could do, or else only the most urgent one.
func (m *MCM) choices(ctx context.Context, all bool) ([]action, error) {
	running, podActions, err := m.process(ctx, all)
	if err != nil || !running {
		return podActions, err
	}
	v, err := m.observe(ctx)
	if err != nil {
		return nil, err
	}
	var choices []action
	for _, controller := range []func() []action{
		v.sweep, v.holdSecrets, v.holdClasses, v.runMachines, v.runSets, v.runDeployments, v.reportStatus,
	} {
		choices = append(choices, controller()...)
		if len(choices) > 0 && !all {
			return choices, nil
		}
	}
	return append(choices, podActions...), nil
}

// process keeps the pod in step with the Deployment.
func (m *MCM) process(ctx context.Context, promptly bool) (running bool, _ []action, _ error) {
	wanted, err := mcm.StateOf(ctx, m.client, m.namespace)
	if err != nil {
		return false, nil, err
	}
	pod := &corev1.Pod{ObjectMeta: m.meta(), Spec: podSpec()}
	err = m.client.Get(ctx, client.ObjectKeyFromObject(pod), &corev1.Pod{})
	if client.IgnoreNotFound(err) != nil {
		return false, nil, err
	}
	running = err == nil
	m.stopping = max(m.stopping, 1)
	if !running || wanted == mcm.Running {
		m.stopping = 0
	} else if promptly || m.stopping > shutdownRounds {
		return true, []action{m.delete(pod)}, nil
	}
	if !running && wanted == mcm.Running {
		return false, []action{m.create(pod)}, nil
	}
	return running, nil, nil
}

// install creates MCM's Deployment.
func (m *MCM) install(ctx context.Context, c client.Writer) error {
	deployment := &appsv1.Deployment{ObjectMeta: m.meta()}
	deployment.Spec = appsv1.DeploymentSpec{
		Replicas: new(int32),
		Selector: &metav1.LabelSelector{MatchLabels: deployment.Labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: deployment.Labels}, Spec: podSpec()},
	}
	return c.Create(ctx, deployment)
}

func (m *MCM) meta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: m.namespace, Name: mcm.Name, Labels: map[string]string{v1beta1constants.LabelRole: mcm.Name}}
}

func podSpec() corev1.PodSpec {
	return corev1.PodSpec{Containers: []corev1.Container{{Name: "simulator", Image: "none"}}}
}

// view is what MCM's controllers decide on in one round.
type view struct {
	*MCM
	*machines.Objects
	// access says what MCM can do through each class, by its name.
	access  map[string]access
	secrets []*corev1.Secret
	// members has the Machines of each set, by its name.
	members map[string][]*machinev1alpha1.Machine
	vms     []VM
}

func (m *MCM) observe(ctx context.Context) (*view, error) {
	objects, err := machines.Read(ctx, m.client, m.namespace, machines.Tree|machines.Classes, client.UnsafeDisableDeepCopy)
	if err != nil {
		return nil, err
	}
	v := &view{MCM: m, Objects: objects, members: map[string][]*machinev1alpha1.Machine{}, vms: m.cloud.VMs()}
	for _, machine := range objects.Machines {
		set := machines.Owner(machine, "MachineSet")
		v.members[set] = append(v.members[set], machine)
	}
	var secrets corev1.SecretList
	if err := m.client.List(ctx, &secrets, client.InNamespace(m.namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	v.secrets = kube.Pointers(secrets.Items)
	v.access = v.classAccess()
	return v, nil
}

func (m *MCM) create(object client.Object) action {
	return func(ctx context.Context) error { return m.client.Create(ctx, object) }
}

func (m *MCM) delete(object client.Object) action {
	return func(ctx context.Context) error { return m.client.Delete(ctx, object) }
}

// edit returns the action that changes an object, if and when it is chosen.
func edit[T client.Object](m *MCM, object T, change func(T)) action {
	return func(ctx context.Context) error {
		change(own(object))
		return m.client.Update(ctx, object)
	}
}

func editStatus[T client.Object](m *MCM, object T, change func(T)) action {
	return func(ctx context.Context) error {
		change(own(object))
		return m.client.Status().Update(ctx, object)
	}
}

// own gives an object copies of the maps and slices that it shares with the store.
func own[T client.Object](object T) T {
	reflect.ValueOf(object).Elem().Set(reflect.ValueOf(object.DeepCopyObject()).Elem())
	return object
}

func (m *MCM) hold(object client.Object, finalizer string) action {
	return edit(m, object, func(o client.Object) { controllerutil.AddFinalizer(o, finalizer) })
}

func (m *MCM) letGo(object client.Object) action {
	return edit(m, object, func(o client.Object) { o.SetFinalizers(slices.DeleteFunc(o.GetFinalizers(), machines.IsFinalizer)) })
}

func deleted[T client.Object](object T) bool { return object.GetDeletionTimestamp() != nil }

// adoptable reports whether a selector claims an object that has no owner.
func adoptable(object client.Object, selector *metav1.LabelSelector) bool {
	return len(object.GetOwnerReferences()) == 0 && !deleted(object) && selector != nil &&
		labels.SelectorFromSet(selector.MatchLabels).Matches(labels.Set(object.GetLabels()))
}

func ownedBy(owner client.Object) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, machinev1alpha1.SchemeGroupVersion.WithKind(kube.Kind(owner)))}
}
