package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
)

// Check returns the command that says whether it is safe to migrate a Shoot now. It needs
// only read access, and assumes nothing about the actuator in either seed.
func Check() *cobra.Command {
	var (
		selected selection
		output   format
	)
	cmd := newCommand(&cobra.Command{
		Use:   "check [NAME]",
		Short: "Say whether it is safe to migrate a Shoot now",
		Long: "Say whether a Shoot's machines can move to another seed now, with workerkit or with Gardener's own actuator.\n" +
			"It only reads, and exits with 3 if that is not safe.",
		Example: "  check -n shoot--shop--prod\n  check -A -o json",
	}, 1, func(ctx context.Context, cmd *cobra.Command, args []string) error {
		opened, err := selected.open(ctx, args)
		if err != nil {
			return err
		}
		items, failure := examineAll(ctx, opened.workers, func(ctx context.Context, worker *extensionsv1alpha1.Worker, result *workerCheck) error {
			return result.fill(ctx, cmd, opened.reads, worker)
		})
		if err := cmp.Or(ctx.Err(), output.print(cmd, checkReport{items})); err != nil {
			return err
		}
		if unsafe := kube.Filter(items, func(c workerCheck) bool { return len(c.Findings) > 0 }); len(unsafe) > 0 {
			return exitError{fmt.Errorf("it is not safe to migrate %s now", prose.Count(len(unsafe), "Worker")), exitFinding}
		}
		return failure
	})
	selected.addWithAllTo(cmd)
	output.addTo(cmd)
	return cmd
}

type workerCheck struct {
	subject
	Safe       bool      `json:"safe"`
	Machines   int       `json:"machines"`
	StateBytes int       `json:"stateBytes"`
	LimitBytes int       `json:"limitBytes"`
	Findings   []finding `json:"findings,omitempty"`
}

type finding struct {
	// Reason is for a script to read, such as TerminatingMachines.
	Reason  string   `json:"reason"`
	Problem string   `json:"problem"`
	Objects []string `json:"objects,omitempty"`
	Remedy  string   `json:"remedy"`
}

func (c *workerCheck) fill(ctx context.Context, cmd *cobra.Command, r client.Reader, worker *extensionsv1alpha1.Worker) error {
	seen, err := observe(ctx, cmd, r, worker, machines.Tree|machines.Classes)
	if err != nil {
		return err
	}
	snapshot, err := state.Capture(ctx, r, worker.Namespace)
	if err != nil {
		return err
	}
	c.Findings = workerFindings(seen)
	if seen.view.Active() { // Otherwise the objects are being released or restored, and the snapshot has the rest.
		c.Findings = append(c.Findings, machineFindings(seen.live)...)
	}
	encoded, err := state.Encode(snapshot)
	if err = cmp.Or(err, state.CheckSize(worker, encoded)); err != nil {
		c.Findings = append(c.Findings, finding{Reason: "StateTooLarge", Problem: "The machine state cannot be stored", Remedy: err.Error()})
	}
	c.Safe, c.Machines, c.StateBytes, c.LimitBytes = len(c.Findings) == 0, len(seen.live.Machines), len(encoded), state.MaxSize
	return nil
}

func workerFindings(o observation) []finding {
	waitingFor, remedy := diagnose(o)
	remedy = cmp.Or(remedy, "wait for "+cmp.Or(waitingFor, "that to end"))
	switch last := o.worker.Status.LastOperation; {
	case o.view.Phase() != lifecycle.Running && o.view.Phase() != lifecycle.New:
		return []finding{{Reason: "WrongPhase", Problem: "The Worker is in phase " + string(o.view.Phase()), Remedy: remedy}}
	case last == nil, workers.Request(o.worker) != "", o.unapplied() != "":
		return []finding{{Reason: "NotReconciled", Problem: "The Worker is not reconciled, so its nodes could change on arrival", Remedy: remedy}}
	case last.State != gardencorev1beta1.LastOperationStateSucceeded:
		return []finding{{Reason: "UnfinishedOperation", Problem: fmt.Sprintf("The Worker's %s is in state %s", last.Type, last.State), Remedy: remedy}}
	default:
		return nil
	}
}

