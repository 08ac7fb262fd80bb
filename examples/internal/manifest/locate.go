package manifest

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// locate returns the path, such as ".spec.pools[1].minimum", of the part of a
// value that decode refuses, and the error for that part. The decoder's own
// errors omit list indexes, and for quantities and times the whole path.
func locate(value []byte, decode func([]byte) error) (string, error) {
	for _, part := range partsOf(value) {
		decodeAlone := func(v []byte) error { return decode(part.enclose(v)) }
		// If even null fails here, the fault is in the container's shape.
		if decodeAlone(part.value) != nil && decodeAlone([]byte("null")) == nil {
			path, err := locate(part.value, decodeAlone)
			return part.step + path, err
		}
	}
	return "", decode(value)
}

// part is a field of an object or an item of an array.
type part struct {
	step  string
	value []byte
	// enclose returns the container with nothing in it but v, in this part's place.
	enclose func(v []byte) []byte
}

func partsOf(value []byte) []part {
	var (
		parts  []part
		fields map[string]json.RawMessage
		items  []json.RawMessage
	)
	switch {
	case json.Unmarshal(value, &fields) == nil:
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			quoted, _ := json.Marshal(key) // A string always encodes.
			parts = append(parts, part{"." + key, fields[key], func(v []byte) []byte { return fmt.Appendf(nil, "{%s:%s}", quoted, v) }})
		}
	case json.Unmarshal(value, &items) == nil:
		for i, item := range items {
			parts = append(parts, part{fmt.Sprintf("[%d]", i), item, func(v []byte) []byte { return fmt.Appendf(nil, "[%s]", v) }})
		}
	}
	return parts
}
