package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/spf13/cobra"

	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/workers"
)

// Recover returns the command for [component.Recover].
func Recover() *cobra.Command {
	c := &recoverCommand{}
	cmd := newCommand(&cobra.Command{
		Use:   "recover -f BACKUP",
		Short: "Recover a Worker in this seed, after its own seed was lost",
		Long: "Create a Worker from its backup, and have the extension adopt every VM that the cloud lists.\n\n" +
			"First revoke the cloud credentials that the dead seed has. If its machine-controller-manager woke\n" +
			"with them, it would delete every VM that this seed has created. Run it again to resume.",
		Example: "  recover --context seed-b -f worker.yaml --dry-run\n  recover --context seed-b -f worker.yaml -f shootstate.yaml --source-fenced",
	}, 0, c.run)
	c.to.seedFlags.addTo(cmd)
	c.addTo(cmd)
	cmd.Flags().StringVarP(&c.to.namespace, "namespace", "n", "", "`namespace` in this seed (default: that of the backup's Worker)")
	cmd.Flags().StringArrayVarP(&c.files, "filename", "f", nil, "`path` of the backup, with the Worker and perhaps its ShootState, or - for standard input; may be repeated")
	cmd.Flags().BoolVar(&c.fenced, "source-fenced", false, "confirm that the dead seed's cloud credentials are revoked")
	cmd.Flags().BoolVar(&c.complete, "complete-backup", false, "go on if the provider cannot list VMs; each VM that the backup lacks is then deleted without a drain")
	return cmd
}

type recoverCommand struct {
	transferFlags
	to               selection
	files            []string
	fenced, complete bool
}

func (c *recoverCommand) validate() error {
	switch {
	case len(c.files) == 0:
		return usagef("give the backup with -f")
	case !c.dryRun && !c.fenced:
		return usagef("revoke the cloud credentials of the dead seed, and confirm that with --source-fenced; " +
			"its machine-controller-manager could otherwise start again and delete VMs")
	case !c.dryRun && !c.yes && slices.Contains(c.files, "-"):
		return usagef("standard input has the backup, so it cannot confirm; add --yes")
	default:
		return c.transferFlags.validate()
	}
}

func (c *recoverCommand) run(ctx context.Context, cmd *cobra.Command, _ []string) error {
	if err := c.validate(); err != nil {
		return err
	}
	backup, err := c.readBackup(cmd)
	if err != nil {
		return err
	}
	seed, err := c.to.connect(ctx)
	if err != nil {
		return err
	}
	to, opts := component.Location{Client: seed, Namespace: cmp.Or(c.to.namespace, backup.Worker.Namespace, c.to.resolvedNamespace())}, c.options()
	if c.complete {
		opts = append(opts, component.WithCompleteBackup())
	}
	checked, err := component.CheckRecover(ctx, backup, to, opts...)
	if err != nil {
		return errors.New(strings.ReplaceAll(err.Error(), "WithCompleteBackup", "--complete-backup"))
	}
	result := transferReport{Name: backup.Worker.Name, Namespace: to.Namespace, DryRun: c.dryRun, Resumed: checked.Resumed, Saved: countSaved(checked.Snapshot)}
	what := fmt.Sprintf("Worker %s in %s, from a backup with %s", result.Name, c.to.describe(to.Namespace), prose.Count(result.Saved, "machine"))
	if c.dryRun {
		result.summary = "The checks pass for recovering " + what + ". Nothing was changed, and the cloud was not asked."
		return c.format.print(cmd, result)
	}
	if err := c.confirm(ctx, cmd, "Recover "+what+"?"); err != nil {
		return err
	}
	done, err := component.Recover(ctx, backup, to, append(opts, component.WithFencedSource(), withProgress(cmd))...)
	if err != nil && strings.Contains(err.Error(), workers.RequireListAnnotation) {
		err = fmt.Errorf("%w; if the backup has every VM, add --complete-backup", err)
	}
	if err != nil {
		return withResumeLine(ctx, cmd, nil, map[string]string{"namespace": to.Namespace, "context": c.to.resolvedContext()}, err)
	}
	result.Kept, result.Adopted, result.Unverified, result.Retired = done.Kept, done.Adopted, done.Unverified, done.Retired
	result.summary = fmt.Sprintf("Recovered Worker %s in %s: %s kept, %d adopted.", result.Name, c.to.describe(to.Namespace), prose.Count(len(done.Kept), "machine"), len(done.Adopted))
	return c.format.print(cmd, result)
}

func (c *recoverCommand) readBackup(cmd *cobra.Command) (backup component.Backup, err error) {
	all, err := readFiles(cmd, c.files)
	if err != nil {
		return backup, err
	}
	found, states := all.OfKind(extensionsv1alpha1.WorkerResource), all.OfKind("ShootState")
	if len(found) != 1 || len(states) > 1 {
		return backup, fmt.Errorf("%s holds %s and %s; give one Worker, and at most one ShootState",
			all.Name, prose.Count(len(found), "Worker"), prose.Count(len(states), "ShootState"))
	}
	if backup.Worker, err = decode[extensionsv1alpha1.Worker](cmd, found[0]); err == nil && len(states) == 1 {
		backup.ShootState, err = decode[gardencorev1beta1.ShootState](cmd, states[0])
	}
	return backup, err
}
