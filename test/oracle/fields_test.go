package oracle

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/helper/pools"
)

// providersFields mean something else in each cloud. The SDK only passes them on.
var providersFields = []string{"DataVolumes", "KubeletDataVolumeName", "ProviderConfig", "Volume"}

// compoundFields are judged member by member, so that they cannot grow unseen either.
var compoundFields = []string{"ClusterAutoscaler", "MachineControllerManagerSettings", "MachineImage", "NodeTemplate"}

// validValues serve the fields for which a generated value is an error.
var validValues = map[string]any{
	"KubernetesVersion":     new("1.35.0"),
	"MachineImage.Name":     "other",
	"MachineImage.Version":  "2.0.0",
	"NodeTemplate.Capacity": corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("8"), corev1.ResourceMemory: resource.MustParse("32Gi")},
	"UserDataSecretRef":     corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: "other"}, Key: "script"},
}

func TestEveryPoolFieldIsHandledOrTheProviders(t *testing.T) {
	fields := poolFields()
	require.Subset(t, slices.Collect(maps.Keys(fields)), providersFields, "the list names a field that is gone")
	before, _ := produce(t, basePool())
	again, _ := produce(t, basePool())
	require.Equal(t, before, again, "a difference must be the field's doing")

	for name, index := range fields {
		t.Run(name, func(t *testing.T) {
			pool := basePool()
			field := reflect.ValueOf(&pool).Elem().FieldByIndex(index)
			field.Set(otherValue(name, field.Type()))

			after, passedOn := produce(t, pool)
			if slices.Contains(providersFields, name) {
				assert.Equal(t, pool, passedOn, "the provider must see the field")
				assert.Equal(t, before, after, "the SDK handles WorkerPool.%s: take it off providersFields", name)
			} else {
				assert.NotEqual(t, before, after, "WorkerPool.%s has no effect: handle it in helper/pools, or add it to providersFields", name)
			}
		})
	}
}

// poolFields returns the index of each field, by its path.
func poolFields() map[string][]int {
	fields := map[string][]int{}
	pool := reflect.ValueOf(basePool())
	for _, field := range reflect.VisibleFields(pool.Type()) {
		if !slices.Contains(compoundFields, field.Name) {
			fields[field.Name] = field.Index
			continue
		}
		for _, member := range reflect.VisibleFields(reflect.Indirect(pool.FieldByIndex(field.Index)).Type()) {
			fields[field.Name+"."+member.Name] = slices.Concat(field.Index, member.Index)
		}
	}
	return fields
}

// basePool is updated in place, because only then do the kubelet and its version count.
func basePool() extensionsv1alpha1.WorkerPool {
	pool := actuatortest.NewPool("cpu", 1001, 2002, "zone-a")
	pool.MaxSurge.IntVal, pool.MaxUnavailable.IntVal = 303, 404
	pool.UpdateStrategy = new(gardencorev1beta1.AutoInPlaceUpdate)
	pool.ClusterAutoscaler = &extensionsv1alpha1.ClusterAutoscalerOptions{}
	pool.MachineControllerManagerSettings = &gardencorev1beta1.MachineControllerManagerSettings{}
	return pool
}

func otherValue(name string, of reflect.Type) reflect.Value {
	if value, ok := validValues[name]; ok {
		return reflect.ValueOf(value)
	}
	return rapid.Custom(func(t *rapid.T) reflect.Value {
		rapid.Bool().Draw(t, "rapid needs a draw, and a bool field makes none")
		return filler{t: t, full: true}.value(of)
	}).Example(1)
}

// product is all that a delegate makes.
type product struct {
	Deployments delegate.MachineDeployments
	Classes     []machinev1alpha1.MachineClass
	Secrets     []map[string][]byte
}

// produce runs helper/pools for a provider that reads nothing of the pool itself.
func produce(t *testing.T, pool extensionsv1alpha1.WorkerPool) (made product, passedOn extensionsv1alpha1.WorkerPool) {
	ctx, c := t.Context(), actuatortest.NewSeed().Client()
	worker := actuatortest.NewWorker("sim", pool)
	ref := pool.UserDataSecretRef
	require.NoError(t, c.Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: worker.Namespace, Name: ref.Name}, Data: map[string][]byte{ref.Key: []byte("from " + ref.Name)},
	}))
	d, err := pools.NewFactory(c, func(_ context.Context, z *pools.Zone[struct{}]) (map[string]int, error) {
		passedOn = z.Pool
		image, err := pools.FindImage(z, []helper.Image[int]{
			{Name: "linux", Version: "1.0.0", Ref: 1}, {Name: "linux", Version: "2.0.0", Ref: 2}, {Name: "other", Version: "1.0.0", Ref: 3},
		})
		return map[string]int{"image": image.Ref}, err
	}).WorkerDelegate(ctx, worker, nil)
	require.NoError(t, err)
	made.Deployments, err = d.GenerateMachineDeployments(ctx)
	require.NoError(t, err)
	require.NoError(t, d.DeployMachineClasses(ctx))

	var classes machinev1alpha1.MachineClassList
	require.NoError(t, c.List(ctx, &classes))
	for _, class := range classes.Items {
		var secret corev1.Secret
		require.NoError(t, c.Get(ctx, client.ObjectKey{Namespace: class.SecretRef.Namespace, Name: class.SecretRef.Name}, &secret))
		class.ObjectMeta = metav1.ObjectMeta{Name: class.Name, Labels: class.Labels, Annotations: class.Annotations}
		made.Classes, made.Secrets = append(made.Classes, class), append(made.Secrets, secret.Data)
	}
	return made, passedOn
}
