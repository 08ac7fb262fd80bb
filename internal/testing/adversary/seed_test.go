package adversary

import (
	"errors"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/testing/apistore"
	"github.com/workerkit/workerkit/internal/testing/intercept"
)

const mcmName = v1beta1constants.DeploymentNameMachineControllerManager

var workerKey = client.ObjectKey{Namespace: namespace, Name: workerName}

// seed is the Shoot's namespace in one seed, with its MCM and its extension.
type seed struct {
	extension
	w     *world
	name  string
	store *apistore.Store
	// skew is how far the seed's clock is ahead.
	skew time.Duration
	// closed says that gardenlet has deleted the namespace.
	closed bool
	// dead says that nothing in it runs or answers any more.
	dead bool

	mcm *actuatortest.MCM
	// mcmNews says that an object or the cloud has changed since MCM came to rest.
	mcmNews bool
}

func newSeed(w *world, name string) *seed {
	s := &seed{w: w, name: name, store: apistore.New(name)}
	s.store.Admit = s.admit
	s.mcm = actuatortest.NewMCM(s.store, namespace, w.cloud)
	s.supply()
	return s
}

// supply creates what a Worker needs around it, where that is missing.
func (s *seed) supply() {
	s.closed = false
	objects, err := actuatortest.Surroundings(s.w.newWorker(), s.w.cluster)
	s.w.must(err)
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: mcmName}, Spec: appsv1.DeploymentSpec{Replicas: new(int32)}}
	for _, object := range append(objects, deployment) {
		s.w.must(client.IgnoreAlreadyExists(s.store.Create(s.w.ctx, object)))
	}
}

func (w *world) newWorker() *worker {
	return &worker{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: workerName}, Spec: *w.spec.DeepCopy()}
}

// refusal is what the namespace's admission says to a write.
func (s *seed) refusal(c intercept.Call) error {
	if s.closed && c.Verb == "create" {
		return apierrors.NewForbidden(schema.GroupResource{Resource: c.Kind}, c.Name, errors.New("the namespace is deleted"))
	}
	return nil
}

// admit sees each change in the seed.
func (s *seed) admit(before, after client.Object) {
	if before == nil {
		after.SetCreationTimestamp(metav1.NewTime(after.GetCreationTimestamp().Add(s.skew)))
	}
	if changed, ok := after.(*worker); ok {
		old, _ := before.(*worker)
		s.shiftTimes(old, changed)
		s.w.history.observe(s, old, changed)
		s.watch(old, changed)
		return
	}
	s.mcmNews, s.unsaved = true, true
	switch object := after.(type) {
	case *machinev1alpha1.Machine:
		if s.w.author == mcmController && object.Spec.ProviderID != "" {
			s.w.judge.joined(object.Spec.ProviderID)
		}
		if s.w.author == mcmController && apistore.Gone(object) {
			s.w.judge.machineRemoved(object.Name)
		}
		if s.w.author == mcmController && (before == nil || before.GetDeletionTimestamp() == nil && object.DeletionTimestamp != nil) {
			s.w.note("MCM in %s: Machine %s, deleted: %t", s.name, object.Name, before != nil)
		}
	case *corev1.Pod:
		s.w.note("MCM in %s: runs: %t", s.name, before == nil)
	case *machinev1alpha1.MachineClass:
		s.w.history.observeClass(s, before == nil)
	}
}

// shiftTimes gives the times that a write sets the clock of its author. A bubble
// has only one clock.
func (s *seed) shiftTimes(before, after *worker) {
	if before == nil {
		before = &worker{}
	}
	if last, old := after.Status.LastOperation, before.Status.LastOperation; s.w.author.role == byExtension && last != nil && (old == nil || !old.LastUpdateTime.Equal(&last.LastUpdateTime)) {
		last.LastUpdateTime.Time = last.LastUpdateTime.Add(s.skew)
		if failure := after.Status.LastError; failure != nil && last.State == gardencorev1beta1.LastOperationStateError {
			failure.LastUpdateTime = last.LastUpdateTime.DeepCopy()
		}
	}
	const key = v1beta1constants.GardenerTimestamp
	if at, err := time.Parse(time.RFC3339Nano, after.Annotations[key]); err == nil && after.Annotations[key] != before.Annotations[key] {
		after.Annotations[key] = at.Add(s.w.author.skew).Format(time.RFC3339Nano)
	}
}

