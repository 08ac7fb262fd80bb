package actuatortest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/utils/ptr"

	"github.com/workerkit/workerkit/delegate"
)

// namesOf returns one line for each deployment, whatever their order.
func namesOf(all delegate.MachineDeployments) string {
	var lines []string
	for _, d := range all {
		lines = append(lines, fmt.Sprintf("pool=%s deployment=%s class=%s secret=%s\n", d.PoolName, d.Name, d.ClassName, d.SecretName))
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

func (s *suite) checkNames(ctx context.Context) error {
	// Enough for the order of a map of two entries to show.
	const attempts = 40
	t, err := s.newTrial(ctx)
	if err != nil {
		return err
	}
	first, err := s.generate(ctx)
	if err != nil {
		return err
	}
	for range attempts {
		again, err := t.generate(ctx)
		if err != nil {
			return err
		}
		if namesOf(again) != namesOf(first) {
			return finding(rollsNodes("derive names and hashes from the Worker and the Cluster alone: no time, no chance, no order of a map"),
				"the same input gave\n%sand then\n%s", namesOf(first), namesOf(again))
		}
	}
	return nil
}

func (s *suite) checkGolden(ctx context.Context) error {
	wanted, err := s.generate(ctx)
	if err != nil {
		return err
	}
	kept, err := os.ReadFile(s.golden)
	if errors.Is(err, os.ErrNotExist) {
		if err := cmp.Or(os.MkdirAll(filepath.Dir(s.golden), 0o755), os.WriteFile(s.golden, []byte(namesOf(wanted)), 0o644)); err != nil {
			return fmt.Errorf("writing the golden file: %w", err)
		}
		return finding("check that these are the names that your landscapes have, commit the file, and run the test again",
			"there was no golden file, so %s was written:\n%s", s.golden, namesOf(wanted))
	}
	if err != nil {
		return fmt.Errorf("reading the golden file: %w", err)
	}
	holds := func(all delegate.MachineDeployments) bool {
		return slices.Equal(strings.Fields(string(kept)), strings.Fields(namesOf(all)))
	}
	if holds(wanted) {
		return nil
	}
	if written := s.generateAsWritten(ctx); len(written) == 0 || !holds(written) {
		return finding("undo the change to the names or hashes. If only the sample has changed, or every node is meant to be replaced, delete the file and run the test again",
			"%s has\n%sbut the delegate now generates\n%s", s.golden, kept, namesOf(wanted))
	}
	return nil
}

// generateAsWritten returns the deployments, if any, for the sample's JSON documents
// as they are spelt. A golden file of an earlier release has their names.
func (s *suite) generateAsWritten(ctx context.Context) delegate.MachineDeployments {
	t, err := s.newTrial(ctx)
	if err != nil {
		return nil
	}
	written := s.sample.Spec.DeepCopy()
	t.worker.Spec.ProviderConfig, t.worker.Spec.InfrastructureProviderStatus = written.ProviderConfig, written.InfrastructureProviderStatus
	for i, pool := range written.Pools {
		t.worker.Spec.Pools[i].ProviderConfig = pool.ProviderConfig
	}
	wanted, _ := t.generate(ctx) // After an error there are none.
	return wanted
}

func (s *suite) rollCases() []checkCase {
	agent := poolChange{"nodeAgentSecretName", askForRoll}
	return casesOf(append([]workerChange{agent.inFirstPool()}, s.rolls...), s.checkRoll)
}

// askForRoll does what gardenlet does for a new image, machine type or volume.
func askForRoll(p *extensionsv1alpha1.WorkerPool) {
	p.NodeAgentSecretName = new(ptr.Deref(p.NodeAgentSecretName, "") + "-next")
}

func casesOf(changes []workerChange, check func(context.Context, workerChange) error) (all []checkCase) {
	for _, change := range changes {
		all = append(all, checkCase{change.name, func(ctx context.Context) error { return check(ctx, change) }})
	}
	return all
}

func (s *suite) checkRoll(ctx context.Context, change workerChange) error {
	c, err := s.compare(ctx, change)
	if err != nil {
		return err
	}
	if len(c.touched) == 0 && namesOf(c.after) == namesOf(c.before) {
		return finding(rollsNodes("put this value among the hash's inputs"), "changing %s does not roll any deployment", change.name)
	}
	classes := map[string]string{}
	for _, d := range c.before {
		classes[d.Name] = d.ClassName
	}
	for _, d := range c.after {
		switch old, changed := classes[d.Name], c.touched.Has(d.PoolName); {
		case old == "":
			return finding(rollsNodes("keep the hash out of the deployment's name"),
				"changing %s renames a deployment to %s, which replaces it without regard to surge", change.name, d.Name)
		case changed && old == d.ClassName:
			return finding(rollsNodes("put the pool's hash into the class name, and this value among the hash's inputs"), "changing %s does not roll %s", change.name, d.Name)
		case !changed && len(c.touched) > 0 && old != d.ClassName:
			return finding(rollsNodes("hash each pool by itself"), "changing %s in one pool rolls %s of another", change.name, d.Name)
		}
	}
	return nil
}

func (s *suite) noRollCases() []checkCase {
	changes := []workerChange{
		poolChange{"minimum and maximum", func(p *extensionsv1alpha1.WorkerPool) { p.Minimum, p.Maximum = p.Minimum+1, p.Maximum+5 }}.inFirstPool(),
	}
	for _, setting := range settings {
		if !setting.rolls {
			changes = append(changes, setting.inFirstPool())
		}
	}
	return append(casesOf(append(changes, s.noRolls...), s.checkNoRoll), checkCase{"providerConfig key order", s.checkKeyOrder})
}

func (s *suite) checkNoRoll(ctx context.Context, change workerChange) error {
	c, err := s.compare(ctx, change)
	if err != nil {
		return err
	}
	return requireSameNames(c.before, c.after, change.name, "leave this value out of the hash's inputs")
}

func (s *suite) checkKeyOrder(ctx context.Context) error {
	config := s.sample.Spec.Pools[0].ProviderConfig
	if config == nil || len(config.Raw) == 0 {
		return nil
	}
	t, err := s.newTrial(ctx)
	if err != nil {
		return err
	}
	// Not stored, because a write would normalize the JSON again.
	t.worker.Spec.Pools[0].ProviderConfig.Raw = respell(config.Raw)
	after, errAfter := t.generate(ctx)
	before, err := s.generate(ctx)
	if err := cmp.Or(err, errAfter); err != nil {
		return err
	}
	return requireSameNames(before, after, "only the key order and spacing of providerConfig", "in a new provider, hash the decoded values, or use helper.HashJSON")
}

func requireSameNames(before, after delegate.MachineDeployments, change, remedy string) error {
	if namesOf(after) == namesOf(before) {
		return nil
	}
	return finding(rollsNodes(remedy), "changing %s rolls nodes: the names\n%sbecome\n%s", change, namesOf(before), namesOf(after))
}

// respell returns a JSON object with its keys in descending order, and spaced out.
func respell(object []byte) []byte {
	var members map[string]json.RawMessage
	if json.Unmarshal(object, &members) != nil {
		return object
	}
	var parts []string
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(members))) {
		name, _ := json.Marshal(key) // A string always encodes.
		parts = append(parts, fmt.Sprintf("%s : %s", name, members[key]))
	}
	return []byte("{ " + strings.Join(parts, " , ") + " }")
}
