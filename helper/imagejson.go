package helper

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
)

// imageFields is an Image without its Ref.
type imageFields struct {
	Name         string                         `json:"name"`
	Version      string                         `json:"version"`
	Architecture string                         `json:"architecture,omitempty"`
	Capabilities gardencorev1beta1.Capabilities `json:"capabilities,omitempty"`
}

type refField[Ref any] struct {
	Ref *Ref `json:"ref"`
}

// refJSON returns the value whose JSON members stand for the Ref.
func (i *Image[Ref]) refJSON() any {
	if reflect.TypeFor[Ref]().Kind() == reflect.Struct {
		return &i.Ref
	}
	return &refField[Ref]{&i.Ref}
}

// MarshalJSON puts the fields of a struct Ref beside the name and version. Any
// other Ref goes under the key "ref". It fails for a Ref that could not be read
// back, because one of its fields has a key of the Image and another value.
func (i Image[Ref]) MarshalJSON() ([]byte, error) {
	data, err := i.flatten()
	if err != nil {
		return nil, err
	}
	var back Image[Ref]
	if err := back.UnmarshalJSON(data); err != nil || !sameJSON(i.parts(), back.parts()) {
		return nil, fmt.Errorf("%T cannot be read back: give none of its fields the JSON key name, version, architecture or capabilities", i.Ref)
	}
	return data, nil
}

// parts returns the two values whose members make up the JSON object.
func (i *Image[Ref]) parts() []any {
	return []any{i.refJSON(), imageFields{i.Name, i.Version, i.Architecture, i.Capabilities}}
}

func sameJSON[T any](a, b T) bool {
	x, errX := json.Marshal(a)
	y, errY := json.Marshal(b)
	return errX == nil && errY == nil && bytes.Equal(x, y)
}

func (i Image[Ref]) flatten() ([]byte, error) {
	members := map[string]json.RawMessage{}
	for _, part := range i.parts() {
		data, err := json.Marshal(part)
		if err == nil {
			err = json.Unmarshal(data, &members)
		}
		if err != nil {
			return nil, err
		}
	}
	return json.Marshal(members)
}

// UnmarshalJSON reads what MarshalJSON writes.
func (i *Image[Ref]) UnmarshalJSON(data []byte) error {
	var fields imageFields
	if err := json.Unmarshal(data, &fields); err != nil {
		return err
	}
	i.Name, i.Version, i.Architecture, i.Capabilities = fields.Name, fields.Version, fields.Architecture, fields.Capabilities
	return json.Unmarshal(data, i.refJSON())
}
