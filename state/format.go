package state

import (
	"errors"
	"fmt"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/workerkit/workerkit/internal/jsonx"
	"github.com/workerkit/workerkit/internal/lifecycle"
)

// Format is the way in which a state is stored.
type Format string

// The formats that [Decode] reads.
const (
	// FormatMissing is no bytes, null or {}. It decodes to an empty snapshot,
	// but does not prove that there were no machines.
	FormatMissing Format = "missing"
	// FormatPlain is JSON, as extensions wrote it up to Gardener 1.81.
	FormatPlain Format = "plain"
	// FormatWrapped is that JSON in gzip and base64, as gardenlet writes it.
	FormatWrapped Format = "wrapped"
	// FormatWorkerkit is FormatWrapped with a version and room for the seal.
	FormatWorkerkit Format = "workerkit"
)

// FormatOf tells a state's format from its outermost keys. It returns
// [ErrUnreadable] for any other shape.
func FormatOf(data []byte) (Format, error) {
	format, _, err := open(data)
	return format, explain(err)
}

// outside is every format's outermost object.
type outside struct {
	State []byte           `json:"state"`
	Stamp *lifecycle.Stamp `json:"workerkit"`
	Plain present          `json:"machineDeployments"`
}

// present notes that a key has a value other than null, and skips that value.
type present bool

func (p *present) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	*p = d.PeekKind() != 'n'
	return d.SkipValue()
}

func open(data []byte) (Format, outside, error) {
	var out outside
	if _, err := (&meter{wholeState}).Write(data); err != nil {
		return "", out, err
	}
	if jsonx.Blank(data) {
		return FormatMissing, out, nil
	}
	if err := jsonv2.Unmarshal(data, &out); err != nil {
		return "", out, err
	}
	switch {
	case out.Stamp != nil && out.Stamp.Version > version:
		return "", out, fmt.Errorf("a later workerkit wrote it, in format version %d, so upgrade this extension", out.Stamp.Version)
	case len(out.State) > 0 && out.Stamp != nil:
		return FormatWorkerkit, out, nil
	case len(out.State) > 0:
		return FormatWrapped, out, nil
	case bool(out.Plain):
		return FormatPlain, out, nil
	default:
		return "", out, errors.New(`it has a value for neither "state" nor "machineDeployments"`)
	}
}

// explain turns any failure to read into one of the package's errors.
func explain(err error) error {
	if err == nil || errors.Is(err, ErrTooLarge) {
		return err
	}
	// A decoder quotes the value at fault, which may be the whole state.
	return fmt.Errorf("%w: %.300s; put an intact copy in its place, from the source Worker or the ShootState", ErrUnreadable, err.Error())
}
