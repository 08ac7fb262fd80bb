package lifecycle

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/types"
)

func TestRoute(t *testing.T) {
	type change = func(*End)
	running := func(e *End) { e.Phase, e.Active, e.Objects, e.Ready, e.Served = Running, true, true, true, true }
	released := func(e *End) { e.Phase, e.Served, e.Migrated = Released, true, true }
	snapshot := func(counter int) change {
		return func(e *End) { e.Snapshot, e.Counter = fmt.Sprint("snapshot ", counter), counter }
	}
	record := func(r Record) change {
		return func(e *End) { e.Record, e.Held, e.Record.Worker = r, true, e.UID }
	}
	old := func(r Record) change { return func(e *End) { e.Record = r } }
	deleting := func(e *End) { e.Deleting = true }
	granted := record(Record{Hop: 1, To: "B", Standby: true, Grant: "b"})
	left := record(Record{Hop: 3, To: "A", Standby: true, Grant: "a"})
	created, taken := record(Record{From: "A", Standby: true}), record(Record{Hop: 2, From: "A"})

	for name, c := range map[string]struct {
		a, b []change
		// there is the step of a move from A to B, and back that of one from B to A.
		there, back string
	}{
		"not begun":      {[]change{running}, nil, "claim A", "no Worker"},
		"claimed":        {[]change{running, record(Record{To: "B"})}, nil, "migrate A", "reclaim A"},
		"released":       {[]change{released, snapshot(2), record(Record{To: "B"})}, nil, "create B", "reclaim A"},
		"created":        {[]change{released, snapshot(2), record(Record{To: "B"})}, []change{created}, "grant A", "reclaim A"},
		"granted":        {[]change{released, snapshot(2), granted}, []change{created}, "receive B", "receive B"},
		"received":       {[]change{released, snapshot(2), granted}, []change{created, snapshot(2)}, "take B", "take B"},
		"taken":          {[]change{released, snapshot(2), granted}, []change{taken, snapshot(2)}, "restore B", "claim B"},
		"arrived":        {[]change{released, snapshot(2), granted}, []change{running, taken, snapshot(3)}, "remove A", "claim B"},
		"source deleted": {nil, []change{running, taken}, "close B", "claim B"},
		"closed":         {nil, []change{running, old(Record{Hop: 2})}, "done B", "claim B"},

		"the way back needs no extension if nothing was replayed": {
			[]change{released, snapshot(2), granted}, []change{record(Record{Hop: 2, From: "A", To: "A"}), snapshot(2)}, "reclaim B", "grant B",
		},
		"an older snapshot is replaced only after a Migrate": {
			[]change{released, snapshot(4), record(Record{Hop: 4, From: "B", To: "B"})}, []change{left, snapshot(2)}, "migrate B", "reclaim A",
		},
		"that Migrate is done": {
			[]change{released, snapshot(4), record(Record{Hop: 4, From: "B", To: "B"})}, []change{released, left, snapshot(2)}, "grant A", "reclaim A",
		},
		"the destination is deleted after it has run": {
			[]change{released, snapshot(2), granted}, []change{running, taken, deleting}, "the other way", "claim B",
		},
		"it is deleted before it has the right": {[]change{released, snapshot(2), granted}, []change{created, deleting}, "remove B", "receive B"},
		"the source was restored by hand":       {[]change{running, snapshot(3)}, []change{taken, snapshot(2)}, "yield B", "yield B"},
		"and migrated again":                    {[]change{released, snapshot(4)}, []change{taken, snapshot(2)}, "yield B", "yield B"},
		"both run":                              {[]change{running}, []change{running, taken}, "both seeds", "both seeds"},
		"it is on its way to a third seed":      {[]change{running, record(Record{To: "C"})}, nil, "another seed", "no Worker"},
		"an earlier release has handed over": {
			[]change{released, snapshot(0), old(Record{To: "B"})}, []change{snapshot(0), old(Record{Hop: 1, From: "A"})}, "yield A", "yield A",
		},
	} {
		end := func(seed string, changes []change) End {
			e := End{Seed: seed}
			if changes != nil {
				e.Exists, e.UID, e.Phase = true, types.UID(strings.ToLower(seed)), Replaying
			}
			for _, apply := range changes {
				apply(&e)
			}
			return e
		}
		route := func(ends ...End) string {
			step, err := Route(ends[Source], ends[Destination])
			if err != nil {
				return err.Error()
			}
			return string(step.Action) + " " + ends[step.On].Seed
		}
		a, b := end("A", c.a), end("B", c.b)
		assert.Contains(t, route(a, b), c.there, name)
		assert.Contains(t, route(b, a), c.back, name)
	}
}
