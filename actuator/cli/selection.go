package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/workers"
)

// selection has the flags that name Workers. A command's argument, if it has one, is the name.
type selection struct {
	seedFlags
	namespace string
	all       bool
}

func (s *selection) addTo(cmd *cobra.Command) {
	s.seedFlags.addTo(cmd)
	cmd.Flags().StringVarP(&s.namespace, "namespace", "n", "", "the Shoot's `namespace` in the seed (default: that of the context)")
	complete(cmd, "namespace", s.completeWorkers(func() string { return "" }, client.Object.GetNamespace))
	cmd.ValidArgsFunction = s.completeWorkers(s.resolvedNamespace, client.Object.GetName)
}

func (s *selection) addWithAllTo(cmd *cobra.Command) {
	s.addTo(cmd)
	cmd.Flags().BoolVarP(&s.all, "all-namespaces", "A", false, "take the Workers of all namespaces")
}

func (s *selection) resolvedNamespace() string {
	fromContext, _, _ := s.loader().Namespace() // connect reports a kubeconfig that is wrong.
	return cmp.Or(s.namespace, fromContext)
}

// seed is a connection, with the Workers that a command is about.
type seed struct {
	live client.Client
	// reads lists each kind once for all namespaces, with --all-namespaces. Otherwise it is live.
	reads   client.Client
	workers []*extensionsv1alpha1.Worker
}

// open finds the selected Workers. There is at least one.
func (s *selection) open(ctx context.Context, args []string) (*seed, error) {
	if s.all && len(args) > 0 {
		return nil, usagef("--all-namespaces takes all Workers; leave the name %q out", args[0])
	}
	c, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	if !s.all {
		found, err := findWorkers(ctx, c, s.resolvedNamespace(), args)
		return &seed{live: c, reads: c, workers: found}, err
	}
	reads := kube.Split(newListing(c), c)
	found, err := findWorkers(ctx, reads, "", nil)
	return &seed{live: c, reads: reads, workers: found}, err
}

// openOne is open for a command that changes a Worker.
func (s *selection) openOne(ctx context.Context, args []string) (client.Client, *extensionsv1alpha1.Worker, error) {
	opened, err := s.open(ctx, args)
	if err != nil {
		return nil, nil, err
	}
	if len(opened.workers) > 1 {
		return nil, nil, fmt.Errorf("the namespace has the Workers %s; name one", prose.List(kube.Names(opened.workers)))
	}
	return opened.live, opened.workers[0], nil
}

var errNoWorker = errors.New("there is no Worker")

// findWorkers returns the named Worker, or else all in the namespace. "" is all namespaces.
func findWorkers(ctx context.Context, r client.Reader, namespace string, name []string) ([]*extensionsv1alpha1.Worker, error) {
	if len(name) > 0 {
		worker, err := workers.Get(ctx, r, client.ObjectKey{Namespace: namespace, Name: name[0]})
		if err != nil {
			return nil, fmt.Errorf("%w; check the name, --namespace and --kubeconfig", err)
		}
		return []*extensionsv1alpha1.Worker{worker}, nil
	}
	found, err := kube.List[*extensionsv1alpha1.Worker](ctx, r, &extensionsv1alpha1.WorkerList{}, client.InNamespace(namespace))
	switch {
	case meta.IsNoMatchError(err):
		return nil, errors.New("this cluster has no Worker API, so it is no seed; choose the seed with --context or --kubeconfig")
	case err != nil:
		return nil, fmt.Errorf("listing the Workers: %w", err)
	case len(found) == 0 && namespace == "":
		return nil, fmt.Errorf("%w in this cluster; check --context and --kubeconfig", errNoWorker)
	case len(found) == 0:
		return nil, fmt.Errorf("%w in namespace %s; give the Shoot's namespace in the seed with -n, which status -A lists", errNoWorker, namespace)
	}
	slices.SortFunc(found, func(a, b *extensionsv1alpha1.Worker) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return found, nil
}

func (s *selection) completeWorkers(namespace func() string, part func(client.Object) string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) (all []cobra.Completion, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), 5*time.Second)
		defer cancel()
		// A completion has no place for an error.
		if c, err := s.connect(ctx); err == nil {
			found, _ := findWorkers(ctx, c, namespace(), nil)
			for _, worker := range found {
				all = append(all, part(worker))
			}
		}
		return slices.Compact(all), cobra.ShellCompDirectiveNoFileComp
	}
}
