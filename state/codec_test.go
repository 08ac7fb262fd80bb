package state_test

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	goruntime "runtime"
	"slices"
	"strings"
	"testing"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/testing/rig"
	"github.com/workerkit/workerkit/state"
)

func wrap(t testing.TB, plain io.Reader) []byte {
	var packed bytes.Buffer
	w, err := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	require.NoError(t, err)
	_, err = io.Copy(w, plain)
	require.NoError(t, cmp.Or(err, w.Close()))
	return fmt.Appendf(nil, `{"state":%q}`, base64.StdEncoding.EncodeToString(packed.Bytes()))
}

func wrapText(t testing.TB, plain string) []byte { return wrap(t, strings.NewReader(plain)) }

func encode(t testing.TB, snapshot *state.Snapshot) []byte {
	data, err := state.Encode(snapshot)
	require.NoError(t, err)
	return data
}

const (
	plainOld = `{"machineDeployments":{"d":{"replicas":1,"machineSets":[{"metadata":{"name":"s","uid":"u"},"status":{"replicas":1}}],
		"machines":[{"metadata":{"name":"m","resourceVersion":"7","finalizers":["f"]},"spec":{"providerID":"id"},"status":{"node":"n"}}]}}}`
	plainNew = `{"machineDeployments":{"d":{"replicas":1,"machineSets":[{"metadata":{"name":"s"}}],"later":true,
		"machines":[{"metadata":{"name":"m","labels":{"node":"n"}},"spec":{"providerID":"id"}}]}},"later":[1]}`
)

func TestEveryGardenerFormatIsRead(t *testing.T) {
	want := &state.Snapshot{MachineDeployments: map[string]*state.Deployment{"d": {
		Replicas:    1,
		MachineSets: []machinev1alpha1.MachineSet{{ObjectMeta: metav1.ObjectMeta{Name: "s"}}},
		Machines: []machinev1alpha1.Machine{{
			ObjectMeta: metav1.ObjectMeta{Name: "m", Labels: map[string]string{"node": "n"}}, Spec: machinev1alpha1.MachineSpec{ProviderID: "id"},
		}},
	}}}
	for name, c := range map[string]struct {
		data   []byte
		format state.Format
	}{
		"to 1.50, with the node in the status": {[]byte(plainOld), state.FormatPlain},
		"1.51 to 1.81":                         {[]byte(plainNew), state.FormatPlain},
		"from 1.82":                            {wrapText(t, plainNew), state.FormatWrapped},
		"ours":                                 {encode(t, want), state.FormatWorkerkit},
	} {
		got, err := state.Decode(c.data)
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)
		format, err := state.FormatOf(c.data)
		require.NoError(t, err)
		assert.Equal(t, c.format, format, name)
	}
}

// The fixture was written by format version 1. Never write it again: add another.
func TestFormatVersion1StaysReadable(t *testing.T) {
	data, err := os.ReadFile("testdata/v1-sealed.json")
	require.NoError(t, err)
	got, err := state.Decode(data)
	require.NoError(t, err)
	content, err := os.ReadFile("testdata/v1-content.json")
	require.NoError(t, err)
	var want struct{ MachineDeployments map[string]*state.Deployment }
	require.NoError(t, json.Unmarshal(content, &want))

	assert.True(t, got.Sealed)
	require.Len(t, got.Machines(), 4)
	assert.Equal(t, want.MachineDeployments, got.MachineDeployments)
	assert.Equal(t, "true", got.Machines()[0].Annotations[state.DeletingAnnotation])
}

func TestNothingNullAndBracesAreEmpty(t *testing.T) {
	for _, data := range []string{"", " \n", "null", "{}", "{ }"} {
		got, err := state.Decode([]byte(data))
		require.NoError(t, err, data)
		assert.Empty(t, got.MachineDeployments)
		format, _ := state.FormatOf([]byte(data))
		assert.Equal(t, state.FormatMissing, format)
	}
	format, _ := state.FormatOf(encode(t, nil))
	assert.Equal(t, state.FormatWorkerkit, format, "an encoded empty snapshot is not a missing one")
}

