package pools

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/kube"
)

// imageRecord is an entry of machineImages in status.providerStatus.
type imageRecord struct {
	// flavor is the image without its Ref, and entry the image with it.
	flavor, entry string
	users         []string
}

// imageUsers is added to an entry whose flavor has another Ref elsewhere in the
// Worker. Without it, the two could not be told apart once they are withdrawn.
type imageUsers struct {
	UsedBy []string `json:"usedBy"`
}

// imageLog lists the images that one operation has resolved.
type imageLog struct {
	records []*imageRecord
}

func (l *imageLog) add(flavor, entry []byte, user string) {
	for _, record := range l.records {
		if record.entry == string(entry) {
			record.users = append(record.users, user)
			return
		}
	}
	l.records = append(l.records, &imageRecord{flavor: string(flavor), entry: string(entry), users: []string{user}})
}

func (l *imageLog) entries() ([]map[string]json.RawMessage, error) {
	entries := make([]map[string]json.RawMessage, len(l.records))
	for i, record := range l.records {
		err := json.Unmarshal([]byte(record.entry), &entries[i])
		hasTwin := slices.ContainsFunc(l.records, func(other *imageRecord) bool { return other != record && other.flavor == record.flavor })
		if err == nil && hasTwin {
			entries[i]["usedBy"], err = json.Marshal(record.users)
		}
		if err != nil {
			return nil, err
		}
	}
	return entries, nil
}

// UpdateMachineImagesStatus implements [delegate.WorkerDelegate].
func (d *poolsDelegate) UpdateMachineImagesStatus(ctx context.Context) error {
	if err := d.generate(ctx); err != nil || len(d.images.records) == 0 {
		return err
	}
	entries, err := d.images.entries()
	if err != nil {
		return fmt.Errorf("recording the images of %s: %w", kube.Describe(d.worker), err)
	}
	return helper.MergeProviderStatus(ctx, d.client, d.worker, struct {
		metav1.TypeMeta
		MachineImages []map[string]json.RawMessage `json:"machineImages"`
	}{d.statusType, entries})
}
