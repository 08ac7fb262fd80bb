package delegate_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"strings"
	"text/template"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
)

// chart stands in for the provider's Helm chart.
var chart = template.Must(template.New("machineclass").Parse(`
apiVersion: v1
kind: Secret
metadata:
  name: {{.Name}}
  namespace: {{.Worker.Namespace}}
  labels: {gardener.cloud/purpose: machineclass}
stringData:
  userData: {{printf "%q" .UserData}}
---
apiVersion: machine.sapcloud.io/v1alpha1
kind: MachineClass
metadata:
  name: {{.Name}}
  namespace: {{.Worker.Namespace}}
provider: Acme
providerSpec: {zone: "{{.Zone}}", type: "{{.Pool.MachineType}}"}
secretRef: {name: {{.Name}}, namespace: {{.Worker.Namespace}}}
credentialsSecretRef: {name: {{.Worker.Spec.SecretRef.Name}}, namespace: {{.Worker.Namespace}}}
`))

type chartValues struct {
	Name, Zone string
	Worker     *extensionsv1alpha1.Worker
	Pool       extensionsv1alpha1.WorkerPool
	UserData   []byte
}

type chartDelegate struct {
	client  client.Client
	worker  *extensionsv1alpha1.Worker
	cluster *delegate.Cluster
}

// The actuator finds hooks by type assertion. This line catches a misspelt one.
var _ delegate.PostReconcileHook = (*chartDelegate)(nil)

func chartFactory(c client.Client) delegate.FactoryFunc {
	return func(_ context.Context, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) (delegate.WorkerDelegate, error) {
		return &chartDelegate{client: c, worker: worker, cluster: cluster}, nil
	}
}

func (d *chartDelegate) generate() (deployments delegate.MachineDeployments, classes []chartValues, _ error) {
	for _, pool := range d.worker.Spec.Pools {
		hash, err := helper.WorkerPoolHash(pool, d.cluster, nil, nil)
		if err != nil {
			return nil, nil, err
		}
		for i, zone := range pool.Zones {
			index, count := int32(i), int32(len(pool.Zones))
			name := fmt.Sprintf("%s-%s-z%d", helper.TechnicalID(d.worker, d.cluster), pool.Name, i+1)
			class := name + "-" + hash
			classes = append(classes, chartValues{Name: class, Zone: zone, Worker: d.worker, Pool: pool})
			deployments = append(deployments, delegate.MachineDeployment{
				Name: name, PoolName: pool.Name, ClassName: class, SecretName: class,
				Labels: pool.Labels, Annotations: pool.Annotations, Taints: pool.Taints, Priority: pool.Priority,

				Minimum:                      helper.DistributeOverZones(index, pool.Minimum, count),
				Maximum:                      helper.DistributeOverZones(index, pool.Maximum, count),
				Strategy:                     helper.Strategy(pool, index, count),
				MachineConfiguration:         helper.MachineConfiguration(pool),
				ClusterAutoscalerAnnotations: helper.AutoscalerAnnotations(pool),
			})
		}
	}
	return deployments, classes, nil
}

func (d *chartDelegate) GenerateMachineDeployments(context.Context) (delegate.MachineDeployments, error) {
	deployments, _, err := d.generate()
	return deployments, err
}

func (d *chartDelegate) DeployMachineClasses(ctx context.Context) error {
	_, classes, err := d.generate()
	if err != nil {
		return err
	}
	for _, values := range classes {
		if values.UserData, err = helper.UserData(ctx, d.client, d.worker.Namespace, values.Pool); err != nil {
			return err
		}
		if err := applyChart(ctx, d.client, values); err != nil {
			return err
		}
	}
	return nil
}

// UpdateMachineImagesStatus would record image IDs with helper.MergeProviderStatus.
// This chart has none.
func (*chartDelegate) UpdateMachineImagesStatus(context.Context) error { return nil }

func (d *chartDelegate) PostReconcileHook(context.Context) error {
	fmt.Println("the hook ran for", d.worker.Name)
	return nil
}

// applyChart stands in for the provider's chart applier.
func applyChart(ctx context.Context, c client.Client, values chartValues) error {
	var rendered bytes.Buffer
	if err := chart.Execute(&rendered, values); err != nil {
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

// A provider that keeps its Helm chart implements WorkerDelegate directly, with
// the functions of package helper.
func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx, seed, cloud := context.Background(), actuatortest.NewSeed(), actuatortest.NewCloud()
	worker := actuatortest.NewWorker("acme", actuatortest.NewPool("web", 3, 5, "east", "west"))
	cluster := actuatortest.NewCluster(worker)
	check(seed.Host(ctx, worker.Namespace, cloud))
	check(actuatortest.Install(ctx, seed.Client(), worker, cluster))

	check(actuator.New(seed.Client(), chartFactory(seed.Client())).Reconcile(ctx, logr.Discard(), worker, cluster))
	for _, vm := range cloud.VMs() {
		fmt.Println(vm.Class)
	}
	// Unordered output:
	// the hook ran for worker
	// shoot--test--demo-web-z1-e9ca7
	// shoot--test--demo-web-z1-e9ca7
	// shoot--test--demo-web-z2-e9ca7
}
