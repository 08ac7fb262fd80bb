package shoot

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/gardener/machine-controller-manager/pkg/util/provider/driver"
	"github.com/gardener/machine-controller-manager/pkg/util/provider/machinecodes/codes"
	"github.com/gardener/machine-controller-manager/pkg/util/provider/machinecodes/status"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
)

const drainPollInterval = 250 * time.Millisecond

type cloudDriver struct {
	url string
}

// NewDriver returns MCM's driver for the cloud at a [Shoot]'s CloudURL. It
// ignores provider specs, and takes any secret data as credentials.
func NewDriver(cloudURL string) driver.Driver {
	return cloudDriver{url: cloudURL}
}

func (d cloudDriver) CreateMachine(ctx context.Context, req *driver.CreateMachineRequest) (*driver.CreateMachineResponse, error) {
	if req.MachineClass.CredentialsSecretRef != nil && !hasCredentials(req.Secret) {
		return nil, status.Error(codes.Unauthenticated, "the driver got no credentials")
	}
	resp, err := d.call(ctx, pathCreate, requestFor(req.Machine))
	if err != nil {
		return nil, err
	}
	return &driver.CreateMachineResponse{ProviderID: resp.VMs[0].ID, NodeName: resp.VMs[0].Machine}, nil
}

// DeleteMachine blocks while the drain is stalled. An error instead would mark
// the Machine as failed, which a slow drain does not.
func (d cloudDriver) DeleteMachine(ctx context.Context, req *driver.DeleteMachineRequest) (*driver.DeleteMachineResponse, error) {
	err := wait.PollUntilContextCancel(ctx, drainPollInterval, true, func(ctx context.Context) (bool, error) {
		resp, err := d.call(ctx, pathDelete, requestFor(req.Machine))
		return !resp.Draining, err
	})
	return &driver.DeleteMachineResponse{}, err
}

func (d cloudDriver) GetMachineStatus(ctx context.Context, req *driver.GetMachineStatusRequest) (*driver.GetMachineStatusResponse, error) {
	resp, err := d.call(ctx, pathList, request{})
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(resp.VMs, requestFor(req.Machine).matches)
	if i < 0 {
		return nil, status.Error(codes.NotFound, "no VM for "+req.Machine.Name)
	}
	return &driver.GetMachineStatusResponse{ProviderID: resp.VMs[i].ID, NodeName: resp.VMs[i].Machine}, nil
}

// ListMachines lists the whole account, as real drivers do by the cluster's tag.
func (d cloudDriver) ListMachines(ctx context.Context, _ *driver.ListMachinesRequest) (*driver.ListMachinesResponse, error) {
	resp, err := d.call(ctx, pathList, request{})
	if err != nil {
		return nil, err
	}
	machines := make(map[string]string, len(resp.VMs))
	for _, vm := range resp.VMs {
		machines[vm.ID] = vm.Machine
	}
	return &driver.ListMachinesResponse{MachineList: machines}, nil
}

func (cloudDriver) InitializeMachine(context.Context, *driver.InitializeMachineRequest) (*driver.InitializeMachineResponse, error) {
	return nil, status.Error(codes.Unimplemented, "simulated VMs need no initialization")
}

func (cloudDriver) GetVolumeIDs(context.Context, *driver.GetVolumeIDsRequest) (*driver.GetVolumeIDsResponse, error) {
	return &driver.GetVolumeIDsResponse{}, nil
}

// hasCredentials looks at the merged data of a class's two secrets.
func hasCredentials(secret *corev1.Secret) bool {
	for key := range secret.Data {
		if key != "userData" {
			return true
		}
	}
	return false
}

func requestFor(machine *machinev1alpha1.Machine) request {
	return request{
		Machine:    machine.Name,
		Class:      machine.Spec.Class.Name,
		ProviderID: machine.Spec.ProviderID,
		Drain:      machine.DeletionTimestamp != nil,
	}
}

// call reports every failure as Unavailable, which MCM retries within seconds.
// After most other codes it waits for minutes.
func (d cloudDriver) call(ctx context.Context, path string, req request) (response, error) {
	resp, err := d.post(ctx, path, req)
	if err != nil {
		return response{}, status.Error(codes.Unavailable, err.Error())
	}
	return resp, nil
}

func (d cloudDriver) post(ctx context.Context, path string, req request) (response, error) {
	body, err := json.Marshal(req)
	if err != nil {
		return response{}, err
	}
	httpReq, err := http.NewRequestWithContext(ctx, http.MethodPost, d.url+path, bytes.NewReader(body))
	if err != nil {
		return response{}, err
	}
	httpResp, err := http.DefaultClient.Do(httpReq)
	if err != nil {
		return response{}, err
	}
	defer func() { _ = httpResp.Body.Close() }()

	var resp response
	if err := json.NewDecoder(httpResp.Body).Decode(&resp); err != nil {
		return response{}, fmt.Errorf("reading the cloud's answer (%s): %w", httpResp.Status, err)
	}
	if resp.Error != "" {
		return response{}, errors.New(resp.Error)
	}
	return resp, nil
}
