// Package manifest reads Kubernetes objects from the files that people have:
// YAML or JSON, one document or many, written by hand or dumped by kubectl,
// and saved on any operating system.
package manifest

import (
	"fmt"
	"io"
	"os"
)

// maxSize is far above any dump of a namespace. It keeps a wrong path, such as
// a disk image, from filling the memory.
const maxSize = 256 << 20

// File is the content of one input.
type File struct {
	// Name is the path, or "standard input".
	Name string
	// Documents are the file's objects in order, with each List replaced by
	// its items. There is at least one.
	Documents []Document
}

// Read reads the file at path, or stdin if path is "-".
func Read(path string, stdin io.Reader) (*File, error) {
	if path == "-" {
		return Parse("standard input", stdin)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%w; give the path of a YAML or JSON file, or - for standard input", err)
	}
	defer f.Close() //nolint:errcheck // Nothing was written.
	return Parse(path, f)
}

// Parse reads r to its end. Errors call it by name.
func Parse(name string, r io.Reader) (*File, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxSize+1))
	if err != nil {
		return nil, fmt.Errorf("%s cannot be read: %w; give a YAML or JSON file", name, err)
	}
	if len(data) > maxSize {
		return nil, fmt.Errorf("%s is larger than %d MiB; dump only the objects that you need", name, maxSize>>20)
	}
	text, err := toUTF8(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; save it as YAML or JSON in UTF-8", name, err)
	}
	values, err := split(text)
	if err != nil {
		return nil, fmt.Errorf("%s, %w", name, err)
	}

	file := &File{Name: name}
	for i, value := range values {
		documents, err := flatten(Document{Origin: fmt.Sprintf("%s, document %d", name, i+1), JSON: value})
		if err != nil {
			return nil, err
		}
		file.Documents = append(file.Documents, documents...)
	}
	if len(file.Documents) == 0 {
		return nil, fmt.Errorf("%s holds no object; if kubectl wrote it, check the namespace that it was given", name)
	}
	return file, nil
}

// OfKind returns the documents of one kind.
func (f *File) OfKind(kind string) []Document {
	var found []Document
	for _, d := range f.Documents {
		if d.Kind == kind {
			found = append(found, d)
		}
	}
	return found
}
