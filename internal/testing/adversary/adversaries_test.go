package adversary

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/workerkit/workerkit/actuator/component"
)

const (
	moveRecord        = "workerkit.github.io/move"
	ignoreScaling     = "dependency-watchdog.gardener.cloud/ignore-scaling"
	victimsAnnotation = "node.machine.sapcloud.io/trigger-deletion-by-mcm"
)

// adversary acts between any two API calls, and reports whether it found something to do.
type adversary struct {
	name string
	act  func(*world) bool
}

var (
	asker   = adversary{"asks for an operation", askForOperation}
	deleter = adversary{"deletes a Worker", deleteWorker}
	crasher = adversary{"crashes a process", crashProcess}
	freezer = adversary{"freezes a process", freeze}
	adder   = adversary{"adds a node", addNode}
	namer   = adversary{"names a victim", nameVictim}
)

var adversaries = []adversary{
	asker,
	{"removes an annotation", removeAnnotation},
	deleter,
	{"copies a Worker", copyWorker},
	{"scales MCM up", scaleMCMUp},
	adder,
	namer,
	freezer,
	{"starts a second Move", startSecondMove},
	{"stops an extension", stopExtension},
	crasher,
	{"sets a clock", setClock},
}

func askForOperation(w *world) bool {
	s := pick(w, w.seedsWhere((*seed).hasWorker)...)
	operation := pick(w, append(workingRequests, v1beta1constants.GardenerOperationRestore, v1beta1constants.GardenerOperationWaitForState)...)
	if s == nil || !w.history.mayAsk(s, operation) {
		return false
	}
	s.ask(operation)
	return true
}

func removeAnnotation(w *world) bool {
	s := pick(w, w.seedsWhere((*seed).hasWorker)...)
	if s == nil {
		return false
	}
	if d := s.mcmDeployment(); d != nil && len(d.Annotations) > 0 && w.oneIn(5) {
		key := pick(w, slices.Sorted(maps.Keys(d.Annotations))...)
		w.note("** operator removes %s from MCM's Deployment in %s", key, s.name)
		w.history.of(s).unfenced = true
		edit(s, d, func(d *appsv1.Deployment) { delete(d.Annotations, key) })
		return true
	}
	key := pick(w, slices.Sorted(maps.Keys(s.worker().Annotations))...)
	if requestOf(s.worker()) != "" && w.oneIn(3) {
		key = v1beta1constants.GardenerOperation
	}
	if key == "" || !w.history.mayRemove(s, key) {
		return false
	}
	w.note("** operator removes %s=%s in %s", key, s.worker().Annotations[key], s.name)
	past := w.history.of(s)
	past.overridden = past.overridden || key == moveRecord
	if !strings.Contains(key, "gardener.cloud/") {
		past.removed = append(past.removed, key)
	}
	edit(s, s.worker(), func(live *worker) { delete(live.Annotations, key) })
	return true
}

func deleteWorker(w *world) bool {
	s := pick(w, w.seedsWhere(func(s *seed) bool {
		return s.hasWorker() && s.worker().DeletionTimestamp == nil && w.history.mayDelete(s)
	})...)
	if s != nil {
		s.deleteWorker()
	}
	return s != nil
}

func (s *seed) deleteWorker() {
	s.w.note("** operator deletes the Worker in %s", s.name)
	s.w.must(s.store.Delete(s.w.ctx, s.worker().DeepCopy()))
}

// copyWorker is a backup tool, which restores the status or does not.
func copyWorker(w *world) bool {
	s := pick(w, w.seedsWhere(func(s *seed) bool { return !s.hasWorker() && (w.gardenlet == nil || !w.gardenlet.uses(s)) })...)
	saved := pick(w, w.history.backups...)
	if s == nil || saved.worker == nil || asksForRestore(saved.worker) {
		return false
	}
	s.supply()
	edit(s, s.cluster(), func(c *extensionsv1alpha1.Cluster) { c.Spec = saved.cluster.Spec })
	twin, withStatus := saved.worker.DeepCopy(), !w.oneIn(3) || saved.stripped
	twin.ObjectMeta = metav1.ObjectMeta{Namespace: namespace, Name: workerName, Annotations: twin.Annotations, Finalizers: pick(w, nil, twin.Finalizers)}
	w.note("** operator copies Worker %s of version %s to %s, with status: %t, %v, %v",
		saved.worker.UID, saved.worker.ResourceVersion, s.name, withStatus, saved.worker.Annotations, twin.Finalizers)
	w.must(s.store.Create(w.ctx, twin))
	if withStatus {
		twin.Status = *saved.worker.Status.DeepCopy()
		w.must(s.store.Status().Update(w.ctx, twin))
	}
	if w.oneIn(2) {
		s.ask(v1beta1constants.GardenerOperationReconcile)
	}
	return true
}

// scaleMCMUp is dependency-watchdog, which obeys its annotation, or a person, who does not.
func scaleMCMUp(w *world) bool {
	stopped := w.seedsWhere(func(s *seed) bool { return s.mcmDeployment() != nil && !s.mcmWanted() })
	s := pick(w, append(filter(stopped, (*seed).hasWorker), pick(w, stopped...))...)
	if s == nil {
		return false
	}
	byHand := s.mcmDeployment().Annotations[ignoreScaling] == "true" || w.history.of(s).unfenced
	if byHand && !w.history.mayStartMCMByHand(s) {
		return false
	}
	w.note("** MCM is scaled up in %s, by hand: %t", s.name, byHand)
	s.scaleMCM(1)
	return true
}

