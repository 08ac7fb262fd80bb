package mcm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiequality "k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	appsv1client "k8s.io/client-go/kubernetes/typed/apps/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/test/internal/logtail"
)

const retryInterval = 200 * time.Millisecond

// supervisor does for one Deployment what a cluster's controllers and kubelet
// would. Its Pod exists from before the process starts until after it has exited.
type supervisor struct {
	t           testing.TB
	config      Config
	log         *os.File
	deployments appsv1client.DeploymentInterface
	pods        corev1client.PodInterface

	// pod is the name of a Pod that may exist, or empty.
	pod     string
	process *process
}

// Supervise runs MCM whenever its Deployment in the namespace exists and has
// replicas, until the test ends. Deleting the Pod restarts MCM. A crash fails
// the test, and a failed test shows the end of MCM's log.
func Supervise(t testing.TB, seed kubernetes.Interface, config Config) {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "mcm.log"))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, log.Close()) })
	logtail.OnFailure(t, "MCM in "+config.Namespace+" on "+config.SeedName, log.Name(), isWorthShowing)

	s := &supervisor{
		t: t, config: config, log: log,
		deployments: seed.AppsV1().Deployments(config.Namespace),
		pods:        seed.CoreV1().Pods(config.Namespace),
	}
	// Not the test's context: clean-ups that run before this one may still need MCM.
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	t.Cleanup(func() {
		cancel()
		running.Wait()
		assert.NoError(t, s.stop(context.Background()))
	})
	changed, err := watchChanges(ctx, seed, config.Namespace)
	require.NoError(t, err)
	running.Go(func() { s.run(ctx, changed) })
}

func (s *supervisor) run(ctx context.Context, changed <-chan struct{}) {
	for {
		var retry <-chan time.Time
		if err := s.sync(ctx); err != nil && ctx.Err() == nil {
			s.note("will retry: " + err.Error())
			retry = time.After(retryInterval)
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-retry:
		}
	}
}

func (s *supervisor) sync(ctx context.Context) error {
	deployment, err := s.deployments.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return s.stop(ctx)
	}
	if err != nil {
		return err
	}
	wanted := *deployment.Spec.Replicas > 0 && deployment.DeletionTimestamp == nil
	alive, err := s.isAlive(ctx)
	if err != nil {
		return err
	}
	if !wanted || !alive {
		if err := s.stop(ctx); err != nil {
			return err
		}
	}
	if wanted && !alive {
		if err := s.start(ctx); err != nil {
			return err
		}
	}
	return s.report(ctx, deployment)
}

// isAlive tells whether a process was started and nobody has deleted its Pod.
func (s *supervisor) isAlive(ctx context.Context) (bool, error) {
	if s.process == nil {
		return false, nil
	}
	pod, err := s.pods.Get(ctx, s.pod, metav1.GetOptions{})
	if err != nil {
		return false, client.IgnoreNotFound(err)
	}
	return pod.DeletionTimestamp == nil, nil
}

func (s *supervisor) start(ctx context.Context) error {
	pod := newPod()
	s.pod = pod.Name
	pod, err := s.pods.Create(ctx, pod, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	pod.Status.Phase = corev1.PodRunning
	if _, err := s.pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{}); err != nil {
		return err
	}
	s.note("starting " + s.pod)
	s.process, err = startProcess(s.config, s.log, func(err error) {
		s.t.Errorf("MCM in %s on %s ended by itself: %v", s.config.Namespace, s.config.SeedName, err)
	})
	return err
}

func (s *supervisor) stop(ctx context.Context) error {
	if s.pod == "" {
		return nil
	}
	if s.process != nil {
		s.process.kill()
		s.process = nil
		s.note("killed " + s.pod)
	}
	const dropFinalizers = `{"metadata":{"finalizers":null}}`
	_, err := s.pods.Patch(ctx, s.pod, types.MergePatchType, []byte(dropFinalizers), metav1.PatchOptions{})
	if err == nil {
		err = s.pods.Delete(ctx, s.pod, metav1.DeleteOptions{})
	}
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	s.pod = ""
	return nil
}

// report keeps the Deployment's status, which Gardener's actuator waits for.
func (s *supervisor) report(ctx context.Context, deployment *appsv1.Deployment) error {
	status := deploymentStatus(deployment.Generation, s.process != nil)
	if apiequality.Semantic.DeepEqual(deployment.Status, status) {
		return nil
	}
	deployment.Status = status
	_, err := s.deployments.UpdateStatus(ctx, deployment, metav1.UpdateOptions{})
	return err
}

// note puts the supervisor's own steps between MCM's lines.
func (s *supervisor) note(message string) {
	_, _ = fmt.Fprintf(s.log, "----- %s supervisor: %s\n", time.Now().Format("15:04:05.000000"), message)
}

// isWorthShowing drops the lines that only frame each pass over a machine.
func isWorthShowing(line string) bool {
	return !strings.Contains(line, ": Start for") && !strings.Contains(line, ": Stop for")
}

// watchChanges signals after any change to a Deployment or Pod in the namespace.
func watchChanges(ctx context.Context, seed kubernetes.Interface, namespace string) (<-chan struct{}, error) {
	changed := make(chan struct{}, 1)
	signal := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	handler := cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { signal() },
		UpdateFunc: func(_, _ any) { signal() },
		DeleteFunc: func(any) { signal() },
	}
	factory := informers.NewSharedInformerFactoryWithOptions(seed, 0, informers.WithNamespace(namespace))
	_, deploymentsErr := factory.Apps().V1().Deployments().Informer().AddEventHandler(handler)
	_, podsErr := factory.Core().V1().Pods().Informer().AddEventHandler(handler)
	factory.Start(ctx.Done())
	return changed, errors.Join(deploymentsErr, podsErr)
}
