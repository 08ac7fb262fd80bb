package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/workerkit/workerkit/actuator"
)

// seedFlags say how to reach a seed.
type seedFlags struct {
	kubeconfig, context string
	// prefix is that of the flags' names.
	prefix      string
	addToScheme func(*runtime.Scheme) error
}

func (s *seedFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.kubeconfig, "kubeconfig", "", "`path` of the seed's kubeconfig (default: $KUBECONFIG, ~/.kube/config or the pod's service account)")
	cmd.Flags().StringVar(&s.context, "context", "", "`name` of the kubeconfig's context")
	complete(cmd, "context", s.completeContexts)
}

func (s *seedFlags) loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = s.kubeconfig
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: s.context})
}

func (s *seedFlags) load() (*rest.Config, *runtime.Scheme, error) {
	config, err := s.loader().ClientConfig()
	if err != nil {
		return nil, nil, fmt.Errorf("loading the kubeconfig: %w; give the seed's with --%skubeconfig", err, s.prefix)
	}
	// The API server's own fairness applies. client-go's 5 requests a second
	// would stretch the move of a large Shoot to minutes.
	config.QPS = -1
	scheme := runtime.NewScheme()
	err = actuator.AddToScheme(scheme)
	if s.addToScheme != nil {
		err = errors.Join(err, s.addToScheme(scheme))
	}
	return config, scheme, err
}

// newClient is client.New, except in tests, which put their own into the context.
type newClient func(*rest.Config, client.Options) (client.Client, error)

type newClientKey struct{}

// connect returns an uncached client.
func (s *seedFlags) connect(ctx context.Context) (client.Client, error) {
	config, scheme, err := s.load()
	if err != nil {
		return nil, err
	}
	log.SetLogger(logr.Discard())
	create, replaced := ctx.Value(newClientKey{}).(newClient)
	if !replaced {
		create = client.New
	}
	c, err := create(config, client.Options{Scheme: scheme})
	if err != nil {
		return nil, fmt.Errorf("connecting to the seed at %s: %w", config.Host, err)
	}
	return c, nil
}

func (s *seedFlags) completeContexts(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	config, _ := s.loader().RawConfig() // A completion has no place for an error.
	return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
}

// describe names a namespace with its API server, so that a person can confirm the seed.
func (s *seedFlags) describe(namespace string) string {
	config, err := s.loader().ClientConfig()
	if err != nil {
		return namespace
	}
	return namespace + " at " + config.Host
}

// resolvedContext is "" in a pod.
func (s *seedFlags) resolvedContext() string {
	config, _ := s.loader().RawConfig() // connect reports a kubeconfig that is wrong.
	return cmp.Or(s.context, config.CurrentContext)
}
