package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/internal/shoot"
	"github.com/workerkit/workerkit/internal/workers"
)

const allPools = "*"

// Pause returns the command that adds pools to a Worker's [actuator.PauseRollsAnnotation].
func Pause() *cobra.Command {
	return pauseCommand(&cobra.Command{
		Use:     "pause [NAME]",
		Short:   "Stop a Worker's rolls, while scaling and health replacement go on",
		Example: "  pause -n shoot--shop--prod\n  pause -n shoot--shop--prod --pools cpu,gpu",
	}, func(paused, named, _ sets.Set[string]) sets.Set[string] {
		if paused.Has(allPools) || len(named) == 0 {
			return sets.New(allPools)
		}
		return paused.Union(named)
	})
}

// Resume returns the command that takes pools out of that annotation.
func Resume() *cobra.Command {
	return pauseCommand(&cobra.Command{
		Use:     "resume [NAME]",
		Short:   "Let a Worker's paused rolls go on",
		Example: "  resume -n shoot--shop--prod\n  resume -n shoot--shop--prod --pools cpu",
	}, func(paused, named, known sets.Set[string]) sets.Set[string] {
		switch {
		case len(named) == 0:
			return nil
		case paused.Has(allPools):
			return known.Difference(named)
		default:
			return paused.Difference(named)
		}
	})
}

// pauseCommand has next say which pools are paused afterwards. named is empty for all pools.
func pauseCommand(cmd *cobra.Command, next func(paused, named, known sets.Set[string]) sets.Set[string]) *cobra.Command {
	var (
		selected selection
		output   format
		pools    []string
	)
	newCommand(cmd, 1, func(ctx context.Context, cmd *cobra.Command, args []string) error {
		named := sets.New(rollout.ParsePools(strings.Join(pools, ","))...)
		if len(named) == 0 && cmd.Flags().Changed("pools") {
			return usagef("--pools is empty; name pools, or leave it out for all")
		}
		if named.Has(allPools) {
			named = nil
		}
		c, worker, err := selected.openOne(ctx, args)
		if err != nil {
			return err
		}
		cluster, err := helper.ReadCluster(ctx, c, worker.Namespace)
		if err != nil {
			return err
		}
		live, err := machines.ReadOwned(ctx, c, worker, machines.Deployments)
		if err != nil {
			return err
		}
		result := pauseReport{Namespace: worker.Namespace, Name: worker.Name}
		if err := workers.Update(ctx, c, worker, func(worker *extensionsv1alpha1.Worker) error {
			known, paused := knownPools(worker, live), sets.New(rollout.ControlsOf(worker, cluster, rollout.Options{}).Paused...)
			if unknown := named.Difference(known).Difference(paused); len(unknown) > 0 {
				return fmt.Errorf("the Worker has no pool %s; choose from %s", prose.List(sets.List(unknown)), strings.Join(sets.List(known), ", "))
			}
			result.Paused = sets.List(next(paused, named, known))
			setPause(worker, cluster, result.Paused)
			return nil
		}); err != nil {
			return err
		}
		warnOfPause(cmd, worker, cluster, live)
		return output.print(cmd, result)
	})
	selected.addTo(cmd)
	output.addTo(cmd)
	cmd.Flags().StringSliceVar(&pools, "pools", nil, "comma-separated `names` of pools (default: all)")
	return cmd
}

// knownPools includes those that are removed, and still have a deployment.
func knownPools(worker *extensionsv1alpha1.Worker, live *machines.Objects) sets.Set[string] {
	known := sets.New[string]()
	for _, pool := range worker.Spec.Pools {
		known.Insert(pool.Name)
	}
	for _, d := range live.Deployments {
		known.Insert(rollout.PoolOf(d))
	}
	return known.Delete("")
}

func shootPauses(cluster *delegate.Cluster) bool {
	return len(rollout.ParsePools(shoot.Of(cluster).Annotations[actuator.PauseRollsAnnotation])) > 0
}

// setPause leaves an empty annotation only where it has to override the Shoot's.
func setPause(worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster, paused []string) {
	if len(paused) == 0 && !shootPauses(cluster) {
		delete(worker.Annotations, actuator.PauseRollsAnnotation)
		return
	}
	metav1.SetMetaDataAnnotation(&worker.ObjectMeta, actuator.PauseRollsAnnotation, strings.Join(paused, ","))
}

func warnOfPause(cmd *cobra.Command, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster, live *machines.Objects) {
	if !servedByWorkerkit(worker) {
		notef(cmd, "warning: workerkit has not reconciled this Worker, and Gardener's own actuator ignores the annotation; there, set spec.paused on the MachineDeployments")
	}
	if shootPauses(cluster) {
		notef(cmd, "warning: the Worker's annotation overrides the Shoot's, and any later change of that; run resume again once the Shoot has none")
	}
	if cmd.Name() == "resume" && shoot.Failed(cluster) {
		notef(cmd, "warning: the Shoot has failed, so the roll goes on only after you annotate the Shoot with gardener.cloud/operation=retry")
	}
	if cmd.Name() == "resume" && slices.ContainsFunc(live.Deployments, rollout.PausedByHand) {
		notef(cmd, "warning: a MachineDeployment was paused by hand, and stays so until you set its spec.paused to false")
	}
}

type pauseReport struct {
	Namespace string   `json:"namespace"`
	Name      string   `json:"name"`
	Paused    []string `json:"paused"`
}

func (r pauseReport) text(out io.Writer) {
	paused := "paused pools: " + strings.Join(r.Paused, ", ")
	switch {
	case len(r.Paused) == 0:
		paused = "no pool is paused"
	case slices.Contains(r.Paused, allPools):
		paused = "all pools are paused"
	}
	fmt.Fprintf(out, "%s/%s: %s\n", r.Namespace, r.Name, paused)
}
