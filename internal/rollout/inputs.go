package rollout

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/jsonx"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/poolhash"
	"github.com/workerkit/workerkit/internal/shoot"
)

// This file answers the roll guard's question: has the Shoot's owner or gardenlet
// changed anything since a deployment got its class?

// inputsAnnotation, on a deployment, is "<class>/<digest of the inputs>". It does not
// count once the deployment has another class, as after Gardener's actuator has run.
const inputsAnnotation = prefix + "inputs"

// inputs is what the Shoot's owner or gardenlet controls, and a provider may hash. A
// change to this type lets every roll pass once, so it is a change of the stored format.
type inputs struct {
	Pool           extensionsv1alpha1.WorkerPool              `json:"pool"`
	Region         string                                     `json:"region"`
	SSHPublicKey   []byte                                     `json:"sshPublicKey"`
	ProviderConfig *runtime.RawExtension                      `json:"providerConfig"`
	Infrastructure *runtime.RawExtension                      `json:"infrastructure"`
	Provider       gardencorev1beta1.Provider                 `json:"provider"`
	Networking     *gardencorev1beta1.Networking              `json:"networking"`
	Kubelet        *gardencorev1beta1.KubeletConfig           `json:"kubelet"`
	Components     *gardencorev1beta1.SystemComponents        `json:"components"`
	Resources      []gardencorev1beta1.NamedResourceReference `json:"resources"`
	Annotations    map[string]string                          `json:"annotations"`
	Rotations      []string                                   `json:"rotations"`
	// Rollout is what gardenlet writes into the template for rollout-workers.
	Rollout string `json:"rollout"`
}

// routineDomains are those of the Shoot's annotations that change in ordinary operation.
var routineDomains = []string{
	"gardener.cloud", "shoot.gardener.cloud", "maintenance.gardener.cloud", "confirmation.gardener.cloud", "kubectl.kubernetes.io", "workerkit.github.io",
}

func (c Controls) digest(pool extensionsv1alpha1.WorkerPool, d *machinev1alpha1.MachineDeployment) string {
	// Sizes and patch versions change all the time, and ask for no roll.
	pool.Minimum, pool.Maximum, pool.MaxSurge, pool.MaxUnavailable = 0, 0, intstr.IntOrString{}, intstr.IntOrString{}
	pool.Priority, pool.ClusterAutoscaler, pool.MachineControllerManagerSettings = nil, nil, nil
	if version, err := semver.NewVersion(ptr.Deref(pool.KubernetesVersion, "")); err == nil {
		pool.KubernetesVersion = new(fmt.Sprintf("%d.%d", version.Major(), version.Minor()))
	}
	spec, s := c.worker.Spec, shoot.Of(c.cluster)
	in := inputs{
		Pool: pool, Region: spec.Region, SSHPublicKey: spec.SSHPublicKey, ProviderConfig: spec.ProviderConfig, Infrastructure: spec.InfrastructureProviderStatus,
		Provider: s.Spec.Provider, Networking: s.Spec.Networking, Annotations: maps.Clone(s.Annotations),
		Kubelet: s.Spec.Kubernetes.Kubelet, Components: s.Spec.SystemComponents, Resources: s.Spec.Resources,
		Rotations: poolhash.Rotations(pool.Name, c.cluster), Rollout: d.Spec.Template.Annotations[v1beta1constants.OperationRolloutWorkers],
	}
	in.Provider.Workers = nil
	maps.DeleteFunc(in.Annotations, func(key, _ string) bool {
		domain, _, _ := strings.Cut(key, "/")
		return slices.Contains(routineDomains, domain)
	})
	if len(in.Annotations) == 0 {
		in.Annotations = nil
	}
	// An error means a raw config that is no JSON, which an API server does not store.
	document, _ := json.Marshal(in)
	document, _ = jsonx.Canonical(document)
	return poolhash.Sum([]string{string(document)})[:16]
}

// annotate records on a wanted deployment what a later decision needs.
func (c Controls) annotate(d *machinev1alpha1.MachineDeployment) {
	if c.worker == nil {
		return
	}
	copyControls(c.worker, d)
	delete(d.Annotations, inputsAnnotation)
	if pool := c.pool(PoolOf(d)); c.Guard && pool != nil {
		recordInputs(d, c.digest(*pool, d))
	}
}

