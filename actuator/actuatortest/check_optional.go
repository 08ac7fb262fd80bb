package actuatortest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
)

func (s *suite) optionalFieldCases() (all []checkCase) {
	pool := func(drop func(*extensionsv1alpha1.WorkerPool)) func(*trial) {
		return func(t *trial) { drop(&t.worker.Spec.Pools[0]) }
	}
	drops := map[string]func(*trial){
		"the Cluster":                func(t *trial) { t.cluster = nil },
		"the Cluster's Shoot":        func(t *trial) { t.cluster.Shoot = nil },
		"the Cluster's Seed":         func(t *trial) { t.cluster.Seed = nil },
		"the Cluster's CloudProfile": func(t *trial) { t.cluster.CloudProfile = nil },
		"the CloudProfile's providerConfig": func(t *trial) {
			cmp.Or(t.cluster.CloudProfile, &gardencorev1beta1.CloudProfile{}).Spec.ProviderConfig = nil
		},
		"infrastructureProviderStatus": func(t *trial) { t.worker.Spec.InfrastructureProviderStatus = nil },
		"the volume's optional fields": pool(func(p *extensionsv1alpha1.WorkerPool) {
			p.Volume = &extensionsv1alpha1.Volume{Size: "20Gi"}
			p.DataVolumes = []extensionsv1alpha1.DataVolume{{Name: "data", Size: "20Gi"}}
		}),
	}
	// By reflection, so that a field that Gardener adds is dropped too.
	for field := range reflect.TypeFor[extensionsv1alpha1.WorkerPool]().Fields() {
		if kind := field.Type.Kind(); kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map {
			drops["the pool's "+field.Name] = pool(func(p *extensionsv1alpha1.WorkerPool) { reflect.ValueOf(p).Elem().FieldByIndex(field.Index).SetZero() })
		}
	}
	editObjects(s.sample.Spec.Pools[0].ProviderConfig, func(parent string, object map[string]any) {
		for key := range object {
			drops["the pool's providerConfig"+parent+"."+key] = pool(func(p *extensionsv1alpha1.WorkerPool) {
				p.ProviderConfig = editObjects(p.ProviderConfig, func(path string, object map[string]any) {
					if path == parent {
						delete(object, key)
					}
				})
			})
		}
	})
	for _, name := range slices.Sorted(maps.Keys(drops)) {
		all = append(all, checkCase{name, func(ctx context.Context) error { return s.checkWithout(ctx, name, drops[name]) }})
	}
	return all
}

func (s *suite) checkWithout(ctx context.Context, name string, drop func(*trial)) error {
	t, err := s.newTrial(ctx)
	if err != nil {
		return err
	}
	drop(t)
	if err := t.store(ctx); err != nil {
		return fmt.Errorf("the sample cannot be stored without %s: %w", name, err)
	}
	if err := recovering(func() error { _, err := t.deployClasses(ctx); return err }); errors.Is(err, errPanic) {
		return finding("check for nil, and use a default or return an error that names the field", "without %s, %w", name, err)
	}
	return nil
}
