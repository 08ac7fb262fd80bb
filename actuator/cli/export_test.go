package cli

import (
	"context"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// NewRoot is the root of Main.
var NewRoot = newRoot

// WithClients has the commands use these clients, by the address of their API server.
func WithClients(ctx context.Context, byHost map[string]client.Client) context.Context {
	return context.WithValue(ctx, newClientKey{}, newClient(func(config *rest.Config, _ client.Options) (client.Client, error) {
		return byHost[config.Host], nil
	}))
}
