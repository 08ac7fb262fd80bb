package state

import (
	"bytes"
	"maps"
	"reflect"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// lastTemplate remembers one node template and its JSON. The template is most of
// a Machine, and the Machines of a set have the same, so it is converted once.
type lastTemplate struct {
	value machinev1alpha1.NodeTemplateSpec
	json  jsontext.Value
}

func (l *lastTemplate) encode(template *machinev1alpha1.NodeTemplateSpec) (jsontext.Value, error) {
	if l.json != nil && l.holds(*template) {
		return l.json, nil
	}
	encoded, err := jsonv2.Marshal(template, kubernetesJSON)
	l.value, l.json = *template, encoded
	return encoded, err
}

func (l *lastTemplate) holds(template machinev1alpha1.NodeTemplateSpec) bool {
	if !maps.Equal(l.value.Labels, template.Labels) {
		return false
	}
	// Reflection is slow on a map, unless both sides have the very same one.
	template.Labels = l.value.Labels
	return reflect.DeepEqual(&l.value, &template)
}

// templateReader decodes a node template into a Machine's spec.
type templateReader struct {
	last *lastTemplate
	into *machinev1alpha1.NodeTemplateSpec
}

func (r *templateReader) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	encoded, err := d.ReadValue()
	if err != nil {
		return err
	}
	if !bytes.Equal(encoded, r.last.json) {
		*r.last = lastTemplate{json: encoded.Clone()}
		if err := jsonv2.Unmarshal(encoded, &r.last.value); err != nil {
			return err
		}
	}
	// A copy, so that a change to one Machine reaches no other.
	r.last.value.DeepCopyInto(r.into)
	return nil
}
