package e2e

import (
	"debug/buildinfo"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/gardener/gardener/pkg/extensions"
	"github.com/gardener/gardener/pkg/utils/kubernetes/health/checker"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	testclock "k8s.io/utils/clock/testing"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/testing/scenario"
)

const (
	extensionDir = "../../examples/extension"
	maxModules   = 75
	// binaryClass keeps the binary's Workers from the provider in this process.
	binaryClass = extensionsv1alpha1.ExtensionClassSeed
)

func TestExtensionBinary(t *testing.T) {
	t.Parallel()
	binary := buildExtension(t)
	source := deployExtension(t, binary, scenario.SeedA, 2)
	// This flag makes it watch Clusters, which needs rights of its own.
	destination := deployExtension(t, binary, scenario.SeedB, 1, "--ignore-operation-annotation")
	mcmOfGardenlet := deployGardenletsMCM(t)
	mcmOfGardenlet.requireSidecar(t)

	// Each deletion waits for MCM's retry periods, so several Shoots share the steps.
	// The subtests are started by hand, as they would wait behind the whole
	// package for a slot of -parallel.
	var shoots sync.WaitGroup
	shoots.Go(func() { t.Run("hibernate and wake", hibernateAndWake) })
	shoots.Go(func() { t.Run("replace the certificates", mcmOfGardenlet.requireNewCertificates) })
	shoots.Go(func() { t.Run("recover", recoverByCommand) })
	healthy := rollAndMove(t, source, destination)
	shoots.Wait()

	source.terminate(t)
	destination.terminate(t)
	mcmOfGardenlet.requireScalingWithoutTheWebhook(t)
	assert.Equal(t, "WorkerOutdatedHealthCheckReport", destination.gardenletsVerdict(t, healthy, 6*time.Minute).Reason)
}

// gardenletsVerdict is nil if gardenlet has nothing against the Worker's health, that long from now.
func (e *deployedExtension) gardenletsVerdict(t *testing.T, worker *extensionsv1alpha1.Worker, later time.Duration) *gardencorev1beta1.Condition {
	t.Helper()
	require.Len(t, worker.Status.Conditions, 1)
	return checker.NewHealthChecker(logr.Discard(), e.admin, testclock.NewFakeClock(time.Now().Add(later))).CheckExtensionCondition(
		gardencorev1beta1.Condition{Type: gardencorev1beta1.ShootEveryNodeReady},
		[]checker.ExtensionCondition{{
			Condition: worker.Status.Conditions[0], ExtensionType: extensionsv1alpha1.WorkerResource, LastHeartbeatTime: e.lease(t, extensions.HeartBeatResourceName).Spec.RenewTime,
		}}, &metav1.Duration{Duration: 5 * time.Minute})
}

func awaitHealth(site *scenario.Site, status gardencorev1beta1.ConditionStatus, text string) (worker *extensionsv1alpha1.Worker) {
	site.Eventually(func() error {
		worker = site.Worker()
		if all := worker.Status.Conditions; len(all) != 1 || all[0].Type != gardencorev1beta1.ShootEveryNodeReady || all[0].Status != status || !strings.Contains(all[0].Message, text) {
			return fmt.Errorf("the Worker has the conditions %v", all)
		}
		return nil
	})
	return worker
}

