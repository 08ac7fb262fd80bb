package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	kjson "sigs.k8s.io/json"
)

// Document is one object of a file. Fields that the object lacks are empty: it
// need not be a Kubernetes object.
type Document struct {
	// Origin says where the object is, such as "dump.yaml, document 1, item 3".
	Origin string

	APIVersion, Kind, Namespace, Name string

	// JSON is the whole object.
	JSON json.RawMessage
}

// String names the document for a message.
func (d Document) String() string {
	if what := strings.TrimSpace(d.Kind + " " + d.Name); what != "" {
		return fmt.Sprintf("%s (%s)", d.Origin, what)
	}
	return d.Origin
}

// Decode reads a document as the API server would. It also returns the paths
// of the fields that T does not have, which are typos or of another version.
func Decode[T any](d Document) (object *T, unknownFields []string, err error) {
	object = new(T)
	findings, err := kjson.UnmarshalStrict(d.JSON, object)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", d, explainDecoding[T](d.JSON, err))
	}
	for _, finding := range findings {
		var field kjson.FieldError
		if !errors.As(finding, &field) || !strings.HasPrefix(finding.Error(), "unknown field") {
			return nil, nil, fmt.Errorf("%s: %w; remove one of them", d, finding)
		}
		unknownFields = append(unknownFields, field.FieldPath())
	}
	return object, unknownFields, nil
}

// explainDecoding names the field for which value did not decode into a T.
func explainDecoding[T any](value []byte, err error) error {
	path, cause := locate(value, func(v []byte) error { return kjson.UnmarshalCaseSensitivePreserveInts(v, new(T)) })
	if path == "" || cause == nil {
		return explainValue(err)
	}
	return fmt.Errorf("%s: %w", strings.TrimPrefix(path, "."), explainValue(cause))
}

// explainValue speaks of YAML's types where the decoder speaks of Go's.
func explainValue(err error) error {
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return fmt.Errorf("%w; correct that value", err)
	}
	var remedy string
	switch mismatch.Type.Kind() {
	case reflect.String:
		remedy = "write it as a string, in quotes"
	case reflect.Int32, reflect.Int64:
		remedy = fmt.Sprintf("write a whole number that fits in %d bits, without quotes", mismatch.Type.Bits())
	case reflect.Bool:
		remedy = "write true or false, without quotes"
	case reflect.Slice:
		remedy = "write it as a list"
	case reflect.Map, reflect.Struct:
		remedy = "write it as keys with values"
	default:
		remedy = "correct that value"
	}
	return fmt.Errorf("unexpected %s; %s", mismatch.Value, remedy)
}

type header struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Namespace string `json:"namespace"`
		Name      string `json:"name"`
	} `json:"metadata"`
	Items json.RawMessage `json:"items"`
}

// flatten returns the objects in a JSON value, which may be a List or a bare
// array. The API version and kind in d are those that its List implies.
func flatten(d Document) ([]Document, error) {
	switch {
	case bytes.Equal(d.JSON, []byte("null")):
		return nil, nil
	case bytes.HasPrefix(d.JSON, []byte("[")):
		return flattenItems(d, d.JSON)
	case !bytes.HasPrefix(d.JSON, []byte("{")):
		return nil, fmt.Errorf("%s is plain text, not an object; give a manifest, as kubectl get -o yaml prints it", d.Origin)
	}

	var h header
	if err := kjson.UnmarshalCaseSensitivePreserveInts(d.JSON, &h); err != nil {
		return nil, fmt.Errorf("%s: %w", d, explainDecoding[header](d.JSON, err))
	}
	d.APIVersion, d.Kind = cmp.Or(h.APIVersion, d.APIVersion), cmp.Or(h.Kind, d.Kind)
	d.Namespace, d.Name = h.Metadata.Namespace, h.Metadata.Name

	itemKind, isList := strings.CutSuffix(d.Kind, "List")
	if !isList || h.Items == nil {
		return []Document{d}, nil
	}
	// The API server may leave the kind out of the items of a typed list.
	implied := Document{Origin: d.Origin}
	if itemKind != "" {
		implied.APIVersion, implied.Kind = d.APIVersion, itemKind
	}
	return flattenItems(implied, h.Items)
}

func flattenItems(implied Document, array json.RawMessage) ([]Document, error) {
	var items []json.RawMessage
	if err := json.Unmarshal(array, &items); err != nil {
		return nil, fmt.Errorf("%s: items is not a list; begin each item with a dash", implied.Origin)
	}
	var all []Document
	for i, value := range items {
		item := implied
		item.Origin, item.JSON = fmt.Sprintf("%s, item %d", implied.Origin, i+1), value
		documents, err := flatten(item)
		if err != nil {
			return nil, err
		}
		all = append(all, documents...)
	}
	return all, nil
}
