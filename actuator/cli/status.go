package cli

import (
	"cmp"
	"context"
	"slices"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/spf13/cobra"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/rollout"
)

// Status returns the command that shows each Worker's phase, the progress of its pools,
// what it waits for, and the remedy. It needs only read access.
func Status() *cobra.Command {
	var (
		selected selection
		output   format
	)
	cmd := newCommand(&cobra.Command{
		Use:     "status [NAME]",
		Short:   "Show what Workers are doing, what they wait for, and the remedy",
		Example: "  status -A\n  status -n shoot--shop--prod -o json",
	}, 1, func(ctx context.Context, cmd *cobra.Command, args []string) error {
		opened, err := selected.open(ctx, args)
		if err != nil {
			return err
		}
		items, failure := examineAll(ctx, opened.workers, func(ctx context.Context, worker *extensionsv1alpha1.Worker, result *workerStatus) error {
			seen, err := observe(ctx, cmd, opened.reads, worker, machines.Tree)
			if err == nil {
				result.fill(seen)
			}
			return err
		})
		return cmp.Or(ctx.Err(), output.print(cmd, statusReport{Items: items, table: selected.all}), failure)
	})
	selected.addWithAllTo(cmd)
	output.addTo(cmd)
	return cmd
}

type workerStatus struct {
	subject
	Type       string          `json:"type,omitempty"`
	Phase      lifecycle.Phase `json:"phase,omitempty"`
	Hibernated bool            `json:"hibernated,omitempty"`
	// Operation and State are those of the last operation.
	Operation  gardencorev1beta1.LastOperationType  `json:"operation,omitempty"`
	State      gardencorev1beta1.LastOperationState `json:"state,omitempty"`
	LastError  string                               `json:"lastError,omitempty"`
	Pools      []poolStatus                         `json:"pools,omitempty"`
	WaitingFor string                               `json:"waitingFor,omitempty"`
	Remedy     string                               `json:"remedy,omitempty"`
}

type poolStatus struct {
	Name    string `json:"name"`
	Desired int    `json:"desired"`
	// Ready counts the machines that serve, and Updated those of them that have the current class.
	Ready       int  `json:"ready"`
	Updated     int  `json:"updated"`
	Terminating int  `json:"terminating"`
	Paused      bool `json:"paused,omitempty"`
	Removed     bool `json:"removed,omitempty"`
}

func (s *workerStatus) fill(o observation) {
	s.Type, s.Phase, s.Hibernated, s.Pools = o.worker.Spec.Type, o.view.Phase(), o.hibernated(), poolsOf(o)
	if last := o.worker.Status.LastOperation; last != nil {
		s.Operation, s.State = last.Type, last.State
	}
	if failure := o.worker.Status.LastError; failure != nil && s.State == gardencorev1beta1.LastOperationStateError {
		s.LastError = failure.Description
	}
	s.WaitingFor, s.Remedy = diagnose(o)
}

func poolsOf(o observation) (all []poolStatus) {
	paused := rollout.ControlsOf(o.worker, o.cluster, rollout.Options{}).Paused
	for _, pool := range o.worker.Spec.Pools {
		all = append(all, poolStatus{Name: pool.Name, Paused: paused.Has(pool.Name)})
	}
	groups, _ := o.live.Groups()
	for _, d := range o.live.Deployments {
		name, group := cmp.Or(rollout.PoolOf(d), d.Name), groups[d.Name]
		i := slices.IndexFunc(all, func(p poolStatus) bool { return p.Name == name })
		if i < 0 {
			i, all = len(all), append(all, poolStatus{Name: name, Paused: paused.Has(name), Removed: true})
		}
		pool, ready := &all[i], len(kube.Filter(group.Machines, machines.Serves))
		pool.Desired += int(d.Spec.Replicas)
		pool.Ready += ready
		pool.Updated += ready - len(kube.Filter(group.Outdated(d.Spec.Template.Spec.Class.Name), machines.Serves))
		pool.Terminating += len(kube.Filter(group.Machines, isTerminating))
		pool.Paused = pool.Paused || rollout.PausedByHand(d)
	}
	return all
}
