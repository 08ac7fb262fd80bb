package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/prose"
)

// Plan returns the command that shows what this build of the provider would do to the
// nodes of stored Workers, or of those in a file. It writes nothing.
func Plan(p Provider) *cobra.Command {
	c := &planCommand{provider: p}
	c.addToScheme = p.AddToScheme
	cmd := newCommand(&cobra.Command{
		Use:   "plan [NAME]",
		Short: "Show whether this build, or an edited Worker, would roll any node",
		Long: "Show what a reconcile by this build of the provider would do. Nothing is written.\n\n" +
			"It exits with 3 if nodes would be replaced, updated in place or removed, or if that cannot be ruled out.",
		Example: "  plan -A                     # before a release\n  plan -n shoot--shop--prod\n  plan -f edited-worker.yaml",
	}, 1, c.run)
	c.addWithAllTo(cmd)
	c.format.addTo(cmd)
	cmd.Flags().StringArrayVarP(&c.files, "filename", "f", nil, "`path` of a manifest with edited Workers, or - for standard input; may be repeated")
	cmd.Flags().StringVar(&c.oldFile, "file", "", "like --filename `path`, but exit with 0 even if nodes would roll")
	cmd.Flags().StringVar(&c.oldName, "name", "", "like the argument `NAME`, but exit with 0 even if nodes would roll")
	return cmd
}

type planCommand struct {
	selection
	format   format
	provider Provider
	files    []string
	// oldFile and oldName are from a release in which plan had no exit code for a roll.
	oldFile, oldName string
}

func (c *planCommand) run(ctx context.Context, cmd *cobra.Command, args []string) error {
	if err := cmp.Or(c.provider.validate(), c.validate(args)); err != nil {
		return err
	}
	opened, err := c.openWorkers(ctx, cmd, args)
	if err != nil {
		return err
	}
	planner := actuator.New(opened.reads, c.provider.NewFactory(opened.live), c.provider.options()...)
	items, failure := examineAll(ctx, opened.workers, func(ctx context.Context, worker *extensionsv1alpha1.Worker, result *workerPlan) error {
		if worker.Spec.Type != c.provider.Type {
			return fmt.Errorf("it has spec.type %q, not %q; plan it with the extension of its own type", worker.Spec.Type, c.provider.Type)
		}
		cluster, err := helper.ReadCluster(ctx, opened.reads, worker.Namespace)
		if err != nil {
			return err
		}
		plan, err := planner.Plan(ctx, logr.Discard(), worker, cluster)
		if err == nil {
			result.fill(plan)
		}
		return err
	})
	if err := cmp.Or(ctx.Err(), c.format.print(cmd, planReport{Items: items, brief: c.all})); err != nil {
		return err
	}
	if rolling := kube.Filter(items, func(p workerPlan) bool { return p.Rolls }); len(rolling) > 0 && c.oldFile+c.oldName == "" {
		return exitError{fmt.Errorf("nodes of %s would be replaced, updated or removed, or that cannot be ruled out", prose.Count(len(rolling), "Worker")), exitFinding}
	}
	return failure
}

func (c *planCommand) validate(args []string) error {
	sources := kube.Filter([]bool{c.all, len(args) > 0, len(c.files) > 0, c.oldFile != "", c.oldName != ""}, func(given bool) bool { return given })
	switch {
	case c.oldFile != "" && c.oldName+c.namespace != "":
		return usagef("--file names the Worker already; leave --namespace and --name out")
	case c.oldName != "" && c.namespace == "":
		return usagef("--name needs a namespace; give --namespace and --name, or --file")
	case len(sources) > 1:
		return usagef("give only one of a name, --filename and --all-namespaces")
	default:
		return nil
	}
}

func (c *planCommand) openWorkers(ctx context.Context, cmd *cobra.Command, args []string) (*seed, error) {
	if c.oldFile != "" {
		c.files = []string{c.oldFile}
	}
	if len(c.files) > 0 {
		live, err := c.connect(ctx)
		if err != nil {
			return nil, err
		}
		edited, err := c.readWorkers(ctx, cmd, live)
		return &seed{live: live, reads: live, workers: edited}, err
	}
	if c.oldName != "" {
		args = []string{c.oldName}
	}
	opened, err := c.open(ctx, args)
	if errors.Is(err, errNoWorker) && !c.all && c.namespace == "" {
		return nil, wrongUsage(err)
	}
	if err != nil || !c.all {
		return opened, err
	}
	opened.workers = kube.Filter(opened.workers, func(w *extensionsv1alpha1.Worker) bool { return w.Spec.Type == c.provider.Type })
	if len(opened.workers) == 0 {
		return nil, fmt.Errorf("%w of type %s in this cluster; check --context and --kubeconfig", errNoWorker, c.provider.Type)
	}
	return opened, nil
}

func (c *planCommand) readWorkers(ctx context.Context, cmd *cobra.Command, r client.Reader) (all []*extensionsv1alpha1.Worker, _ error) {
	file, err := readFiles(cmd, c.files)
	if err != nil {
		return nil, err
	}
	for _, document := range file.Documents {
		if document.Kind != extensionsv1alpha1.WorkerResource {
			notef(cmd, "warning: %s is ignored, because its kind is not Worker", document)
			continue
		}
		worker, err := decode[extensionsv1alpha1.Worker](cmd, document)
		if err != nil {
			return nil, err
		}
		worker.Namespace = cmp.Or(worker.Namespace, c.namespace)
		switch {
		case worker.Namespace == "" || worker.Name == "":
			return nil, fmt.Errorf("%s: set metadata.namespace and metadata.name, so that its machines can be found", document)
		case c.namespace != "" && worker.Namespace != c.namespace:
			return nil, fmt.Errorf("%s is in namespace %s, not %s; leave --namespace out", document, worker.Namespace, c.namespace)
		}
		if err := requireStored(ctx, cmd, r, worker); err != nil {
			return nil, err
		}
		all = append(all, worker)
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("%s holds 0 Workers; save one with kubectl get worker -o yaml", file.Name)
	}
	return all, nil
}

// requireStored stops a mistyped name, or the wrong seed, from passing for a new Worker.
func requireStored(ctx context.Context, cmd *cobra.Command, r client.Reader, worker *extensionsv1alpha1.Worker) error {
	stored, err := findWorkers(ctx, r, worker.Namespace, nil)
	switch {
	case err != nil && !errors.Is(err, errNoWorker):
		return err
	case slices.Contains(kube.Names(stored), worker.Name):
		return nil
	case len(stored) > 0 || worker.ResourceVersion != "" || worker.Status.LastOperation != nil:
		return fmt.Errorf("this seed has no Worker %s; check its name and namespace in the file, --context and --kubeconfig", client.ObjectKeyFromObject(worker))
	default:
		notef(cmd, "warning: this seed has no Worker %s, so it is planned as a new one", client.ObjectKeyFromObject(worker))
		return nil
	}
}
