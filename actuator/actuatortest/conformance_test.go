package actuatortest_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilrand "k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/examples/provider"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
)

// broken is the example provider's delegate, with the faults that are set.
type broken struct {
	delegate.WorkerDelegate
	client  client.Client
	worker  *extensionsv1alpha1.Worker
	cluster *delegate.Cluster
	fault
}

type fault struct {
	// input runs in the factory, on a copy from which the delegate is then made.
	input func(b *broken, given *extensionsv1alpha1.Worker)
	// output runs on each generated deployment.
	output func(b *broken, d *delegate.MachineDeployment)
	// deploy replaces DeployMachineClasses.
	deploy                               func(ctx context.Context, b *broken) error
	postDelete, postMigrate, forceDelete func(ctx context.Context, b *broken) error
}

func (f fault) factory(c client.Client) delegate.Factory {
	return delegate.FactoryFunc(func(ctx context.Context, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) (_ delegate.WorkerDelegate, err error) {
		b := &broken{client: c, worker: worker, cluster: cluster, fault: f}
		if f.input != nil {
			worker = worker.DeepCopy()
			f.input(b, worker)
		}
		b.WorkerDelegate, err = provider.NewFactory(c).WorkerDelegate(ctx, worker, cluster)
		return b, err
	})
}

func (b *broken) GenerateMachineDeployments(ctx context.Context) (delegate.MachineDeployments, error) {
	all, err := b.WorkerDelegate.GenerateMachineDeployments(ctx)
	for i := 0; i < len(all) && b.output != nil; i++ {
		b.output(b, &all[i])
	}
	return all, err
}

func (b *broken) DeployMachineClasses(ctx context.Context) error {
	if b.deploy != nil {
		return b.deploy(ctx, b)
	}
	return b.WorkerDelegate.DeployMachineClasses(ctx)
}

func (b *broken) PostDeleteHook(ctx context.Context) error  { return b.run(ctx, b.postDelete) }
func (b *broken) PostMigrateHook(ctx context.Context) error { return b.run(ctx, b.postMigrate) }
func (b *broken) ForceDeleteHook(ctx context.Context) error { return b.run(ctx, b.forceDelete) }

func (b *broken) run(ctx context.Context, hook func(context.Context, *broken) error) error {
	if hook == nil {
		return nil
	}
	return hook(ctx, b)
}

// deleting returns a hook that deletes each object of a kind.
func deleting(kind machines.Kinds) func(context.Context, *broken) error {
	return func(ctx context.Context, b *broken) error {
		live, err := machines.Read(ctx, b.client, b.worker.Namespace, kind)
		return cmp.Or(err, kube.Delete(ctx, b.client, slices.Concat(live.Stages()...)))
	}
}

// thenPatch deploys the classes, and applies a merge patch to each object of a kind.
func thenPatch(kind machines.Kinds, patch func() string) func(context.Context, *broken) error {
	return func(ctx context.Context, b *broken) error {
		if err := b.WorkerDelegate.DeployMachineClasses(ctx); err != nil {
			return err
		}
		live, err := machines.Read(ctx, b.client, b.worker.Namespace, kind)
		for _, object := range slices.Concat(live.Stages()...) {
			err = cmp.Or(err, b.client.Patch(ctx, object, client.RawPatch(types.MergePatchType, []byte(patch()))))
		}
		return err
	}
}

// hashing makes a value an input of the pools' hashes.
func hashing(value func(b *broken, pool extensionsv1alpha1.WorkerPool) string) fault {
	return fault{input: func(b *broken, given *extensionsv1alpha1.Worker) {
		for i, pool := range given.Spec.Pools {
			given.Spec.Pools[i].NodeAgentSecretName = new(value(b, pool))
		}
	}}
}

func sample() *extensionsv1alpha1.Worker {
	pool := actuatortest.NewPool("cpu", 2, 4, "a", "b")
	pool.ProviderConfig = &runtime.RawExtension{Raw: []byte(`{"spot":true,"tags":{"a":"1"}}`)}
	return actuatortest.NewWorker(provider.Type, pool)
}

type deployment = delegate.MachineDeployment

