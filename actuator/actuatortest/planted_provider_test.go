package actuatortest_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/template"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
)

// acme is a hand-written provider with a chart, images that are looked up, and a
// server group for each pool that asks for one. It is correct unless bug is set.
type acme struct {
	bug bug
	// groups are the server groups in its fake cloud, as "region/name".
	groups map[string]bool
	// projectGone makes the cloud answer a list with "not found".
	projectGone bool
}

type acmeConfig struct {
	ServerGroup bool `json:"serverGroup"`
	GPUs        int  `json:"gpus"`
	Diagnostics *struct {
		URL *string `json:"url"`
	} `json:"diagnostics"`
}

type acmeInfrastructure struct {
	Subnets      map[string]string `json:"subnets"`
	NetworkOwner string            `json:"networkOwner"`
}

type acmeImage struct {
	Version      string `json:"version"`
	Architecture string `json:"architecture"`
	ID           string `json:"id,omitempty"`
}

type acmeImages struct {
	Images []acmeImage `json:"images"`
}

type acmeGroups struct {
	Groups map[string]string `json:"groups"`
}

type acmeDisk struct {
	GiB   int    `json:"gib"`
	Type  string `json:"type,omitempty"`
	Boot  bool   `json:"boot,omitempty"`
	Image string `json:"image,omitempty"`
}

// acmeSpec is the providerSpec. It names the zone only through the subnet.
type acmeSpec struct {
	Region  string `json:"region"`
	Flavor  string `json:"flavor,omitempty"`
	Network struct {
		Subnet string `json:"subnet"`
		Owner  string `json:"owner,omitempty"`
	} `json:"network"`
	Pods          []string   `json:"pods"`
	Disks         []acmeDisk `json:"disks"`
	GPUs          int        `json:"gpus,omitempty"`
	LiveMigration bool       `json:"liveMigration"`
	Group         string     `json:"group,omitempty"`
	Diagnostics   string     `json:"diagnostics,omitempty"`
	// StrayOwner is in a place where the driver does not look.
	StrayOwner string `json:"networkOwner,omitempty"`
}

var acmeChart = template.Must(template.New("").Funcs(template.FuncMap{"json": func(v any) (string, error) {
	encoded, err := json.Marshal(v)
	return string(encoded), err
}}).Parse(`
apiVersion: v1
kind: Secret
metadata: {name: {{.Name}}, namespace: {{.Worker.Namespace}}, labels: {gardener.cloud/purpose: machineclass}}
data: {userData: {{json .UserData}}}
---
apiVersion: machine.sapcloud.io/v1alpha1
kind: MachineClass
metadata: {name: {{.Name}}, namespace: {{.Worker.Namespace}}}
provider: Acme
providerSpec: {{json .Spec}}
secretRef: {name: {{.Name}}, namespace: {{.Worker.Namespace}}}
credentialsSecretRef: {name: {{.Worker.Spec.SecretRef.Name}}, namespace: "{{.Worker.Spec.SecretRef.Namespace}}"}
nodeTemplate:
  instanceType: {{.Pool.MachineType}}
  region: {{.Worker.Spec.Region}}
  zone: {{.Zone}}
  architecture: {{json .Pool.Architecture}}
  capacity: {{json .Pool.NodeTemplate.Capacity}}
  virtualCapacity: {{json .Pool.NodeTemplate.VirtualCapacity}}
`))

type acmeValues struct {
	Name, Zone string
	Worker     *extensionsv1alpha1.Worker
	Pool       *extensionsv1alpha1.WorkerPool
	Spec       acmeSpec
	UserData   []byte
}

type acmeDelegate struct {
	*acme
	client  client.Client
	worker  *extensionsv1alpha1.Worker
	cluster *delegate.Cluster

	deployments delegate.MachineDeployments
	classes     []acmeValues
	images      []acmeImage
}

func (a *acme) factory(c client.Client) delegate.Factory {
	return delegate.FactoryFunc(func(_ context.Context, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) (delegate.WorkerDelegate, error) {
		if cluster == nil || cluster.Shoot == nil {
			return nil, errors.New("there is no Shoot")
		}
		return &acmeDelegate{acme: a, client: c, worker: worker, cluster: cluster}, nil
	})
}

// when returns wrong if the bug is planted, and right otherwise.
func when[T any](d *acmeDelegate, planted bug, wrong, right T) T {
	if d.bug == planted {
		return wrong
	}
	return right
}

func (d *acmeDelegate) groupPrefix() string {
	return when(d, defaultRegion, "default", d.worker.Spec.Region) + "/" + d.worker.Namespace + "-"
}

