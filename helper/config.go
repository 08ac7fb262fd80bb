package helper

import (
	"context"
	"encoding/json"
	"fmt"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/jsonx"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/poolhash"
	"github.com/workerkit/workerkit/internal/workers"
)

// Decode reads a provider's part of an object, such as a providerConfig or the
// infrastructure status, into T. What is absent gives the zero T, and unknown
// fields are ignored.
func Decode[T any](raw *runtime.RawExtension) (T, error) {
	var value T
	if raw == nil || len(raw.Raw) == 0 && raw.Object == nil {
		return value, nil
	}
	data, err := raw.MarshalJSON()
	if err == nil {
		err = json.Unmarshal(data, &value)
	}
	if err != nil {
		return value, fmt.Errorf("decoding %T: %w", value, err)
	}
	return value, nil
}

// CloudProfileConfig is [Decode] for the CloudProfile's providerConfig, where a
// provider lists its images. Without a Cluster or a CloudProfile it gives the zero T.
func CloudProfileConfig[T any](cluster *delegate.Cluster) (T, error) {
	if cluster == nil || cluster.CloudProfile == nil {
		return Decode[T](nil)
	}
	config, err := Decode[T](cluster.CloudProfile.Spec.ProviderConfig)
	if err != nil {
		return config, fmt.Errorf("correct the providerConfig of CloudProfile %q: %w", cluster.CloudProfile.Name, err)
	}
	return config, nil
}

// HashJSON returns a hash input for a JSON document that depends on its meaning
// alone. Reordered keys, white space and null members do not roll a node.
func HashJSON(raw *runtime.RawExtension) (string, error) {
	document, err := Decode[json.RawMessage](raw)
	if err == nil {
		document, err = jsonx.Canonical(document)
	}
	if err != nil {
		return "", fmt.Errorf("hashing a config that must be valid JSON: %w", err)
	}
	return poolhash.Sum([]string{string(document)}), nil
}

// MergeProviderStatus writes the top-level fields of status, which must encode
// to a JSON object, into the Worker's status.providerStatus. It keeps all other
// fields, and sends nothing if nothing changes.
func MergeProviderStatus[T any](ctx context.Context, c client.Client, worker *extensionsv1alpha1.Worker, status T) error {
	fields, err := Decode[map[string]json.RawMessage](worker.Status.ProviderStatus)
	if err != nil {
		return fmt.Errorf("correct or remove status.providerStatus of %s: %w", kube.Describe(worker), err)
	}
	// Decoding into a map that has entries keeps those that are not named.
	merged, err := json.Marshal(status)
	if err == nil && merged[0] != '{' {
		err = fmt.Errorf("pass a value that encodes to a JSON object, which this %T does not", status)
	}
	if err == nil {
		err = json.Unmarshal(merged, &fields)
	}
	if err == nil {
		merged, err = json.Marshal(fields)
	}
	if err != nil {
		return fmt.Errorf("encoding status.providerStatus of %s: %w", kube.Describe(worker), err)
	}
	if old := worker.Status.ProviderStatus; old != nil && jsonx.Equal(old.Raw, merged) {
		return nil
	}
	return workers.PatchStatus(ctx, c, worker, func(s *extensionsv1alpha1.WorkerStatus) { s.ProviderStatus = &runtime.RawExtension{Raw: merged} })
}
