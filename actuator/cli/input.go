package cli

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/workerkit/workerkit/internal/manifest"
)

// interruptible is a standard input whose Read returns on Ctrl-C.
type interruptible struct {
	ctx context.Context
	in  io.Reader
}

func (r interruptible) Read(into []byte) (int, error) {
	type result struct {
		data []byte
		err  error
	}
	read := make(chan result, 1)
	go func() {
		data := make([]byte, len(into))
		n, err := r.in.Read(data)
		read <- result{data[:n], err}
	}()
	select {
	case <-r.ctx.Done():
		return 0, r.ctx.Err()
	case got := <-read:
		return copy(into, got.data), got.err
	}
}

// readFiles returns the documents of all files.
func readFiles(cmd *cobra.Command, paths []string) (*manifest.File, error) {
	all := &manifest.File{}
	for _, path := range paths {
		file, err := manifest.Read(path, cmd.InOrStdin())
		if err != nil {
			return nil, err
		}
		if all.Name != "" {
			all.Name += " with "
		}
		all.Name, all.Documents = all.Name+file.Name, append(all.Documents, file.Documents...)
	}
	return all, nil
}

// decode warns of unknown fields, because a misspelt one would pass for a change that does nothing.
func decode[T any](cmd *cobra.Command, document manifest.Document) (*T, error) {
	object, unknown, err := manifest.Decode[T](document)
	for _, field := range unknown {
		notef(cmd, "warning: %s: the unknown field %s is ignored; check its spelling", document, field)
	}
	return object, err
}
