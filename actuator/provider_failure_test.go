package actuator_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/helper/pools"
	"github.com/workerkit/workerkit/internal/testing/rig"
)

func failingFactory(failure error) delegate.Factory {
	return delegate.FactoryFunc(func(context.Context, *extensionsv1alpha1.Worker, *delegate.Cluster) (delegate.WorkerDelegate, error) {
		return nil, failure
	})
}

func TestAFactoryThatCannotLogInHoldsUpNeitherForceDeleteNorMigrate(t *testing.T) {
	hanging := delegate.FactoryFunc(func(ctx context.Context, _ *extensionsv1alpha1.Worker, _ *delegate.Cluster) (delegate.WorkerDelegate, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	})
	for name, operation := range map[string]rig.Operation{"ForceDelete": (*actuator.Actuator).ForceDelete, "Migrate": (*actuator.Actuator).Migrate} {
		for version, left := range map[string]int{"": 0, "v1.155.2": 6} {
			for cause, factory := range map[string]delegate.Factory{"401 Unauthorized": failingFactory(errors.New("401 Unauthorized")), "context canceled": hanging} {
				synctest.Test(t, func(t *testing.T) {
					r := rig.Running(t)
					r.UnderGardenlet(version)
					sink, untouched := events.NewFakeRecorder(10), r.Untouched()
					r.Factory, r.Options = factory, []actuator.Option{actuator.WithRecorder(sink)}
					require.NoError(t, r.Run(operation))
					assert.Regexp(t, "Warning HookSkipped .*"+name+"Hook could not run.*"+cause, <-sink.Events)
					assert.Len(t, r.Machines(), left)
					untouched()
				})
			}
		}
	}
}

func TestOneFailureOfTheFactorySkipsNoHook(t *testing.T) {
	for hook, operation := range map[string]func(*rig.Rig) error{"PreMigrateHook": (*rig.Rig).Migrate, "PreDeleteHook": (*rig.Rig).Delete} {
		rig.Test(t, hook, func(t *testing.T) {
			r := rig.Running(t)
			next, later := failingFactory(errors.New("connection reset")), failingAt(t, r.Factory, hook, io.EOF)
			r.Factory = delegate.FactoryFunc(func(ctx context.Context, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) (delegate.WorkerDelegate, error) {
				defer func() { next = later }()
				return next.WorkerDelegate(ctx, worker, cluster)
			})
			assert.ErrorIs(t, operation(r), io.EOF)
			assert.Len(t, r.Machines(), 6)
		})
	}
}

func TestAFactoryThatAsksForARetryGetsItBeforeMigrateOrDeleteBegins(t *testing.T) {
	r := rig.Running(t)
	r.Factory = failingFactory(delegate.RetryAfter(errors.New("throttled"), time.Minute))
	assert.Equal(t, time.Minute, delegate.RetryDelay(r.Migrate()))
	assert.Equal(t, time.Minute, delegate.RetryDelay(r.Delete()))
	assert.Empty(t, r.Writes())
}

func TestIntactClassesAreEnoughToDeleteWith(t *testing.T) {
	for name, damage := range map[string]func(*rig.Rig){
		"a providerConfig that does not decode": func(r *rig.Rig) {
			r.EditPool(func(p *pool) { p.ProviderConfig = &runtime.RawExtension{Raw: []byte(`{"spot":"perhaps"}`)} })
		},
		"an unknown image": func(r *rig.Rig) { r.EditPool(func(p *pool) { p.MachineImage.Name = "unknown" }) },
		"no Cluster":       func(r *rig.Rig) { r.Cluster = nil },
	} {
		rig.Test(t, name, func(t *testing.T) {
			r := rig.Running(t)
			reasons := record(r)
			damage(r)
			require.NoError(t, r.Delete())
			assert.Empty(t, r.Cloud.VMs())
			assert.Empty(t, r.Objects().Summary())
			assert.Equal(t, []string{"Warning ClassesKept"}, reasons())
		})
	}
}

func TestDeleteNamesBothCausesIfAClassIsMissingAndCannotBeGenerated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.Running(t)
		lost := r.Objects().Classes[0]
		forceAway(r, lost)
		r.EditPool(func(p *pool) { p.MachineImage.Name = "unknown" })
		err := r.Delete()
		assert.ErrorIs(t, err, helper.ErrImageNotFound)
		assert.ErrorContains(t, err, lost.Name)
	})
}

func TestDeleteWithoutADelegateDeletesTheVMsAndKeepsTheWorkerForItsHooks(t *testing.T) {
	for name, broken := range map[string]delegate.Factory{
		"an error": failingFactory(errors.New("cannot decode")),
		"a hook that needs the Cluster": pools.NewFactory(actuatortest.NewSeed().Client(), func(context.Context, *pools.Zone[struct{}]) (struct{}, error) { return struct{}{}, nil },
			pools.WithHooks(pools.Hooks{PreDelete: func(_ context.Context, _ *extensionsv1alpha1.Worker, cluster *delegate.Cluster) error {
				return errors.New(cluster.Shoot.Name)
			}})),
		"a panic": delegate.FactoryFunc(func(_ context.Context, _ *extensionsv1alpha1.Worker, cluster *delegate.Cluster) (delegate.WorkerDelegate, error) {
			return nil, errors.New(cluster.Shoot.Name)
		}),
	} {
		rig.Test(t, name, func(t *testing.T) {
			r := rig.Running(t)
			working := r.Factory
			r.Factory, r.Cluster = broken, nil
			assert.ErrorContains(t, r.Delete(), "are deleted, but the provider's delete hooks could not run")
			assert.Empty(t, r.Cloud.VMs())
			r.Factory = working
			assert.NoError(t, r.Delete())
		})
	}
}

func TestAProvidersErrorIsShortPlainTextAndKeepsItsMeaning(t *testing.T) {
	r := rig.New(t)
	page := errors.New("\x1b[31m503\x1b[0m\x00\r\xff" + strings.Repeat("<br>", 50_000))
	r.Factory = failingFactory(delegate.WithCodes(page, quota...))
	err := r.Reconcile()
	assert.ErrorIs(t, err, page)
	assert.Equal(t, quota, delegate.Codes(err))
	assert.Regexp(t, "^WorkerDelegate: 503  \ufffd[<br>]+…$", err.Error())
	stored, marshalErr := json.Marshal(err.Error())
	require.NoError(t, marshalErr)
	assert.LessOrEqual(t, len(stored), 16<<10+len(`""`))
}
