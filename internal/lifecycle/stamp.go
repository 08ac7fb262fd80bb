package lifecycle

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/klauspost/compress/gzip"
	"k8s.io/apimachinery/pkg/types"

	"github.com/workerkit/workerkit/internal/jsonx"
	"github.com/workerkit/workerkit/internal/kube"
)

// Stamp is what workerkit adds to the state that it writes. Its keys are in the
// order in which an API server returns them.
type Stamp struct {
	// By is the UID of the Worker whose machines were saved.
	By types.UID `json:"by,omitempty"`
	// Counter grows with each seal and each replay. It is 0 if it is unknown.
	Counter int  `json:"counter,omitzero"`
	Sealed  bool `json:"sealed,omitzero"`
	Version int  `json:"version"`
}

type envelope struct {
	State jsontext.Value `json:"state"`
	Stamp Stamp          `json:"workerkit"`
}

func stampOf(state []byte) Stamp {
	var e struct {
		Stamp Stamp `json:"workerkit"`
	}
	if jsonv2.Unmarshal(state, &e) != nil {
		return Stamp{}
	}
	return e.Stamp
}

// Stamp returns an encoded snapshot of this Worker's machines with its counter. A
// seal raises that.
func (v *View) Stamp(encoded []byte) ([]byte, error) {
	var e envelope
	if err := jsonv2.Unmarshal(encoded, &e); err != nil {
		return nil, fmt.Errorf("adding the counter to the snapshot of %s: %w", kube.Describe(v.live), err)
	}
	e.Stamp.By, e.Stamp.Counter = v.live.UID, max(v.counter(), 1)
	if e.Stamp.Sealed {
		e.Stamp.Counter++
	}
	return jsonv2.Marshal(e)
}

// counter is that of the Worker's newest snapshot, or of the machines that run on from it.
func (v *View) counter() int {
	return max(v.stamp.Counter, v.mark.Counter)
}

// digest identifies a snapshot, whatever the order of its outer keys.
func digest(state []byte) string {
	if jsonx.Blank(state) {
		return ""
	}
	if canonical, err := jsonx.Canonical(state); err == nil {
		state = canonical
	}
	sum := sha256.Sum256(state)
	return hex.EncodeToString(sum[:8])
}

// maxUnpacked is the limit of package state, which cannot be imported here.
const maxUnpacked = 128 << 20

// namesMachines reports whether a state has a Machine, or cannot be read.
func namesMachines(state []byte) bool {
	if jsonx.Blank(state) {
		return false
	}
	var content struct {
		Packed      []byte `json:"state"`
		Deployments map[string]struct {
			Machines []struct{} `json:"machines"`
		} `json:"machineDeployments"`
	}
	if jsonv2.Unmarshal(state, &content) != nil || content.Packed == nil && content.Deployments == nil {
		return true
	}
	if content.Packed != nil {
		plain, err := gzip.NewReader(bytes.NewReader(content.Packed))
		if err != nil || jsonv2.UnmarshalRead(io.LimitReader(plain, maxUnpacked), &content) != nil {
			return true
		}
	}
	for _, deployment := range content.Deployments {
		if len(deployment.Machines) > 0 {
			return true
		}
	}
	return false
}
