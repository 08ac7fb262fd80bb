package mcm

import (
	"errors"
	"flag"
	"fmt"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	machineclient "github.com/gardener/machine-controller-manager/pkg/client/clientset/versioned"
	machinescheme "github.com/gardener/machine-controller-manager/pkg/client/clientset/versioned/scheme"
	machineinformers "github.com/gardener/machine-controller-manager/pkg/client/informers/externalversions"
	setcontroller "github.com/gardener/machine-controller-manager/pkg/controller"
	setoptions "github.com/gardener/machine-controller-manager/pkg/options"
	machinecontroller "github.com/gardener/machine-controller-manager/pkg/util/provider/machinecontroller"
	"github.com/gardener/machine-controller-manager/pkg/util/provider/machineutils"
	machineoptions "github.com/gardener/machine-controller-manager/pkg/util/provider/options"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/workerkit/workerkit/test/internal/shoot"
)

const (
	// MCM's own limits. Any faster, it outruns its cache and creates surplus machines.
	qps, burst = 20, 30

	setWorkers = 5
	// machineWorkers exceeds a scenario's machines, as each stalled drain holds a worker.
	machineWorkers = 50

	// safetyPeriod replaces periods of minutes, so that a test sees an orphan
	// sweep, or a frozen MachineSet thaw, in its own lifetime.
	safetyPeriod = 2 * time.Second
	// nodeResync stands in for a kubelet's status updates. It makes MCM notice
	// a Ready Node before its next retry, and costs no request when idle.
	nodeResync = time.Second
)

// startControllers starts MCM's two halves, which in a seed are two containers
// of one pod. Its own main packages are no use here: they listen on all interfaces.
func startControllers(config Config) error {
	flags := flag.NewFlagSet("klog", flag.ContinueOnError)
	klog.InitFlags(flags)
	// At this level MCM says what it decided about each machine.
	if err := flags.Set("v", "2"); err != nil {
		return err
	}
	for _, start := range []func(*half) error{startSetController, startMachineController} {
		h, err := newHalf(config)
		if err != nil {
			return fmt.Errorf("connecting MCM: %w", err)
		}
		if err := start(h); err != nil {
			return fmt.Errorf("starting MCM's controllers: %w", err)
		}
		h.machineObjects.Start(wait.NeverStop)
		h.seedObjects.Start(wait.NeverStop)
		h.shootObjects.Start(wait.NeverStop)
	}
	return nil
}

func startSetController(h *half) error {
	const annotateNodesDuringRollout = true
	objects := h.machineObjects.Machine().V1alpha1()
	safety := setoptions.SafetyOptions{SafetyUp: 2, SafetyDown: 1, MachineSafetyOvershootingPeriod: duration(safetyPeriod)}
	controller, err := setcontroller.NewController(
		h.Namespace, orderWrites(h.machines.MachineV1alpha1(), objects), h.seed, h.shoot,
		h.shootObjects, objects.Machines(), objects.MachineSets(), objects.MachineDeployments(),
		logRecorder(), safety, annotateNodesDuringRollout,
	)
	if err != nil {
		return err
	}
	go controller.Run(setWorkers, wait.NeverStop)
	return nil
}

func startMachineController(h *half) error {
	const unhealthyConditions, bootstrapGroups = "DiskPressure,NetworkUnavailable", ""
	version, err := serverVersion(h.shoot)
	if err != nil {
		return err
	}
	objects := h.machineObjects.Machine().V1alpha1()
	controller, err := machinecontroller.NewController(
		h.Namespace, h.machines.MachineV1alpha1(), h.seed, h.shoot, shoot.NewDriver(h.CloudURL),
		h.shootObjects, h.seedObjects.Core().V1().Secrets(), objects.MachineClasses(), objects.Machines(),
		logRecorder(), machineSafety(), unhealthyConditions, bootstrapGroups, version, machineutils.ShortRetry,
	)
	if err != nil {
		return err
	}
	go controller.Run(machineWorkers, wait.NeverStop)
	return nil
}

func machineSafety() machineoptions.SafetyOptions {
	// MCM must not give up on a machine that a test has stalled on purpose. A
	// test that wants a timeout sets it on its pool.
	never := duration(time.Hour)
	return machineoptions.SafetyOptions{
		MachineSafetyOrphanVMsPeriod: duration(safetyPeriod),
		MaxEvictRetries:              1,

		MachineCreationTimeout:      never,
		MachineHealthTimeout:        never,
		MachineDrainTimeout:         never,
		MachineInPlaceUpdateTimeout: never,
		MachinePreserveTimeout:      never,
		PvDetachTimeout:             never,
		PvReattachTimeout:           never,

		MachineSafetyAPIServerStatusCheckPeriod:  duration(time.Minute),
		MachineSafetyAPIServerStatusCheckTimeout: duration(time.Minute),
	}
}

// half is what one controller works with. The two share nothing, because each
// changes the objects in its caches.
type half struct {
	Config
	seed, shoot               kubernetes.Interface
	machines                  machineclient.Interface
	seedObjects, shootObjects informers.SharedInformerFactory
	machineObjects            machineinformers.SharedInformerFactory
}

func newHalf(config Config) (*half, error) {
	seedConfig, seedErr := loadKubeconfig(config.SeedKubeconfig)
	shootConfig, shootErr := loadKubeconfig(config.ShootKubeconfig)
	if err := errors.Join(seedErr, shootErr); err != nil {
		return nil, err
	}
	seed, seedErr := kubernetes.NewForConfig(seedConfig)
	shootClient, shootErr := kubernetes.NewForConfig(shootConfig)
	machines, machinesErr := machineclient.NewForConfig(seedConfig)
	if err := errors.Join(seedErr, shootErr, machinesErr); err != nil {
		return nil, err
	}
	return &half{
		Config: config, seed: seed, shoot: shootClient, machines: machines,
		seedObjects:    informers.NewSharedInformerFactoryWithOptions(seed, 0, informers.WithNamespace(config.Namespace)),
		machineObjects: machineinformers.NewSharedInformerFactoryWithOptions(machines, 0, machineinformers.WithNamespace(config.Namespace)),
		shootObjects: informers.NewSharedInformerFactoryWithOptions(shootClient, nodeResync,
			informers.WithTweakListOptions(func(o *metav1.ListOptions) { o.LabelSelector = config.NodeSelector })),
	}, nil
}

func loadKubeconfig(path string) (*rest.Config, error) {
	// Unlike clientcmd's other loaders, this has no fallback that could reach a real cluster.
	file, err := clientcmd.LoadFromFile(path)
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	config.QPS, config.Burst = qps, burst
	config.WarningHandler = rest.NoWarnings{}
	return config, nil
}

func serverVersion(c kubernetes.Interface) (*semver.Version, error) {
	info, err := c.Discovery().ServerVersion()
	if err != nil {
		return nil, err
	}
	return semver.NewVersion(info.Major + "." + strings.TrimSuffix(info.Minor, "+"))
}

func logRecorder() record.EventRecorder {
	events := record.NewBroadcaster()
	events.StartStructuredLogging(0)
	return events.NewRecorder(machinescheme.Scheme, corev1.EventSource{Component: name})
}

func duration(d time.Duration) metav1.Duration {
	return metav1.Duration{Duration: d}
}
