package actuatortest

import (
	"cmp"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
)

// access is what MCM can do through a class.
type access struct {
	// served says that MCM works on the class's Machines.
	served bool
	// credentials let the driver list, create and delete VMs.
	credentials bool
	// userData is needed only to create a VM.
	userData bool
}

func (v *view) classAccess() map[string]access {
	secrets, all := kube.ByName(v.secrets), map[string]access{}
	// MCM watches its own namespace only, and does not default a reference's.
	readable := func(ref *corev1.SecretReference) bool {
		return ref != nil && ref.Namespace == v.namespace && secrets[ref.Name] != nil
	}
	for _, class := range v.Classes {
		all[class.Name] = access{
			served:      machines.Held(class) && validNodeTemplate(class.NodeTemplate),
			credentials: readable(cmp.Or(class.CredentialsSecretRef, class.SecretRef)),
			userData:    readable(cmp.Or(class.SecretRef, class.CredentialsSecretRef)),
		}
	}
	return all
}

func validNodeTemplate(t *machinev1alpha1.NodeTemplate) bool {
	return t == nil || t.InstanceType != "" && t.Region != "" && t.Zone != "" &&
		sets.KeySet(t.Capacity).HasAll(corev1.ResourceCPU, corev1.ResourceMemory, "gpu")
}

func (v *view) canListVMs() bool {
	for _, class := range v.access {
		if class.credentials {
			return true
		}
	}
	return false
}

// holdSecrets matches secrets by name alone, as MCM does.
func (v *view) holdSecrets() (actions []action) {
	needed := sets.New[string]()
	for key := range machines.SecretsOf(v.Classes) {
		needed.Insert(key.Name)
	}
	for _, secret := range v.secrets {
		if held := machines.Held(secret); needed.Has(secret.Name) && !held && !deleted(secret) {
			actions = append(actions, v.hold(secret, machines.SecretFinalizer))
		} else if !needed.Has(secret.Name) && held {
			actions = append(actions, v.letGo(secret))
		}
	}
	return actions
}

// holdClasses keeps the finalizer on a class only while a Machine names it. A set
// or a deployment does not count.
func (v *view) holdClasses() (actions []action) {
	needed := sets.New[string]()
	for _, machine := range v.Machines {
		needed.Insert(machine.Spec.Class.Name)
	}
	for _, class := range v.Classes {
		if held := machines.Held(class); needed.Has(class.Name) && !held && !deleted(class) {
			actions = append(actions, v.hold(class, machines.Finalizer))
		} else if !needed.Has(class.Name) && held {
			actions = append(actions, v.letGo(class))
		}
	}
	return actions
}
