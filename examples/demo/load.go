package main

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/examples/provider"
	"github.com/workerkit/workerkit/internal/manifest"
)

//go:embed worker.yaml
var builtInWorker string

// shoot is a Worker and its Cluster, complete and ready to be created.
type shoot struct {
	worker  *extensionsv1alpha1.Worker
	cluster *delegate.Cluster
	// notes say where the two differ from the file.
	notes []string
}

func (s *shoot) notef(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(s.notes, note) {
		s.notes = append(s.notes, note)
	}
}

// load takes the one Worker in file and supplies what a landscape would.
func load(file *manifest.File) (*shoot, error) {
	document, err := findWorker(file)
	if err != nil {
		return nil, err
	}
	worker, unknownFields, err := manifest.Decode[extensionsv1alpha1.Worker](document)
	if err != nil {
		return nil, err
	}
	stated, _, err := manifest.Decode[statedSizes](document)
	if err != nil {
		return nil, err
	}

	s := &shoot{}
	for _, path := range unknownFields {
		s.notef("ignored: %s, which is not a field of a Worker", path)
	}
	s.adopt(worker)
	s.completeWorker(stated)
	if problems := validate(s.worker, stated); len(problems) > 0 {
		return nil, fmt.Errorf("%s is invalid; correct these fields:\n%s", document, bullets(problems))
	}
	s.noteSecrets(file)
	if err := s.loadCluster(file); err != nil {
		return nil, err
	}
	return s, nil
}

func findWorker(file *manifest.File) (manifest.Document, error) {
	workers := file.OfKind(extensionsv1alpha1.WorkerResource)
	switch len(workers) {
	case 0:
		return manifest.Document{}, fmt.Errorf("%s holds no Worker, only %s; get one from a seed with kubectl get worker -n NAMESPACE -o yaml",
			file.Name, strings.Join(kindsIn(file), ", "))
	case 1:
	default:
		return manifest.Document{}, fmt.Errorf("%s holds %d Workers and the demo runs one; keep one of these:\n%s", file.Name, len(workers), bullets(workers))
	}
	if got, want := workers[0].APIVersion, extensionsv1alpha1.SchemeGroupVersion.String(); got != want {
		return manifest.Document{}, fmt.Errorf("%s has apiVersion %q; write %s", workers[0], got, want)
	}
	return workers[0], nil
}

func kindsIn(file *manifest.File) []string {
	var kinds []string
	for _, d := range file.Documents {
		kinds = append(kinds, fmt.Sprintf("kind %q", d.Kind))
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}

// adopt keeps a Worker's name and spec. The rest is from another seed, and would make the controller restore its state,
// finish its migration or its deletion.
func (s *shoot) adopt(worker *extensionsv1alpha1.Worker) {
	s.worker = &extensionsv1alpha1.Worker{
		ObjectMeta: metav1.ObjectMeta{Name: worker.Name, Namespace: worker.Namespace},
		Spec:       worker.Spec,
	}
	if worker.ResourceVersion != "" || worker.Status.LastOperation != nil || worker.Status.State != nil {
		s.notef("ignored: the Worker's status and server metadata, because the demo creates it anew")
	}
	if class := s.worker.Spec.Class; class != nil && *class != extensionsv1alpha1.ExtensionClassShoot {
		s.notef("ignored: spec.class %q, because the demo's controller serves the class shoot", *class)
		s.worker.Spec.Class = nil
	}
	// Another provider's settings may use a name that the example provider
	// knows, for something else.
	for i := range s.worker.Spec.Pools {
		if pool := &s.worker.Spec.Pools[i]; pool.ProviderConfig != nil && worker.Spec.Type != provider.Type {
			s.notef("ignored: the providerConfig of pool %s, which only provider %s can read", pool.Name, worker.Spec.Type)
			pool.ProviderConfig = nil
		}
	}
}

func bullets[T any](items []T) string {
	lines := make([]string, len(items))
	for i, item := range items {
		lines[i] = fmt.Sprintf("  - %v", item)
	}
	return strings.Join(lines, "\n")
}