// worker returns the stored Worker, or nil. The caller must not change it.
func (s *seed) worker() *worker { return apistore.Peek[*worker](s.store, workerName) }

func (s *seed) hasWorker() bool { return !s.dead && s.worker() != nil }

func (s *seed) machines() []*machinev1alpha1.Machine {
	return apistore.PeekAll[*machinev1alpha1.Machine](s.store)
}

func (s *seed) deployment(name string) *machinev1alpha1.MachineDeployment {
	return apistore.Peek[*machinev1alpha1.MachineDeployment](s.store, name)
}

func (s *seed) mcmDeployment() *appsv1.Deployment {
	return apistore.Peek[*appsv1.Deployment](s.store, mcmName)
}

func (s *seed) mcmWanted() bool {
	return s.mcmDeployment() != nil && *s.mcmDeployment().Spec.Replicas > 0
}

func (s *seed) mcmRuns() bool { return apistore.Peek[*corev1.Pod](s.store, mcmName) != nil }

func (s *seed) mcmHasNews() bool {
	return s.mcmWanted() != s.mcmRuns() || s.mcmNews && s.mcmRuns()
}

// runMCM lets MCM do one thing, or all that it can.
func (s *seed) runMCM() {
	w := s.w
	w.as(mcmController, func() {
		if w.oneIn(3) {
			w.must(s.mcm.Settle(w.ctx))
			s.mcmNews = false
			return
		}
		acted, err := s.mcm.Step(w.ctx, w.Rand)
		w.must(err)
		s.mcmNews = acted
	})
	w.history.takeShootState(s)
	if w.judge.readLedger(s) {
		for _, other := range w.seeds {
			other.mcmNews = other.mcmNews || other != s
		}
	}
}

// edit changes a stored object at once.
func edit[T client.Object](s *seed, stored T, change func(T)) {
	object := stored.DeepCopyObject().(T)
	change(object)
	s.w.must(s.store.Update(s.w.ctx, object))
}

// purge removes objects whatever their finalizers.
func purge[T client.Object](s *seed, objects ...T) {
	for _, object := range objects {
		edit(s, object, func(o T) { o.SetFinalizers(nil) })
		s.w.must(client.IgnoreNotFound(s.store.Delete(s.w.ctx, object)))
	}
}

func (s *seed) scaleMCM(replicas int32) {
	edit(s, s.mcmDeployment(), func(d *appsv1.Deployment) { d.Spec.Replicas = &replicas })
}

// ask is the operator's request for an operation.
func (s *seed) ask(operation string) {
	s.w.note("** operator asks for %s in %s", operation, s.name)
	edit(s, s.worker(), func(live *worker) { request(live, operation) })
}

func request(live *worker, operation string) {
	metav1.SetMetaDataAnnotation(&live.ObjectMeta, v1beta1constants.GardenerOperation, operation)
	live.Annotations[v1beta1constants.GardenerTimestamp] = time.Now().UTC().Format(time.RFC3339Nano)
}

func (s *seed) cluster() *extensionsv1alpha1.Cluster {
	return apistore.Peek[*extensionsv1alpha1.Cluster](s.store, namespace)
}

func requestOf(live *worker) string { return live.Annotations[v1beta1constants.GardenerOperation] }

func lastOperation(live *worker) (_ gardencorev1beta1.LastOperationType, succeeded bool) {
	if last := live.Status.LastOperation; last != nil {
		return last.Type, last.State == gardencorev1beta1.LastOperationStateSucceeded
	}
	return "", false
}

func migrated(live *worker) bool {
	last, succeeded := lastOperation(live)
	return last == gardencorev1beta1.LastOperationTypeMigrate && succeeded
}

// ready is gardenlet's test of a Worker, without the comparison of times.
func ready(live *worker) bool {
	_, succeeded := lastOperation(live)
	return succeeded && !migrated(live) && requestOf(live) == "" && live.Status.LastError == nil && live.Status.ObservedGeneration == live.Generation
}
