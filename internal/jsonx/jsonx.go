// Package jsonx compares JSON by meaning.
package jsonx

import (
	"bytes"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Canonical returns one spelling for all documents that decode alike: keys are
// sorted, null members dropped, and numbers and escapes normalized. No bytes and
// null are {}.
func Canonical(document []byte) ([]byte, error) {
	value := jsontext.Value(bytes.TrimSpace(document)).Clone()
	if len(value) == 0 || string(value) == "null" {
		return []byte("{}"), nil
	}
	value, err := withoutNulls(value)
	if err != nil {
		return nil, err
	}
	// Integers keep their digits, which a float64 would round above 2^53.
	err = value.Canonicalize(jsontext.CanonicalizeRawInts(false))
	return value, err
}

// Blank reports whether a document is empty: no bytes, null or {}.
func Blank(document []byte) bool {
	return len(bytes.TrimSpace(document)) == 0 || jsonv2.Unmarshal(document, &struct{}{}, jsonv2.RejectUnknownMembers(true)) == nil
}

// Equal reports whether two valid documents mean the same.
func Equal(a, b []byte) bool {
	if bytes.Equal(a, b) {
		return true
	}
	x, errX := Canonical(a)
	y, errY := Canonical(b)
	return errX == nil && errY == nil && bytes.Equal(x, y)
}

func withoutNulls(value jsontext.Value) (_ jsontext.Value, err error) {
	switch value.Kind() {
	case '{':
		var members map[string]jsontext.Value
		if err := jsonv2.Unmarshal(value, &members); err != nil {
			return nil, err
		}
		for key, member := range members {
			if member.Kind() == 'n' {
				delete(members, key)
			} else if members[key], err = withoutNulls(member); err != nil {
				return nil, err
			}
		}
		return jsonv2.Marshal(members)
	case '[':
		var elements []jsontext.Value
		if err := jsonv2.Unmarshal(value, &elements); err != nil {
			return nil, err
		}
		for i, element := range elements {
			if elements[i], err = withoutNulls(element); err != nil {
				return nil, err
			}
		}
		return jsonv2.Marshal(elements)
	default:
		return value, nil
	}
}
