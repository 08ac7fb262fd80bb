package state

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/klauspost/compress/gzip"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Decode reads a state of any [Format]. What is missing decodes to an empty
// snapshot. Anything else that is not wholly intact is [ErrUnreadable], and
// what unpacks past the limits is [ErrTooLarge].
func Decode(data []byte) (*Snapshot, error) {
	snapshot, err := decode(data)
	if err != nil {
		return nil, explain(err)
	}
	return snapshot, nil
}

func decode(data []byte) (*Snapshot, error) {
	snapshot := &Snapshot{MachineDeployments: map[string]*Deployment{}}
	format, out, err := open(data)
	if err != nil || format == FormatMissing {
		return snapshot, err
	}
	var plain io.Reader = bytes.NewReader(data)
	if format != FormatPlain {
		if plain, err = unpack(out.State); err != nil {
			return nil, err
		}
	}
	snapshot.Sealed = format == FormatWorkerkit && out.Stamp.Sealed
	d := &decoder{seen: newRegister(), object: meter{oneObject}}
	d.Decoder = jsontext.NewDecoder(io.TeeReader(shortReads{plain}, &d.object), exactLists())
	return snapshot, d.state(snapshot)
}

// unpack reads the stream once without keeping it. That checks its size and its
// checksum in constant memory, before anything is built from it.
func unpack(packed []byte) (io.Reader, error) {
	stream, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	if _, err := io.Copy(&meter{wholeState}, stream); err != nil {
		return nil, err
	}
	return stream, stream.Reset(bytes.NewReader(packed))
}

// shortReads keeps the decoder from reading far ahead, so that what it reads is
// counted for the object that it is at.
type shortReads struct{ io.Reader }

func (r shortReads) Read(p []byte) (int, error) {
	return r.Reader.Read(p[:min(len(p), 16<<10)])
}

// decoder reads the plain format one object at a time. That lets it limit each object's size
// and their number, so that a small state cannot take gigabytes to decode.
type decoder struct {
	*jsontext.Decoder
	seen *register
	// object measures the Machine or set that is being read.
	object meter
}

func (d *decoder) state(snapshot *Snapshot) error {
	err := d.fields(map[string]func() error{"machineDeployments": func() error {
		return d.members(func(name string) (err error) {
			snapshot.MachineDeployments[name], err = d.deployment(name)
			return err
		})
	}})
	if err != nil {
		return err
	}
	if _, err := d.ReadToken(); !errors.Is(err, io.EOF) {
		return errors.New("something follows its end")
	}
	return nil
}

func (d *decoder) deployment(name string) (*Deployment, error) {
	saved := &Deployment{}
	err := d.fields(map[string]func() error{
		"replicas":    func() error { return jsonv2.UnmarshalDecode(d.Decoder, &saved.Replicas) },
		"machineSets": func() error { return d.elements(func() error { return d.set(saved) }) },
		"machines":    func() error { return d.elements(func() error { return d.machine(saved) }) },
	})
	saved.sort()
	return saved, cmp.Or(err, d.seen.deployment(name, saved.Replicas))
}

type storedObject[Spec any] struct {
	Metadata storedMetadata `json:"metadata"`
	Spec     Spec           `json:"spec"`
	// Status.Node is where the node's name was up to Gardener 1.50.
	Status struct {
		Node string `json:"node"`
	} `json:"status"`
}

// storedMetadata is the part of an object's metadata that a snapshot needs.
type storedMetadata struct {
	plainMetadata
	DeletionTimestamp *metav1.Time `json:"deletionTimestamp"`
}

func (m storedMetadata) objectMeta() *metav1.ObjectMeta {
	return &metav1.ObjectMeta{Name: m.Name, Namespace: m.Namespace, Labels: m.Labels, Annotations: m.Annotations, DeletionTimestamp: m.DeletionTimestamp}
}

func (d *decoder) set(into *Deployment) error {
	var stored storedObject[machinev1alpha1.MachineSetSpec]
	if err := jsonv2.UnmarshalDecode(d.Decoder, &stored); err != nil {
		return err
	}
	first, err := d.seen.set(stored.Metadata.Name)
	if first {
		into.MachineSets = append(into.MachineSets, machinev1alpha1.MachineSet{ObjectMeta: portable(stored.Metadata.objectMeta()), Spec: stored.Spec})
	}
	return err
}

func (d *decoder) machine(into *Deployment) error {
	var stored storedObject[machinev1alpha1.MachineSpec]
	if err := jsonv2.UnmarshalDecode(d.Decoder, &stored); err != nil {
		return err
	}
	metadata := stored.Metadata.objectMeta()
	if node := stored.Status.Node; node != "" && metadata.Labels[machinev1alpha1.NodeLabelKey] == "" {
		metav1.SetMetaDataLabel(metadata, machinev1alpha1.NodeLabelKey, node)
	}
	first, err := d.seen.machine(stored.Metadata.Name, stored.Spec.ProviderID)
	if first {
		into.Machines = append(into.Machines, portableMachine(metadata, &stored.Spec))
	}
	return err
}

// fields reads an object. It skips unknown keys, but an object that has only
// such keys is of some other format, and not empty.
func (d *decoder) fields(readers map[string]func() error) error {
	var known, unknown bool
	err := d.members(func(key string) error {
		read, ok := readers[key]
		known, unknown = known || ok, unknown || !ok
		if !ok || d.PeekKind() == 'n' {
			return d.SkipValue()
		}
		return read()
	})
	if err == nil && unknown && !known {
		return fmt.Errorf("the object at %q has none of the keys %q", d.StackPointer(), slices.Sorted(maps.Keys(readers)))
	}
	return err
}

func (d *decoder) members(each func(key string) error) error {
	return d.within('{', '}', func() error {
		key, err := d.ReadToken()
		if err != nil {
			return err
		}
		return each(key.String())
	})
}

func (d *decoder) elements(each func() error) error {
	return d.within('[', ']', each)
}

func (d *decoder) within(begin, end jsontext.Kind, each func() error) error {
	token, err := d.ReadToken()
	if err != nil {
		return err
	}
	if token.Kind() != begin {
		return fmt.Errorf("found %v at %q, where %v belongs", token.Kind(), d.StackPointer(), begin)
	}
	for d.PeekKind() != end {
		d.object.left = oneObject
		if err := each(); err != nil {
			return err
		}
	}
	_, err = d.ReadToken()
	return err
}
