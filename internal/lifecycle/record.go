package lifecycle

import (
	"encoding/json"
	"errors"
	"fmt"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/workers"
)

// MoveAnnotation holds a [Record]. It is also the name of the finalizer that keeps both
// Workers of a move, and so their snapshots, until the move is closed.
const MoveAnnotation = "workerkit.github.io/move"

// Record is a Worker's place in its moves. Move keeps no other state.
//
// Of a move's two Workers, at most one is not on standby. The right to run passes in
// two conditional writes: one Worker grants it and stands by, and the other takes it.
type Record struct {
	// Hop grows with each grant and each take.
	Hop int `json:"hop"`
	// From is the seed that still has the Worker's predecessor.
	From string `json:"from,omitempty"`
	// To is the one seed to which the Worker's snapshot may go.
	To string `json:"to,omitempty"`

	// Earlier releases wrote none of the rest.

	// Worker is the UID for which an open record holds.
	Worker types.UID `json:"worker,omitempty"`
	// Standby says that this Worker must not be restored.
	Standby bool `json:"standby,omitempty"`
	// Grant is the UID of the Worker that may take the right to run.
	Grant types.UID `json:"grant,omitempty"`
}

// ErrDamagedRecord means that a Worker's record is not valid JSON.
var ErrDamagedRecord = errors.New("the record of the move is damaged")

func recordOf(worker *extensionsv1alpha1.Worker) (r Record, err error) {
	if value := worker.Annotations[MoveAnnotation]; value != "" {
		if err := json.Unmarshal([]byte(value), &r); err != nil {
			return Record{}, fmt.Errorf("%w (%w): remove the annotation %s from %s", ErrDamagedRecord, err, MoveAnnotation, kube.Describe(worker))
		}
	}
	return r, nil
}

func (r Record) open() bool { return r.From != "" || r.To != "" }

func (r Record) names(seed string) bool { return r.From == seed || r.To == seed }

func (r Record) copied(worker *extensionsv1alpha1.Worker) bool {
	return r.Worker != "" && r.Worker != worker.UID
}

func held(worker *extensionsv1alpha1.Worker) bool {
	return controllerutil.ContainsFinalizer(worker, MoveAnnotation)
}

// Record changes a Worker as the step asks, and leaves the write to the caller. own
// is the end that the step is for, and worker a copy of its Worker.
func (s Step) Record(worker *extensionsv1alpha1.Worker, own, other End) {
	r, hop := own.Record, max(own.Record.Hop, other.Record.Hop)+1
	switch s.Action {
	case Claim:
		r = Record{Hop: r.Hop, From: r.From, To: other.Seed}
	case Create:
		r = Record{From: other.Seed, Standby: true}
		metav1.SetMetaDataAnnotation(&worker.ObjectMeta, ReplayAnnotation, replayPending)
	case Yield:
		r.Standby, r.Grant = true, ""
		if !r.open() {
			r.From = other.Seed
		}
	case Grant:
		r = Record{Hop: hop, To: other.Seed, Standby: true, Grant: other.UID}
	case Take, Reclaim:
		r = Record{Hop: hop, From: other.Seed}
		if own.Outdated {
			// Both ends have run since they parted, and the other one was chosen.
			delete(worker.Annotations, StageAnnotation)
		}
	case Close:
		setJSON(worker, MoveAnnotation, Record{Hop: max(r.Hop, 1)})
		fallthrough
	case Remove:
		controllerutil.RemoveFinalizer(worker, MoveAnnotation)
		return
	default:
		return
	}
	r.Worker = worker.UID
	setJSON(worker, MoveAnnotation, r)
	if worker.DeletionTimestamp == nil { // The API server allows no new finalizer then.
		controllerutil.AddFinalizer(worker, MoveAnnotation)
	}
	if r.Standby && workers.Request(worker) == v1beta1constants.GardenerOperationRestore {
		// An earlier release does not know standby, and would serve the request.
		worker.Annotations[v1beta1constants.GardenerOperation] = v1beta1constants.GardenerOperationWaitForState
	}
}
