package oracle

import (
	"flag"
	"fmt"
	"reflect"
	"strconv"
	"testing"
	"time"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"pgregory.net/rapid"

	"github.com/workerkit/workerkit/state"
)

type deployments = map[string]*state.Deployment

// text has what JSON encoders escape in different ways.
var text = rapid.StringOfN(rapid.RuneFrom([]rune("az09-./ \"\\<&\n\x00é\u2028😀")), 1, 8, -1)

var (
	quantity = rapid.Custom(func(t *rapid.T) resource.Quantity {
		return resource.MustParse(fmt.Sprint(rapid.IntRange(0, 4096).Draw(t, "amount"), pick(t, "", "m", "k", "G", "Mi", "Gi", ".5Gi", "e3")))
	})
	countOrPercent = rapid.OneOf(
		rapid.Map(rapid.Int32Range(0, 100), intstr.FromInt32),
		rapid.Map(rapid.IntRange(0, 200), func(n int) intstr.IntOrString { return intstr.FromString(fmt.Sprint(n, "%")) }),
	)
	version = rapid.StringMatching(`[12]\.[1-9][0-9]?\.[0-9](-rc\.[1-3])?`)
)

// check is rapid.Check on a multiple of -rapid.checks, which is 100 by default.
func check(t *testing.T, times int, property func(*rapid.T)) {
	t.Helper()
	checks := flag.Lookup("rapid.checks").Value
	usual, err := strconv.Atoi(checks.String())
	require.NoError(t, err)
	require.NoError(t, checks.Set(strconv.Itoa(times*usual)))
	defer func() { require.NoError(t, checks.Set(strconv.Itoa(usual))) }()
	rapid.Check(t, property)
}

func pick[T any](t *rapid.T, among ...T) T {
	return rapid.SampledFrom(among).Draw(t, "choice")
}

// drawDeployments returns them as a snapshot holds them: with unique names, in order.
func drawDeployments(t *rapid.T) deployments {
	all := deployments{}
	for d := range rapid.IntRange(0, 3).Draw(t, "deployments") {
		name := fmt.Sprint("pool-z", d)
		saved := &state.Deployment{Replicas: rapid.Int32Min(0).Draw(t, "replicas")}
		for s := range rapid.IntRange(1, 2).Draw(t, "sets") {
			saved.MachineSets = append(saved.MachineSets, machinev1alpha1.MachineSet{
				ObjectMeta: drawMetadata(t, fmt.Sprint(name, "-set", s)), Spec: draw[machinev1alpha1.MachineSetSpec](t),
			})
		}
		for m := range rapid.IntRange(0, 3).Draw(t, "machines") {
			machine := machinev1alpha1.Machine{ObjectMeta: drawMetadata(t, fmt.Sprint(name, "-machine", m)), Spec: draw[machinev1alpha1.MachineSpec](t)}
			if machine.Spec.ProviderID != "" {
				machine.Spec.ProviderID += machine.Name // no two share a VM
			}
			saved.Machines = append(saved.Machines, machine)
		}
		all[name] = saved
	}
	return all
}

func drawMetadata(t *rapid.T, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Namespace: "shoot--a--b", Labels: draw[map[string]string](t), Annotations: draw[map[string]string](t)}
}

// draw goes by reflection, so that it also sets the fields that an API adds later.
// Half of its values have every field set, at any depth.
func draw[T any](t *rapid.T) T {
	var value T
	filler{t: t, full: rapid.Bool().Draw(t, "full")}.fill(reflect.ValueOf(&value).Elem())
	return value
}

type filler struct {
	t    *rapid.T
	full bool
}

func (f filler) skip() bool {
	return !f.full && rapid.IntRange(0, 2).Draw(f.t, "skip") == 0
}

func (f filler) fill(v reflect.Value) {
	if f.skip() {
		return
	}
	switch special := v.Addr().Interface().(type) {
	case *metav1.Time:
		*special = f.time()
	case **metav1.Time: // JSON has no pointer to the zero time
		*special = new(f.time())
	case *resource.Quantity:
		*special = quantity.Draw(f.t, "quantity")
	case *intstr.IntOrString:
		*special = countOrPercent.Draw(f.t, "countOrPercent")
	case **runtime.RawExtension:
		*special = &runtime.RawExtension{Raw: fmt.Appendf(nil, `{"n":%d}`, rapid.Int32().Draw(f.t, "raw"))}
	case **metav1.FieldsV1:
		*special = &metav1.FieldsV1{}
		if err := (*special).UnmarshalJSON([]byte(`{"f:spec":{}}`)); err != nil {
			f.t.Fatal(err)
		}
	case **machinev1alpha1.MachineConfiguration:
		// It is inlined, so JSON cannot tell an empty one from none.
		var config machinev1alpha1.MachineConfiguration
		f.fill(reflect.ValueOf(&config).Elem())
		if !reflect.ValueOf(config).IsZero() {
			*special = &config
		}
	default:
		f.fillByKind(v)
	}
}

func (f filler) time() metav1.Time {
	return metav1.NewTime(time.Unix(rapid.Int64Range(1, 1<<32).Draw(f.t, "time"), 0))
}

func (f filler) fillByKind(v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(text.Draw(f.t, "text"))
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int32:
		v.SetInt(int64(rapid.Int32Min(1).Draw(f.t, "int32")))
	case reflect.Int64:
		v.SetInt(rapid.Int64Min(1).Draw(f.t, "int64"))
	case reflect.Uint8:
		v.SetUint(uint64(rapid.Byte().Draw(f.t, "byte")))
	case reflect.Float64:
		v.SetFloat(rapid.Float64Range(0, 1).Draw(f.t, "fraction"))
	case reflect.Pointer:
		v.Set(f.value(v.Type().Elem()).Addr())
	case reflect.Slice:
		for range rapid.IntRange(1, 2).Draw(f.t, "elements") {
			v.Set(reflect.Append(v, f.value(v.Type().Elem())))
		}
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range rapid.IntRange(1, 2).Draw(f.t, "entries") {
			v.SetMapIndex(f.value(v.Type().Key()), f.value(v.Type().Elem()))
		}
	case reflect.Struct:
		for i := range v.NumField() {
			f.fill(v.Field(i))
		}
	default:
		f.t.Fatalf("cannot generate a %s: add it to the filler", v.Type())
	}
}

func (f filler) value(of reflect.Type) reflect.Value {
	v := reflect.New(of).Elem()
	f.fill(v)
	return v
}
