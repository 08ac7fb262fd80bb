package provider_test

import (
	"errors"
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/examples/provider"
	"github.com/workerkit/workerkit/internal/scenario"
)

func TestConformance(t *testing.T) {
	config := func(document string) func(*extensionsv1alpha1.Worker) {
		return func(w *extensionsv1alpha1.Worker) {
			w.Spec.Pools[0].ProviderConfig = &runtime.RawExtension{Raw: []byte(document)}
		}
	}
	sample := actuatortest.NewWorker(provider.Type, actuatortest.NewPool("web", 3, 9, "a", "b", "c"), actuatortest.NewPool("db", 1, 1))
	config(`{"spot":true,"tags":{"team":"shop"}}`)(sample)

	actuatortest.Conformance(t, provider.NewFactory, sample,
		actuatortest.WithRoll("spot", config(`{"tags":{"team":"shop"}}`)),
		actuatortest.WithRoll("the volume", func(w *extensionsv1alpha1.Worker) { w.Spec.Pools[0].Volume.Size = "80Gi" }),
		actuatortest.WithNoRoll("the tags", config(`{"spot":true}`)),
	)
}

func TestACloudErrorGetsItsCode(t *testing.T) {
	site := scenario.NewShoot(t, scenario.NewSimulated(t), scenario.Pool("cpu", 1, 1, "a")).In(scenario.SeedA)
	site.Cloud.Inject(actuatortest.Fault{CreateError: errors.New("Quota 'CPUS' exceeded")})
	c := site.Component(component.WithErrorTolerance(0))
	require.NoError(t, c.Deploy(t.Context()))
	assert.Equal(t, []gardencorev1beta1.ErrorCode{gardencorev1beta1.ErrorInfraQuotaExceeded}, delegate.Codes(c.Wait(t.Context())))
}