func unreadable(t testing.TB) map[string][]byte {
	good := encode(t, rig.Fleet(1, 2))
	var envelope struct{ State []byte }
	require.NoError(t, json.Unmarshal(good, &envelope))
	rewrap := func(packed []byte) []byte {
		return fmt.Appendf(nil, `{"state":%q}`, base64.StdEncoding.EncodeToString(packed))
	}
	badSum := bytes.Clone(envelope.State)
	badSum[len(badSum)-6] ^= 1
	all := map[string][]byte{
		"truncated JSON": good[:len(good)/2], "truncated gzip": rewrap(envelope.State[:len(envelope.State)-4]), "wrong checksum": rewrap(badSum),
		"a later version": bytes.Replace(good, []byte(`"version":1`), []byte(`"version":2`), 1),
		"wrapped twice":   wrap(t, bytes.NewReader(good)), "nothing wrapped": wrapText(t, ""),
		"unknown inside": wrapText(t, `{"pools":{}}`), "two documents inside": wrapText(t, plainNew+plainNew),
	}
	for _, text := range []string{
		`[]`, `"x"`, `7`, `{} {}`, `{"machines":[]}`, `{"state":""}`, `{"state":null}`, `{"state":"!"}`, `{"state":"AAAA"}`, `{"state":{}}`,
		`{"workerkit":{"sealed":true,"version":1}}`, `{"machineDeployments":null}`, `{"machineDeployments":[]}`,
		`{"machineDeployments":{"d":null}}`, `{"machineDeployments":{"d":{"nodes":[]}}}`, `{"machineDeployments":{"d":{},"d":{}}}`,
		`{"machineDeployments":{"d":{"replicas":-1}}}`, `{"machineDeployments":{"d":{"machines":[null]}}}`, `{"machineDeployments":{"d":{"machineSets":[{}]}}}`,
		`{"machineDeployments":{"d":{"machines":[{"metadata":{"name":"m"},"spec":{"providerID":"1"}},{"metadata":{"name":"m"},"spec":{"providerID":"2"}}]}}}`,
	} {
		all[text] = []byte(text)
	}
	return all
}

func TestUnknownTruncatedOrCorruptStateIsAnError(t *testing.T) {
	for name, data := range unreadable(t) {
		got, err := state.Decode(data)
		assert.ErrorIs(t, err, state.ErrUnreadable, name)
		assert.Nil(t, got, name)
	}
}

func TestAMachineThatWasSavedTwiceIsReadOnce(t *testing.T) {
	const machine = `{"metadata":{"name":"m"},"spec":{"providerID":"1"}}`
	got, err := state.Decode([]byte(`{"machineDeployments":{"d":{"machines":[` + machine + `,` + machine + `]}}}`))
	require.NoError(t, err)
	assert.Len(t, got.Machines(), 1)
}

func TestFiveThousandMachinesIn100PoolsFit(t *testing.T) {
	fleet := rig.Fleet(100, 50)
	data := encode(t, fleet)
	assert.NoError(t, state.CheckSize(actuatortest.NewWorker("x"), data))
	assert.Less(t, len(data), state.MaxSize/4)
	got, err := state.Decode(data)
	require.NoError(t, err)
	assert.Len(t, got.Machines(), 5000)
}

// endless repeats a text.
type endless struct {
	text string
	at   int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.text[e.at:])
	e.at = (e.at + n) % len(e.text)
	return n, nil
}

func TestASmallStateCannotInflateWithoutBound(t *testing.T) {
	for filler, size := range map[string]int64{" ": 128<<20 + 1, "{},": 30 << 20} {
		body := io.LimitReader(&endless{text: strings.Repeat(filler, 1<<14)}, size)
		bomb := wrap(t, io.MultiReader(strings.NewReader(`{"machineDeployments":{"d":{"machines":[{"metadata":{"ownerReferences":[`), body))
		require.Less(t, len(bomb), state.MaxSize)

		var before, after goruntime.MemStats
		goruntime.ReadMemStats(&before)
		_, err := state.Decode(bomb)
		goruntime.ReadMemStats(&after)
		assert.ErrorIs(t, err, state.ErrTooLarge)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(8<<20))
	}
}

func snapshots() *rapid.Generator[*state.Snapshot] {
	text := rapid.StringN(1, 8, -1)
	pairs := rapid.OneOf(rapid.Just[map[string]string](nil), rapid.MapOfN(text, rapid.String(), 1, 3))
	return rapid.Custom(func(t *rapid.T) *state.Snapshot {
		snapshot := rig.Fleet(rapid.IntRange(0, 3).Draw(t, "deployments"), rapid.IntRange(0, 4).Draw(t, "machines"))
		snapshot.Sealed = rapid.Bool().Draw(t, "sealed")
		for _, machine := range snapshot.Machines() {
			machine.Annotations, machine.Spec.NodeTemplateSpec.Annotations = pairs.Draw(t, "annotations"), pairs.Draw(t, "node annotations")
			machine.Spec.DisableHealthTimeout, machine.Spec.MaxEvictRetries = rapid.Ptr(rapid.Bool(), true).Draw(t, "health"), rapid.Ptr(rapid.Int32(), true).Draw(t, "retries")
			machine.Spec.NodeConditions = rapid.Ptr(rapid.String(), true).Draw(t, "conditions")
		}
		return snapshot
	})
}

func TestRoundTripKeepsEverything(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		snapshot := snapshots().Draw(rt, "snapshot")
		got, err := state.Decode(encode(t, snapshot))
		require.NoError(rt, err)
		require.Equal(rt, snapshot, got)
		require.Empty(rt, state.Diff(snapshot, got))
	})
}

