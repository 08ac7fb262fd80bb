package controller

import (
	"strings"
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/workerkit/workerkit/internal/lifecycle"
)

// worker builds one from words: an operation annotation, "deleted", "held" for the
// finalizer, and a last operation such as "Migrate/Succeeded".
func worker(words string) *extensionsv1alpha1.Worker {
	w := &extensionsv1alpha1.Worker{}
	for word := range strings.FieldsSeq(words) {
		switch operation, outcome, isLast := strings.Cut(word, "/"); {
		case isLast:
			w.Status.LastOperation = &gardencorev1beta1.LastOperation{
				Type: gardencorev1beta1.LastOperationType(operation), State: gardencorev1beta1.LastOperationState(outcome),
			}
		case word == "deleted":
			w.DeletionTimestamp = &metav1.Time{}
		case word == "held":
			w.Finalizers = []string{Finalizer}
		case word == "newer":
			w.Generation++
		case word == "again":
			metav1.SetMetaDataAnnotation(&w.ObjectMeta, v1beta1constants.GardenerTimestamp, "later")
		case word == "sealed":
			w.Status.State = &runtime.RawExtension{Raw: []byte(`{"workerkit":{"sealed":true}}`)}
		case word == "marked":
			metav1.SetMetaDataAnnotation(&w.ObjectMeta, lifecycle.ReplayAnnotation, "done")
		default:
			metav1.SetMetaDataAnnotation(&w.ObjectMeta, v1beta1constants.GardenerOperation, word)
		}
	}
	return w
}

func TestDue(t *testing.T) {
	for words, want := range map[string]gardencorev1beta1.LastOperationType{
		"":                               opCreate,
		"reconcile Create/Error":         opCreate,
		"Create/Succeeded":               opReconcile,
		"Restore/Succeeded":              opReconcile,
		"migrate deleted held":           opMigrate,
		"Migrate/Error":                  opMigrate,
		"reconcile Migrate/Error":        opReconcile,
		"reconcile sealed Migrate/Error": opMigrate,
		"restore deleted held":           opDelete,
		"deleted":                        opNone,
		"restore Migrate/Succeeded":      opRestore,
		"reconcile Restore/Processing":   opRestore,
		"wait-for-state":                 opNone,
		"wait-for-state Restore/Error":   opNone,
		"reconcile Migrate/Succeeded":    opNone,
		"deleted held Migrate/Succeeded": opNone,
	} {
		assert.Equal(t, want, due(worker(words)), words)
	}
}

func TestAdmissionOfChanges(t *testing.T) {
	for _, c := range []struct {
		before, after            string
		asked, ignoring, cancels bool
	}{
		{"", "reconcile", true, true, true},
		{"", "migrate", true, true, true},
		{"restore", "restore again", true, true, true},
		{"wait-for-state", "restore", true, true, true},
		{"", "wait-for-state", false, false, true},
		{"", "newer", false, true, true},
		{"held", "held deleted", true, true, true},
		{"deleted", "deleted", true, true, false},
		{"restore", "restore", true, true, false},
		// The controller's own writes.
		{"reconcile", "", false, false, false},
		{"reconcile", "reconcile held", false, false, false},
		{"restore", "restore marked", false, false, false},
		{"restore Restore/Processing", "restore Restore/Error", false, false, false},
		{"deleted Delete/Processing", "deleted Delete/Error", false, false, false},
	} {
		before, after, why := worker(c.before), worker(c.after), c.before+" -> "+c.after
		assert.Equal(t, c.asked, settings{}.admitsChange(before, after), why)
		assert.Equal(t, c.ignoring, settings{ignoreAnnotation: true}.admitsChange(before, after), why)
		assert.Equal(t, c.cancels, supersedes(before, after), why)
	}
}

func TestAdmissionAtStartUp(t *testing.T) {
	for words, want := range map[string]bool{
		"": true, "Reconcile/Error": true, "reconcile Reconcile/Succeeded": true, "deleted Reconcile/Succeeded": true, "Reconcile/Succeeded": false,
	} {
		assert.Equal(t, want, settings{}.admitsNew(worker(words)), words)
		assert.True(t, settings{ignoreAnnotation: true}.admitsNew(worker(words)), words)
	}
}

func TestServesItsTypeAndClassesOnly(t *testing.T) {
	of := func(workerType string, class *extensionsv1alpha1.ExtensionClass) *extensionsv1alpha1.Worker {
		return &extensionsv1alpha1.Worker{Spec: extensionsv1alpha1.WorkerSpec{DefaultSpec: extensionsv1alpha1.DefaultSpec{Type: workerType, Class: class}}}
	}
	garden := new(extensionsv1alpha1.ExtensionClassGarden)
	plain, forGarden := newSettings("a", nil), newSettings("a", []Option{WithExtensionClasses(*garden)})
	assert.True(t, plain.serves(of("a", nil)))
	assert.False(t, plain.serves(of("b", nil)))
	assert.False(t, plain.serves(of("a", garden)))
	assert.True(t, forGarden.serves(of("a", garden)))
	assert.False(t, forGarden.serves(of("a", nil)))
}
