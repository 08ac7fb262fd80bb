package component

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/workers"
)

// recordAnnotation holds a record. It is all the memory that Move has.
const recordAnnotation = "workerkit.github.io/move"

// record is a Worker's place in its moves.
type record struct {
	// Hop grows with each seed. Of two Workers, the higher has the newer state.
	Hop int `json:"hop"`
	// From is the seed that still has the Worker's predecessor.
	From string `json:"from,omitempty"`
	// To is the one seed to which the Worker's snapshot may go.
	To string `json:"to,omitempty"`
}

// recordOf returns the zero record for a Worker that has never moved.
func recordOf(worker *extensionsv1alpha1.Worker) record {
	r, _ := parseRecord(worker)
	return r
}

func parseRecord(worker *extensionsv1alpha1.Worker) (r record, err error) {
	if worker != nil && worker.Annotations[recordAnnotation] != "" {
		if err = json.Unmarshal([]byte(worker.Annotations[recordAnnotation]), &r); err != nil {
			err = fmt.Errorf("the annotation %s of %s is damaged (%w): remove it if no move is under way", recordAnnotation, kube.Describe(worker), err)
		}
	}
	return r, err
}

func (r record) put(worker *extensionsv1alpha1.Worker) {
	data, _ := json.Marshal(r) //nolint:errchkjson // An int and two strings always encode.
	metav1.SetMetaDataAnnotation(&worker.ObjectMeta, recordAnnotation, string(data))
}

// stage is how far a move has come.
type stage int

const (
	// departing: the source has the newest state.
	departing stage = iota
	// handedOver: the destination has its Worker.
	handedOver
	// recalled: it has, and a move back to the source has begun.
	recalled
	// arrived: the source Worker is gone.
	arrived
	// undo: the destination is the source of a move that created no Worker.
	undo
	// returning: such a destination is being restored in place.
	returning
)

// stageOf tells the stage from the two Workers, or why they cannot be the ends of
// one move.
func stageOf(source, destination side) (stage, error) {
	from, errFrom := parseRecord(source.worker)
	to, errTo := parseRecord(destination.worker)
	if err := errors.Join(errFrom, errTo); err != nil {
		return 0, err
	}
	if source.worker == nil {
		switch {
		case destination.worker != nil && to.To == source.id:
			return undo, nil
		case destination.worker != nil && to.From == source.id && to.To == "" && unready(destination.worker) != "":
			return returning, nil
		case destination.worker != nil && to.Hop > 0 && to.To == "" && cmp.Or(to.From, source.id) == source.id:
			return arrived, nil
		default:
			return 0, fmt.Errorf("the source has no Worker %s: check its name and namespace", source.key())
		}
	}
	const orGiveUp = "; if that seed is gone for good, remove the Worker's annotation " + recordAnnotation
	switch {
	case destination.worker != nil && to.Hop > from.Hop && to.From == source.id && to.To == "":
		return handedOver, nil
	case destination.worker != nil && to.Hop > from.Hop && to.From == source.id && to.To == source.id:
		return recalled, nil
	case destination.worker != nil && to.Hop > from.Hop:
		return 0, errors.New("the destination has the newer state: run the move the other way")
	case from.To != "" && from.To != destination.id:
		return 0, errors.New("the Worker is on its way to another seed: finish that move, or go back from there" + orGiveUp)
	case from.From != "" && from.From != destination.id:
		return 0, errors.New("the Worker's move from another seed is unfinished: run that move again first" + orGiveUp)
	case destination.worker == nil, from.From == destination.id:
		return departing, nil
	case left(destination.worker) && to.To == "" && (!workers.Migrated(source.worker) || from.To == destination.id):
		return departing, nil // a leftover of a move by other means
	default:
		return 0, fmt.Errorf("the destination has a Worker %s that is no part of this move: move it away, or choose another namespace", destination.key())
	}
}