// autoscaled returns a seed in which the autoscaler finds its deployment.
func autoscaled(w *world) (*seed, *machinev1alpha1.MachineDeployment) {
	s := pick(w, w.seedsWhere(func(s *seed) bool {
		return s.deployment(mainDeployment) != nil && s.deployment(mainDeployment).DeletionTimestamp == nil
	})...)
	if s == nil {
		return nil, nil
	}
	return s, s.deployment(mainDeployment)
}

func addNode(w *world) bool {
	s, d := autoscaled(w)
	if s == nil || d.Spec.Replicas >= mainMaximum {
		return false
	}
	w.note("** autoscaler in %s scales to %d", s.name, d.Spec.Replicas+1)
	edit(s, d, func(d *machinev1alpha1.MachineDeployment) { d.Spec.Replicas++ })
	return true
}

// nameVictim drains a node, and names it in the write that lowers the replicas.
func nameVictim(w *world) bool {
	s, d := autoscaled(w)
	if s == nil || d.Spec.Replicas <= mainMinimum {
		return false
	}
	victim := pick(w, filter(s.machines(), func(m *machinev1alpha1.Machine) bool {
		return strings.HasPrefix(m.Name, mainDeployment) && m.Spec.ProviderID != "" && m.DeletionTimestamp == nil && !w.judge.named.Has(m.Name)
	})...)
	if victim == nil {
		return false
	}
	w.note("** autoscaler in %s scales to %d, and names %s", s.name, d.Spec.Replicas-1, victim.Name)
	w.judge.named.Insert(victim.Name)
	if w.gardenlet != nil && w.gardenlet.awaitsSnapshot {
		w.judge.nameless++
	}
	// MCM tells two scale-downs apart by their seconds, and the autoscaler never makes two in one.
	w.scaleDowns++
	at := time.Now().Add(time.Duration(w.scaleDowns) * time.Second).UTC().Format(time.RFC3339)
	edit(s, d, func(d *machinev1alpha1.MachineDeployment) {
		d.Spec.Replicas--
		entries := d.Annotations[victimsAnnotation] + "," + victim.Name + "~" + at
		metav1.SetMetaDataAnnotation(&d.ObjectMeta, victimsAnnotation, strings.TrimPrefix(entries, ","))
		d.Annotations["machine.sapcloud.io/last-deployment-replica-change-by-scaler-time"] = at
	})
	return true
}

// freeze stops a process with its calls in flight. An extension loses its lease to
// another replica.
func freeze(w *world) bool {
	candidates := filter(w.processes, func(p *process) bool {
		return p.alive() && !p.frozen && p.role != byGardenlet && len(p.inFlight()) > 0
	})
	p := pick(w, candidates...)
	// Most calls are reads, or write a Worker. The others are the ones that can cost a VM.
	if p == nil || !slices.ContainsFunc(p.inFlight(), func(c *call) bool { return c.Writes() && (c.Kind != "Worker" || w.oneIn(3)) }) && !w.oneIn(12) {
		return false
	}
	w.note("** %s in %s freezes at %s", p.name, p.from.name, p.inFlight()[0].Call)
	p.frozen, p.stale = true, true
	if s := p.from; p == s.operation || p == s.saver {
		for _, sibling := range filter([]*process{s.operation, s.saver}, (*process).alive) {
			sibling.frozen, sibling.stale = true, true
		}
		s.takeOver()
	}
	return true
}

// thaw lets a frozen process go on as if nothing had happened.
func thaw(w *world) bool {
	p := pick(w, filter(w.processes, func(p *process) bool { return p.alive() && p.frozen })...)
	if p != nil {
		w.note("** %s in %s resumes", p.name, p.from.name)
		p.frozen = false
	}
	return p != nil
}

// startSecondMove also runs under a gardenlet, where Move must refuse.
func startSecondMove(w *world) bool {
	from := pick(w, append(w.seedsWhere((*seed).hasWorker), pick(w, w.seeds...))...)
	to := w.otherThan(from)
	return w.history.mayMove(from, to) && w.move(from, to) != nil
}

func (w *world) move(from, to *seed) *process {
	p := &process{role: byMove, name: fmt.Sprintf("Move(%s>%s)@%d", from.name, to.name, len(w.trace)), from: from, to: to, skew: w.callerSkew}
	w.note("== %s starts", p.name)
	return w.spawn(p, func(ctx context.Context, p *process) error {
		at := func(s *seed) component.Location { return component.Location{Client: p.client(s), Namespace: namespace} }
		_, err := component.Move(ctx, workerName, at(from), at(to),
			component.WithTimeout(15*time.Second+time.Microsecond), component.WithErrorTolerance(4*time.Second))
		if err == nil && p.wrote {
			w.moves++
		}
		return err
	})
}

func stopExtension(w *world) bool {
	s := pick(w, w.seedsWhere(func(s *seed) bool { return !s.down })...)
	if s != nil {
		w.note("** the extension in %s goes down", s.name)
		s.crash()
		s.down = true
	}
	return s != nil
}

func crashProcess(w *world) bool {
	p := pick(w, filter(w.processes, func(p *process) bool { return p.alive() && len(p.inFlight()) > 0 })...)
	if p == nil {
		return false
	}
	w.note("** %s crashes", p.name)
	if p.role == byExtension && !p.stale {
		p.from.crash()
	}
	w.kill(p)
	return true
}

func setClock(w *world) bool {
	s := pick(w, w.seeds...)
	clock, where := &s.skew, s.name
	if w.oneIn(3) {
		clock, where = &w.callerSkew, "the next Moves"
	}
	*clock = pick(w, 2*time.Second, -2*time.Second, time.Hour, -time.Hour)
	w.note("** the clock of %s is off by %s", where, *clock)
	return true
}
