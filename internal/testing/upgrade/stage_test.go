package upgrade

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator/actuatortest"
)

// recording is the content of a file in testdata.
type recording struct {
	// Objects holds each version of an object once.
	Objects []json.RawMessage `json:"objects"`
	Stages  []stage           `json:"stages"`
}

// stage is the world after one write.
type stage struct {
	Name string    `json:"name"`
	Time time.Time `json:"time"`
	// Seeds has indexes into the recording's objects. An owner comes before what it owns.
	Seeds  [2][]int            `json:"seeds"`
	Ledger actuatortest.Ledger `json:"ledger"`
	// Booting names the Machines whose VMs have not joined the cluster yet.
	Booting []string `json:"booting,omitempty"`
}

// load returns a new world at the stage.
func (r *recording) load(t *testing.T, at stage) *world {
	time.Sleep(time.Until(at.Time)) // sets the bubble's clock
	w := newWorld(t)
	w.loadCloud(at)

	// A seed gives each object a new UID, so every reference to the old one is rewritten.
	// A Worker refers to the other seed's Cluster, so the Clusters come first.
	var uids []string
	for _, clusters := range []bool{true, false} {
		for i, s := range w.seeds {
			for _, index := range at.Seeds[i] {
				var recorded metav1.PartialObjectMetadata
				require.NoError(t, json.Unmarshal(r.Objects[index], &recorded))
				if (recorded.Kind == "Cluster") != clusters {
					continue
				}
				object, err := s.direct.Scheme().New(recorded.GroupVersionKind())
				require.NoError(t, err)
				require.NoError(t, json.Unmarshal([]byte(strings.NewReplacer(uids...).Replace(string(r.Objects[index]))), object))
				uids = append(uids, string(recorded.UID), string(s.put(object.(client.Object)).GetUID()))
			}
		}
	}
	return w
}

func (w *world) loadCloud(at stage) {
	for _, vm := range at.Ledger.Created {
		_, err := w.cloud.CreateVM(vm.Machine, vm.Class)
		require.NoError(w.t, err)
	}
	for _, vm := range at.Ledger.Deleted {
		require.NoError(w.t, w.cloud.DeleteVM(vm.ID))
	}
	require.Equal(w.t, at.Ledger, w.cloud.Ledger())
	var heals []func()
	for _, machine := range at.Booting {
		heals = append(heals, w.cloud.Inject(actuatortest.Fault{Match: machine, StallBoot: true}))
	}
	if len(heals) > 0 {
		w.boot = func() {
			for _, heal := range heals {
				heal()
			}
		}
	}
}

// put stores an object with its status and its deletion, and returns the stored one.
func (s *seed) put(recorded client.Object) client.Object {
	generation := recorded.GetGeneration()
	if recorded.GetDeletionTimestamp() != nil {
		generation-- // The deletion will raise it.
	}
	live := recorded.DeepCopyObject().(client.Object)
	live.SetDeletionTimestamp(nil)
	if worker, ok := live.(*extensionsv1alpha1.Worker); ok {
		s.createAtGeneration(worker, generation)
	} else {
		require.NoError(s.w.t, s.direct.Create(s.w.ctx, live))
	}
	if copyStatus(live, recorded, live.GetGeneration()-generation) {
		require.NoError(s.w.t, s.direct.Status().Update(s.w.ctx, live))
	}
	if recorded.GetDeletionTimestamp() != nil {
		require.NoError(s.w.t, s.direct.Delete(s.w.ctx, live))
	}
	return live
}

// createAtGeneration changes the spec as often as it takes, and ends with the given one.
func (s *seed) createAtGeneration(worker *extensionsv1alpha1.Worker, generation int64) {
	worker.Spec.Region += strings.Repeat("-", int(generation-1))
	require.NoError(s.w.t, s.direct.Create(s.w.ctx, worker))
	for range generation - 1 {
		worker.Spec.Region = strings.TrimSuffix(worker.Spec.Region, "-")
		require.NoError(s.w.t, s.direct.Update(s.w.ctx, worker))
	}
}

// copyStatus adds shift to the observed generation, and reports whether the kind's status matters.
func copyStatus(to, from client.Object, shift int64) bool {
	switch to := to.(type) {
	case *extensionsv1alpha1.Worker:
		to.Status = from.(*extensionsv1alpha1.Worker).Status
	case *machinev1alpha1.MachineDeployment:
		to.Status = from.(*machinev1alpha1.MachineDeployment).Status
		to.Status.ObservedGeneration += shift
	case *machinev1alpha1.MachineSet:
		to.Status = from.(*machinev1alpha1.MachineSet).Status
		to.Status.ObservedGeneration += shift
	case *machinev1alpha1.Machine:
		to.Status = from.(*machinev1alpha1.Machine).Status
	default:
		return false
	}
	return true
}
