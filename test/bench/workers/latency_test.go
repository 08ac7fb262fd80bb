package workers

import (
	"cmp"
	"context"
	"fmt"
	"testing"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
)

const (
	// pollPeriod is Gardener's.
	pollPeriod = 5 * time.Second
	moments    = 10
	stagger    = 100 * time.Millisecond
)

// BenchmarkReturn measures how long an operation goes on after its last machine
// is ready, or gone. Each time begins before the write that says so is sent.
func BenchmarkReturn(b *testing.B) {
	s := startSeed(b)
	actuators := map[implementation]operations{}
	for _, of := range both {
		mgr := of.startManager(b, s.Config)
		actuators[of] = of.operations(mgr, newFactory(mgr))
	}
	sweep := func(phases ...time.Duration) (trials []*trial) {
		for _, phase := range phases {
			for _, of := range both {
				at, err := s.newSite(b.Context(), pool("cpu", 3, "a"))
				require.NoError(b, err)
				t := &trial{site: at, of: of, actuator: actuators[of], phase: phase, object: at.worker(of)}
				require.NoError(b, s.client.Create(b.Context(), t.object))
				trials = append(trials, t)
			}
		}
		require.NoError(b, staggered(b.Context(), trials, (*trial).reconcile))
		require.NoError(b, staggered(b.Context(), trials, (*trial).delete))
		return trials
	}
	// Gardener's informers start with the first read, which must not shift its polls.
	for _, of := range both {
		warm, err := s.newSite(b.Context(), pool("cpu", 1, "a"))
		require.NoError(b, err)
		settled(b, warm, of, actuators[of])
	}

	var phases []time.Duration
	for i := range time.Duration(moments) {
		phases = append(phases, (2*i+1)*pollPeriod/(2*moments))
	}
	var trials []*trial
	for range *rounds {
		trials = append(trials, sweep(phases...)...)
	}
	figures := func(title string, pick func(*trial) time.Duration) (ratio float64) {
		heading("%s", title)
		times := map[implementation]*series{ours: {}, theirs: {}}
		for _, t := range trials {
			times[t.of].addMillis(pick(t))
		}
		show("Gardener's", "ms", *times[theirs])
		show("ours", "ms", *times[ours])
		return times[ours].mean() / times[theirs].mean()
	}
	atMost("ratio of the means", figures("Last machine ready, until Reconcile returns", func(t *trial) time.Duration { return t.afterReady }), 1.0/50)
	atMost("ratio of the means", figures("Last machine gone, until Delete returns", func(t *trial) time.Duration { return t.afterGone }), 1.0/50)
	figures("Of that, the six writes that stand for MCM's", func(t *trial) time.Duration { return t.playing })
}

// staggered starts the latest moment first. All operations are then waiting
// before the first moment comes, and no two moments coincide.
func staggered(ctx context.Context, trials []*trial, run func(*trial, context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for i, t := range trials {
		group.Go(func() error {
			time.Sleep(time.Duration(len(trials)-1-i) * stagger)
			return run(t, ctx)
		})
	}
	return group.Wait()
}

// trial is one Worker's life.
type trial struct {
	*site
	of       implementation
	actuator operations
	object   *extensionsv1alpha1.Worker
	// phase is how long after the operation's request MCM is done.
	phase time.Duration
	mcm   *player

	afterReady, afterGone, playing time.Duration
}

// race runs an operation against MCM's part, which returns the moment that counts.
func (t *trial) race(ctx context.Context, run operation, play func(context.Context) (time.Time, error)) (time.Duration, error) {
	var moment, returned time.Time
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer func() { returned = time.Now() }()
		return run(ctx, t.object, t.cluster)
	})
	group.Go(func() (err error) {
		moment, err = play(ctx)
		return err
	})
	if err := group.Wait(); err != nil {
		return 0, err
	}
	if returned.Before(moment) {
		return 0, fmt.Errorf("%s returned before the machines of %s were done", t.of, t.namespace)
	}
	return returned.Sub(moment), nil
}

func (t *trial) reconcile(ctx context.Context) error {
	deployments, err := t.watch(ctx, &machinev1alpha1.MachineDeploymentList{})
	if err != nil {
		return err
	}
	defer deployments.Stop()
	t.afterReady, err = t.race(ctx, t.actuator.reconcile, func(ctx context.Context) (time.Time, error) {
		deployment, err := next(deployments, patience, exists[*machinev1alpha1.MachineDeployment])
		if err != nil {
			return time.Time{}, err
		}
		due, wanted := time.After(t.phase), deployment.Spec.Replicas
		t.mcm = &player{client: t.client, deployment: deployment}
		if err := cmp.Or(t.mcm.hold(ctx, append(t.secrets(), t.class(), deployment)...), t.mcm.addSet(ctx, t.mcm.class(), wanted), t.mcm.report(ctx, wanted-1)); err != nil {
			return time.Time{}, err
		}
		<-due
		moment := time.Now()
		return moment, t.mcm.report(ctx, wanted)
	})
	return err
}

func (t *trial) delete(ctx context.Context) error {
	deployments, err := t.watch(ctx, &machinev1alpha1.MachineDeploymentList{})
	if err != nil {
		return err
	}
	defer deployments.Stop()
	classes, err := t.watch(ctx, &machinev1alpha1.MachineClassList{})
	if err != nil {
		return err
	}
	defer classes.Stop()
	t.afterGone, err = t.race(ctx, t.actuator.delete, func(ctx context.Context) (time.Time, error) {
		if _, err := next(deployments, patience, terminating[*machinev1alpha1.MachineDeployment]); err != nil {
			return time.Time{}, err
		}
		due := time.After(t.phase)
		if err := kube.Delete(ctx, t.client, t.mcm.machines[1:]); err != nil {
			return time.Time{}, err
		}
		<-due
		moment := time.Now()
		if err := cmp.Or(t.client.Delete(ctx, t.mcm.machines[0]), t.client.Delete(ctx, t.mcm.sets[0]), t.mcm.release(ctx, t.mcm.deployment)); err != nil {
			return moment, err
		}
		t.playing = time.Since(moment)
		if _, err := next(classes, patience, terminating[*machinev1alpha1.MachineClass]); err != nil {
			return moment, err
		}
		resumed := time.Now()
		err := t.mcm.release(ctx, append([]client.Object{t.class()}, t.secrets()...)...)
		t.playing += time.Since(resumed)
		return moment, err
	})
	return err
}

func (t *trial) class() client.Object {
	return &machinev1alpha1.MachineClass{ObjectMeta: metav1.ObjectMeta{Namespace: t.namespace, Name: t.mcm.class()}}
}

// secrets returns those of the class, which MCM holds for as long as the class.
func (t *trial) secrets() []client.Object {
	return []client.Object{
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: t.namespace, Name: t.mcm.class()}},
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: t.namespace, Name: t.object.Spec.SecretRef.Name}},
	}
}
