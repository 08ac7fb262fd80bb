package state

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/workerkit/workerkit/internal/kube"
)

const (
	// MaxSize is the most bytes that a Worker may have with its state. etcd
	// refuses 1.5 MiB by default, and the rest is room for the status to grow.
	MaxSize = 1536<<10 - 64<<10

	// maxInflatedSize is the most bytes of JSON that a state may unpack to:
	// about 100,000 machines.
	maxInflatedSize = 128 << 20

	// maxValues bounds what decoding allocates, which maxInflatedSize alone
	// does not: the three bytes "{}," can stand for a large struct.
	maxValues = 5_000_000
	// maxObjects does the same for Machines, sets and deployments.
	maxObjects = 200_000
	// maxBraces does the same for the structs in their lists, such as taints. A
	// Machine has about ten JSON objects.
	maxBraces = 1_500_000
)

var (
	wholeState = limit{bytes: maxInflatedSize, values: maxValues, braces: maxBraces}
	// oneObject is more than etcd stores for a Machine or a set. It bounds the
	// decoder's buffer, and the garbage that a growing list leaves.
	oneObject = limit{bytes: 4 << 20, values: maxValues, braces: 20_000}
)

// CheckSize returns [ErrTooLarge] if the Worker could not be stored with
// encoded as its state.
func CheckSize(worker *extensionsv1alpha1.Worker, encoded []byte) error {
	bare := ptr.Deref(worker, extensionsv1alpha1.Worker{})
	bare.Status.State = nil
	rest, err := json.Marshal(&bare)
	if err != nil {
		return fmt.Errorf("measuring %s: %w", kube.Describe(&bare), err)
	}
	size := len(rest) + len(encoded)
	if size > MaxSize {
		return fmt.Errorf("%w: %s would have %d bytes with it, and may have %d; run fewer machines, or remove large labels and annotations from its pools",
			ErrTooLarge, kube.Describe(&bare), size, MaxSize)
	}
	return nil
}

// limit is an amount of JSON.
type limit struct {
	bytes, values, braces int
}

// meter is a writer that fails once it has seen more JSON than is left of a limit.
type meter struct {
	left limit
}

func (m *meter) Write(p []byte) (int, error) {
	m.left.bytes -= len(p)
	m.left.values -= bytes.Count(p, []byte{','})
	m.left.braces -= bytes.Count(p, []byte{'{'})
	if min(m.left.bytes, m.left.values, m.left.braces) < 0 {
		return 0, fmt.Errorf("%w: it unpacks to more JSON than the machines of a real Worker have; use an earlier copy", ErrTooLarge)
	}
	return len(p), nil
}

// exactLists has a decoder allocate each list of a node template once. Growing them would
// take five times the memory that the limits allow for.
func exactLists() jsonv2.Options {
	return jsonv2.WithUnmarshalers(jsonv2.JoinUnmarshalers(
		exactList[corev1.Taint](), exactList[metav1.ManagedFieldsEntry](), exactList[metav1.OwnerReference](), exactList[string](),
	))
}

// buffer is a type of its own, so that [exactList] does not apply to it.
type buffer[T any] []T

func exactList[T any]() *jsonv2.Unmarshalers {
	var reused buffer[T]
	return jsonv2.UnmarshalFromFunc(func(d *jsontext.Decoder, into *[]T) error {
		list := reused
		err := jsonv2.UnmarshalDecode(d, &list)
		if cap(list) > cap(reused) {
			reused = list
		}
		*into = slices.Clone(list)
		return err
	})
}
