package world

import (
	"strings"
	"testing"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/testing/scenario"
	"github.com/workerkit/workerkit/test/internal/logtail"
	"github.com/workerkit/workerkit/test/internal/mcm"
	"github.com/workerkit/workerkit/test/internal/shoot"
)

// NodeSeed is the seed whose API server doubles as that of every Shoot. Nodes
// live there wherever their MCM runs, which saves a third server.
const NodeSeed = scenario.SeedA

// hostedShoot lasts as long as any of the places that host it.
type hostedShoot struct {
	*shoot.Shoot
	hosts int
}

// Host implements [scenario.World].
func (w *World) Host(t *testing.T, seed scenario.Seed, namespace string, cloud *actuatortest.Cloud) client.Client {
	t.Helper()
	s := w.Seed(seed)
	require.NoError(t, s.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}))
	deployment := mcm.NewDeployment(namespace)
	version, err := mcm.OtherVersion()
	require.NoError(t, err)
	if version != "" {
		deployment.Labels[scenario.VersionLabel] = version
	}
	require.NoError(t, s.Client.Create(t.Context(), deployment))
	logtail.OnFailure(t, "the controllers for "+namespace+" on "+s.name, s.log.Name(),
		func(line string) bool { return strings.Contains(line, namespace) })

	hosted := w.shootFor(t, cloud)
	mcm.Supervise(t, s.clientset, mcm.Config{
		SeedName:        s.name,
		SeedKubeconfig:  s.Admin().Kubeconfig,
		Namespace:       namespace,
		ShootKubeconfig: w.Seed(NodeSeed).Admin().Kubeconfig,
		NodeSelector:    hosted.NodeSelector,
		CloudURL:        hosted.CloudURL,
	})
	return s.Client
}

// SelectForUpdate implements [scenario.NodeWorld].
func (w *World) SelectForUpdate(t *testing.T, _ scenario.Seed, machine client.ObjectKey) {
	t.Helper()
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: machine.Name}}
	require.NoError(t, w.Seed(NodeSeed).Client.Patch(t.Context(), node, scenario.LabelPatch(machinev1alpha1.LabelKeyNodeSelectedForUpdate, "true")))
}

func (w *World) shootFor(t *testing.T, cloud *actuatortest.Cloud) *shoot.Shoot {
	t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	hosted, ok := w.shoots[cloud]
	if !ok {
		started, err := shoot.Start(cloud, w.Seed(NodeSeed).clientset.CoreV1().Nodes())
		require.NoError(t, err)
		hosted = &hostedShoot{Shoot: started}
		w.shoots[cloud] = hosted
	}
	hosted.hosts++
	t.Cleanup(func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		hosted.hosts--
		if hosted.hosts == 0 {
			delete(w.shoots, cloud)
			assert.NoError(t, hosted.Stop())
		}
	})
	return hosted.Shoot
}
