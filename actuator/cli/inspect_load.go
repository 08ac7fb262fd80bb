package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"

	"github.com/workerkit/workerkit/internal/manifest"
	"github.com/workerkit/workerkit/state"
)

// stateFile is the state in a file.
type stateFile struct {
	origin   string
	format   state.Format
	snapshot *state.Snapshot
	// size is the state's own, as an API server stores it.
	size int
	// tooLarge says why its Worker could not be stored.
	tooLarge error
}

func loadState(path string, stdin io.Reader) (stateFile, error) {
	file, err := manifest.Read(path, stdin)
	if err != nil {
		return stateFile{}, err
	}
	candidates := slices.Concat(file.OfKind("Worker"), file.OfKind("ShootState"), file.OfKind(""))
	if len(candidates) == 0 {
		return stateFile{}, fmt.Errorf("%s has no Worker, ShootState or bare state: save one with kubectl get -o yaml", file.Name)
	}
	if len(candidates) > 1 {
		return stateFile{}, fmt.Errorf("%s has %d objects with a state, among them %s and %s: keep one", file.Name, len(candidates), candidates[0], candidates[1])
	}
	result, err := readState(candidates[0])
	if err != nil {
		return stateFile{}, fmt.Errorf("%s: %w", candidates[0], err)
	}
	return result, nil
}

func readState(document manifest.Document) (stateFile, error) {
	worker, data, err := stateOf(document)
	if err != nil {
		return stateFile{}, err
	}
	result := stateFile{origin: document.String()}
	if result.snapshot, err = state.Decode(data); err != nil {
		return stateFile{}, err
	}
	if result.format, err = state.FormatOf(data); err != nil || result.format == state.FormatMissing {
		return result, err
	}
	var compact bytes.Buffer
	err = json.Compact(&compact, data)
	result.size, result.tooLarge = compact.Len(), state.CheckSize(worker, compact.Bytes())
	return result, err
}

// stateOf returns the state with the Worker that holds it, or would.
func stateOf(document manifest.Document) (*extensionsv1alpha1.Worker, []byte, error) {
	switch document.Kind {
	case "Worker":
		worker, _, err := manifest.Decode[extensionsv1alpha1.Worker](document)
		if err != nil || worker.Status.State == nil {
			return worker, nil, err
		}
		return worker, worker.Status.State.Raw, nil
	case "ShootState":
		shootState, _, err := manifest.Decode[gardencorev1beta1.ShootState](document)
		if err != nil {
			return nil, nil, err
		}
		name := shootState.Name
		for _, entry := range shootState.Spec.Extensions {
			if entry.Kind == extensionsv1alpha1.WorkerResource && entry.Name != nil {
				name = *entry.Name
			}
		}
		return &extensionsv1alpha1.Worker{}, state.FromShootState(shootState, name), nil
	default:
		return &extensionsv1alpha1.Worker{}, document.JSON, nil
	}
}