var faults = []struct {
	check actuatortest.Check
	want  string
	fault
}{
	{actuatortest.CheckNames, "the same input gave", hashing(func(*broken, extensionsv1alpha1.WorkerPool) string { return utilrand.String(8) })},
	{actuatortest.CheckNames, "appears twice", fault{output: func(_ *broken, d *deployment) { d.Name = "same" }}},
	{actuatortest.CheckGolden, "but the delegate now generates", fault{output: func(_ *broken, d *deployment) { d.Name += "-v2" }}},
	{actuatortest.CheckInputs, "changed the Worker's spec", fault{output: func(b *broken, d *deployment) { b.worker.Spec.Pools[0].Labels["zone"] = d.Name }}},
	{actuatortest.CheckInputs, "changed the Cluster", fault{output: func(b *broken, _ *deployment) { b.cluster.Shoot.Spec.Region = "x" }}},
	{actuatortest.CheckClasses, "has no MachineClass", fault{deploy: func(context.Context, *broken) error { return nil }}},
	{actuatortest.CheckClasses, "has no labelled Secret", fault{deploy: thenPatch(machines.Secrets, func() string { return `{"metadata":{"labels":null}}` })}},
	{actuatortest.CheckClasses, "no complete nodeTemplate", fault{deploy: thenPatch(machines.Classes, func() string { return `{"nodeTemplate":null}` })}},
	{actuatortest.CheckProviderSpec, "stays the same when the pool's machine type changes", fault{deploy: thenPatch(machines.Classes, func() string {
		return `{"providerSpec":{"machineType":"medium"}}`
	})}},
	{actuatortest.CheckProviderSpec, "stays the same when the pool's image changes", fault{deploy: thenPatch(machines.Classes, func() string {
		return `{"providerSpec":{"imageID":"1.0.0"}}`
	})}},
	{actuatortest.CheckImages, "has dropped the images in use", fault{input: func(_ *broken, w *extensionsv1alpha1.Worker) { w.Status.ProviderStatus = nil }}},
	{actuatortest.CheckShares, "add up to", fault{output: func(b *broken, d *deployment) { d.Maximum = b.worker.Spec.Pools[0].Maximum }}},
	{actuatortest.CheckSettings, "does not get the pool's taints", fault{output: func(_ *broken, d *deployment) { d.Taints = nil }}},
	{actuatortest.CheckSettings, "updateStrategy ManualInPlaceUpdate", fault{input: func(_ *broken, w *extensionsv1alpha1.Worker) { w.Spec.Pools[0].UpdateStrategy = nil }}},
	{actuatortest.CheckRolls, "does not roll", hashing(func(*broken, extensionsv1alpha1.WorkerPool) string { return "fixed" })},
	{actuatortest.CheckRolls, "renames a deployment", fault{output: func(_ *broken, d *deployment) { d.Name = d.ClassName }}},
	{actuatortest.CheckNoRolls, "changing labels rolls", hashing(func(_ *broken, p extensionsv1alpha1.WorkerPool) string { return fmt.Sprint(p.Labels) })},
	{actuatortest.CheckNoRolls, "key order", hashing(func(_ *broken, p extensionsv1alpha1.WorkerPool) string { return string(p.ProviderConfig.Raw) })},
	{actuatortest.CheckUserData, "latest user data", fault{deploy: func(ctx context.Context, b *broken) error {
		if live, err := machines.Read(ctx, b.client, b.worker.Namespace, machines.Classes); err != nil || len(live.Classes) > 0 {
			return err
		}
		return b.WorkerDelegate.DeployMachineClasses(ctx)
	}}},
	{actuatortest.CheckIdempotence, "a second Reconcile changed", fault{deploy: thenPatch(machines.Classes, func() string {
		return fmt.Sprintf(`{"providerSpec":{"requestID":%q}}`, utilrand.String(8))
	})}},
	{actuatortest.CheckOptionalFields, "without the pool's Volume, the delegate panicked", hashing(func(_ *broken, p extensionsv1alpha1.WorkerPool) string { return p.Volume.Size })},
	{actuatortest.CheckHibernation, "waking up, there are 0 VMs", fault{output: func(b *broken, d *deployment) {
		if b.cluster.Shoot.Status.IsHibernated {
			d.Minimum = 0
		}
	}}},
	{actuatortest.CheckPoolRemoval, "left objects behind", fault{deploy: thenPatch(machines.Secrets, func() string { return `{"metadata":{"labels":null}}` })}},
	{actuatortest.CheckPoolRemoval, "replaced the VMs of another", hashing(func(b *broken, _ extensionsv1alpha1.WorkerPool) string { return fmt.Sprint(len(b.worker.Spec.Pools)) })},
	{actuatortest.CheckDelete, "a repeated Delete failed", fault{postDelete: func(ctx context.Context, b *broken) error {
		return b.client.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: b.worker.Namespace, Name: "once"}})
	}}},
	// Real clean-up code runs only for a Worker that is being deleted.
	{actuatortest.CheckDelete, "Delete failed: ", fault{postDelete: func(ctx context.Context, b *broken) error {
		if b.worker.DeletionTimestamp == nil {
			return nil
		}
		return b.client.Delete(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: b.worker.Namespace, Name: "missing"}})
	}}},
	{actuatortest.CheckDelete, `WithWaiver("delete", "never reconciled"`, fault{postDelete: func(_ context.Context, b *broken) error {
		if b.worker.Status.ProviderStatus == nil {
			return errors.New("no providerStatus")
		}
		return nil
	}}},
	{actuatortest.CheckDelete, "ForceDelete deleted 2 VMs", fault{forceDelete: deleting(machines.Machines)}},
	{actuatortest.CheckDelete, "under a gardenlet, ForceDelete deleted MachineClass", fault{forceDelete: deleting(machines.Classes)}},
	{actuatortest.CheckMove, "under a gardenlet, Migrate deleted MachineSet", fault{postMigrate: deleting(machines.Sets)}},
	// The hash takes an ID that only the first seed's providerStatus has.
	{actuatortest.CheckMove, "the move created", hashing(func(b *broken, _ extensionsv1alpha1.WorkerPool) string {
		return fmt.Sprint(b.worker.Status.State == nil)
	})},
}

