package adversary

import (
	"context"
	"fmt"
	"regexp"
	"time"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/workerkit/workerkit/actuator/component"
)

// outage is an operator who runs Recover, because the seed with the Shoot has died, or
// one end of its move. It lasts until the Shoot has a Worker that needs no Recover.
type outage struct {
	*world
	// to is the destination, and nil until it is chosen.
	to     *seed
	backup component.Backup
	// attempt is the Recover that the operator is waiting for.
	attempt *process
	// sawDeletion says that the destination's Worker was terminating when that began.
	sawDeletion bool
}

// inOutage also begins one, if the only Worker belongs to a move with a dead seed.
func (w *world) inOutage() bool {
	homes := w.seedsWhere((*seed).genuine)
	if w.outage == nil && len(homes) == 1 && w.history.peerIsDead(homes[0]) {
		w.outage = &outage{world: w}
	}
	if len(homes) > 1 {
		w.outage = nil
	}
	return w.outage != nil
}

// begin starts a Recover, unless the operator has done something else, or has to wait.
func (o *outage) begin() {
	if home := pick(o.world, o.seedsWhere((*seed).genuine)...); home != nil && home != o.to {
		o.to, o.backup = home, o.pickBackup()
	}
	if o.to == nil || o.to.dead {
		o.to = pick(o.world, o.seedsWhere((*seed).vacant)...)
		if o.to == nil {
			return
		}
		o.prepareDestination()
		o.backup = o.pickBackup()
		if o.lists && o.oneIn(4) {
			o.applyByMistake()
		}
	}
	o.attempt, o.sawDeletion = o.runRecover(), o.to.terminating()
}

func (s *seed) terminating() bool { return s.hasWorker() && s.worker().DeletionTimestamp != nil }

func (s *seed) vacant() bool { return !s.hasWorker() && len(machineObjects(s)) == 0 }

func (o *outage) prepareDestination() {
	o.to.supply()
	if o.gardenlet != nil {
		o.gardenlet.home = o.to
	}
}

// applyByMistake creates the Worker from its manifest, as if the Shoot were new.
func (o *outage) applyByMistake() {
	o.note("** operator applies the Worker in %s", o.to.name)
	o.must(o.to.store.Create(o.ctx, o.newWorker()))
	o.history.of(o.to).applied = true
	o.to.ask(v1beta1constants.GardenerOperationReconcile)
	o.mistakes++
}

func (o *outage) runRecover() *process {
	p := &process{role: byRecover, name: fmt.Sprintf("Recover(%s)@%d", o.to.name, len(o.trace)), from: o.to, to: o.to, skew: o.callerSkew}
	o.note("== %s starts", p.name)
	options := []component.Option{component.WithFencedSource(), component.WithTimeout(15*time.Second + time.Microsecond), component.WithErrorTolerance(4 * time.Second)}
	if !o.lists {
		options = append(options, component.WithCompleteBackup())
	}
	backup := component.Backup{Worker: o.backup.Worker.DeepCopy(), ShootState: o.backup.ShootState}
	backup.Worker.Spec = *o.spec.DeepCopy()
	return o.spawn(p, func(ctx context.Context, p *process) error {
		_, err := component.Recover(ctx, backup, component.Location{Client: p.client(p.to), Namespace: namespace}, options...)
		return err
	})
}

// conclude acts on the result of the attempt, and returns an error that is left to others.
func (o *outage) conclude() string {
	p := o.attempt
	o.attempt = nil
	if p.killed.Load() || o.to.dead {
		return ""
	}
	o.note("== %s ends%s", p.name, outcome{p.err})
	if p.err == nil {
		o.recoveries++
		o.end()
		return ""
	}
	for _, known := range outageRemedies {
		if known.text.MatchString(p.err.Error()) {
			known.apply(o)
			return ""
		}
	}
	return p.err.Error()
}

// end leaves the rest to the ordinary remedies.
func (o *outage) end() {
	if o.history.peerIsDead(o.to) {
		o.history.leaveMove(o.to)
	}
	o.outage = nil
}

var outageRemedies = []struct {
	text  *regexp.Regexp
	apply func(*outage)
}{
	{regexp.MustCompile(`remove the annotation \S+ from the backup`), func(o *outage) { delete(o.backup.Worker.Annotations, moveRecord) }},
	{regexp.MustCompile(`Worker is being deleted`), (*outage).letDeletionFinish},
	{regexp.MustCompile(`if the other seed is the dead one`), (*outage).takeOutOfMove},
	{regexp.MustCompile(`no part of this recovery`), (*outage).useOrDeleteWorker},
	{regexp.MustCompile(`has changed to phase`), func(o *outage) {
		if o.to.genuine() && !o.to.terminating() {
			o.end()
		}
	}},
}

func (o *outage) takeOutOfMove() {
	s := o.to
	switch {
	case !s.genuine():
	case s.terminating() && !o.sawDeletion:
		// The error is out of date.
	case !o.history.peerIsDead(s):
		o.end()
	default:
		s.giveUpMove()
		if s.hasWorker() && !s.terminating() {
			s.ask(v1beta1constants.GardenerOperationRestore)
			o.end()
		}
	}
}

// letDeletionFinish removes the move's finalizer only from a Worker that has released its machines.
func (o *outage) letDeletionFinish() {
	switch s := o.to; {
	case !s.genuine() || !s.terminating() || !controllerutil.ContainsFinalizer(s.worker(), moveRecord):
	case !o.history.peerIsDead(s):
		o.end()
	case len(machineObjects(s)) > 0:
		s.ask(v1beta1constants.GardenerOperationMigrate)
	default:
		s.giveUpMove()
	}
}

func (s *seed) giveUpMove() {
	s.w.note("** operator removes the annotation and the finalizer %s in %s", moveRecord, s.name)
	s.w.history.leaveMove(s)
	edit(s, s.worker(), func(live *worker) {
		delete(live.Annotations, moveRecord)
		controllerutil.RemoveFinalizer(live, moveRecord)
	})
}

func (o *outage) useOrDeleteWorker() {
	s, past := o.to, o.history.of(o.to)
	switch {
	case !s.hasWorker() || s.terminating():
	case s.genuine() && len(machineObjects(s)) > 0:
		o.end()
	case s.genuine() || past.applied && o.oneIn(2):
		past.copied, past.applied = false, false
		s.ask(v1beta1constants.GardenerOperationRestore)
		o.end()
	default:
		s.deleteWorker()
	}
}

// stopDeliberateRecoveries ends a Recover whose Worker has since been moved to another
// seed. It would create a second one, which is act 1.
func (w *world) stopDeliberateRecoveries() {
	for _, p := range w.processes {
		if p.role == byRecover && p.alive() && !p.to.genuine() && (len(w.history.rivalsOf(p.to)) > 0 || w.outage == nil || w.outage.to != p.to) {
			w.note("== %s is called off", p.name)
			w.kill(p)
		}
	}
}
