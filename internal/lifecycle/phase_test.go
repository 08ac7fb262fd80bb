package lifecycle

import (
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"
)

// everyCombination yields all values of Facts, also those that cannot occur.
func everyCombination(yield func(Facts) bool) {
	var f Facts
	flags := []*bool{&f.Rival, &f.Deleting, &f.RestoreAsked, &f.MigrateAsked, &f.Migrated, &f.Marker, &f.Objects, &f.Fenced, &f.HasRun, &f.SavedMachines, &f.HadMachines}
	for bits := range 1 << len(flags) {
		for i, flag := range flags {
			*flag = bits&(1<<i) != 0
		}
		for f.Stage = NoStage; f.Stage <= ReleasingStage; f.Stage++ {
			for f.Snapshot = NoSnapshot; f.Snapshot <= OtherSnapshot; f.Snapshot++ {
				for f.Move = NoMove; f.Move <= GardenletRestores; f.Move++ {
					if !yield(f) {
						return
					}
				}
			}
		}
	}
}

func TestEveryCombinationOfFactsKeepsTheInvariants(t *testing.T) {
	require.Equal(t, 14, reflect.TypeFor[Facts]().NumField(), "add the new fact to everyCombination")
	type rule struct {
		when  func(Facts) bool
		never []Operation
	}
	actsOnObjects := []Operation{Reconcile, Save, Delete}
	rules := map[string]rule{
		"a second Worker touches nothing": {func(f Facts) bool { return f.Rival }, []Operation{Reconcile, Save, Migrate, Annotate, Restore, Delete}},
		"a part of the objects is not the truth": {
			func(f Facts) bool { return (f.Stage == ReplayingStage || f.Stage == ReleasingStage) && !f.Marker },
			[]Operation{Reconcile, Save, Migrate, Annotate, Delete},
		},
		"a sealed snapshot stays": {func(f Facts) bool { return f.Snapshot == OwnSeal && !f.Marker && f.Stage != CopiedStage }, actsOnObjects},
		"an empty seed does not replace a snapshot that names machines": {
			func(f Facts) bool { return !f.Objects && f.SavedMachines && !f.Deleting }, []Operation{Reconcile, Save, Migrate, Annotate},
		},
		"a marker counts only where it was set": {func(f Facts) bool { return f.Stage == CopiedStage && !f.Objects }, actsOnObjects},
		"no new Worker lifts a fence":           {func(f Facts) bool { return f.Stage == NoStage && f.Fenced && !f.Objects }, actsOnObjects},
		"an open move keeps its VMs":            {func(f Facts) bool { return f.Move != NoMove && f.Objects }, []Operation{Delete}},
		"a Worker on standby is not restored":   {func(f Facts) bool { return f.Move == StandbyMove && !f.Active() }, []Operation{Reconcile, Restore}},
		"an older snapshot is not replayed":     {func(f Facts) bool { return f.Snapshot == OlderSnapshot && !f.Active() }, []Operation{Restore}},
		"a replay happens once": {
			func(f Facts) bool {
				return f.Stage == RunningStage && f.Marker && f.Snapshot == KnownSnapshot && f.Objects
			}, []Operation{Restore},
		},
		"no snapshot is saved over a pending Migrate": {func(f Facts) bool { return f.MigrateAsked }, []Operation{Save}},
		"in a move, a due restore comes first":        {func(f Facts) bool { return f.Move != NoMove && f.RestoreAsked && !f.Marker }, []Operation{Reconcile}},
	}
	reached, broken := sets.New[Phase](), map[string]Facts{}
	for f := range everyCombination {
		phase := f.Phase()
		reached.Insert(phase)
		for name, r := range rules {
			if r.when(f) && slices.ContainsFunc(r.never, func(op Operation) bool { return phase.Verdict(op) == GoOn || phase.Verdict(op) == ReleaseFirst }) {
				broken[name] = f
			}
		}
	}
	for name, f := range broken {
		t.Errorf("%s, but not in phase %s: %+v", name, f.Phase(), f)
	}
	assert.Len(t, reached, len(table), "each row of the table is a phase that can occur")
}

func TestEachRefusalHasARemedy(t *testing.T) {
	for _, r := range table {
		assert.Equal(t, slices.Contains(r.verdicts[:], Refuse) && r.phase != Second, r.remedy != "", r.phase)
	}
}

func TestTheManualHasTheTable(t *testing.T) {
	printed := "| Phase | Reconcile, Plan | Save | Migrate | Migrate under a gardenlet | Restore | Delete |\n|---|---|---|---|---|---|---|\n"
	for _, r := range table {
		printed += "| " + string(r.phase)
		for _, verdict := range r.verdicts {
			printed += " | " + string(verdict)
		}
		printed += " |\n"
	}
	page, err := os.ReadFile("../../docs/migration.md")
	require.NoError(t, err)
	assert.Contains(t, string(page), printed+"\n", "docs/migration.md needs this table:\n%s", printed)
}