func (c Controls) pool(name string) *extensionsv1alpha1.WorkerPool {
	pools := c.worker.Spec.Pools
	if i := slices.IndexFunc(pools, func(pool extensionsv1alpha1.WorkerPool) bool { return pool.Name == name }); i >= 0 {
		return &pools[i]
	}
	return nil
}

func recordInputs(d *machinev1alpha1.MachineDeployment, digest string) {
	metav1.SetMetaDataAnnotation(&d.ObjectMeta, inputsAnnotation, d.Spec.Template.Spec.Class.Name+"/"+digest)
}

func recordedInputs(d *machinev1alpha1.MachineDeployment) (digest string, recorded bool) {
	return strings.CutPrefix(d.Annotations[inputsAnnotation], d.Spec.Template.Spec.Class.Name+"/")
}

// changedSince reports whether a pool's inputs differ from those that gave the deployment
// its class. specChanged is all that is known of the Worker's spec if they are not recorded.
func (c Controls) changedSince(pool extensionsv1alpha1.WorkerPool, d *machinev1alpha1.MachineDeployment, specChanged bool) bool {
	if digest, recorded := recordedInputs(d); recorded {
		return digest != c.digest(pool, d)
	}
	// Gardenlet derives this name from the image, the machine type, the volume, the
	// Kubernetes version, the kubelet's settings and the times of rotations.
	agent, labelled := d.Spec.Template.Spec.NodeTemplateSpec.Labels[v1beta1constants.LabelWorkerPoolGardenerNodeAgentSecretName]
	return specChanged || labelled && agent != ptr.Deref(pool.NodeAgentSecretName, "") || c.rolloutIsPending(pool) || c.updateInPlaceIsPending(pool, d)
}

func (c Controls) rolloutIsPending(pool extensionsv1alpha1.WorkerPool) bool {
	rollout := shoot.Of(c.cluster).Status.ManualWorkerPoolRollout
	return rollout != nil && slices.ContainsFunc(rollout.PendingWorkersRollouts, func(r gardencorev1beta1.PendingWorkersRollout) bool { return r.Name == pool.Name })
}

// updateInPlaceIsPending compares with the digest in the Worker's status or, after a move, in the Shoot's.
func (c Controls) updateInPlaceIsPending(pool extensionsv1alpha1.WorkerPool, d *machinev1alpha1.MachineDeployment) bool {
	if !helper.UpdatesInPlace(pool) || !machines.InPlace(d.Spec.Strategy) {
		return false
	}
	if updates := shoot.Of(c.cluster).Status.InPlaceUpdates; updates != nil && updates.PendingWorkerUpdates != nil &&
		slices.Contains(slices.Concat(updates.PendingWorkerUpdates.AutoInPlaceUpdate, updates.PendingWorkerUpdates.ManualInPlaceUpdate), pool.Name) {
		return true
	}
	recorded := ptr.Deref(c.worker.Status.InPlaceUpdates, extensionsv1alpha1.InPlaceUpdatesWorkerStatus{}).WorkerPoolToHashMap[pool.Name]
	digest, _ := poolhash.InPlaceDigest(pool, c.cluster)
	return recorded != "" && recorded != digest
}

// SpecChanged reports whether the Worker has a spec on which no operation has ended yet.
func SpecChanged(worker *extensionsv1alpha1.Worker) bool {
	return worker.Generation > max(worker.Status.ObservedGeneration, 1)
}

// MarkChanged notes on the deployments without recorded inputs that those have changed.
// The Worker's status stops showing that as soon as an operation fails.
func MarkChanged(ctx context.Context, c client.Client, namespace string) error {
	// It holds even if a newer request has come, so there is nothing to confirm.
	return annotateAll(ctx, c, namespace, func(context.Context) error { return nil }, func(d *machinev1alpha1.MachineDeployment) {
		if _, recorded := recordedInputs(d); !recorded {
			recordInputs(d, "changed")
		}
	})
}
