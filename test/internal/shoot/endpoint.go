package shoot

import (
	"encoding/json"
	"net/http"

	"github.com/workerkit/workerkit/actuator/actuatortest"
)

// The endpoint's operations.
const (
	pathList   = "/list"
	pathCreate = "/create"
	pathDelete = "/delete"
)

type request struct {
	Machine, Class, ProviderID string
	// Drain is set when a Machine is being deleted. The orphan sweep does not
	// drain, so a stalled drain must not protect a VM from it.
	Drain bool
}

type response struct {
	VMs      []actuatortest.VM
	Draining bool
	Error    string
}

// endpoint lets another process use a cloud that lives in this one.
type endpoint struct {
	cloud *actuatortest.Cloud
}

func newEndpoint(cloud *actuatortest.Cloud) http.Handler {
	e := endpoint{cloud: cloud}
	mux := http.NewServeMux()
	mux.Handle("POST "+pathList, operation(e.list))
	mux.Handle("POST "+pathCreate, operation(e.create))
	mux.Handle("POST "+pathDelete, operation(e.delete))
	return mux
}

func (e endpoint) list(request) (response, error) {
	return response{VMs: e.cloud.VMs()}, nil
}

func (e endpoint) create(req request) (response, error) {
	vm, err := e.cloud.CreateVM(req.Machine, req.Class)
	return response{VMs: []actuatortest.VM{vm}}, err
}

func (e endpoint) delete(req request) (response, error) {
	if req.Drain && e.cloud.FaultFor(req.Machine).StallDrain {
		return response{Draining: true}, nil
	}
	for _, vm := range e.cloud.VMs() {
		if req.matches(vm) {
			if err := e.cloud.DeleteVM(vm.ID); err != nil {
				return response{}, err
			}
		}
	}
	return response{}, nil
}

// matches falls back on the name, because MCM can be killed after it has
// created a VM and before it has recorded the provider ID.
func (r request) matches(vm actuatortest.VM) bool {
	if r.ProviderID != "" {
		return vm.ID == r.ProviderID
	}
	return vm.Machine == r.Machine
}

type operation func(request) (response, error)

func (op operation) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var req request
	if err := json.NewDecoder(r.Body).Decode(&req); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	resp, err := op(req)
	if err != nil {
		resp = response{Error: err.Error()}
	}
	// This fails only when MCM was killed meanwhile, and then nobody listens.
	_ = json.NewEncoder(w).Encode(resp)
}