func TestEveryCheckCatchesItsBrokenDelegate(t *testing.T) {
	golden := actuatortest.WithGoldenFile(filepath.Join(t.TempDir(), "new", "names.golden"))
	require.ErrorContains(t, actuatortest.RunCheck(t.Context(), actuatortest.CheckGolden, fault{}.factory, sample(), golden), "there was no golden file")
	actuatortest.Conformance(t, fault{}.factory, sample(), golden)

	covered := sets.New(actuatortest.CheckRecovery) // by TestPlantedListerBugsAreCaught
	for _, c := range faults {
		covered.Insert(c.check)
		err := actuatortest.RunCheck(t.Context(), c.check, c.factory, sample(), golden)
		assert.ErrorContains(t, err, c.want, c.check)
		assert.ErrorContains(t, err, "To fix it: ", c.check)
		if c.check == actuatortest.CheckRolls || c.check == actuatortest.CheckNoRolls {
			assert.ErrorContains(t, err, "rolls the nodes of existing pools", c.want)
		}
	}
	assert.ElementsMatch(t, actuatortest.Checks(), covered.UnsortedList())
}

func TestTheMoveIsCutAfterEachWrite(t *testing.T) {
	// This delegate creates in two steps, and gives up if the first was done.
	twoSteps := fault{deploy: func(ctx context.Context, b *broken) error {
		first := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: b.worker.Namespace, Name: "begun"}}
		if err := b.client.Create(ctx, first); err != nil {
			return client.IgnoreAlreadyExists(err)
		}
		return b.WorkerDelegate.DeployMachineClasses(ctx)
	}}
	synctest.Test(t, func(t *testing.T) {
		require.NoError(t, actuatortest.RunCheck(t.Context(), actuatortest.CheckIdempotence, twoSteps.factory, sample()))
		assert.ErrorContains(t, actuatortest.RunCheck(t.Context(), actuatortest.CheckMove, twoSteps.factory, sample()), "Restore failed")
	})
}

