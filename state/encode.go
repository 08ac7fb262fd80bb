package state

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"github.com/klauspost/compress/gzip"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/lifecycle"
)

// version is that of the format that this release writes, and the highest that
// it reads.
const version = 1

// envelope is the wrapped format. Its keys are in the order in which an API
// server returns them, so equal state has equal bytes after a round trip.
type envelope struct {
	State []byte          `json:"state"`
	Stamp lifecycle.Stamp `json:"workerkit"`
}

type plainState struct {
	MachineDeployments map[string]plainDeployment `json:"machineDeployments"`
}

type plainDeployment struct {
	Replicas    int32                                          `json:"replicas"`
	MachineSets []plainObject[*machinev1alpha1.MachineSetSpec] `json:"machineSets,omitempty"`
	Machines    []plainObject[*machinev1alpha1.MachineSpec]    `json:"machines,omitempty"`
}

type plainObject[Spec any] struct {
	Metadata plainMetadata `json:"metadata"`
	Spec     Spec          `json:"spec"`
}

// plainMetadata is what [portable] keeps, without ObjectMeta's many empty fields.
type plainMetadata struct {
	Name        string            `json:"name"`
	Namespace   string            `json:"namespace,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

func plainMetadataOf(m *metav1.ObjectMeta) plainMetadata {
	return plainMetadata{Namespace: m.Namespace, Annotations: m.Annotations, Labels: m.Labels, Name: m.Name}
}

// kubernetesJSON gives the API types' omitempty tags the meaning they were
// written for. Structs and maps cannot repeat a key, so that check is saved.
var kubernetesJSON = jsonv2.JoinOptions(jsonv2.Deterministic(true), jsonv1.OmitEmptyWithLegacySemantics(true), jsontext.AllowDuplicateNames(true))

// Encode returns the value for Worker.status.state. Snapshots with the same
// content give the same bytes, whatever the order of their objects. A nil
// snapshot is an empty one.
func Encode(snapshot *Snapshot) ([]byte, error) {
	plain, err := plainOf(snapshot)
	if err != nil {
		return nil, fmt.Errorf("encoding machine state: %w", err)
	}
	packed, err := pack(plain)
	if err != nil {
		return nil, fmt.Errorf("encoding machine state: %w", err)
	}
	return jsonv2.Marshal(envelope{State: packed, Stamp: lifecycle.Stamp{Version: version, Sealed: snapshot != nil && snapshot.Sealed}})
}

func pack(plain plainState) ([]byte, error) {
	// This level compresses nearly as well as the highest, in half of its time.
	const level = 7
	var packed bytes.Buffer
	packer, err := gzip.NewWriterLevel(&packed, level)
	if err != nil {
		return nil, err
	}
	err = cmp.Or(jsonv2.MarshalWrite(io.MultiWriter(&meter{wholeState}, packer), plain, kubernetesJSON), packer.Close())
	return packed.Bytes(), err
}

// plainOf applies Decode's rules, so that nothing is stored that cannot be read.
func plainOf(snapshot *Snapshot) (plainState, error) {
	plain := plainState{MachineDeployments: map[string]plainDeployment{}}
	seen := newRegister()
	for name, deployment := range snapshot.deployments() {
		if err := seen.deployment(name, deployment.Replicas); err != nil {
			return plain, err
		}
		out := plainDeployment{Replicas: deployment.Replicas}
		for _, set := range kube.Pointers(deployment.MachineSets) {
			if first, err := seen.set(set.Name); err != nil {
				return plain, err
			} else if first {
				out.MachineSets = append(out.MachineSets, plainObject[*machinev1alpha1.MachineSetSpec]{plainMetadataOf(&set.ObjectMeta), &set.Spec})
			}
		}
		for _, machine := range kube.Pointers(deployment.Machines) {
			if first, err := seen.machine(machine.Name, machine.Spec.ProviderID); err != nil {
				return plain, err
			} else if first {
				metadata := portableMachine(&machine.ObjectMeta, &machine.Spec).ObjectMeta
				out.Machines = append(out.Machines, plainObject[*machinev1alpha1.MachineSpec]{plainMetadataOf(&metadata), &machine.Spec})
			}
		}
		sortPlain(out.MachineSets)
		sortPlain(out.Machines)
		plain.MachineDeployments[name] = out
	}
	return plain, nil
}

func sortPlain[Spec any](objects []plainObject[Spec]) {
	slices.SortFunc(objects, func(a, b plainObject[Spec]) int { return cmp.Compare(a.Metadata.Name, b.Metadata.Name) })
}