// rollAndMove returns the Worker as it was when it had arrived, and was healthy.
func rollAndMove(t *testing.T, source, destination *deployedExtension) *extensionsv1alpha1.Worker {
	shoot := scenario.NewShoot(t, realWorld, scenario.Pool("cpu", 2, 4, "a", "b"))
	from, to := shoot.In(scenario.SeedA), shoot.In(scenario.SeedB)
	shoot.Class = new(binaryClass)
	from.Deploy()
	assert.Nil(t, source.gardenletsVerdict(t, awaitHealth(from, gardencorev1beta1.ConditionTrue, "healthy"), 0))

	planByCommand(t, source, from)
	rollPastAKilledLeader(t, source, from)
	moveByCommand(t, source, from, to)
	require.Equal(t, new(binaryClass), to.Worker().Spec.Class, "the binary serves the destination too")
	healthy := awaitHealth(to, gardencorev1beta1.ConditionTrue, "healthy")

	heal := shoot.Cloud.Inject(actuatortest.Fault{CreateError: errors.New("the quota is used up")})
	to.Autoscale("cpu-z1", 2)
	verdict := destination.gardenletsVerdict(t, awaitHealth(to, gardencorev1beta1.ConditionFalse, "the quota is used up"), 0)
	assert.Equal(t, "WorkerUnhealthyReport", verdict.Reason)
	assert.Equal(t, []gardencorev1beta1.ErrorCode{gardencorev1beta1.ErrorInfraQuotaExceeded}, verdict.Codes)
	to.StopMCM()
	awaitHealth(to, gardencorev1beta1.ConditionFalse, "machine-controller-manager is stopped")
	heal()

	to.Destroy()
	assert.Empty(t, shoot.Cloud.VMs())
	assert.Empty(t, to.Objects().Summary())
	return healthy
}

func rollPastAKilledLeader(t *testing.T, source *deployedExtension, site *scenario.Site) {
	old, plugin := site.Cloud.VMs(), pluginFor(t, scenario.SeedA)
	heal := site.Cloud.Inject(actuatortest.Fault{StallBoot: true})
	assert.Contains(t, plugin.run(0, "pause", "-n", site.Namespace), "all pools are paused")
	site.SetImage("2.0.0")
	site.Request()
	awaitHealth(site, gardencorev1beta1.ConditionFalse, "is paused by the annotation")
	site.Eventually(func() error {
		if last := site.Worker().Status.LastOperation; last.State != gardencorev1beta1.LastOperationStateError {
			return errors.New(last.Description)
		}
		return nil
	})
	assert.Contains(t, plugin.run(0, "status", "-n", site.Namespace), "resume -n "+site.Namespace)
	require.Equal(t, old, site.Cloud.VMs())

	plugin.run(0, "resume", "-n", site.Namespace)
	site.AwaitPhaseCounts(map[machinev1alpha1.MachinePhase]int{machinev1alpha1.MachineRunning: 2, machinev1alpha1.MachinePending: 2})
	assert.Contains(t, plugin.run(3, "check", "-n", site.Namespace), "A roll is unfinished")
	source.killLeader(t)
	heal()
	site.Eventually(func() error {
		if last := site.Worker().Status.LastOperation; last.State != gardencorev1beta1.LastOperationStateSucceeded {
			return errors.New(last.Description)
		}
		return nil
	})
	site.Settle()
	assert.ElementsMatch(t, old, site.Cloud.Ledger().Deleted)
}

func hibernateAndWake(t *testing.T) {
	site := scenario.NewShoot(t, realWorld, scenario.Pool("cpu", 1, 1, "a")).In(scenario.SeedA)
	site.Class = new(binaryClass)
	site.Deploy()
	require.Equal(t, new(binaryClass), site.Worker().Spec.Class)

	site.SetHibernation(true)
	require.NoError(t, site.Request().Wait(t.Context()))
	assert.Empty(t, site.Cloud.VMs())
	assert.Equal(t, mcm.Stopped, site.MCM())

	site.SetHibernation(false)
	site.Deploy()
	assert.Len(t, site.Cloud.VMs(), 1)
}

// buildExample builds in the root module, whose versions are those that users get.
func buildExample(t *testing.T, name string) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), name)
	build := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-ldflags=-s", "-o", binary, "./examples/"+name)
	build.Dir = "../.."
	output, err := build.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return binary
}

func buildExtension(t *testing.T) string {
	t.Helper()
	binary := buildExample(t, "extension")
	info, err := buildinfo.ReadFile(binary)
	require.NoError(t, err)
	t.Logf("The binary links %d modules.", len(info.Deps))
	assert.LessOrEqual(t, len(info.Deps), maxModules, "modules in the binary")
	return binary
}