func TestAProvidersOwnChangesAreChecked(t *testing.T) {
	retag := func(w *extensionsv1alpha1.Worker) {
		w.Spec.Pools[0].ProviderConfig.Raw = []byte(`{"spot":true,"tags":{"a":"2"}}`)
	}
	unspot := func(w *extensionsv1alpha1.Worker) { w.Spec.Pools[0].ProviderConfig.Raw = []byte(`{}`) }
	rekey := actuatortest.WithRoll("the SSH key", func(w *extensionsv1alpha1.Worker) { w.Spec.SSHPublicKey = []byte("new") })
	assert.ErrorContains(t, actuatortest.RunCheck(t.Context(), actuatortest.CheckRolls, provider.NewFactory, sample(), rekey), "does not roll any deployment")
	assert.ErrorContains(t, actuatortest.RunCheck(t.Context(), actuatortest.CheckRolls, provider.NewFactory, sample(), actuatortest.WithRoll("tags", retag)), "changing tags does not roll")
	assert.ErrorContains(t, actuatortest.RunCheck(t.Context(), actuatortest.CheckNoRolls, provider.NewFactory, sample(), actuatortest.WithNoRoll("spot", unspot)), "changing spot rolls")
}

func TestASkipNeedsAKnownNameAndAReason(t *testing.T) {
	for _, skip := range []actuatortest.Option{actuatortest.WithSkip("nmaes", "typo"), actuatortest.WithSkip(actuatortest.CheckNames, " ")} {
		assert.ErrorContains(t, actuatortest.RunCheck(t.Context(), actuatortest.CheckNames, provider.NewFactory, sample(), skip), "cannot skip")
	}
	var skips []actuatortest.Option
	for _, check := range actuatortest.Checks() {
		skips = append(skips, actuatortest.WithSkip(check, "to show that a skipped check does not run"))
	}
	actuatortest.Conformance(t, func(client.Client) delegate.Factory { panic("a skipped check ran") }, sample(), skips...)
}

func TestAWaiverLeavesTheOtherCasesOfItsCheck(t *testing.T) {
	rawConfig := hashing(func(_ *broken, p extensionsv1alpha1.WorkerPool) string { return string(p.ProviderConfig.Raw) })
	err := actuatortest.RunCheck(t.Context(), actuatortest.CheckNoRolls, rawConfig.factory, sample())
	require.ErrorContains(t, err, `WithWaiver("no-rolls", "providerConfig key order", reason)`)

	waiver := actuatortest.WithWaiver("no-rolls", "providerConfig key order", "existing pools hash the raw bytes")
	opts := []actuatortest.Option{waiver}
	for _, check := range actuatortest.Checks() {
		if check != actuatortest.CheckNoRolls {
			opts = append(opts, actuatortest.WithSkip(check, "not the subject of this test"))
		}
	}
	actuatortest.Conformance(t, rawConfig.factory, sample(), opts...)

	labelsToo := hashing(func(_ *broken, p extensionsv1alpha1.WorkerPool) string {
		return fmt.Sprint(string(p.ProviderConfig.Raw), p.Labels)
	})
	assert.ErrorContains(t, actuatortest.RunCheck(t.Context(), actuatortest.CheckNoRolls, labelsToo.factory, sample(), waiver), "changing labels rolls")
}

func TestAnOptionThatCannotWorkIsRefused(t *testing.T) {
	for want, option := range map[string]actuatortest.Option{
		`name one of ["withdrawn"`:   actuatortest.WithWaiver(actuatortest.CheckImages, "withdrwan", "typo"),
		"give a reason":              actuatortest.WithWaiver(actuatortest.CheckImages, "withdrawn", " "),
		"WithSkip leaves a whole":    actuatortest.WithWaiver(actuatortest.CheckNames, "", "it has one case"),
		"needs both of its function": actuatortest.WithCloudCheck(nil, nil),
		"WithDriver needs both":      actuatortest.WithDriver(nil, nil),
	} {
		assert.ErrorContains(t, actuatortest.RunCheck(t.Context(), actuatortest.CheckNames, provider.NewFactory, sample(), option), want)
	}
}
