package adapter_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	extensionscontroller "github.com/gardener/gardener/extensions/pkg/controller"
	"github.com/gardener/gardener/extensions/pkg/controller/worker"
	v1beta1helper "github.com/gardener/gardener/pkg/api/core/v1beta1/helper"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/gardener/gardener/pkg/controllerutils/reconciler"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/test/adapter"
)

const (
	quota    = gardencorev1beta1.ErrorInfraQuotaExceeded
	depleted = gardencorev1beta1.ErrorInfraResourcesDepleted
)

var errCloud = errors.New("the cloud says no")

// stub records the last call, and answers each with err.
type stub struct {
	controller.Actuator
	err     error
	called  string
	worker  *extensionsv1alpha1.Worker
	cluster *delegate.Cluster
}

func (s *stub) record(method string, w *extensionsv1alpha1.Worker, c *delegate.Cluster) error {
	s.called, s.worker, s.cluster = method, w, c
	return s.err
}

func (s *stub) Reconcile(_ context.Context, _ logr.Logger, w *extensionsv1alpha1.Worker, c *delegate.Cluster) error {
	return s.record("Reconcile", w, c)
}

func (s *stub) Delete(_ context.Context, _ logr.Logger, w *extensionsv1alpha1.Worker, c *delegate.Cluster) error {
	return s.record("Delete", w, c)
}

func (s *stub) ForceDelete(_ context.Context, _ logr.Logger, w *extensionsv1alpha1.Worker, c *delegate.Cluster) error {
	return s.record("ForceDelete", w, c)
}

func (s *stub) Migrate(_ context.Context, _ logr.Logger, w *extensionsv1alpha1.Worker, c *delegate.Cluster) error {
	return s.record("Migrate", w, c)
}

func (s *stub) Restore(_ context.Context, _ logr.Logger, w *extensionsv1alpha1.Worker, c *delegate.Cluster) error {
	return s.record("Restore", w, c)
}

// clientOnly is as much of a manager as Gardener's reconciler uses.
type clientOnly struct {
	manager.Manager
	client client.Client
}

func (m clientOnly) GetClient() client.Client    { return m.client }
func (m clientOnly) GetAPIReader() client.Reader { return m.client }

func newSeed(t *testing.T, objects ...client.Object) client.Client {
	t.Helper()
	scheme := runtime.NewScheme()
	require.NoError(t, actuator.AddToScheme(scheme))
	return fake.NewClientBuilder().WithScheme(scheme).WithObjects(objects...).WithStatusSubresource(&extensionsv1alpha1.Worker{}).Build()
}

func TestEachMethodCallsItsNamesake(t *testing.T) {
	for name, method := range map[string]func(worker.Actuator, context.Context, logr.Logger, *extensionsv1alpha1.Worker, *extensionscontroller.Cluster) error{
		"Reconcile": worker.Actuator.Reconcile, "Delete": worker.Actuator.Delete, "ForceDelete": worker.Actuator.ForceDelete,
		"Migrate": worker.Actuator.Migrate, "Restore": worker.Actuator.Restore,
	} {
		t.Run(name, func(t *testing.T) {
			ours, w, cluster := &stub{}, &extensionsv1alpha1.Worker{}, &extensionscontroller.Cluster{}
			theirs := adapter.New(newSeed(t), ours)
			require.NoError(t, method(theirs, t.Context(), logr.Discard(), w, cluster))
			assert.Equal(t, name, ours.called)
			assert.Same(t, w, ours.worker)
			assert.Same(t, (*delegate.Cluster)(cluster), ours.cluster)

			ours.err = delegate.RetryAfter(errCloud, time.Minute)
			result, err := reconciler.ReconcileErr(method(theirs, t.Context(), logr.Discard(), w, nil))
			require.NoError(t, err)
			assert.Equal(t, time.Minute, result.RequeueAfter)
			assert.Nil(t, ours.cluster)
		})
	}
}

