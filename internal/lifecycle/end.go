package lifecycle

import (
	"context"
	"fmt"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/internal/workers"
)

// End is one end of a Move. Without a Worker it has only Seed and Objects.
type End struct {
	// Seed tells the seed and namespace from all others.
	Seed string
	// Objects: the namespace has a machine object.
	Objects bool

	Exists bool
	UID    types.UID
	Record Record
	// Held: the Worker has the move's finalizer. Copy: its record or its mark is another Worker's.
	Held, Copy bool
	// Phase leaves the record out.
	Phase                      Phase
	Active, Outdated, Deleting bool

	// Snapshot is the digest of the state, or "". Counter is 0 if it is unknown.
	Snapshot string
	Counter  int
	// Latest is the counter of its last seal or replay, which the snapshot may not show yet.
	Latest int
	// Served: an extension has begun an operation on the Worker.
	Served bool
	// Migrating and Restoring: that operation is requested.
	Migrating, Restoring bool
	// MigrateBegun: the extension has begun a Migrate, and not finished it. Migrated: it has finished one.
	MigrateBegun, Migrated bool
	// Ready: it runs, and has done all that it can for now.
	Ready bool
}

// ObserveEnd reads one end of a Move. The Worker is nil if there is none.
func ObserveEnd(ctx context.Context, r client.Reader, key client.ObjectKey, seed string) (End, *extensionsv1alpha1.Worker, error) {
	end := End{Seed: seed}
	v, err := Observe(ctx, r, &extensionsv1alpha1.Worker{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}, Given{})
	if client.IgnoreNotFound(err) != nil {
		return end, nil, err
	}
	end.Objects = v.Objects
	if !end.Objects {
		if end.Objects, err = machines.Any(ctx, r, key.Namespace, machines.Machines|machines.Sets); err != nil {
			return end, nil, err
		}
	}
	if v.Rival {
		return end, nil, fmt.Errorf("%w: namespace %s has Worker %s, so delete one of the two", workers.ErrSecondWorker, key.Namespace, v.rival)
	}
	if !v.stored {
		return end, nil, nil
	}
	if _, err := recordOf(v.live); err != nil {
		return end, nil, err
	}
	v.describe(&end)
	return end, v.live, nil
}

// RestoredAgain reports whether the Worker has replayed the other one's snapshot, and then a later one of its own.
func (e End) RestoredAgain(source End) bool {
	return source.Counter > 0 && e.Latest > source.Counter+1
}

func (v *View) describe(end *End) {
	facts, request, last := v.Facts, workers.Request(v.live), v.live.Status.LastOperation
	facts.Move = NoMove
	end.Exists, end.UID, end.Record, end.Held = true, v.live.UID, v.record, held(v.live)
	end.Phase, end.Active, end.Deleting = facts.Phase(), facts.Active(), facts.Deleting
	end.Outdated = end.Phase == Outdated
	end.Copy = !end.Active && (v.record.copied(v.live) || v.Stage == CopiedStage && !v.record.open())
	end.Snapshot, end.Counter, end.Served = digest(v.State()), v.stamp.Counter, last != nil
	end.Latest, end.Migrated = v.counter(), workers.Migrated(v.live)

	end.MigrateBegun = workers.Unfinished(v.live, gardencorev1beta1.LastOperationTypeMigrate)
	end.Migrating = request == v1beta1constants.GardenerOperationMigrate
	end.Restoring = request == v1beta1constants.GardenerOperationRestore
	if !end.Active || last == nil || facts.MigrateAsked || facts.Migrated || request == v1beta1constants.GardenerOperationWaitForState {
		return
	}
	// A paused roll keeps its Restore from ever succeeding, but the machines have arrived.
	end.Ready = request == "" && last.State == gardencorev1beta1.LastOperationStateSucceeded || rollout.ReportsPause(last.Description)
}
