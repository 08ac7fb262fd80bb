package component

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/restore"
)

// This file has the checks of a destination that Move and Recover share.

// checkSupplies looks for what the Worker's Restore will read.
func (s *side) checkSupplies(ctx context.Context, worker *extensionsv1alpha1.Worker, needsMCM bool) error {
	var causes []error
	if secret, err := machines.ReadSecret(ctx, s.client, machines.Credentials(worker)); secret == nil {
		causes = append(causes, cmp.Or(err, fmt.Errorf("the destination lacks the credentials: create Secret %s", machines.Credentials(worker))))
	}
	for _, pool := range worker.Spec.Pools {
		if _, err := helper.UserData(ctx, s.client, worker.Namespace, pool); err != nil {
			causes = append(causes, fmt.Errorf("the destination lacks user data, so copy it there: %w", err))
		}
	}
	controller, err := mcm.StateOf(ctx, s.client, worker.Namespace)
	if err == nil && controller == mcm.Absent && needsMCM {
		causes = append(causes, fmt.Errorf("the destination has no Deployment %s/%s: create it, with 0 replicas", worker.Namespace, mcm.Name))
	}
	if err := s.client.List(ctx, &machinev1alpha1.MachineList{}, client.InNamespace(worker.Namespace), client.Limit(1)); err != nil {
		causes = append(causes, fmt.Errorf("the destination must serve the machine API: %w", err))
	}
	return errors.Join(append(causes, err)...)
}

// checkVacant refuses a namespace whose machine objects no Worker will release.
func (s *side) checkVacant(ctx context.Context) error {
	if s.end.Exists || !s.end.Objects {
		return nil
	}
	live, err := machines.Read(ctx, s.client, s.values.Namespace, machines.Tree|machines.Classes)
	if err != nil || live.Summary() == "" {
		return err
	}
	return fmt.Errorf("%w in the destination: %s; choose an empty namespace, or if they are leftovers, stop its MCM, remove their finalizers and delete them", restore.ErrConflict, live.Summary())
}