func TestGardenersReconcilerSeesCodesAndDelay(t *testing.T) {
	type codes = []gardencorev1beta1.ErrorCode
	wrap := func(err error) error { return fmt.Errorf("in a hook: %w", err) }
	requeue := func(cause error) error { return &reconciler.RequeueAfterError{Cause: cause, RequeueAfter: time.Hour} }
	ourCode, theirCode := delegate.WithCodes(errCloud, quota), v1beta1helper.NewErrorWithCodes(errCloud, depleted)
	outcomes := map[string]struct {
		err   error
		codes codes
		delay time.Duration
	}{
		"plain":                 {err: errCloud},
		"joined codes":          {err: wrap(errors.Join(ourCode, theirCode)), codes: codes{quota, depleted}},
		"our delay":             {err: wrap(delegate.RetryAfter(errCloud, time.Minute)), delay: time.Minute},
		"our delay with a code": {err: wrap(delegate.RetryAfter(ourCode, time.Minute)), codes: codes{quota}, delay: time.Minute},
		"their delay":           {err: wrap(requeue(errCloud)), delay: time.Hour},
		"their delay amid codes": {
			err: delegate.WithCodes(wrap(requeue(theirCode)), quota), codes: codes{quota, depleted}, delay: time.Hour,
		},
	}
	// Each outcome follows each, because the codes of one must not outlive it.
	for firstName, first := range outcomes {
		for name, want := range outcomes {
			t.Run(name+" after "+firstName, func(t *testing.T) {
				ctx, w := log.IntoContext(t.Context(), logr.Discard()), actuatortest.NewWorker("sim")
				objects, err := actuatortest.Surroundings(w, actuatortest.NewCluster(w))
				require.NoError(t, err)
				seed, ours := newSeed(t, append(objects, w)...), &stub{}
				r := worker.NewReconciler(clientOnly{client: seed}, adapter.New(seed, ours))
				run := func(answer error) (reconcile.Result, error) {
					ours.err = answer
					result, err := r.Reconcile(ctx, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(w)})
					require.NoError(t, seed.Get(ctx, client.ObjectKeyFromObject(w), w))
					return result, err
				}
				_, _ = run(first.err)

				result, err := run(want.err)
				assert.Equal(t, want.delay, result.RequeueAfter)
				assert.Equal(t, want.delay == 0, errors.Is(err, errCloud), "an error is returned unless there is a delay: %v", err)
				require.NotNil(t, w.Status.LastError)
				assert.Equal(t, want.codes, w.Status.LastError.Codes)
				assert.Contains(t, w.Status.LastError.Description, errCloud.Error())

				_, err = run(nil)
				require.NoError(t, err)
				assert.Nil(t, w.Status.LastError)
			})
		}
	}
}

// When this fails, the adapter need no longer write codes itself.
func TestGardenerFindsNoCodesInARequeueAfterError(t *testing.T) {
	coded := delegate.WithCodes(errCloud, quota)
	require.NotEmpty(t, v1beta1helper.ExtractErrorCodes(coded))
	assert.Empty(t, v1beta1helper.ExtractErrorCodes(&reconciler.RequeueAfterError{Cause: coded, RequeueAfter: time.Minute}))
}

func TestCodesOutrankTheDelayIfTheyCannotBeWritten(t *testing.T) {
	ours := &stub{err: delegate.RetryAfter(delegate.WithCodes(errCloud, quota), time.Minute)}
	err := adapter.New(newSeed(t), ours).Reconcile(t.Context(), logr.Discard(), actuatortest.NewWorker("sim"), nil)
	require.ErrorContains(t, err, "not found")
	assert.Equal(t, []gardencorev1beta1.ErrorCode{quota}, v1beta1helper.ExtractErrorCodes(err))
}

func TestPortingGuideShowsTheAdapter(t *testing.T) {
	code, err := os.ReadFile("adapter.go")
	require.NoError(t, err)
	guide, err := os.ReadFile("../../docs/porting.md")
	require.NoError(t, err)
	assert.Contains(t, string(guide), "```go\n"+string(code)+"```\n", "paste adapter.go into docs/porting.md")
}
