package adversary

import (
	"bytes"
	"slices"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"

	"github.com/workerkit/workerkit/internal/testing/apistore"
)

// history knows who did what, and so which acts are the deliberate ones that the
// package comment lists. It reads Gardener's protocol, and none of the SDK's marks.
type history struct {
	w     *world
	pasts map[*seed]*past
	// backups begin once the Shoot runs.
	backups []backup
	// shootStates are the snapshots that gardenlet has taken.
	shootStates [][]byte
	// contents says what each machine state was taken from.
	contents map[string]contents
}

// past is what has been done to a seed, and to the Worker that it has now.
type past struct {
	workerPast
	// staleClass says that a stale process has created a class here.
	staleClass bool
	// unfenced says that the operator has removed an annotation of MCM's Deployment,
	// or that somebody has created that Deployment again.
	unfenced bool
}

type workerPast struct {
	// copied says that the operator has created it from a backup.
	copied bool
	// applied says that the copy was made from the manifest alone.
	applied bool
	// overridden says that the operator has removed Move's record.
	overridden bool
	// removed has the annotations that the operator has removed, other than Gardener's.
	removed []string
	// peer is the other end of the last Move that wrote to it.
	peer *seed
	// leaving says that it is that Move's source, and arriving that it is the
	// destination while the source has a Worker.
	leaving, arriving bool
}

// backup is a Worker and its Cluster at some earlier time.
type backup struct {
	worker  *worker
	cluster *extensionsv1alpha1.Cluster
	// stripped says that it lacks an annotation that the operator has removed. A copy
	// without its status would be act 2.
	stripped bool
}

func newHistory(w *world) *history {
	return &history{w: w, pasts: map[*seed]*past{}, contents: map[string]contents{}}
}

func (h *history) of(s *seed) *past {
	if h.pasts[s] == nil {
		h.pasts[s] = &past{}
	}
	return h.pasts[s]
}

// genuine reports whether the seed has a Worker that is no copy.
func (s *seed) genuine() bool { return s.hasWorker() && !s.w.history.of(s).copied }

func (s *seed) hasCopy() bool { return s.hasWorker() && !s.genuine() }

func (h *history) rivalsOf(s *seed) []*seed {
	return h.w.seedsWhere(func(other *seed) bool { return other != s && other.genuine() })
}

func (h *history) observe(s *seed, before, after *worker) {
	p, author := h.of(s), h.w.author
	if before == nil {
		p.workerPast = workerPast{copied: author == operator && len(h.backups) > 0}
		// The operator may be recovering the Shoot elsewhere by now.
		p.copied = p.copied || author.role == byMove && author.from.dead
	}
	if author.role == byRecover {
		p.copied = false
	}
	h.observeState(s, after)
	if author.role == byMove {
		switch {
		case author.from == s:
			p.peer, p.leaving, p.arriving = author.to, true, false
		case before == nil || author.from.genuine():
			p.peer, p.leaving, p.arriving = author.from, false, true
			// A Move that puts its snapshot into a copy, or restores one that has it, has taken that for its destination.
			restores := before != nil && !asksForRestore(before) && asksForRestore(after)
			p.copied = p.copied && bytes.Equal(stateOf(before), stateOf(after)) && !restores
		default:
			p.leaving, p.arriving = false, false
		}
	}
	if apistore.Gone(after) {
		for _, other := range h.pasts {
			other.arriving = other.arriving && other.peer != s
		}
	}
	if !p.copied && !apistore.Gone(after) && len(h.backups) > 0 {
		stripped := slices.ContainsFunc(p.removed, func(key string) bool { return after.Annotations[key] == "" })
		h.backups = append(h.backups, backup{after, s.cluster(), stripped})
	}
}

func stateOf(live *worker) []byte {
	if live == nil || live.Status.State == nil {
		return nil
	}
	return live.Status.State.Raw
}

func (h *history) peerIsDead(s *seed) bool { return h.of(s).peer != nil && h.of(s).peer.dead }

// leaveMove notes that the seed's Worker is no end of a move any more.
func (h *history) leaveMove(s *seed) {
	p := h.of(s)
	p.peer, p.leaving, p.arriving = nil, false, false
}

func (h *history) observeClass(s *seed, created bool) {
	if created && !h.w.author.stale && s.hasCopy() && h.of(s).applied {
		h.w.fail("the Worker that was applied by mistake in %s has created a class", s.name)
	}
	h.of(s).staleClass = h.of(s).staleClass || created && h.w.author.stale
}

// second reports whether running the seed's Worker would be act 1.
func (h *history) second(s *seed) bool {
	return s.hasCopy() || h.of(s).overridden && (len(h.rivalsOf(s)) > 0 || h.moving())
}

func (h *history) moving() bool {
	return slices.ContainsFunc(h.w.processes, func(p *process) bool { return p.role == byMove && p.alive() })
}

func asksForRestore(live *worker) bool {
	last, succeeded := lastOperation(live)
	return requestOf(live) == v1beta1constants.GardenerOperationRestore || last == gardencorev1beta1.LastOperationTypeRestore && !succeeded
}

// mayMove rules out act 1 by way of Move. Towards a seed with the real Worker, the
// copy is only an older snapshot, which Move must refuse.
func (h *history) mayMove(from, to *seed) bool {
	return !from.hasCopy() && !h.of(from).overridden && (!to.hasCopy() && !h.of(to).overridden || from.genuine()) ||
		to.genuine() && !h.of(to).overridden ||
		from.genuine() && len(h.rivalsOf(from)) == 0 && h.of(from).peer == nil
}

// mayAsk rules out act 1, and act 3 by way of taking back the only request that
// keeps a deleted Worker's VMs.
func (h *history) mayAsk(s *seed, operation string) bool {
	if operation == v1beta1constants.GardenerOperationRestore && h.second(s) {
		return false
	}
	return operation == v1beta1constants.GardenerOperationMigrate || s.worker().DeletionTimestamp == nil || h.inMove(s)
}

// inMove reports whether the seed's Worker is a copy, or an end of an open move.
func (h *history) inMove(s *seed) bool {
	if g := h.w.gardenlet; g != nil {
		return s.hasCopy() || g.moving
	}
	return s.hasCopy() || !h.of(s).overridden && (h.of(s).leaving || h.of(s).arriving)
}

// mayDelete rules out act 3.
func (h *history) mayDelete(s *seed) bool {
	live := s.worker()
	askedToLeave := requestOf(live) == v1beta1constants.GardenerOperationMigrate && !migrated(live) && len(live.Finalizers) > 0
	return h.inMove(s) || h.w.gardenlet == nil && askedToLeave
}

// mayRemove rules out acts 1 to 3 by way of removing one of the Worker's annotations.
func (h *history) mayRemove(s *seed, key string) bool {
	live := s.worker()
	switch key {
	case v1beta1constants.GardenerOperation:
		return h.mayAsk(s, "")
	case v1beta1constants.GardenerTimestamp, v1beta1constants.ConfirmationDeletion:
		return true
	case moveRecord:
		if live.DeletionTimestamp != nil || asksForRestore(live) {
			return false
		}
	}
	// Without a state or published deployments, its annotations are its only past.
	return len(stateOf(live)) > 0 || len(live.Status.MachineDeployments) > 0
}

// mayStartMCMByHand rules out act 4.
func (h *history) mayStartMCMByHand(s *seed) bool {
	return !h.of(s).staleClass && !slices.ContainsFunc(h.w.processes, func(p *process) bool {
		return p.role == byExtension && p.from == s && p.stale && p.alive()
	})
}
