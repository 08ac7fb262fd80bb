package acme

import (
	"testing"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/workerkit/workerkit/actuator/actuatortest"
)

func raw(document string) *runtime.RawExtension {
	return &runtime.RawExtension{Raw: []byte(document)}
}

func config(document string) func(*extensionsv1alpha1.Worker) {
	return func(worker *extensionsv1alpha1.Worker) { worker.Spec.Pools[0].ProviderConfig = raw(document) }
}

func TestConformance(t *testing.T) {
	pool := actuatortest.NewPool("web", 2, 4, "east", "west") // with the image linux 1.0.0
	pool.ProviderConfig = raw(`{"diskType": "ssd", "tags": {"team": "shop"}}`)
	worker := actuatortest.NewWorker("acme", pool)
	worker.Spec.InfrastructureProviderStatus = raw(`{"network": "net-1"}`)
	cluster := actuatortest.NewCluster(worker)
	cluster.CloudProfile.Spec.ProviderConfig = raw(`{"machineImages": [
		{"name": "linux", "versions": [{"version": "1.0.0", "id": "img-1"}]}]}`)

	actuatortest.Conformance(t, NewFactory, worker,
		actuatortest.WithCluster(cluster),
		actuatortest.WithRoll("the disk type", config(`{"diskType": "hdd", "tags": {"team": "shop"}}`)),
		actuatortest.WithNoRoll("the tags", config(`{"diskType": "ssd"}`)),
	)
}
