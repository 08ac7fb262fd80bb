package actuatortest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/apimachinery/pkg/runtime"
)

// decodeDocument returns nil for anything that is not JSON.
func decodeDocument(raw *runtime.RawExtension) (document any) {
	encoded, err := json.Marshal(raw)
	if err != nil {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	if decoder.Decode(&document) != nil {
		return nil
	}
	return document
}

// walk visits each value of a JSON document, parents first. A path has the form
// ".disks.size": the items of a list share the path of the list.
func walk(path string, value any, visit func(path string, value any)) {
	visit(path, value)
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			walk(path+"."+key, member, visit)
		}
	case []any:
		for _, item := range value {
			walk(path, item, visit)
		}
	}
}

// editObjects returns a copy of a document in which edit has seen each object.
func editObjects(raw *runtime.RawExtension, edit func(path string, object map[string]any)) *runtime.RawExtension {
	document := decodeDocument(raw)
	if document == nil {
		return raw
	}
	walk("", document, func(path string, value any) {
		if object, ok := value.(map[string]any); ok {
			edit(path, object)
		}
	})
	encoded, _ := json.Marshal(document) // What was decoded always encodes.
	return &runtime.RawExtension{Raw: encoded}
}

// normalize gives a Worker's JSON documents the form in which an API server returns
// them: sorted keys and no spaces. The fake client does so only at the first patch,
// which would change a hash of their bytes in the middle of a test.
func normalize(spec *extensionsv1alpha1.WorkerSpec) {
	keep := func(string, map[string]any) {}
	spec.ProviderConfig = editObjects(spec.ProviderConfig, keep)
	spec.InfrastructureProviderStatus = editObjects(spec.InfrastructureProviderStatus, keep)
	spec.Pools = slices.Clone(spec.Pools)
	for i := range spec.Pools {
		spec.Pools[i].ProviderConfig = editObjects(spec.Pools[i].ProviderConfig, keep)
	}
}

// fields has the sorted strings, numbers and booleans of a document by their path.
type fields map[string][]string

func fieldsOf(root string, raw *runtime.RawExtension) fields {
	all := fields{}
	walk(root, decodeDocument(raw), func(path string, value any) {
		switch value.(type) {
		case string, json.Number, bool:
			all[path] = append(all[path], fmt.Sprint(value))
			slices.Sort(all[path])
		}
	})
	return all
}

// differences returns the sorted paths at which f and other differ.
func (f fields) differences(other fields) []string {
	both := maps.Clone(f)
	maps.Copy(both, other)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(both)), func(path string) bool { return slices.Equal(f[path], other[path]) })
}

// under returns the values whose path matches, except the empty ones.
func (f fields) under(path *regexp.Regexp) (values []string) {
	for candidate, found := range f {
		if path.MatchString(candidate) {
			values = append(values, found...)
		}
	}
	return slices.DeleteFunc(values, func(value string) bool { return slices.Contains([]string{"", "0", "false"}, value) })
}

func (f fields) has(value string) bool {
	return value != "" && slices.Contains(slices.Concat(slices.Collect(maps.Values(f))...), value)
}
