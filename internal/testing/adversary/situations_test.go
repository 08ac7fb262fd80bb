package adversary

import (
	"errors"
	"slices"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"

	"github.com/workerkit/workerkit/actuator/actuatortest"
)

// situation is what the Worker is doing when the adversaries begin.
type situation struct {
	name    string
	prepare func(home *seed)
}

var situations = []situation{
	{"settled", func(*seed) {}},
	{"settled", func(*seed) {}},
	{"a Machine is terminating", stallDeletion},
	{"in a roll", stallRoll},
	{"in a paused roll", pauseRoll},
	{"a removed pool drains", removePool},
	{"no VM can be created", failCreation},
	{"a Reconcile begins", func(home *seed) { home.ask(v1beta1constants.GardenerOperationReconcile) }},
}

// start has four machines run in the first seed.
func (w *world) start() {
	home := w.seeds[0]
	if w.gardenlet != nil {
		home.scaleMCM(1)
	}
	w.must(home.store.Create(w.ctx, w.newWorker()))
	w.runUntil(60, func() bool { return ready(home.worker()) && !home.busy() })
	addNode(w)
	home.settle()
	// Now and then the move comes before the first snapshot.
	if !w.oneIn(6) {
		w.runUntil(10, func() bool { return !home.unsaved && !home.saver.alive() })
	}
	w.history.backups = []backup{{worker: home.worker(), cluster: home.cluster()}}
	w.history.takeShootState(home)
	if why := w.judge.unsettled(); why != "" {
		w.fail("no start: %s", why)
	}
}

// settle runs until the seed's extension and MCM have nothing to do at once.
func (s *seed) settle() {
	s.w.runUntil(30, func() bool { return !s.busy() && !s.mcmHasNews() })
}

func (w *world) inject(fault actuatortest.Fault) {
	heal := w.cloud.Inject(fault)
	w.heal = func() {
		heal()
		for _, s := range w.seeds {
			s.mcmNews = true
		}
	}
}

func stallDeletion(home *seed) {
	w := home.w
	w.inject(actuatortest.Fault{StallDrain: true})
	victim := pick(w, home.machines()...)
	w.judge.named.Insert(victim.Name)
	w.must(home.store.Delete(w.ctx, victim.DeepCopy()))
	home.settle()
}

func (s *seed) deploySpec() {
	edit(s, s.worker(), func(live *worker) { live.Spec = *s.w.spec.DeepCopy() })
	s.ask(v1beta1constants.GardenerOperationReconcile)
	s.settle()
}

func stallRoll(home *seed) {
	w := home.w
	w.inject(actuatortest.Fault{StallBoot: true, Match: sideDeployment})
	w.judge.outdate(sideDeployment)
	w.spec.Pools[1].MachineImage.Version = "2.0.0"
	home.deploySpec()
}

func pauseRoll(home *seed) {
	stallRoll(home)
	home.pause(true)
	home.w.heal()
	home.settle()
}

func (s *seed) pause(paused bool) {
	s.w.note("** operator sets paused to %t in %s", paused, s.name)
	s.w.judge.paused = paused
	edit(s, s.deployment(sideDeployment), func(d *machinev1alpha1.MachineDeployment) { d.Spec.Paused = paused })
}

func removePool(home *seed) {
	w := home.w
	w.inject(actuatortest.Fault{StallDrain: true, Match: sideDeployment})
	w.judge.outdate(sideDeployment)
	w.spec.Pools = slices.Delete(w.spec.Pools, 1, 2)
	home.deploySpec()
}

func failCreation(home *seed) {
	home.w.inject(actuatortest.Fault{CreateError: errors.New("no capacity")})
	addNode(home.w)
	home.settle()
}