func isTerminating[T client.Object](object T) bool { return object.GetDeletionTimestamp() != nil }

func machineFindings(live *machines.Objects) []finding {
	groups, strays := live.Groups()
	var rolling, scaling []string
	for _, d := range live.Deployments {
		group := groups[d.Name]
		switch staying := len(group.Machines) - len(kube.Filter(group.Machines, isTerminating)); {
		case len(group.Sets) == 0:
			strays = append(strays, group.Machines...)
		case rollout.Unfinished(group):
			rolling = append(rolling, d.Name)
		case staying > int(d.Spec.Replicas), d.DeletionTimestamp != nil, slices.ContainsFunc(group.Sets, isTerminating):
			scaling = append(scaling, d.Name)
		}
	}
	failed := kube.Filter(live.Machines, func(m *machinev1alpha1.Machine) bool {
		return m.Status.CurrentStatus.Phase == machinev1alpha1.MachineFailed && !isTerminating(m)
	})
	creating := kube.Filter(live.Machines, func(m *machinev1alpha1.Machine) bool { return !machines.HasVM(m) && !isTerminating(m) })
	return kube.Filter([]finding{
		{"TerminatingMachines", "Machines are being deleted, and Gardener's actuator may delete healthy ones in their place",
			kube.Names(kube.Filter(live.Machines, isTerminating)), "wait until they are deleted; with workerkit in both seeds, a move finishes their deletion"},
		{"UnfinishedRoll", "A roll is unfinished, and Gardener's actuator does not restore the old machines' class",
			rolling, "let the roll finish; with workerkit in both seeds, it goes on after a move"},
		{"PendingDeletions", "MachineDeployments are being deleted or scaled down, and the next seed would not finish that as planned",
			scaling, "wait until machine-controller-manager has deleted those machines; start it if it is stopped"},
		{"FailedMachines", "Machines have failed, and a snapshot does not keep that, so they would count as healthy on arrival",
			kube.Names(failed), "wait until they are replaced, or delete those that are preserved"},
		{"MissingClasses", "Machines use MachineClasses that are missing, so they cannot be deleted",
			live.MissingClasses(), "have the Worker reconciled, by which workerkit rebuilds them; or create each as a copy of its deployment's class"},
		{"StrayMachines", "Machines belong to no MachineDeployment, so no snapshot has them and the next seed would delete their VMs",
			kube.Names(kube.Filter(strays, machines.HasVM)), "give each an existing MachineSet as its owner, or delete it while machine-controller-manager runs"},
		{"MachinesWithoutVM", "Machines have no provider ID yet, so the next seed would delete a VM that is being created for them",
			kube.Names(creating), "wait until they have one; if their creation fails, remove that cause"},
	}, func(f finding) bool { return len(f.Objects) > 0 })
}

type checkReport struct {
	Items []workerCheck `json:"items"`
}

func (r checkReport) text(out io.Writer) {
	for _, c := range r.Items {
		if c.Error != "" {
			if len(r.Items) > 1 {
				fmt.Fprintf(out, "%s: not checked: %s\n", c.key(), c.Error)
			}
			continue
		}
		verdict := "safe to migrate"
		if !c.Safe {
			verdict = "NOT safe to migrate"
		}
		fmt.Fprintf(out, "%s: %s (%s; the state has %d of %d bytes)\n", c.key(), verdict, prose.Count(c.Machines, "machine"), c.StateBytes, c.LimitBytes)
		for _, f := range c.Findings {
			fmt.Fprintf(out, "  - %s.\n", f.Problem)
			if len(f.Objects) > 0 {
				fmt.Fprintf(out, "    Affected: %s\n", prose.List(f.Objects))
			}
			fmt.Fprintf(out, "    Remedy: %s\n", f.Remedy)
		}
	}
}
