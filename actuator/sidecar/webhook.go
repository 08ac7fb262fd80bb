package sidecar

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
)

const path = "/sidecar"

// Webhook describes the mutating webhook that [Add] runs.
type Webhook struct {
	// Provider is the Workers' spec.type, and Image that of its MCM driver.
	Provider, Image string
	// Namespace is the extension's own.
	Namespace string
	// Service names the one in front of the extension's pods. The default is
	// gardener-extension-provider-<Provider>.
	Service string
	// ServicePort is its port, by default 443.
	ServicePort int32
	// BindAddress is where the server listens, by default 127.0.0.1:10250. In a pod, give :10250.
	BindAddress string
	// Adjust, if set, changes the container, for example to add a variable. It is called for
	// each write of MCM's pod template, and must give the same result each time. The Cluster
	// is nil if there is none.
	Adjust func(context.Context, *corev1.Container, *delegate.Cluster) error
}

// name is that of the MutatingWebhookConfiguration, and of the Secret with the certificates.
// Gardener's controlplane webhook has the Service's name.
func (w Webhook) name() string { return w.Service + "-sidecar" }

// Add runs the webhook in every replica of the manager, on a server of its own, and adds a
// readiness check for it. The manager's scheme needs the types of actuator.AddToScheme.
//
// The webhook registers itself, as <Service>-sidecar, for the namespaces of the provider's
// Shoots. The registration is deleted with the extension's namespace. The API server calls it
// only if MCM's pod template or its VerticalPodAutoscaler is written, so MCM can be scaled while
// the extension is down. cert-controller keeps the certificates in a Secret of the same name,
// and renews them. It needs a writable temporary folder.
func Add(mgr manager.Manager, w Webhook) error {
	if w.Provider == "" || w.Image == "" || w.Namespace == "" {
		return errors.New("adding the sidecar webhook: set its Provider, Image and Namespace")
	}
	w.Service, w.ServicePort = cmp.Or(w.Service, "gardener-extension-provider-"+w.Provider), cmp.Or(w.ServicePort, 443)
	host, portText, splitErr := net.SplitHostPort(cmp.Or(w.BindAddress, "127.0.0.1:10250"))
	port, err := strconv.ParseUint(portText, 10, 16)
	if splitErr != nil || err != nil || port == 0 {
		return fmt.Errorf("adding the sidecar webhook: %q is no address to listen on; write it as :10250", w.BindAddress)
	}

	certs := &certificates{Webhook: w, client: kube.Live(mgr)}
	server := webhook.NewServer(webhook.Options{Host: host, Port: int(port), TLSOpts: []func(*tls.Config){
		func(config *tls.Config) { config.GetCertificate = certs.current },
	}})
	server.Register(path, &webhook.Admission{Handler: mutator{w, mgr.GetAPIReader()}})
	if err := errors.Join(certs.addTo(mgr), mgr.Add(server), mgr.AddReadyzCheck("sidecar-webhook", certs.check)); err != nil {
		return fmt.Errorf("adding the sidecar webhook: %w", err)
	}
	return nil
}
