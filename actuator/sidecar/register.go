package sidecar

import (
	"context"
	"fmt"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	admissionapply "k8s.io/client-go/applyconfigurations/admissionregistration/v1"
	metaapply "k8s.io/client-go/applyconfigurations/meta/v1"
	admissionclient "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/workerkit/workerkit/internal/mcm"
)

// needsDriver is false for a change of a Deployment's replicas or annotations, so that
// the API server serves that without the webhook.
const needsDriver = `request.resource.resource == "deployments"` +
	` ? object.metadata.name == "` + mcm.Name + `" && (oldObject == null || object.spec.template != oldObject.spec.template)` +
	` : object.metadata.name == "` + vpaName + `"`

// register leaves the CA bundle to cert-controller.
func (w Webhook) register(ctx context.Context, mgr manager.Manager) error {
	var home corev1.Namespace
	if err := mgr.GetAPIReader().Get(ctx, client.ObjectKey{Name: w.Namespace}, &home); err != nil {
		return fmt.Errorf("reading the extension's namespace: %w", err)
	}
	rule := func(group, resource string) *admissionapply.RuleWithOperationsApplyConfiguration {
		return admissionapply.RuleWithOperations().WithOperations(admissionv1.Create, admissionv1.Update).WithAPIGroups(group).WithAPIVersions("v1").WithResources(resource)
	}
	hook := admissionapply.MutatingWebhook().WithName("sidecar."+w.Provider+".workerkit.github.io").
		WithClientConfig(admissionapply.WebhookClientConfig().WithService(
			admissionapply.ServiceReference().WithNamespace(w.Namespace).WithName(w.Service).WithPort(w.ServicePort).WithPath(path))).
		WithRules(rule("apps", "deployments"), rule("autoscaling.k8s.io", "verticalpodautoscalers")).
		WithNamespaceSelector(metaapply.LabelSelector().WithMatchLabels(map[string]string{v1beta1constants.LabelShootProvider: w.Provider})).
		WithObjectSelector(metaapply.LabelSelector().WithMatchLabels(map[string]string{v1beta1constants.LabelExtensionProviderMutatedByControlplaneWebhook: "true"})).
		WithMatchConditions(admissionapply.MatchCondition().WithName("needs-driver").WithExpression(needsDriver)).
		// An MCM without its driver would look healthy, and create no VM.
		WithFailurePolicy(admissionv1.Fail).
		WithSideEffects(admissionv1.SideEffectClassNone).WithAdmissionReviewVersions("v1").WithTimeoutSeconds(10)
	configuration := admissionapply.MutatingWebhookConfiguration(w.name()).WithWebhooks(hook).
		WithOwnerReferences(metaapply.OwnerReference().WithAPIVersion("v1").WithKind("Namespace").WithName(home.Name).WithUID(home.UID))
	// The manager's scheme need not know this kind.
	api, err := admissionclient.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err == nil {
		_, err = api.MutatingWebhookConfigurations().Apply(ctx, configuration, metav1.ApplyOptions{FieldManager: "workerkit", Force: true})
	}
	if err != nil {
		return fmt.Errorf("applying MutatingWebhookConfiguration %s: %w", w.name(), err)
	}
	return nil
}

// secret returns the one with the certificates. cert-controller fills it, and cannot create it.
func (w Webhook) secret(ctx context.Context, c client.Client) (*corev1.Secret, error) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: w.name()}}
	err := c.Get(ctx, client.ObjectKeyFromObject(secret), secret)
	if err != nil && client.IgnoreNotFound(err) == nil {
		err = client.IgnoreAlreadyExists(c.Create(ctx, secret))
	}
	if err != nil {
		return nil, fmt.Errorf("reading or creating Secret %s/%s: %w", w.Namespace, w.name(), err)
	}
	return secret, nil
}
