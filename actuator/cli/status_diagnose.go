package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"

	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/internal/shoot"
	"github.com/workerkit/workerkit/internal/workers"
)

// diagnose returns the first obstacle in the order in which an operator must remove them.
// The remedy is "" if waiting is enough.
func diagnose(o observation) (waitingFor, remedy string) {
	worker, last := o.worker, o.worker.Status.LastOperation
	pending, failed := rollout.Pending(o.live)
	request, askForReconcile := workers.Request(worker), fmt.Sprintf("kubectl -n %s annotate worker %s %s=reconcile", worker.Namespace, worker.Name, v1beta1constants.GardenerOperation)
	unfinished := request != "" || last == nil || last.State != gardencorev1beta1.LastOperationStateSucceeded || worker.DeletionTimestamp != nil
	stopped, hibernated := mcm.WhyStopped(o.mcm), o.hibernated()
	switch refusal := o.refusal(); {
	case unfinished && shoot.Failed(o.cluster):
		return "a retry of its Shoot, which has failed", "annotate the Shoot with " + v1beta1constants.GardenerOperation + "=retry"
	case refusal != nil && o.isProcessing():
		return reportedWait(last), ""
	case o.view.HasMoveRecord() && !o.isProcessing():
		return "the end of its move", "run the same " + o.program + " move again, or with the seeds swapped to go back"
	case refusal != nil && worker.Annotations[lifecycle.RecoveryAnnotation] != "" && o.view.RestoreAsked:
		return "the end of its recovery", "remove the cause of the last error, and run " + o.program + " recover again"
	case errors.Is(refusal, lifecycle.ErrSealed):
		return "the next step of its move", strings.TrimPrefix(refusal.Error(), lifecycle.ErrSealed.Error()+": ")
	case refusal != nil:
		return "its deletion", refusal.Error()
	case last == nil, request == v1beta1constants.GardenerOperationReconcile:
		return "the extension to begin", fmt.Sprintf("if this lasts, check that the extension for type %s is running", worker.Spec.Type)
	case stopped != "" && !hibernated && len(o.live.Deployments) > 0:
		return "machine-controller-manager to be started", stopped
	case o.unapplied() != "":
		return "a request to " + o.unapplied(), askForReconcile
	case failed != nil:
		return failed.Error(), "remove that cause; machine-controller-manager then tries again"
	case last.State == gardencorev1beta1.LastOperationStateError && rollout.ReportsPause(last.Description):
		return cmp.Or(pending, "the roll to be resumed"), resumeRemedy(o)
	case last.State == gardencorev1beta1.LastOperationStateError && !rollout.ReportsWait(last.Description):
		return "a retry by the extension", "remove the cause of the last error; the extension then goes on"
	case hibernated:
		return "", ""
	case pending == "" && o.isProcessing():
		return reportedWait(last), ""
	default:
		return pending, ""
	}
}

// reportedWait is what the extension says of a running operation.
func reportedWait(last *gardencorev1beta1.LastOperation) string {
	_, reported, _ := strings.Cut(last.Description, "waiting for ")
	return cmp.Or(reported, "its "+string(last.Type)+" to finish")
}

func resumeRemedy(o observation) string {
	if slices.ContainsFunc(o.live.Deployments, rollout.PausedByHand) {
		return "set spec.paused to false on the paused MachineDeployments"
	}
	return o.program + " resume -n " + o.worker.Namespace
}
