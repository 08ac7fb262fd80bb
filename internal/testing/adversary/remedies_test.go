package adversary

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/workerkit/workerkit/internal/testing/apistore"
)

// remedy is what the operator does about an error that matches. s is the seed of the
// Worker that reports it, or the destination of the Move that returns it.
type remedy struct {
	text  *regexp.Regexp
	apply func(r *recovery, s *seed, match []string)
}

func on(text string, apply func(r *recovery, s *seed, match []string)) remedy {
	return remedy{regexp.MustCompile(text), apply}
}

var remedies = []remedy{
	on(`paused`, func(r *recovery, _ *seed, _ []string) {
		for _, s := range r.seeds {
			if d := s.deployment(sideDeployment); d != nil && d.Spec.Paused {
				s.pause(false)
			}
		}
	}),
	on(`if a pool or zone is missing from the spec, add it|bring the pool or zone back until the Worker is restored`, func(r *recovery, s *seed, _ []string) {
		if !r.lists || !s.hasWorker() || len(s.worker().Spec.Pools) > 1 {
			return
		}
		r.note("** operator brings the removed pool back in %s", s.name)
		r.poolIsBack, r.spec.Pools = true, append(r.spec.Pools[:1], newSidePool())
		for _, at := range r.seedsWhere(func(at *seed) bool { return !at.closed }) {
			at.supply()
		}
		edit(s, s.worker(), func(live *worker) { live.Spec = *r.spec.DeepCopy() })
	}),
	on(`without a MachineSet: delete ([\w-]+)`, func(r *recovery, s *seed, match []string) {
		if machine := apistore.Peek[*machinev1alpha1.Machine](s.store, match[1]); machine != nil {
			r.note("** operator deletes Machine %s in %s", machine.Name, s.name)
			r.must(s.store.Delete(r.ctx, machine.DeepCopy()))
		}
	}),
	on(`lacks \d+ Machines? \(([^)]+)\).*or delete it while machine-controller-manager runs`, func(r *recovery, s *seed, match []string) {
		s = cmp.Or(r.from, s)
		for name := range strings.SplitSeq(match[1], ", ") {
			if machine := apistore.Peek[*machinev1alpha1.Machine](s.store, name); machine != nil {
				r.note("** operator deletes Machine %s in %s", name, s.name)
				r.must(s.store.Delete(r.ctx, machine.DeepCopy()))
			}
		}
	}),
	on(`missing MachineClass ([\w-]+).*: create it, as a copy of a class of the same zone`, func(r *recovery, s *seed, match []string) {
		if class := pick(r.world, apistore.PeekAll[*machinev1alpha1.MachineClass](s.store)...).DeepCopy(); class != nil {
			r.note("** operator creates MachineClass %s in %s", match[1], s.name)
			class.ObjectMeta = metav1.ObjectMeta{Namespace: namespace, Name: match[1]}
			r.must(client.IgnoreAlreadyExists(s.store.Create(r.ctx, class)))
		}
	}),
	on(`if it is restoring the Shoot, remove the Worker's finalizer (\S+),`, func(r *recovery, s *seed, match []string) {
		if r.gardenlet.target == nil && s.hasWorker() {
			r.note("** operator removes the finalizer %s in %s", match[1], s.name)
			edit(s, s.worker(), func(live *worker) { controllerutil.RemoveFinalizer(live, match[1]) })
		}
	}),
	on(`move it with component.Move|takes it out of this seed|take it out of this seed`, func(r *recovery, s *seed, _ []string) {
		if r.from == nil {
			r.from, r.to = s, pick(r.world, r.seedsWhere(func(to *seed) bool { return to != s && to != r.lost })...)
		}
	}),
	on(`the (source|destination)'s Worker has lost the record.* annotate it with (\S+)=(\{.*?\})`, func(r *recovery, _ *seed, match []string) {
		s := r.side(match[1])
		if !r.tryWithOtherWorker(s) {
			r.note("** operator annotates the Worker in %s with %s", s.name, match[3])
			edit(s, s.worker(), func(live *worker) { metav1.SetMetaDataAnnotation(&live.ObjectMeta, match[2], match[3]) })
		}
	}),
	on(`run the move with the seed that has the other Worker; if none has one, remove its annotation and its finalizer (\S+)`, func(r *recovery, _ *seed, match []string) {
		if s := r.from; !r.tryWithOtherWorker(s) {
			r.note("** operator removes the annotation and the finalizer %s in %s", match[1], s.name)
			edit(s, s.worker(), func(live *worker) {
				delete(live.Annotations, match[1])
				controllerutil.RemoveFinalizer(live, match[1])
			})
			r.forget()
		}
	}),
	on(`the (source|destination)\b.*(?:with its MCM stopped|stop its MCM), remove their finalizers and delete them`, func(r *recovery, _ *seed, match []string) {
		s := r.side(match[1])
		r.note("** operator stops MCM in %s, and deletes the machine objects", s.name)
		s.scaleMCM(0)
		r.rest()
		purge(s, machineObjects(s)...)
	}),
	on(`conflicting machine objects .*: Machine ([\w-]+) .*; with machine-controller-manager stopped, remove their finalizers and delete them`, func(r *recovery, s *seed, match []string) {
		if machine := apistore.Peek[*machinev1alpha1.Machine](s.store, match[1]); machine != nil && !s.mcmWanted() && !s.mcmRuns() {
			r.note("** operator removes Machine %s in %s", machine.Name, s.name)
			purge(s, machine)
		}
	}),
	on(`restore the Worker in this seed, and then migrate it again`, func(r *recovery, s *seed, _ []string) {
		s = cmp.Or(r.from, s)
		if s.hasWorker() {
			s.ask(v1beta1constants.GardenerOperationRestore)
		}
	}),
	on(`on its way to another seed: finish that move`, func(r *recovery, _ *seed, _ []string) { r.route(r.from, r.third()) }),
	on(`move from another seed is unfinished: run that move again`, func(r *recovery, _ *seed, _ []string) { r.route(r.third(), r.from) }),
	on(`no part of this move: move it away`, func(r *recovery, _ *seed, _ []string) { r.route(r.to, r.third()) }),
	on(`run the move the other way`, func(r *recovery, _ *seed, _ []string) { r.route(r.to, r.from) }),
	on(`run the move again(?: to resume)?, or the other way`, func(r *recovery, _ *seed, _ []string) {
		if r.from != nil && (r.failures > 1 || r.to == r.lost) {
			r.route(r.to, r.from)
		}
	}),
	on(`the source's Worker has no snapshot: put one`, func(r *recovery, _ *seed, _ []string) {
		if r.deaths == 0 {
			return
		}
		if !r.from.terminating() {
			r.forget() // It can be restored where it is.
			return
		}
		r.note("** operator puts an empty state into the Worker in %s", r.from.name)
		r.must(putState(r.ctx, r.from.store, []byte(emptyState)))
	}),
	on(`the source has no (?:such )?Worker`, func(r *recovery, _ *seed, _ []string) { r.forget() }),
	on(`restore it in the one seed|adopt them by annotating the Worker|^migrated$`, func(r *recovery, s *seed, _ []string) {
		if r.from == nil && s.hasWorker() {
			s.ask(v1beta1constants.GardenerOperationRestore)
		}
	}),
	on(`(?i)reconcile`, func(r *recovery, _ *seed, _ []string) {
		if r.from != nil && r.from.hasWorker() {
			r.from.ask(v1beta1constants.GardenerOperationReconcile)
		}
	}),
}

// follow applies the first remedy that the error names.
func (r *recovery) follow(s *seed, failure string) {
	r.last = cmp.Or(failure, r.last)
	for _, known := range remedies {
		if match := known.text.FindStringSubmatch(failure); match != nil {
			known.apply(r, s, match)
			return
		}
	}
}

func (r *recovery) route(from, to *seed) { r.from, r.to, r.failures = from, to, 0 }

// forget has the operator look at the seeds again.
func (r *recovery) forget() { r.route(nil, nil) }

func (r *recovery) side(role string) *seed {
	if role == "source" {
		return r.from
	}
	return r.to
}

func (r *recovery) third() *seed {
	return r.seeds[slices.IndexFunc(r.seeds, func(s *seed) bool { return s != r.from && s != r.to })]
}

// tryWithOtherWorker reports whether another seed has a Worker, and if so moves there.
func (r *recovery) tryWithOtherWorker(s *seed) bool {
	other := pick(r.world, r.history.rivalsOf(s)...)
	if other != nil {
		r.route(s, other)
	}
	return other != nil
}
