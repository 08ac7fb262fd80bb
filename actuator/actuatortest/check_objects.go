package actuatortest

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/diff"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/jsonx"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
)

func (s *suite) checkInputs(ctx context.Context) error {
	t, err := s.newTrial(ctx, settings[0].apply, settings[1].apply, settings[2].apply)
	if err != nil {
		return err
	}
	// Each call is judged by itself, because a later write may read the Worker again.
	spec, cluster := t.worker.Spec.DeepCopy(), copyCluster(t.cluster)
	for _, use := range []func() error{func() error { _, err := t.generate(ctx); return err }, func() error { return t.reconcile(ctx) }} {
		if err := use(); err != nil {
			return err
		}
		const remedy = "copy a map, slice or pointer before you change it: the Worker and the Cluster are shared with the actuator and its cache"
		if !sameJSON(spec, &t.worker.Spec) {
			return finding(remedy, "the delegate changed the Worker's spec:\n%s", diff.Diff(spec, &t.worker.Spec))
		}
		if !sameJSON(cluster, t.cluster) {
			return finding(remedy, "the delegate changed the Cluster:\n%s", diff.Diff(cluster, t.cluster))
		}
	}
	return nil
}

func sameJSON[T any](a, b T) bool {
	x, errX := json.Marshal(a)
	y, errY := json.Marshal(b)
	return errX == nil && errY == nil && jsonx.Equal(x, y)
}

// deployClasses takes the delegate through its part of a Reconcile. A whole one
// would only time out on the faults that this is to find.
func (t *trial) deployClasses(ctx context.Context) (delegate.MachineDeployments, error) {
	wanted, err := t.generate(ctx)
	if err != nil {
		return nil, err
	}
	d, err := t.newFactory(t.client).WorkerDelegate(ctx, t.worker, t.cluster)
	if err == nil {
		err = d.DeployMachineClasses(ctx)
	}
	if err != nil {
		return nil, finding("make DeployMachineClasses work by itself, and again when its objects exist", "DeployMachineClasses failed: %w", err)
	}
	return wanted, nil
}

func (s *suite) checkClasses(ctx context.Context) error {
	t, err := s.newTrial(ctx)
	if err != nil {
		return err
	}
	wanted, deployErr := t.deployClasses(ctx)
	live, err := t.objects(ctx)
	if err := cmp.Or(deployErr, err); err != nil {
		return err
	}
	classes, labelled := kube.ByName(live.Classes), kube.ByName(live.Secrets)
	for _, d := range wanted {
		switch class := classes[d.ClassName]; {
		case class == nil:
			return finding("create it in DeployMachineClasses, in the Worker's namespace", "deployment %s has no MachineClass %s", d.Name, d.ClassName)
		case labelled[d.SecretName] == nil:
			return finding("create it with the label gardener.cloud/purpose=machineclass, without which it is never cleaned up",
				"deployment %s has no labelled Secret %q", d.Name, d.SecretName)
		case class.SecretRef == nil || *class.SecretRef != corev1.SecretReference{Namespace: class.Namespace, Name: d.SecretName}:
			return finding("set its secretRef to the deployment's SecretName, with the namespace", "MachineClass %s does not refer to its secret", class.Name)
		case class.CredentialsSecretRef == nil || machines.SecretKey(*class.CredentialsSecretRef, "") != machines.Credentials(t.worker):
			return finding("set its credentialsSecretRef to the Worker's spec.secretRef, with the namespace", "MachineClass %s does not refer to the credentials", class.Name)
		case !complete(class.NodeTemplate):
			return finding("set instance type, region, zone, and the capacity cpu, gpu and memory", "MachineClass %s has no complete nodeTemplate, which MCM needs", class.Name)
		}
	}
	return nil
}

func complete(t *machinev1alpha1.NodeTemplate) bool {
	return t != nil && t.InstanceType != "" && t.Region != "" && t.Zone != "" &&
		sets.KeySet(t.Capacity).HasAll(corev1.ResourceCPU, "gpu", corev1.ResourceMemory)
}

func (s *suite) checkUserData(ctx context.Context) error {
	t, err := s.newTrial(ctx)
	if err != nil {
		return err
	}
	ref := t.worker.Spec.Pools[0].UserDataSecretRef
	read := func(name string) (*corev1.Secret, error) {
		secret := &corev1.Secret{}
		return secret, t.client.Get(ctx, client.ObjectKey{Namespace: t.worker.Namespace, Name: name}, secret)
	}
	for _, script := range []string{"#!/bin/sh\necho first\n", "#!/bin/sh\necho second\n"} {
		given, err := read(ref.Name)
		if err != nil {
			return finding("give the sample's pools a userDataSecretRef", "%w", err)
		}
		given.Data[ref.Key] = []byte(script)
		if err := t.client.Update(ctx, given); err != nil {
			return err
		}
		wanted, err := t.deployClasses(ctx)
		if err != nil {
			return err
		}
		for _, d := range s.ofFirstPool(wanted) {
			if secret, err := read(d.SecretName); err != nil || !bytes.Contains(secret.Data["userData"], []byte(script)) {
				return finding("read it with helper.UserData in every DeployMachineClasses, and update a secret that exists: its bootstrap token expires",
					"the key userData of Secret %q does not have the pool's latest user data", d.SecretName)
			}
		}
	}
	return nil
}

// content is what a Reconcile leaves behind, without the versions that even a
// write without effect raises.
type content struct {
	Objects        *machines.Objects
	SecretDigests  map[string]string
	ProviderStatus *runtime.RawExtension
	VMs            []VM
}

func (t *trial) content(ctx context.Context) (content, error) {
	live, err := t.objects(ctx)
	var secrets corev1.SecretList
	if err := cmp.Or(err, t.client.List(ctx, &secrets, client.InNamespace(t.worker.Namespace))); err != nil {
		return content{}, err
	}
	for _, object := range slices.Concat(live.Stages()...) {
		object.SetResourceVersion("")
	}
	c := content{Objects: live, SecretDigests: map[string]string{}, ProviderStatus: t.worker.Status.ProviderStatus.DeepCopy(), VMs: t.cloud.VMs()}
	for _, secret := range secrets.Items {
		c.SecretDigests[secret.Name] = fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, secret.Data)))
	}
	return c, nil
}

func (s *suite) checkIdempotence(ctx context.Context) error {
	t, err := s.running(ctx)
	if err != nil {
		return err
	}
	before, errBefore := t.content(ctx)
	errAgain := t.reconcile(ctx)
	after, errAfter := t.content(ctx)
	if err := cmp.Or(errBefore, errAgain, errAfter); err != nil {
		return err
	}
	if !sameJSON(before, after) {
		return finding("write the same objects for the same input, and patch them in place of replacing them", "a second Reconcile changed this:\n%s", diff.Diff(before, after))
	}
	return nil
}