func (d *acmeDelegate) PreReconcileHook(ctx context.Context) error {
	status, err := helper.Decode[acmeGroups](d.worker.Status.ProviderStatus)
	if err != nil {
		return err
	}
	for _, pool := range d.worker.Spec.Pools {
		config, err := helper.Decode[acmeConfig](pool.ProviderConfig)
		if err != nil {
			return err
		}
		if config.ServerGroup {
			d.groups[d.groupPrefix()+pool.Name] = true
			status.Groups = labels.Merge(status.Groups, labels.Set{pool.Name: d.worker.Namespace + "-" + pool.Name})
		}
	}
	return helper.MergeProviderStatus(ctx, d.client, d.worker, status)
}

func (d *acmeDelegate) PostDeleteHook(context.Context) error {
	if d.projectGone {
		return when(d, failsOnNotFound, errors.New("404: project not found"), nil)
	}
	if d.worker.DeletionTimestamp == nil || d.bug == groupsLeft {
		return nil
	}
	prefix := when(d, neighbourDeleted, strings.TrimSuffix(d.groupPrefix(), "-"), d.groupPrefix())
	maps.DeleteFunc(d.groups, func(name string, _ bool) bool { return strings.HasPrefix(name, prefix) })
	return nil
}

func (d *acmeDelegate) findImage(pool extensionsv1alpha1.WorkerPool) (acmeImage, error) {
	offered, errProfile := helper.CloudProfileConfig[acmeImages](d.cluster)
	recorded, errStatus := helper.Decode[struct {
		acmeImages
		Renamed []acmeImage `json:"imageRefs"`
	}](d.worker.Status.ProviderStatus)
	if err := cmp.Or(errProfile, errStatus); err != nil {
		return acmeImage{}, err
	}
	architecture := new(ptr.Deref(pool.Architecture, "amd64"))
	fits := func(image acmeImage) bool {
		return image.Version == pool.MachineImage.Version && image.Architecture == *architecture
	}
	if i := slices.IndexFunc(offered.Images, fits); i >= 0 {
		return offered.Images[i], nil
	}
	architecture = when(d, statusLookupPanics, nil, architecture)
	known := when(d, statusFormatChanged, recorded.Renamed, recorded.Images)
	if i := slices.IndexFunc(known, fits); i >= 0 {
		return known[i], nil
	}
	return acmeImage{}, helper.ErrImageNotFound
}

func (d *acmeDelegate) UpdateMachineImagesStatus(ctx context.Context) error {
	if err := d.generate(); err != nil || d.bug == noImageStatus {
		return err
	}
	return helper.MergeProviderStatus(ctx, d.client, d.worker, map[string][]acmeImage{when(d, statusFormatChanged, "imageRefs", "images"): d.images})
}

func (d *acmeDelegate) disks(pool extensionsv1alpha1.WorkerPool, image string) ([]acmeDisk, error) {
	size, err := helper.DiskSize(ptr.Deref(pool.Volume, extensionsv1alpha1.Volume{Size: "20Gi"}).Size)
	if err != nil {
		return nil, err
	}
	disks := []acmeDisk{{Boot: true, GiB: when(d, noDisk, 0, size), Image: when(d, noImage, "", image)}}
	for _, volume := range pool.DataVolumes {
		if size, err = helper.DiskSize(volume.Size); err != nil {
			return nil, err
		}
		disks = append(disks, acmeDisk{GiB: size, Type: ptr.Deref(volume.Type, ""), Image: when(d, imageOnDataDisk, image, "")})
	}
	return disks, nil
}

func (d *acmeDelegate) spec(pool extensionsv1alpha1.WorkerPool) (spec acmeSpec, _ error) {
	config, errConfig := helper.Decode[acmeConfig](pool.ProviderConfig)
	status, errStatus := helper.Decode[acmeGroups](d.worker.Status.ProviderStatus)
	image, errImage := d.findImage(pool)
	disks, errDisks := d.disks(pool, image.ID)
	if err := cmp.Or(errConfig, errStatus, errImage, errDisks); err != nil {
		return spec, err
	}
	d.images = append(d.images, image)
	spec = acmeSpec{Region: d.worker.Spec.Region, Flavor: when(d, noMachineType, "", pool.MachineType), Disks: disks, GPUs: config.GPUs}
	spec.LiveMigration = (config.GPUs == 0 || d.bug == gpuMigrates) && (pool.MachineType != "metal" || d.bug == metalMigrates)
	if networks := d.cluster.Shoot.Status.Networking; networks != nil {
		spec.Pods = when(d, listPrinted, []string{fmt.Sprint(networks.Pods)}, networks.Pods)
	}
	if config.ServerGroup || d.bug == staleGroup {
		spec.Group = status.Groups[pool.Name]
	}
	if config.ServerGroup && spec.Group == "" && d.bug == needsStatusToDelete {
		return spec, errors.New("the status has no server group")
	}
	if config.Diagnostics != nil && (config.Diagnostics.URL != nil || d.bug == optionalKeyPanics) {
		spec.Diagnostics = *config.Diagnostics.URL
	}
	return spec, nil
}

