package steps_test

import (
	"context"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/workerkit/workerkit/internal/steps"
)

func TestRun(t *testing.T) {
	for name, c := range map[string]struct {
		second  func(cancel func()) error
		wantRan string
		wantErr error
	}{
		"all succeed":          {func(func()) error { return nil }, "abc", nil},
		"one fails":            {func(func()) error { return io.EOF }, "ab", io.EOF},
		"one ignores a cancel": {func(cancel func()) error { cancel(); return nil }, "ab", context.Canceled},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var ran string
			err := steps.Run(ctx,
				func(context.Context) error { ran += "a"; return nil },
				func(context.Context) error { ran += "b"; return c.second(cancel) },
				func(context.Context) error { ran += "c"; return nil },
			)
			assert.ErrorIs(t, err, c.wantErr)
			assert.Equal(t, c.wantRan, ran)
		})
	}
}
