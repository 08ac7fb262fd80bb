package actuatortest

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
)

// The suite cannot read a providerSpec. So each case changes one input, and sees
// whether the class follows. A case passes whenever a correct provider could have
// given the same result.
func (s *suite) providerSpecCases() []checkCase {
	return []checkCase{
		{"zones", s.checkZones},
		{"machine type", s.checkMachineType},
		{"image", s.checkImage},
		{"volume", s.checkVolume},
		{"architecture", s.checkArchitecture},
		{"validation", s.checkValidations},
	}
}

// A fake cloud may answer every look-up with the same ID. A value under one of
// these paths is taken to be such an ID, unless it is the old input itself.
var (
	machineTypePath = regexp.MustCompile(`(?i)flavou?r|(machine|instance|server)_?type|vm_?size|\.(size|type|plan)_?id$`)
	imagePath       = regexp.MustCompile(`(?i)image|\.ami|template`)
)

// ignored returns the first pool's classes if a change of the input has no effect
// on what their driver gets, and nil otherwise.
func (s *suite) ignored(ctx context.Context, change func(*trial)) ([]GeneratedClass, error) {
	all, err := s.render(ctx)
	if err != nil {
		return nil, err
	}
	pool := s.sample.Spec.Pools[0].Name
	before, after := ofPool(all, pool), ofPool(s.tryRender(ctx, func(t *trial) {
		change(t)
		askForRoll(&t.worker.Spec.Pools[0])
	}), pool)
	if !slices.EqualFunc(before, after, func(a, b GeneratedClass) bool { return len(a.driverInput().differences(b.driverInput())) == 0 }) {
		return nil, nil
	}
	return before, nil
}

func (s *suite) checkZones(ctx context.Context) error {
	i := slices.IndexFunc(s.sample.Spec.Pools, func(p extensionsv1alpha1.WorkerPool) bool { return len(p.Zones) > 1 })
	if i < 0 {
		return nil
	}
	first, errFirst := s.render(ctx)
	again, err := s.render(ctx)
	if err := cmp.Or(errFirst, err); err != nil {
		return err
	}
	rotated := s.tryRender(ctx, func(t *trial) {
		pool := &t.worker.Spec.Pools[i]
		pool.Zones = slices.Concat(pool.Zones[1:], pool.Zones[:1])
	})
	pool := s.sample.Spec.Pools[i].Name
	usual, other := commonFields(ofPool(first, pool)), commonFields(ofPool(rotated, pool))
	unstable := usual.differences(commonFields(ofPool(again, pool)))
	// What all zones have in common cannot depend on which of them is listed first.
	for _, path := range usual.differences(other) {
		if usual[path] != nil && other[path] != nil && !slices.Contains(unstable, path) {
			return finding("give each class the values of its own zone.\n\tWarning: if the provider is in use, a driver may not find the existing VMs in the new zone; "+
				"change the hash too, which rolls the nodes of existing pools",
				"all classes of pool %s have the same %s, and it depends on the order of the zones: their VMs are all in one zone", pool, path)
		}
	}
	return nil
}

// commonFields returns what is the same in all of two or more classes.
func commonFields(classes []GeneratedClass) fields {
	common := fields{}
	if len(classes) < 2 {
		return common
	}
	for i, g := range classes {
		own := g.driverInput()
		if g.Class.NodeTemplate != nil {
			own["nodeTemplate.zone"] = []string{g.Class.NodeTemplate.Zone}
		}
		if i == 0 {
			common = own
		}
		for _, path := range common.differences(own) {
			delete(common, path)
		}
	}
	return common
}

func (s *suite) checkMachineType(ctx context.Context) error {
	classes, err := s.ignored(ctx, useLargerMachineType)
	if len(classes) == 0 {
		return err
	}
	pool, spec := s.sample.Spec.Pools[0], classes[0].driverInput()
	named := spec.under(machineTypePath)
	// Some drivers take both the type and the place from the class's nodeTemplate.
	namesPlace := spec.has(s.sample.Spec.Region) || slices.ContainsFunc(pool.Zones, spec.has) || len(spec.differences(classes[len(classes)-1].driverInput())) > 0
	if slices.Contains(named, pool.MachineType) || len(named) == 0 && namesPlace {
		return finding("put the pool's machineType into the providerSpec", "the providerSpec of %s stays the same when the pool's machine type changes", classes[0].Class.Name)
	}
	return nil
}

