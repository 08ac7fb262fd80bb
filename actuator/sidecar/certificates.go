package sidecar

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/open-policy-agent/cert-controller/pkg/rotator"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

const (
	firstLoadInterval = 500 * time.Millisecond
	reloadInterval    = 10 * time.Second
)

// certificates serves what cert-controller keeps in the Secret. It reads that from the API
// server, because a mounted Secret reaches a new pod only after a minute or two.
type certificates struct {
	Webhook
	client  client.Client
	rotator *rotator.CertRotator
	loaded  atomic.Pointer[tls.Certificate]
}

func (c *certificates) addTo(mgr manager.Manager) error {
	// cert-controller reads the Secret as soon as the manager starts.
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	secret, err := c.secret(ctx, c.client)
	if err != nil {
		return err
	}
	if err := c.register(ctx, mgr); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "sidecar-webhook-")
	if err != nil {
		return fmt.Errorf("%w; mount an emptyDir at %s", err, os.TempDir())
	}
	c.rotator = &rotator.CertRotator{
		SecretKey: client.ObjectKeyFromObject(secret), CertDir: dir, IsReady: make(chan struct{}), ControllerName: "sidecar-certificates",
		CAName: c.name(), CAOrganization: "workerkit", DNSName: c.Service + "." + c.Namespace + ".svc",
		Webhooks: []rotator.WebhookInfo{{Name: c.name(), Type: rotator.Mutating}},
	}
	return errors.Join(rotator.AddRotator(mgr, c.rotator), mgr.Add(c))
}

// NeedLeaderElection is false, because every replica serves the webhook.
func (*certificates) NeedLeaderElection() bool { return false }

// Start keeps the certificate loaded until the context ends.
func (c *certificates) Start(ctx context.Context) error {
	for {
		if err := c.load(ctx); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Cannot load the sidecar webhook's certificate")
		}
		interval := reloadInterval
		if c.loaded.Load() == nil {
			interval = firstLoadInterval
		}
		select {
		case <-ctx.Done():
			return os.RemoveAll(c.rotator.CertDir)
		case <-time.After(interval):
		}
	}
}

func (c *certificates) load(ctx context.Context) error {
	secret, err := c.secret(ctx, c.client)
	if err != nil || len(secret.Data[corev1.TLSCertKey]) == 0 {
		return err
	}
	certificate, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return err
	}
	if c.loaded.Swap(&certificate) != nil {
		return nil
	}
	// cert-controller waits for this file, as the sign that the server has its certificate.
	return os.WriteFile(filepath.Join(c.rotator.CertDir, corev1.TLSCertKey), secret.Data[corev1.TLSCertKey], 0o600)
}

var errNoCertificate = errors.New("the sidecar webhook's certificate is not ready yet")

func (c *certificates) current(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if certificate := c.loaded.Load(); certificate != nil {
		return certificate, nil
	}
	return nil, errNoCertificate
}

// check succeeds once the certificate is loaded, and the API server has its CA.
func (c *certificates) check(*http.Request) error {
	select {
	case <-c.rotator.IsReady:
		return nil
	default:
		return errNoCertificate
	}
}
