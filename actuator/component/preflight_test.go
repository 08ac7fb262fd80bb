package component_test

import (
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/testing/scenario"
	"github.com/workerkit/workerkit/migrate"
	"github.com/workerkit/workerkit/restore"
)

func (j *journey) removeAway(object client.Object, name string) {
	object.SetName(name)
	if _, global := object.(*extensionsv1alpha1.Cluster); !global {
		object.SetNamespace(j.away.Namespace)
	}
	require.NoError(j.t, j.away.Client.Delete(j.t.Context(), object))
}

func (j *journey) addStray(s *scenario.Site) {
	require.NoError(j.t, s.Client.Create(j.t.Context(), &machinev1alpha1.Machine{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: "stray"}, Spec: machinev1alpha1.MachineSpec{ProviderID: "sim:///stray"},
	}))
}

func TestMoveRefusesBeforeAnyWrite(t *testing.T) {
	for name, c := range map[string]struct {
		prepare func(*journey)
		want    string
		cause   error
	}{
		"no namespace":  {prepare: func(j *journey) { j.away.Namespace = "" }, want: "the destination needs a client, a namespace"},
		"no Worker":     {prepare: func(j *journey) { j.home, j.away = j.away, j.home }, want: "the source has no Worker"},
		"the same seed": {prepare: func(j *journey) { j.away = j.home }, want: "no part of this move"},
		"no Cluster": {
			prepare: func(j *journey) { j.removeAway(&extensionsv1alpha1.Cluster{}, j.away.Namespace) },
			want:    "the destination has no Cluster",
		},
		"no credentials":    {prepare: func(j *journey) { j.removeAway(&corev1.Secret{}, "cloudprovider") }, want: "lacks the credentials: create Secret"},
		"no user data":      {prepare: func(j *journey) { j.removeAway(&corev1.Secret{}, "user-data-cpu") }, want: "lacks user data"},
		"no MCM":            {prepare: func(j *journey) { j.removeAway(&appsv1.Deployment{}, mcm.Name) }, want: "create it, with 0 replicas"},
		"gardenlet at home": {prepare: func(j *journey) { j.UnderGardenlet(); j.home.Supply() }, want: "a gardenlet owns the machine state in the source"},
		"gardenlet away":    {prepare: func(j *journey) { j.UnderGardenlet(); j.away.Supply() }, want: "a gardenlet owns the machine state in the destination"},
		"failed Shoot": {
			prepare: func(j *journey) {
				j.Cluster.Shoot.Status.LastOperation = &gardencorev1beta1.LastOperation{State: gardencorev1beta1.LastOperationStateFailed}
				j.away.Supply()
			},
			want: "retry the Shoot",
		},
		"another technical ID": {
			prepare: func(j *journey) { j.Cluster.Shoot.Status.TechnicalID = "other"; j.away.Supply() },
			want:    "the same status.technicalID",
		},
		"hibernation on one side": {prepare: func(j *journey) { j.SetHibernation(true); j.away.Supply() }, want: "asks for hibernation"},
		"Worker being deleted": {
			prepare: func(j *journey) { require.NoError(j.t, j.home.Component().Destroy(j.t.Context())) },
			want:    "the source's Worker is being deleted",
		},
		"foreign Worker":   {prepare: func(j *journey) { j.away.Request() }, want: "no part of this move"},
		"foreign Machine":  {prepare: func(j *journey) { j.addStray(j.away) }, want: "choose an empty namespace", cause: restore.ErrConflict},
		"unsaved Machine":  {prepare: func(j *journey) { j.addStray(j.home) }, want: "stray", cause: migrate.ErrUnsaved},
		"newer state away": {prepare: func(j *journey) { j.setRecord(j.away, `{"hop":1}`) }, want: "run the move the other way"},
		"damaged record":   {prepare: func(j *journey) { j.setRecord(j.home, "{") }, want: "is damaged"},
		"deployment no longer generated": {
			prepare: func(j *journey) {
				worker := j.home.Worker()
				worker.Status.MachineDeployments = worker.Status.MachineDeployments[:1]
				require.NoError(j.t, j.home.Client.Status().Update(j.t.Context(), worker))
			},
			want: "cpu-z2 still have machines", cause: restore.ErrUnwanted,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onJourney(t, func(t *testing.T, j *journey) {
				c.prepare(j)
				_, dry := component.CheckMove(t.Context(), "worker", j.location(j.home), j.location(j.away))
				_, err := j.move(j.home, j.away)
				require.ErrorIs(t, err, component.ErrMoveRefused)
				require.ErrorContains(t, err, c.want)
				if c.cause != nil {
					require.ErrorIs(t, err, c.cause)
				}
				require.EqualError(t, dry, err.Error())
				assert.Empty(t, j.writes)
			})
		})
	}
}

func (j *journey) setRecord(s *scenario.Site, record string) {
	s.Request()
	j.edit(s, func(w *extensionsv1alpha1.Worker) { w.Annotations["workerkit.github.io/move"] = record })
}

func TestCheckMoveListsEveryCause(t *testing.T) {
	onJourney(t, func(t *testing.T, j *journey) {
		j.removeAway(&corev1.Secret{}, "cloudprovider")
		j.addStray(j.home)
		_, err := component.CheckMove(t.Context(), "worker", j.location(j.home), j.location(j.away))
		require.ErrorIs(t, err, migrate.ErrUnsaved)
		require.ErrorContains(t, err, "lacks the credentials")
	})
}
