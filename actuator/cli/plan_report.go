package cli

import (
	"fmt"
	"io"
	"slices"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/internal/prose"
)

type planReport struct {
	Items []workerPlan `json:"items"`
	// brief leaves out the Workers in which nothing would change.
	brief bool
}

type workerPlan struct {
	subject
	// Rolls says that nodes would, or might, be replaced, updated or removed.
	Rolls   bool     `json:"rolls"`
	Changes []change `json:"changes,omitempty"`
	table   string
}

type change struct {
	Deployment string          `json:"deployment"`
	Pool       string          `json:"pool"`
	Action     actuator.Action `json:"action"`
	Cause      string          `json:"cause,omitempty"`
	From       int32           `json:"from"`
	To         int32           `json:"to"`
	Removed    []string        `json:"removed,omitempty"`
	Held       string          `json:"held,omitempty"`
}

func (p *workerPlan) fill(plan *actuator.Plan) {
	p.table = plan.String()
	for _, c := range plan.Changes {
		p.Changes = append(p.Changes, change{c.Deployment, c.Pool, c.Action, c.Cause, c.From, c.To, c.Removed, c.Held})
		p.Rolls = p.Rolls || len(c.Removed) > 0 || slices.Contains([]actuator.Action{actuator.ActionRoll, actuator.ActionUpdateInPlace, actuator.ActionUnknown}, c.Action)
	}
}

func (r planReport) text(out io.Writer) {
	if len(r.Items) == 1 && !r.brief {
		fmt.Fprint(out, r.Items[0].table)
		return
	}
	counts := map[string]int{}
	for _, p := range r.Items {
		outcome := "unchanged"
		switch {
		case p.Error != "":
			outcome = "failed"
			fmt.Fprintf(out, "%s\nNo plan: %s\n\n", p.key(), p.Error)
		case p.Rolls:
			outcome = "rolls"
		case slices.ContainsFunc(p.Changes, func(c change) bool { return c.Action != actuator.ActionUnchanged }):
			outcome = "changes"
		}
		counts[outcome]++
		if p.Error == "" && (outcome != "unchanged" || !r.brief) {
			fmt.Fprintf(out, "%s\n%s\n", p.key(), p.table)
		}
	}
	fmt.Fprintf(out, "%s: %d would lose or roll nodes, %d would change otherwise, %d unchanged, %d without a plan\n",
		prose.Count(len(r.Items), "Worker"), counts["rolls"], counts["changes"], counts["unchanged"], counts["failed"])
}
