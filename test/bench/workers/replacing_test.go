package workers

import (
	"flag"
	"os"
	"testing"
	"time"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/workerkit/workerkit/state"
)

// healthPeriod is the default of Gardener's providers.
const healthPeriod = 30 * time.Second

var profile = flag.String("profile", "", "`file` for a CPU profile of our controller in BenchmarkReplacing, with extension-owned state")

var ownerNames = map[state.Owner]string{state.OwnerGardenlet: "under a gardenlet", state.OwnerExtension: "extension-owned state"}

// BenchmarkReplacing measures the controllers of a full seed, with their health checks, while
// one machine a second is replaced. Ours reports each step in the Worker's status, and saves
// it if it owns the state. Gardener's does neither.
func BenchmarkReplacing(b *testing.B) {
	s := startSeed(b)
	rolls := s.fill(b, fullSeed, machinesEach, ours, theirs)
	// Gardener's check connects to each Shoot. This server stands in for all of them, and has no Nodes to list.
	kubeconfig, err := os.ReadFile(s.Kubeconfig)
	require.NoError(b, err)
	for _, roll := range rolls {
		require.NoError(b, s.client.Create(b.Context(), &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: roll.deployment.Namespace, Name: v1beta1constants.SecretNameGardenerInternal},
			Data:       map[string][]byte{"kubeconfig": kubeconfig},
		}))
	}
	replace := func(d time.Duration) {
		for range d / time.Second {
			due := time.After(time.Second)
			require.NoError(b, rolls[0].replaceOne(b.Context()))
			rolls = append(rolls[1:], rolls[0])
			<-due
		}
	}
	for _, owner := range []state.Owner{state.OwnerGardenlet, state.OwnerExtension} {
		mine := s.startWaiting(b, childConfig{Implementation: ours, Owner: owner, Health: true, Profile: *profile}, fullSeed)
		gardeners := s.startWaiting(b, childConfig{Implementation: theirs, Slots: fullSeed, Health: true}, fullSeed)
		replace(2 * aftermath)
		var theirCPU, ourCPU series
		for range *rounds {
			theirsBefore, oursBefore := gardeners.usage(b), mine.usage(b)
			replace(healthPeriod)
			theirCPU.addMillis(gardeners.usage(b).CPU - theirsBefore.CPU)
			ourCPU.addMillis(mine.usage(b).CPU - oursBefore.CPU)
		}
		s.requireChecked(b)
		gardeners.stop()
		mine.stop()
		heading("CPU in %s, while each second one of %d Workers has a machine replaced, %s", healthPeriod, fullSeed, ownerNames[owner])
		show("Gardener's", "ms", theirCPU)
		show("ours", "ms", ourCPU)
		atMost("ratio of the means", ourCPU.mean()/theirCPU.mean(), 0.15)
	}
}

func (s *seed) requireChecked(b *testing.B) {
	b.Helper()
	for _, of := range both {
		for _, worker := range s.workers(b, of) {
			require.True(b, processing(worker), "%s must have waited throughout", of)
			require.Len(b, worker.Status.Conditions, 1, of)
			require.NotEqual(b, "Unknown", string(worker.Status.Conditions[0].Status), worker.Status.Conditions[0].Message)
		}
	}
}
