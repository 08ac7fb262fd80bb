// Package manifest reads Kubernetes objects from YAML or JSON files, as kubectl does.
package manifest

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/util/yaml"
	kjson "sigs.k8s.io/json"
)

// File has at least one document, with each List replaced by its items.
type File struct {
	Name      string
	Documents []Document
}

// Document is one object. Origin says where it is, such as "dump.yaml, document 1 (Worker prod)".
type Document struct {
	Origin, APIVersion, Kind, Namespace, Name string
	JSON                                      json.RawMessage
}

func (d Document) String() string { return d.Origin }

// Read reads the file at path, or stdin if path is "-".
func Read(path string, stdin io.Reader) (*File, error) {
	if path == "-" {
		return Parse("standard input", stdin)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%w; give the path of a YAML or JSON file, or - for standard input", err)
	}
	return Parse(path, bytes.NewReader(data))
}

// Parse reads r to its end. Errors call it by name.
func Parse(name string, r io.Reader) (*File, error) {
	file, parts, n := &File{Name: name}, yaml.NewYAMLReader(bufio.NewReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))), 1
	for part, err := parts.Read(); !errors.Is(err, io.EOF); part, err = parts.Read() {
		// Of a repeated key, the decoder would silently keep the last value.
		err = cmp.Or(err, yaml.UnmarshalStrict(part, new(json.RawMessage)))
		for decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(part), len(part)); ; n++ {
			d := Document{Origin: fmt.Sprintf("%s, document %d", name, n)}
			if err := cmp.Or(err, decoder.Decode(&d.JSON)); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return nil, fmt.Errorf("%s: %w; give YAML or JSON in UTF-8 or with a byte-order mark, and --- between objects", d, err)
			} else if err := file.add(d); err != nil {
				return nil, err
			}
		}
	}
	if len(file.Documents) == 0 {
		return nil, fmt.Errorf("%s holds no object; if kubectl wrote it, check the namespace that it was given", name)
	}
	return file, nil
}

// add takes an object's kind from d if it has none, as the items of a typed List may not.
func (f *File) add(d Document) error {
	if len(d.JSON) == 0 || string(d.JSON) == "null" {
		return nil
	}
	var head struct {
		APIVersion, Kind string
		Metadata         struct{ Namespace, Name string }
		Items            []json.RawMessage
	}
	if err := json.Unmarshal(d.JSON, &head); err != nil {
		return fmt.Errorf("%s is no object; give a manifest, as kubectl get -o yaml prints it: %w", d, err)
	}
	d.APIVersion, d.Kind, d.Namespace, d.Name = cmp.Or(head.APIVersion, d.APIVersion), cmp.Or(head.Kind, d.Kind), head.Metadata.Namespace, head.Metadata.Name
	itemKind, isList := strings.CutSuffix(d.Kind, "List")
	if !isList {
		d.Origin += strings.TrimSuffix(" ("+strings.TrimSpace(d.Kind+" "+d.Name)+")", " ()")
		f.Documents = append(f.Documents, d)
		return nil
	}
	for i, item := range head.Items {
		if err := f.add(Document{Origin: fmt.Sprintf("%s, item %d", d.Origin, i+1), APIVersion: d.APIVersion, Kind: itemKind, JSON: item}); err != nil {
			return err
		}
	}
	return nil
}

// OfKind returns the documents of one kind.
func (f *File) OfKind(kind string) []Document {
	return slices.DeleteFunc(slices.Clone(f.Documents), func(d Document) bool { return d.Kind != kind })
}

// Decode reads a document as the API server would. It also returns the paths of the fields that T lacks.
func Decode[T any](d Document) (object *T, unknownFields []string, err error) {
	object = new(T)
	findings, err := kjson.UnmarshalStrict(d.JSON, object, kjson.DisallowUnknownFields)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w; correct that value", d, err)
	}
	for _, finding := range findings {
		unknownFields = append(unknownFields, finding.(kjson.FieldError).FieldPath()) //nolint:errorlint // The decoder wraps none.
	}
	return object, unknownFields, nil
}
