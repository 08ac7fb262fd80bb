package actuatortest

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
)

// GeneratedClass is what a provider has made for one deployment.
type GeneratedClass struct {
	// Class is the MachineClass as it is stored in the seed.
	Class *machinev1alpha1.MachineClass
	// Secret has the data of the class secret and of the credentials together,
	// as MCM hands them to a driver.
	Secret *corev1.Secret
	// Deployment is the one that uses the class.
	Deployment delegate.MachineDeployment
}

// driverInput returns the providerSpec and the secret.
func (g GeneratedClass) driverInput() fields {
	all := fieldsOf("providerSpec", &g.Class.ProviderSpec)
	for key, value := range g.Secret.Data {
		all["secret."+key] = []string{string(value)}
	}
	return all
}

// replaced returns a copy with other text in the class and the secret.
func (g GeneratedClass) replaced(r *strings.Replacer) (GeneratedClass, error) {
	encoded, err := json.Marshal(g.Class)
	if err != nil {
		return g, fmt.Errorf("encoding %s: %w", kube.Describe(g.Class), err)
	}
	g.Class, g.Secret = &machinev1alpha1.MachineClass{}, g.Secret.DeepCopy()
	for key, value := range g.Secret.Data {
		g.Secret.Data[key] = []byte(r.Replace(string(value)))
	}
	return g, json.Unmarshal([]byte(r.Replace(string(encoded))), g.Class)
}

// render takes a delegate through its part of a Reconcile, and returns its classes.
// It leaves out a deployment that has none, which CheckClasses reports.
func (t *trial) render(ctx context.Context) ([]GeneratedClass, error) {
	d, wanted, err := t.prepare(ctx)
	if err != nil {
		return nil, err
	}
	if err := d.DeployMachineClasses(ctx); err != nil {
		return nil, finding("make it accept this Worker, also when its objects exist", "DeployMachineClasses failed: %w", err)
	}
	if err := d.UpdateMachineImagesStatus(ctx); err != nil {
		return nil, finding("make it accept this Worker", "UpdateMachineImagesStatus failed: %w", err)
	}
	live, err := machines.Read(ctx, t.client, t.worker.Namespace, machines.Classes)
	if err != nil {
		return nil, err
	}
	var all []GeneratedClass
	classes := kube.ByName(live.Classes)
	for _, deployment := range wanted {
		if class := classes[deployment.ClassName]; class != nil {
			secret, err := driverSecret(ctx, t.client, class)
			if err != nil {
				return nil, err
			}
			all = append(all, GeneratedClass{Class: class, Secret: secret, Deployment: deployment})
		}
	}
	return all, nil
}

func driverSecret(ctx context.Context, c client.Reader, class *machinev1alpha1.MachineClass) (*corev1.Secret, error) {
	merged := &corev1.Secret{Data: map[string][]byte{}}
	for _, ref := range []*corev1.SecretReference{class.SecretRef, class.CredentialsSecretRef} {
		if ref == nil {
			continue
		}
		secret := &corev1.Secret{}
		if err := c.Get(ctx, machines.SecretKey(*ref, class.Namespace), secret); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		maps.Copy(merged.Data, secret.Data)
	}
	return merged, nil
}

// render returns the classes of a new trial, after changes to its Worker or Cluster.
func (s *suite) render(ctx context.Context, changes ...func(*trial)) ([]GeneratedClass, error) {
	t, err := s.newTrial(ctx)
	if err != nil {
		return nil, err
	}
	for _, change := range changes {
		change(t)
	}
	if err := t.store(ctx); err != nil {
		return nil, err
	}
	return t.render(ctx)
}

// tryRender is render with input that the suite has made up. It returns nil if the
// provider refuses that, as it may: its cloud need not know a made-up name.
func (s *suite) tryRender(ctx context.Context, change func(*trial)) (all []GeneratedClass) {
	if err := recovering(func() (err error) { all, err = s.render(ctx, change); return err }); err != nil {
		return nil
	}
	return all
}

func ofPool(all []GeneratedClass, pool string) []GeneratedClass {
	return kube.Filter(all, func(g GeneratedClass) bool { return g.Deployment.PoolName == pool })
}
