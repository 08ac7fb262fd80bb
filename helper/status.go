package helper

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/jsonx"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/workers"
)

// members are the top-level fields of a JSON object. As a change to
// status.providerStatus, a nil value removes its field.
type members map[string]json.RawMessage

// MergeProviderStatus writes the top-level fields of status, which must encode
// to a JSON object, into the Worker's status.providerStatus. It keeps all other
// fields, and sends nothing if nothing changes.
//
// A field that omitempty leaves out is kept too, unless it is a list or map that
// is empty and not nil. [UpdateProviderStatus] clears any field.
func MergeProviderStatus[T any](ctx context.Context, c client.Client, worker *extensionsv1alpha1.Worker, status T) error {
	merged, err := mergedStatus(worker, status)
	if err != nil {
		return err
	}
	return writeStatus(ctx, c, worker, merged)
}

// PreviewProviderStatus is [MergeProviderStatus] for a preview hook: it changes
// the Worker in memory only.
func PreviewProviderStatus[T any](worker *extensionsv1alpha1.Worker, status T) error {
	merged, err := mergedStatus(worker, status)
	if err != nil {
		return err
	}
	worker.Status.ProviderStatus = merged
	return nil
}

// UpdateProviderStatus decodes the Worker's status.providerStatus into a T, calls
// change, and writes the top-level fields that it has changed or cleared. It
// keeps all other fields, and sends nothing if nothing changes.
func UpdateProviderStatus[T any](ctx context.Context, c client.Client, worker *extensionsv1alpha1.Worker, change func(*T)) error {
	status, err := Decode[T](worker.Status.ProviderStatus)
	if err != nil {
		return unreadableStatus(worker, err)
	}
	before, errBefore := membersOf(worker, &status)
	change(&status)
	changes, err := membersOf(worker, &status)
	if err := cmp.Or(err, errBefore); err != nil {
		return err
	}
	for key, old := range before {
		if value, set := changes[key]; !set {
			changes[key] = nil
		} else if string(value) == string(old) {
			delete(changes, key)
		}
	}
	if len(changes) == 0 {
		return nil
	}
	updated, err := changedStatus(worker, changes)
	if err != nil {
		return err
	}
	return writeStatus(ctx, c, worker, updated)
}

func mergedStatus[T any](worker *extensionsv1alpha1.Worker, status T) (*runtime.RawExtension, error) {
	set, err := membersOf(worker, status)
	if err != nil {
		return nil, err
	}
	changes := emptiedFields(reflect.ValueOf(status))
	maps.Copy(changes, set)
	return changedStatus(worker, changes)
}

func membersOf[T any](worker *extensionsv1alpha1.Worker, status T) (members, error) {
	var fields members
	data, err := json.Marshal(status)
	if err == nil && data[0] != '{' {
		err = fmt.Errorf("pass a value that encodes to a JSON object, which this %T does not", status)
	}
	if err == nil {
		err = json.Unmarshal(data, &fields)
	}
	if err != nil {
		return nil, fmt.Errorf("encoding status.providerStatus of %s: %w", kube.Describe(worker), err)
	}
	return fields, nil
}

// emptiedFields returns the removal of each list or map of a struct that is empty and not nil.
func emptiedFields(status reflect.Value) members {
	emptied := members{}
	status = reflect.Indirect(status)
	if status.Kind() != reflect.Struct {
		return emptied
	}
	for field, value := range status.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		isCollection := value.Kind() == reflect.Slice || value.Kind() == reflect.Map
		switch {
		case field.Anonymous && name == "":
			maps.Copy(emptied, emptiedFields(value))
		case field.IsExported() && name != "-" && isCollection && !value.IsNil() && value.Len() == 0:
			emptied[cmp.Or(name, field.Name)] = nil
		}
	}
	return emptied
}

func changedStatus(worker *extensionsv1alpha1.Worker, changes members) (*runtime.RawExtension, error) {
	stored, err := Decode[members](worker.Status.ProviderStatus)
	if err != nil {
		return nil, unreadableStatus(worker, err)
	}
	fields := members{}
	maps.Copy(fields, stored)
	maps.Copy(fields, changes)
	maps.DeleteFunc(fields, func(_ string, value json.RawMessage) bool { return value == nil })
	data, err := json.Marshal(fields)
	return &runtime.RawExtension{Raw: data}, err
}

func writeStatus(ctx context.Context, c client.Client, worker *extensionsv1alpha1.Worker, status *runtime.RawExtension) error {
	if old := worker.Status.ProviderStatus; old != nil && jsonx.Equal(old.Raw, status.Raw) {
		return nil
	}
	return workers.PatchStatus(ctx, c, worker, func(s *extensionsv1alpha1.WorkerStatus) { s.ProviderStatus = status })
}

func unreadableStatus(worker *extensionsv1alpha1.Worker, err error) error {
	return fmt.Errorf("correct or remove status.providerStatus of %s: %w", kube.Describe(worker), err)
}
