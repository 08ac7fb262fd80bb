package helper

import (
	"encoding/json"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "sigs.k8s.io/json"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/jsonx"
	"github.com/workerkit/workerkit/internal/poolhash"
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

// DecodeStrict is [Decode] for what a person writes, such as a pool's
// providerConfig. A key that T lacks, that differs in case or that appears twice
// is an error, and so is an apiVersion or kind other than the given one.
//
// The document may leave its apiVersion and kind out, and T needs no fields for
// them. An empty argument accepts any value.
func DecodeStrict[T any](raw *runtime.RawExtension, apiVersion, kind string) (T, error) {
	var zero T
	document, err := Decode[json.RawMessage](raw)
	if err != nil || len(document) == 0 {
		return zero, err
	}
	if err := checkType(raw, apiVersion, kind); err != nil {
		return zero, err
	}
	if err := checkKeys[T](document); err != nil {
		return zero, fmt.Errorf("decoding %T: %w", zero, err)
	}
	return Decode[T](raw)
}

func checkType(raw *runtime.RawExtension, apiVersion, kind string) error {
	stated, err := Decode[metav1.TypeMeta](raw)
	switch {
	case err != nil:
		return err
	case apiVersion != "" && stated.APIVersion != "" && stated.APIVersion != apiVersion:
		return fmt.Errorf("the apiVersion must be %q, not %q", apiVersion, stated.APIVersion)
	case kind != "" && stated.Kind != "" && stated.Kind != kind:
		return fmt.Errorf("the kind must be %q, not %q", kind, stated.Kind)
	default:
		return nil
	}
}

func checkKeys[T any](document []byte) error {
	problems, err := kjson.UnmarshalStrict(document, new(T))
	for _, problem := range problems {
		var field kjson.FieldError
		if !errors.As(problem, &field) || field.FieldPath() != "apiVersion" && field.FieldPath() != "kind" {
			err = errors.Join(err, problem)
		}
	}
	return err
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
