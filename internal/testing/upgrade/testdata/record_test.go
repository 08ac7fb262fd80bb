package upgrade

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/intercept"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/scenario"
	"github.com/workerkit/workerkit/internal/seal"
	"github.com/workerkit/workerkit/internal/workers"
)

// This file compiles only in the release's source, where the script beside it puts it.

func TestRecord(t *testing.T) {
	for _, situation := range []string{"settled", "mid-roll"} {
		r := &recorder{seen: map[string]bool{}}
		synctest.Test(t, func(t *testing.T) {
			w := begin(t, situation == "mid-roll")
			r.keep(w, "before the move")
			r.follow(w, "out")
			require.NoError(t, w.move(w.seeds[0], w.seeds[1]))
		})
		// The first stage has no move to undo, and the last one's way back is a new move.
		for i, at := range slices.Clone(r.Stages[1 : len(r.Stages)-1]) {
			synctest.Test(t, func(t *testing.T) {
				w := r.load(t, at)
				r.follow(w, fmt.Sprint("back from ", i+1))
				require.NoError(t, w.move(w.seeds[1], w.seeds[0]))
			})
		}
		r.write(t, filepath.Join(os.Getenv("STAGES_DIR"), situation+".json.gz"))
		t.Logf("%s: %d stages, %d objects", situation, len(r.Stages), len(r.Objects))
	}
}

// begin has three machines in two zones in seed A. In a roll, each zone also has
// a new one that does not boot.
func begin(t *testing.T, roll bool) *world {
	w := newWorld(t)
	shoot := scenario.NewShoot(t, w, scenario.Pool("cpu", 2, 8, "a", "b"))
	shoot.Cloud, shoot.Cluster.Shoot.Status.TechnicalID = w.cloud, workerKey.Namespace
	site, home := shoot.In(scenario.SeedA), w.seeds[0]
	shoot.In(scenario.SeedB)
	site.Request()
	home.serve()
	site.Autoscale("cpu-z1", 2)
	home.settle()
	home.save()
	if roll {
		w.boot = w.cloud.Inject(actuatortest.Fault{StallBoot: true})
		shoot.SetImage("2.0.0")
		site.Request()
		home.serve()
	}
	return w
}

func (w *world) Host(t *testing.T, in scenario.Seed, namespace string, _ *actuatortest.Cloud) client.Client {
	c := w.seeds[in].direct
	require.NoError(t, c.Create(w.ctx, &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: mcm.Name}, Spec: appsv1.DeploymentSpec{Replicas: new(int32)},
	}))
	return c
}

func (w *world) Eventually(t *testing.T, check func() error) { require.NoError(t, check()) }

type recorder struct {
	recording
	seen map[string]bool
}

func (r *recorder) follow(w *world, way string) {
	w.written = func(s *seed, call intercept.Call) {
		r.keep(w, strings.TrimSpace(fmt.Sprintf("%s, in %s %s %s %s", way, s.name, call.Verb, call.Kind, call.Subresource)))
	}
}

// keep adds the world as it is now, unless a stage like it is known.
func (r *recorder) keep(w *world, name string) {
	at := stage{Name: fmt.Sprint(len(r.Stages), " ", name), Time: time.Now().UTC(), Ledger: w.cloud.Ledger()}
	outline := fmt.Sprint(w.seeds[0].outline(), w.seeds[1].outline(), len(at.Ledger.Deleted))
	if r.seen[outline] {
		return
	}
	r.seen[outline] = true
	if w.boot != nil {
		for _, vm := range at.Ledger.Created[3:] {
			at.Booting = append(at.Booting, vm.Machine)
		}
	}
	for i, s := range w.seeds {
		for _, object := range s.objects() {
			index := slices.IndexFunc(r.Objects, func(known json.RawMessage) bool { return string(known) == string(object) })
			if index < 0 {
				index, r.Objects = len(r.Objects), append(r.Objects, object)
			}
			at.Seeds[i] = append(at.Seeds[i], index)
		}
	}
	r.Stages = append(r.Stages, at)
}

// outline is all that a stage is told apart by. A kind has none, one or several objects.
func (s *seed) outline() string {
	live, err := machines.Read(s.w.ctx, s.direct, workerKey.Namespace, machines.All)
	require.NoError(s.w.t, err)
	outline := fmt.Sprint(s.mcmState())
	for _, kind := range live.Stages() {
		outline += fmt.Sprint(min(len(kind), 2), slices.ContainsFunc(kind, func(o client.Object) bool { return len(o.GetFinalizers()) == 0 }))
	}
	if worker := s.worker(); worker != nil {
		var record struct {
			Hop      int
			From, To string
		}
		_ = json.Unmarshal([]byte(worker.Annotations["workerkit.github.io/move"]), &record)
		outline += fmt.Sprintln(record.Hop, record.From != "", record.To != "", workers.Request(worker), worker.Annotations[seal.Annotation],
			workers.HasState(worker), seal.OnState(worker), worker.Finalizers, worker.DeletionTimestamp != nil)
		if last := worker.Status.LastOperation; last != nil {
			outline += fmt.Sprint(last.Type, last.State)
		}
	}
	return outline
}

func (s *seed) objects() (all []json.RawMessage) {
	for _, list := range []client.ObjectList{
		&extensionsv1alpha1.ClusterList{}, &extensionsv1alpha1.WorkerList{}, &corev1.SecretList{}, &appsv1.DeploymentList{}, &corev1.PodList{},
		&machinev1alpha1.MachineClassList{}, &machinev1alpha1.MachineDeploymentList{}, &machinev1alpha1.MachineSetList{}, &machinev1alpha1.MachineList{},
	} {
		require.NoError(s.w.t, s.direct.List(s.w.ctx, list))
		require.NoError(s.w.t, meta.EachListItem(list, func(item runtime.Object) error {
			kind, err := apiutil.GVKForObject(item, s.direct.Scheme())
			require.NoError(s.w.t, err)
			item.GetObjectKind().SetGroupVersionKind(kind)
			item.(client.Object).SetResourceVersion("")
			data, err := json.Marshal(item)
			all = append(all, data)
			return err
		}))
	}
	return all
}

func (r *recorder) write(t *testing.T, path string) {
	file, err := os.Create(path)
	require.NoError(t, err)
	zipper, err := gzip.NewWriterLevel(file, gzip.BestCompression)
	require.NoError(t, err)
	require.NoError(t, json.NewEncoder(zipper).Encode(r.recording))
	require.NoError(t, zipper.Close())
	require.NoError(t, file.Close())
}
