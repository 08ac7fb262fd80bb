package helper

import (
	"encoding/json"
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
// other Ref goes under the key "ref".
func (i Image[Ref]) MarshalJSON() ([]byte, error) {
	members := map[string]json.RawMessage{}
	for _, part := range []any{i.refJSON(), imageFields{i.Name, i.Version, i.Architecture, i.Capabilities}} {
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
