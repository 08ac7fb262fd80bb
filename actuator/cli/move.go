package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/prose"
)

// Move returns the command for [component.Move].
func Move() *cobra.Command {
	c := &moveCommand{to: seedFlags{prefix: "to-"}}
	cmd := newCommand(&cobra.Command{
		Use:   "move [NAME]",
		Short: "Move a Worker to another seed, without touching a VM",
		Long: "Move a Worker whose machine state the extension owns. Under a gardenlet, migrate the Shoot instead.\n\n" +
			"The destination needs the Cluster, the credentials and user-data secrets, machine-controller-manager's\n" +
			"Deployment and a running extension. Run it again to resume, or with the seeds swapped to go back.",
		Example: "  move -n shoot--shop--prod --context seed-a --to-context seed-b --dry-run",
	}, 1, c.run)
	c.from.addTo(cmd)
	c.addTo(cmd)
	cmd.Flags().StringVar(&c.to.kubeconfig, "to-kubeconfig", "", "`path` of the destination's kubeconfig (default: the source's)")
	cmd.Flags().StringVar(&c.to.context, "to-context", "", "`name` of the destination's context")
	cmd.Flags().StringVar(&c.toNamespace, "to-namespace", "", "`namespace` in the destination (default: the source's)")
	complete(cmd, "to-context", func(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		return c.destination().completeContexts(cmd, args, prefix)
	})
	return cmd
}

type moveCommand struct {
	transferFlags
	from        selection
	to          seedFlags
	toNamespace string
}

func (c *moveCommand) destination() *seedFlags {
	to := c.to
	if to.kubeconfig == "" {
		to.kubeconfig, to.context = c.from.kubeconfig, cmp.Or(to.context, c.from.context)
	}
	return &to
}

func (c *moveCommand) run(ctx context.Context, cmd *cobra.Command, args []string) error {
	if c.to.kubeconfig+c.to.context+c.toNamespace == "" {
		return usagef("name the destination with --to-context, --to-kubeconfig or --to-namespace")
	}
	if err := c.validate(); err != nil {
		return err
	}
	from, to, err := c.locations(ctx)
	if err != nil {
		return err
	}
	if source := c.from.describe(from.Namespace); source == c.destination().describe(to.Namespace) {
		return usagef("the source and the destination are both %s; check --context and --to-context", source)
	}
	name, err := nameToMove(ctx, args, from, to)
	if err != nil {
		return err
	}
	checked, err := component.CheckMove(ctx, name, from, to, c.options()...)
	if err != nil {
		return err
	}
	result := transferReport{Name: name, Namespace: to.Namespace, DryRun: c.dryRun, Resumed: checked.Resumed, Saved: countSaved(checked.Snapshot)}
	route := fmt.Sprintf("Worker %s with %s from %s to %s", name, prose.Count(result.Saved, "machine"),
		c.from.describe(from.Namespace), c.destination().describe(to.Namespace))
	question := "Move " + route + "?"
	if checked.Resumed {
		question = "An earlier run has begun to move " + route + ". Resume that?"
	}
	if c.dryRun {
		result.summary = "The checks pass for moving " + route + ". Nothing was changed."
		return c.format.print(cmd, result)
	}
	if err := c.confirm(ctx, cmd, question); err != nil {
		return err
	}
	moved, err := component.Move(ctx, name, from, to, append(c.options(), withProgress(cmd))...)
	if err != nil {
		resolved := map[string]string{"namespace": from.Namespace, "context": c.from.resolvedContext(), "to-context": c.destination().resolvedContext()}
		return withResumeLine(ctx, cmd, []string{name}, resolved, err)
	}
	result.Saved, result.Kept, result.Retired = countSaved(moved.Snapshot), moved.Kept, moved.Retired
	result.summary = fmt.Sprintf("Moved Worker %s to %s, with %s on the same VMs.", name, c.destination().describe(to.Namespace), prose.Count(len(moved.Kept), "machine"))
	if moved.Snapshot == nil {
		result.summary = fmt.Sprintf("Worker %s is in %s already.", name, c.destination().describe(to.Namespace))
	}
	return c.format.print(cmd, result)
}

func (c *moveCommand) locations(ctx context.Context) (from, to component.Location, err error) {
	if from.Client, err = c.from.connect(ctx); err != nil {
		return from, to, err
	}
	from.Namespace = c.from.resolvedNamespace()
	to.Namespace = cmp.Or(c.toNamespace, from.Namespace)
	to.Client, err = c.destination().connect(ctx)
	return from, to, err
}

// nameToMove looks in the destination too, because a move's last step deletes the source's Worker.
func nameToMove(ctx context.Context, args []string, from, to component.Location) (string, error) {
	if len(args) > 0 {
		return args[0], nil
	}
	found, err := findWorkers(ctx, from.Client, from.Namespace, nil)
	if errors.Is(err, errNoWorker) {
		if arrived, _ := findWorkers(ctx, to.Client, to.Namespace, nil); len(arrived) > 0 { // Else the source's error stands.
			found, err = arrived, nil
		}
	}
	if err != nil {
		return "", err
	}
	if len(found) > 1 {
		return "", fmt.Errorf("the namespace has the Workers %s; name one", prose.List(kube.Names(found)))
	}
	return found[0].Name, nil
}
