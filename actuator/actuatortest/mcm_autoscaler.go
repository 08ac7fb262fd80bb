package actuatortest

import (
	"cmp"
	"strings"
	"time"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
)

// The annotations by which the cluster-autoscaler has MCM delete certain Machines.
const (
	// triggerAnnotation, on a deployment, lists them as name~time, separated by commas.
	triggerAnnotation = "node.machine.sapcloud.io/trigger-deletion-by-mcm"
	// scalerTimeAnnotation, on a deployment and its current set, is when the replicas were lowered.
	scalerTimeAnnotation = "machine.sapcloud.io/last-deployment-replica-change-by-scaler-time"
	// markedAnnotation, on a Machine, is the time of its entry.
	markedAnnotation = "machine.sapcloud.io/marked-for-deletion-time"
)

// markForDeletion marks the Machines that the autoscaler has named, and removes the
// entries that are malformed or done.
func (v *view) markForDeletion(d *machinev1alpha1.MachineDeployment) (actions []action) {
	trigger := d.Annotations[triggerAnnotation]
	if trigger == "" {
		return nil
	}
	scaledAt := cmp.Or(d.Annotations[scalerTimeAnnotation], time.Now().Format(time.RFC3339))
	known := kube.ByName(v.Machines)
	var pending []string
	for entry := range strings.SplitSeq(trigger, ",") {
		name, at, timed := strings.Cut(entry, "~")
		if !timed {
			at = scaledAt
		}
		machine := known[name]
		if _, err := time.Parse(time.RFC3339, at); err != nil || machine == nil || deleted(machine) || phaseOf(machine) == machinev1alpha1.MachineFailed {
			continue
		}
		pending = append(pending, name+"~"+at)
		if machine.Annotations[machines.PriorityAnnotation] != "1" || machine.Annotations[markedAnnotation] == "" {
			actions = append(actions, edit(v.MCM, machine, func(m *machinev1alpha1.Machine) {
				metav1.SetMetaDataAnnotation(&m.ObjectMeta, machines.PriorityAnnotation, "1")
				m.Annotations[markedAnnotation] = cmp.Or(m.Annotations[markedAnnotation], at)
			}))
		}
	}
	rest := strings.Join(pending, ",")
	if rest == trigger && d.Annotations[scalerTimeAnnotation] == scaledAt {
		return actions
	}
	return []action{edit(v.MCM, d, func(d *machinev1alpha1.MachineDeployment) {
		d.Annotations[triggerAnnotation], d.Annotations[scalerTimeAnnotation] = rest, scaledAt
		if rest == "" {
			delete(d.Annotations, triggerAnnotation)
		}
	})}
}

func (v *view) passOnScalerTime(f family) action {
	scaledAt := f.Annotations[scalerTimeAnnotation]
	if scaledAt == "" || f.current == nil || f.current.Annotations[scalerTimeAnnotation] == scaledAt {
		return nil
	}
	return edit(v.MCM, f.current, func(s *machinev1alpha1.MachineSet) {
		metav1.SetMetaDataAnnotation(&s.ObjectMeta, scalerTimeAnnotation, scaledAt)
	})
}

// dueForDeletion reports whether a set deletes a marked Machine even if it has no surplus.
func dueForDeletion(machine *machinev1alpha1.Machine, set *machinev1alpha1.MachineSet) bool {
	if machine.Annotations[machines.PriorityAnnotation] != "1" {
		return false
	}
	markedAt, markErr := time.Parse(time.RFC3339, machine.Annotations[markedAnnotation])
	scaledAt, scaleErr := time.Parse(time.RFC3339, set.Annotations[scalerTimeAnnotation])
	return markErr == nil && scaleErr == nil && !markedAt.After(scaledAt)
}