func (d *acmeDelegate) hash(pool extensionsv1alpha1.WorkerPool, spec acmeSpec) (string, error) {
	inputs := []string{spec.Group, when(d, hashInputsChanged, "", spec.Diagnostics)}
	for _, volume := range pool.DataVolumes {
		inputs = append(inputs, volume.Size, when(d, volumeTypeUnhashed, "", ptr.Deref(volume.Type, "")))
	}
	return helper.WorkerPoolHash(pool, d.cluster, inputs, when(d, configRollsInPlacePool, inputs, nil))
}

func (d *acmeDelegate) generate() error {
	d.deployments, d.classes, d.images = nil, nil, nil
	infrastructure, err := helper.Decode[acmeInfrastructure](d.worker.Spec.InfrastructureProviderStatus)
	if err != nil {
		return err
	}
	for _, pool := range d.worker.DeepCopy().Spec.Pools {
		spec, errSpec := d.spec(pool)
		hash, errHash := d.hash(pool, spec)
		if err := cmp.Or(errSpec, errHash); err != nil {
			return err
		}
		if pool.NodeTemplate == nil {
			return errors.New("the pool has no nodeTemplate")
		}
		*when(d, fieldMisplaced, &spec.StrayOwner, &spec.Network.Owner) = infrastructure.NetworkOwner
		pool.Architecture = when(d, noArchitecture, nil, pool.Architecture)
		pool.NodeTemplate.VirtualCapacity = when(d, noVirtualCapacity, nil, pool.NodeTemplate.VirtualCapacity)
		for i, zone := range pool.Zones {
			deployment := d.deployment(pool, int32(i), hash)
			spec.Network.Subnet = infrastructure.Subnets[when(d, firstZone, pool.Zones[0], zone)]
			d.deployments = append(d.deployments, deployment)
			d.classes = append(d.classes, acmeValues{Name: deployment.ClassName, Zone: zone, Worker: d.worker, Pool: &pool, Spec: spec})
		}
	}
	return nil
}

const acmeZoneLabel = "topology.acme.example/zone"

func (d *acmeDelegate) deployment(pool extensionsv1alpha1.WorkerPool, index int32, hash string) delegate.MachineDeployment {
	count, name := int32(len(pool.Zones)), fmt.Sprintf("%s-%s-z%d", d.worker.Namespace, pool.Name, index+1)
	deployment := delegate.MachineDeployment{
		Name: name, PoolName: pool.Name, ClassName: name + "-" + hash, SecretName: name + "-" + hash,
		Annotations: pool.Annotations, Taints: pool.Taints, Priority: pool.Priority,

		Labels:                       labels.Merge(pool.Labels, when(d, noZoneLabel, nil, labels.Set{acmeZoneLabel: pool.Zones[index]})),
		Minimum:                      helper.DistributeOverZones(index, pool.Minimum, count),
		Maximum:                      helper.DistributeOverZones(index, pool.Maximum, count),
		Strategy:                     helper.Strategy(pool, index, count),
		MachineConfiguration:         helper.MachineConfiguration(pool),
		ClusterAutoscalerAnnotations: helper.AutoscalerAnnotations(pool),
	}
	if own := pool.MachineControllerManagerSettings; own != nil {
		deployment.AutoPreserveFailedMachineMax = helper.DistributeOverZones(index, ptr.Deref(own.AutoPreserveFailedMachineMax, 0), count)
	}
	return deployment
}

func (d *acmeDelegate) GenerateMachineDeployments(context.Context) (delegate.MachineDeployments, error) {
	err := d.generate()
	return d.deployments, err
}

func (d *acmeDelegate) DeployMachineClasses(ctx context.Context) (err error) {
	if err := d.generate(); err != nil {
		return err
	}
	for _, values := range d.classes {
		if values.UserData, err = helper.UserData(ctx, d.client, d.worker.Namespace, *values.Pool); err != nil {
			return err
		}
		if err := applyAcmeChart(ctx, d.client, values, when(d, nilChartOption, []func(*acmeValues){nil}, nil)); err != nil {
			return err
		}
	}
	return nil
}

func applyAcmeChart(ctx context.Context, c client.Client, values acmeValues, opts []func(*acmeValues)) error {
	for _, opt := range opts {
		opt(&values)
	}
	var rendered bytes.Buffer
	if err := acmeChart.Execute(&rendered, values); err != nil {
		return err
	}
	for document := range strings.SplitSeq(rendered.String(), "\n---\n") {
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(document), object); err != nil {
			return err
		}
		err := c.Patch(ctx, object, client.Merge)
		if apierrors.IsNotFound(err) {
			err = c.Create(ctx, object)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