func useLargerMachineType(t *trial) {
	pool := &t.worker.Spec.Pools[0]
	old := pool.MachineType
	pool.MachineType += "-larger"
	if pool.NodeTemplate != nil && pool.NodeTemplate.Capacity != nil {
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			pool.NodeTemplate.Capacity[name] = doubled(pool.NodeTemplate.Capacity[name])
		}
	}
	if t.cluster.CloudProfile == nil {
		return
	}
	profile := &t.cluster.CloudProfile.Spec
	for _, offered := range profile.MachineTypes {
		if offered.Name == old {
			offered.Name, offered.CPU, offered.Memory = pool.MachineType, doubled(offered.CPU), doubled(offered.Memory)
			profile.MachineTypes = append(profile.MachineTypes, offered)
		}
	}
}

func doubled(q resource.Quantity) resource.Quantity {
	sum := q.DeepCopy()
	sum.Add(q)
	return sum
}

func (s *suite) checkImage(ctx context.Context) error {
	var replaced []string
	old := s.sample.Spec.Pools[0].MachineImage.Version
	classes, err := s.ignored(ctx, func(t *trial) {
		replaced = t.replaceImageVersion(old)
		for i := range t.worker.Spec.Pools {
			if image := &t.worker.Spec.Pools[i].MachineImage; image.Version == old {
				image.Version = laterVersion(old)
			}
		}
	})
	if len(classes) == 0 {
		return err
	}
	named := classes[0].driverInput().under(imagePath)
	if len(named) == 0 || slices.ContainsFunc(named, func(value string) bool { return value == old || slices.Contains(replaced, value) }) {
		return finding("put the pool's image into the providerSpec", "the providerSpec of %s stays the same when the pool's image changes", classes[0].Class.Name)
	}
	return nil
}

func (s *suite) checkVolume(ctx context.Context) error {
	volume := s.sample.Spec.Pools[0].Volume
	if volume == nil {
		return nil
	}
	resize := func(size string) func(*trial) { return func(t *trial) { t.worker.Spec.Pools[0].Volume.Size = size } }
	// Ten times the size is above any minimum to which a provider may round up.
	classes, err := s.ignored(ctx, resize(leadingNumber.ReplaceAllString(volume.Size, "${0}0")))
	if len(classes) == 0 {
		return err
	}
	// A cloud whose disks come with the machine type has no reason to read the size.
	if s.tryRender(ctx, resize("no size")) != nil {
		return nil
	}
	return finding("put the size of the pool's volume into the providerSpec",
		"the delegate reads the volume's size, but the providerSpec of %s stays the same when it changes", classes[0].Class.Name)
}

var leadingNumber = regexp.MustCompile(`^\d+`)

func (s *suite) checkArchitecture(ctx context.Context) error {
	usual, err := s.render(ctx)
	if err != nil {
		return err
	}
	for _, pool := range s.sample.Spec.Pools {
		if err := requireArchitecture(ofPool(usual, pool.Name), ptr.Deref(pool.Architecture, v1beta1constants.ArchitectureAMD64)); err != nil {
			return err
		}
	}
	// A provider that has arm64 machines chooses another image for them.
	pool := s.sample.Spec.Pools[0].Name
	before, arm := ofPool(usual, pool), ofPool(s.tryRender(ctx, func(t *trial) { t.worker.Spec.Pools[0].Architecture = new(v1beta1constants.ArchitectureARM64) }), pool)
	if len(before) == 0 || len(arm) == 0 || !slices.ContainsFunc(before[0].driverInput().differences(arm[0].driverInput()), imagePath.MatchString) {
		return nil
	}
	return requireArchitecture(arm, v1beta1constants.ArchitectureARM64)
}

func requireArchitecture(classes []GeneratedClass, want string) error {
	for _, g := range classes {
		if template := g.Class.NodeTemplate; template != nil && cmp.Or(ptr.Deref(template.Architecture, ""), v1beta1constants.ArchitectureAMD64) != want {
			return finding("copy the pool's architecture to the nodeTemplate, from which the autoscaler scales up an empty pool",
				"the nodeTemplate of %s does not have the pool's architecture %s", g.Class.Name, want)
		}
	}
	return nil
}

func (s *suite) checkValidations(ctx context.Context) error {
	if len(s.validations) == 0 {
		return nil
	}
	for _, change := range slices.Concat([]workerChange{{"nothing", func(*extensionsv1alpha1.Worker) {}}}, s.rolls, s.noRolls) {
		classes, err := s.render(ctx, func(t *trial) { change.apply(t.worker) })
		if err != nil {
			return fmt.Errorf("with %s changed in the sample: %w", change.name, err)
		}
		for _, g := range classes {
			for _, validate := range s.validations {
				if err := validate(g); err != nil {
					return finding("generate a class that the validation accepts; WithObjects replaces the stand-in credentials",
						"with %s changed in the sample, MachineClass %s is not valid: %w", change.name, g.Class.Name, err)
				}
			}
		}
	}
	return nil
}
