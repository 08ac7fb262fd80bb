package seedset

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	seedmanagementv1alpha1 "github.com/gardener/gardener/pkg/apis/seedmanagement/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/utils/ptr"

	"github.com/workerkit/workerkit/internal/kube"
)

// placeholder stands for the replica's name in the two domains of the templates.
const placeholder = "replica-name"

func validate(set *seedmanagementv1alpha1.ManagedSeedSet) error {
	var problems []string
	selector, err := metav1.LabelSelectorAsSelector(&set.Spec.Selector)
	switch {
	case err != nil:
		problems = append(problems, fmt.Sprintf("correct spec.selector (%v)", err))
	case selector.Empty():
		problems = append(problems, "give spec.selector a label")
	case !selector.Matches(labels.Set(set.Spec.ShootTemplate.Labels)) || !selector.Matches(labels.Set(set.Spec.Template.Labels)):
		problems = append(problems, fmt.Sprintf("give spec.shootTemplate and spec.template labels that match the selector %s", selector))
	}
	if ptr.Deref(set.Spec.Replicas, 0) < 0 {
		problems = append(problems, "set spec.replicas to 0 or more")
	}
	if _, err := newManagedSeed(set, 0); err != nil {
		problems = append(problems, fmt.Sprintf("correct spec.template.spec.gardenlet.config (%v)", err))
	}
	if len(problems) > 0 {
		return fmt.Errorf("%w in %s: %s", ErrInvalid, kube.Describe(set), strings.Join(problems, "; "))
	}
	return nil
}

func replicaMeta(set *seedmanagementv1alpha1.ManagedSeedSet, ordinal int32, template metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: set.Namespace, Name: replicaName(set.Name, ordinal),
		Labels: maps.Clone(template.Labels), Annotations: maps.Clone(template.Annotations),
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(set, setKind)},
	}
}

func newShoot(set *seedmanagementv1alpha1.ManagedSeedSet, ordinal int32) *gardencorev1beta1.Shoot {
	template := set.Spec.ShootTemplate.DeepCopy()
	created := &gardencorev1beta1.Shoot{ObjectMeta: replicaMeta(set, ordinal, template.ObjectMeta), Spec: template.Spec}
	if dns := created.Spec.DNS; dns != nil && dns.Domain != nil {
		*dns.Domain = strings.ReplaceAll(*dns.Domain, placeholder, created.Name)
	}
	return created
}

func newManagedSeed(set *seedmanagementv1alpha1.ManagedSeedSet, ordinal int32) (_ *seedmanagementv1alpha1.ManagedSeed, err error) {
	template := set.Spec.Template.DeepCopy()
	created := &seedmanagementv1alpha1.ManagedSeed{ObjectMeta: replicaMeta(set, ordinal, template.ObjectMeta), Spec: template.Spec}
	created.Spec.Shoot = &seedmanagementv1alpha1.Shoot{Name: created.Name}
	created.Spec.Gardenlet.Config, err = withIngressDomain(created.Spec.Gardenlet.Config, created.Name)
	return created, err
}

// withIngressDomain works on the JSON, so that fields of a later gardenlet survive.
func withIngressDomain(config runtime.RawExtension, name string) (runtime.RawExtension, error) {
	raw, err := config.MarshalJSON()
	if err != nil {
		return config, err
	}
	var content unstructured.Unstructured
	if err := utiljson.Unmarshal(raw, &content.Object); err != nil {
		return config, err
	}
	path := []string{"seedConfig", "spec", "ingress", "domain"}
	domain, found, err := unstructured.NestedString(content.Object, path...)
	if !found {
		return config, err
	}
	if err := unstructured.SetNestedField(content.Object, strings.ReplaceAll(domain, placeholder, name), path...); err != nil {
		return config, err
	}
	raw, err = json.Marshal(content.Object)
	return runtime.RawExtension{Raw: raw}, err
}
