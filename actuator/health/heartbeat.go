package health

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// leaseName is the one that gardenlet reads.
const leaseName = "gardener-extension-heartbeat"

type heartbeat struct {
	client            client.Client
	namespace, holder string
	interval          time.Duration
}

// Start renews the Lease until the context ends.
func (h *heartbeat) Start(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := h.renew(ctx); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Cannot renew the heartbeat, so gardenlet will report the Workers' health as outdated", "namespace", h.namespace, "lease", leaseName)
		}
	}, h.interval)
	return nil
}

func (h *heartbeat) renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, h.interval)
	defer cancel()
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: h.namespace, Name: leaseName}}
	_, err := controllerutil.CreateOrUpdate(ctx, h.client, lease, func() error {
		lease.Spec = coordinationv1.LeaseSpec{
			HolderIdentity: &h.holder, LeaseDurationSeconds: new(max(int32(h.interval.Seconds()), 1)), RenewTime: new(metav1.NowMicro()),
		}
		return nil
	})
	return err
}
