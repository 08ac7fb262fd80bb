package rollout

import (
	"maps"
	"slices"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/shoot"
)

// The annotations that control rolls. They are documented where they are exported, in
// package actuator.
const (
	PauseAnnotation  = prefix + "pause-rolls"
	StagedAnnotation = prefix + "staged-rolls"
	AllowAnnotation  = prefix + "allow-roll"

	prefix = "workerkit.github.io/"
)

// ControlAnnotations lists them.
var ControlAnnotations = []string{PauseAnnotation, StagedAnnotation, AllowAnnotation}

// copiedControls maps an annotation of the Worker to its copy on each deployment. Gardenlet
// creates the Worker anew in a move, and the copy arrives with the snapshot.
var copiedControls = map[string]string{
	PauseAnnotation:  prefix + "worker-pause-rolls",
	StagedAnnotation: prefix + "worker-staged-rolls",
}

// Options are the provider's choices.
type Options struct {
	// Staged applies to every pool, unless an annotation names the staged ones.
	Staged bool
	// Guard turns the roll guard on.
	Guard bool
}

// Pools is the value of a control annotation.
type Pools []string

// ParsePools allows spaces.
func ParsePools(value string) Pools {
	return strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(", \t\r\n", r) })
}

// Has reports whether the annotation covers a pool.
func (p Pools) Has(pool string) bool {
	return slices.Contains(p, "*") || slices.Contains(p, pool)
}

// Controls are what the annotations and the provider's options ask for.
type Controls struct {
	Paused, Staged, Allowed Pools
	Guard                   bool

	worker  *extensionsv1alpha1.Worker
	cluster *delegate.Cluster
}

// ControlsOf reads the annotations. One on the Worker wins over the Shoot's, even if it is empty.
func ControlsOf(worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster, options Options) Controls {
	c := Controls{Guard: options.Guard, worker: worker, cluster: cluster}
	c.Paused, _ = c.read(PauseAnnotation)
	c.Allowed, _ = c.read(AllowAnnotation)
	staged, annotated := c.read(StagedAnnotation)
	if !annotated && options.Staged {
		staged = Pools{"*"}
	}
	c.Staged = staged
	return c
}

func (c Controls) read(key string) (_ Pools, annotated bool) {
	value, annotated := c.worker.Annotations[key]
	if !annotated {
		value, annotated = shoot.Of(c.cluster).Annotations[key]
	}
	return ParsePools(value), annotated
}

// Source says where an annotation is read from.
func (c Controls) Source(key string) string {
	if _, onWorker := c.worker.Annotations[key]; onWorker {
		return "Worker"
	}
	return "Shoot"
}

// Unknown returns the names in an annotation that are of no pool. A removed pool
// counts for as long as it has a deployment.
func (c Controls) Unknown(key string, removed []Change) []string {
	named, _ := c.read(key)
	unknown := sets.New(named...).Delete("*")
	for _, pool := range c.worker.Spec.Pools {
		unknown.Delete(pool.Name)
	}
	for _, change := range removed {
		unknown.Delete(PoolOf(change.Current))
	}
	return sets.List(unknown)
}

// ControlsDiffer reports whether a control annotation was set, changed or removed.
func ControlsDiffer(before, after metav1.Object) bool {
	return slices.ContainsFunc(ControlAnnotations, func(key string) bool {
		old, had := before.GetAnnotations()[key]
		now, has := after.GetAnnotations()[key]
		return had != has || old != now
	})
}

// copyControls gives a deployment the copies of the Worker's own annotations.
func copyControls(worker *extensionsv1alpha1.Worker, d *machinev1alpha1.MachineDeployment) {
	for key, copied := range copiedControls {
		delete(d.Annotations, copied)
		if value, annotated := worker.Annotations[key]; annotated {
			metav1.SetMetaDataAnnotation(&d.ObjectMeta, copied, value)
		}
	}
}

// CopiedControls returns the Worker's annotations of which a deployment's have a copy.
func CopiedControls(annotations map[string]string) map[string]string {
	controls := maps.Clone(copiedControls)
	for key, copied := range copiedControls {
		delete(controls, key)
		if value, annotated := annotations[copied]; annotated {
			controls[key] = value
		}
	}
	return controls
}