func TestShuffledListsGiveTheSameBytes(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		snapshot := snapshots().Draw(rt, "snapshot")
		want := encode(t, snapshot)
		for _, name := range slices.Sorted(maps.Keys(snapshot.MachineDeployments)) {
			deployment := snapshot.MachineDeployments[name]
			deployment.Machines = rapid.Permutation(deployment.Machines).Draw(rt, "order")
		}
		require.Equal(rt, want, encode(t, snapshot))
	})
}

func TestMachinesKeepTheirOwnNodeTemplates(t *testing.T) {
	fleet := rig.Fleet(1, 5)
	fleet.Machines()[2].Spec.NodeTemplateSpec.Labels["odd"] = "label"
	fleet.Machines()[4].Spec.NodeTemplateSpec.Spec.Taints[0].Value = "odd"
	got, err := state.Decode(encode(t, fleet))
	require.NoError(t, err)
	require.Equal(t, fleet, got)

	got.Machines()[0].Spec.NodeTemplateSpec.Labels["changed"] = "later"
	assert.Equal(t, fleet.Machines()[1], got.Machines()[1])
}

func TestEncodeRefusesWhatDecodeWould(t *testing.T) {
	snapshot := rig.Fleet(1, 2)
	snapshot.Machines()[0].Name = ""
	_, err := state.Encode(snapshot)
	assert.ErrorContains(t, err, "a Machine has no name")
}

func FuzzDecode(f *testing.F) {
	for _, data := range unreadable(f) {
		f.Add(data)
	}
	for _, data := range [][]byte{nil, []byte(plainOld), []byte(plainNew), wrapText(f, plainOld), encode(f, rig.Fleet(2, 2))} {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		// Random bytes never pass the checksum, so each input is also tried wrapped.
		for _, input := range [][]byte{data, wrap(t, bytes.NewReader(data))} {
			snapshot, err := state.Decode(input)
			if err != nil {
				require.True(t, errors.Is(err, state.ErrUnreadable) || errors.Is(err, state.ErrTooLarge), "%v", err)
				continue
			}
			again, err := state.Decode(encode(t, snapshot))
			require.NoError(t, err)
			require.Equal(t, rig.IDs(snapshot.Machines()), rig.IDs(again.Machines()))
		}
	})
}

func BenchmarkEncode(b *testing.B) {
	fleet := rig.Fleet(100, 50)
	b.ReportAllocs()
	for b.Loop() {
		b.ReportMetric(float64(len(encode(b, fleet))), "bytes")
	}
}

func BenchmarkDecode(b *testing.B) {
	data := encode(b, rig.Fleet(100, 50))
	b.ReportAllocs()
	for b.Loop() {
		_, err := state.Decode(data)
		require.NoError(b, err)
	}
}

func TestASmallStateWithMillionsOfEmptyStructsTakesLittleMemory(t *testing.T) {
	empties := func(n int) string { return strings.Repeat("{},", n) + "{}" }
	machines := func(count int, fields string) string {
		var all []string
		for n := range count {
			all = append(all, fmt.Sprintf(`{"metadata":{"name":"m%d"%s}`, n, fields))
		}
		return `{"machineDeployments":{"d":{"machines":[` + strings.Join(all, ",") + `]}}}`
	}
	for name, plain := range map[string]string{
		"managed fields of one Machine":    machines(1, `,"managedFields":[`+empties(4_900_000)+`]}`),
		"fewer of them":                    machines(1, `,"managedFields":[`+empties(1_400_000)+`]}`),
		"owners of many Machines":          machines(100, `,"ownerReferences":[`+empties(14_000)+`]}`),
		"taints of many Machines":          machines(100, `},"spec":{"nodeTemplate":{"spec":{"taints":[`+empties(14_000)+`]}}}`),
		"managed fields of node templates": machines(100, `},"spec":{"nodeTemplate":{"metadata":{"managedFields":[`+empties(14_000)+`]}}}`),
		"owners of node templates":         machines(100, `},"spec":{"nodeTemplate":{"metadata":{"ownerReferences":[`+empties(14_000)+`]}}}`),
		"finalizers of node templates":     machines(100, `},"spec":{"nodeTemplate":{"metadata":{"finalizers":[`+strings.Repeat(`"",`, 49_000)+`""]}}}`),
		"one long annotation":              machines(1, `,"annotations":{"a":"`+strings.Repeat("a", 100<<20)+`"}}`),
	} {
		packed := wrapText(t, plain)
		var before, after goruntime.MemStats
		goruntime.ReadMemStats(&before)
		_, err := state.Decode(packed)
		goruntime.ReadMemStats(&after)
		if err != nil {
			assert.ErrorIs(t, err, state.ErrTooLarge, name)
		}
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(256<<20), name)
	}
}
