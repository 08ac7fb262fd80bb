package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	yamlstream "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"
)

// split returns each document of a JSON or YAML stream as JSON.
func split(text []byte) ([]json.RawMessage, error) {
	if start := bytes.TrimSpace(text); len(start) == 0 || !bytes.ContainsAny(start[:1], "{[") {
		return splitYAML(text)
	}
	values, jsonErr := splitJSON(text)
	if jsonErr == nil {
		return values, nil
	}
	// YAML in flow style, and JSON objects between --- lines, begin like JSON.
	if values, err := splitYAML(text); err == nil {
		return values, nil
	}
	return nil, jsonErr
}

func splitJSON(text []byte) ([]json.RawMessage, error) {
	var values []json.RawMessage
	decoder := json.NewDecoder(bytes.NewReader(text))
	for {
		start := decoder.InputOffset()
		var value json.RawMessage
		switch err := decoder.Decode(&value); {
		case errors.Is(err, io.EOF):
			return values, nil
		case errors.Is(err, io.ErrUnexpectedEOF):
			return nil, fmt.Errorf("document %d: the JSON breaks off; check that the file is complete", len(values)+1)
		case err != nil:
			return nil, fmt.Errorf("document %d: line %d: %w; correct the JSON there", len(values)+1, faultyLine(text, start), err)
		}
		values = append(values, value)
	}
}

// faultyLine finds the syntax error in the JSON value at start. The offset
// that a Decoder reports does not count from the beginning of its stream.
func faultyLine(text []byte, start int64) int {
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text[start:], new(json.RawMessage))); ok {
		start += max(syntax.Offset-1, 0)
	}
	return bytes.Count(text[:start], []byte("\n")) + 1
}

// splitYAML leaves finding the documents to a parser, not to a search for ---
// lines, so that the line numbers in errors are those of the file.
func splitYAML(text []byte) ([]json.RawMessage, error) {
	var values []json.RawMessage
	decoder := yamlstream.NewDecoder(bytes.NewReader(text))
	for {
		value, err := nextYAML(decoder)
		if errors.Is(err, io.EOF) {
			return values, nil
		}
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", len(values)+1, explainYAML(text, err))
		}
		values = append(values, value)
	}
}

func nextYAML(decoder *yamlstream.Decoder) (json.RawMessage, error) {
	var node yamlstream.Node
	if err := decoder.Decode(&node); err != nil {
		return nil, err
	}
	// Only decoding finds repeated keys, of which the last would silently win.
	if err := node.Decode(new(any)); err != nil {
		return nil, err
	}
	text, err := yamlstream.Marshal(&node)
	if err != nil {
		return nil, err
	}
	// kubectl's converter decides what a scalar means.
	return yaml.YAMLToJSON(text)
}

func explainYAML(text []byte, err error) error {
	if repeated, ok := errors.AsType[*yamlstream.TypeError](err); ok {
		return fmt.Errorf("%s; remove one of them, or put a line with --- between two objects", repeated.Errors[0])
	}
	// Text that was copied from a web page brings what the parser cannot name.
	switch {
	case bytes.HasPrefix(bytes.TrimSpace(text), []byte("```")):
		return fmt.Errorf("%w; remove the Markdown fence (```) around it", err)
	case bytes.ContainsRune(text, '\u00a0'):
		return fmt.Errorf("%w; correct the YAML there, and replace the file's no-break spaces (U+00A0) with plain ones", err)
	default:
		return fmt.Errorf("%w; correct the YAML there, and indent with spaces only", err)
	}
}
