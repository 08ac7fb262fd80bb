package lifecycle

import (
	"errors"
	"fmt"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// RecoveryAnnotation is on a Worker that Recover has created from a backup.
const RecoveryAnnotation = "workerkit.github.io/recovery"

// MarkRecovery lets a later Recover resume with the Worker.
func MarkRecovery(worker *extensionsv1alpha1.Worker) {
	metav1.SetMetaDataAnnotation(&worker.ObjectMeta, RecoveryAnnotation, "true")
}

// RequireRecoverable returns an error if a backed-up Worker may have left its seed for
// another than the given one. Fencing the dead seed would then not be enough.
func RequireRecoverable(backup *extensionsv1alpha1.Worker, seed string) error {
	record, err := recordOf(backup)
	if err != nil || record.To == seed || record.To == "" && !record.Standby {
		return err
	}
	return fmt.Errorf("the backup was taken during a move, so another seed may run the Worker: look for it there; "+
		"if no seed can run it any more, remove the annotation %s from the backup", MoveAnnotation)
}

// ResumeRecovery reports whether Recover may still replace the spec and the state of the
// Worker that it finds in the destination. It fails if that Worker is not its own.
func ResumeRecovery(live *extensionsv1alpha1.Worker) (open bool, err error) {
	v := Glance(live)
	v.Objects = v.Stage == RunningStage || v.Marker
	switch phase := v.Phase(); {
	case v.Deleting && (v.record.open() || held(live)):
		return false, errors.New("the destination's Worker is being deleted, and only its move keeps it from deleting the VMs: if the other seed is the dead one, " +
			"annotate it with gardener.cloud/operation=migrate, wait until its machine objects are gone, " + override + ", and run the recovery again")
	case v.record.open() || held(live):
		return false, errors.New("the destination's Worker is part of a move: if the other seed is the dead one, " + override + ", and annotate it with gardener.cloud/operation=restore")
	case live.Annotations[RecoveryAnnotation] == "":
		return false, errors.New("the destination has a Worker that is no part of this recovery: if it runs the Shoot, there is nothing to recover; " +
			"if it has no machine objects, annotate it with gardener.cloud/operation=restore, or delete it")
	case v.Deleting:
		return false, errors.New("the destination's Worker is being deleted: let that finish")
	case phase == Running, phase == Moving, phase == Staying:
		return false, nil
	case phase == AwaitingState, phase == Replaying, phase == Outdated:
		return true, nil
	default:
		return false, fmt.Errorf("the destination's Worker has changed to phase %s since it was recovered: restore it in the one seed where its machines are to run", phase)
	}
}
