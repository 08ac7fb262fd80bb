package apistore

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func create(t *testing.T, s *Store, finalizers ...string) *corev1.Secret {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "a", Finalizers: finalizers}}
	require.NoError(t, s.Create(t.Context(), secret))
	return secret
}

func TestDeleteOfAnEarlierUIDSparesTheSuccessor(t *testing.T) {
	s := New("seed")
	first := create(t, s)
	require.NoError(t, s.Delete(t.Context(), first))
	create(t, s)
	assert.True(t, apierrors.IsConflict(s.Delete(t.Context(), first, client.Preconditions{UID: &first.UID})))
	assert.Len(t, PeekAll[*corev1.Secret](s), 1)
}

func TestTerminatingObjectGetsNoNewFinalizer(t *testing.T) {
	s := New("seed")
	require.NoError(t, s.Delete(t.Context(), create(t, s, "example.com/old")))
	secret := Peek[*corev1.Secret](s, "a").DeepCopy()
	secret.Finalizers = append(secret.Finalizers, "example.com/new")
	assert.True(t, apierrors.IsInvalid(s.Update(t.Context(), secret)))
}

func TestOnlyAChangeRaisesTheVersion(t *testing.T) {
	s := New("seed")
	secret := create(t, s)
	before := secret.DeepCopy()
	require.NoError(t, s.Update(t.Context(), secret))
	assert.Equal(t, before.ResourceVersion, secret.ResourceVersion)

	secret.Data = map[string][]byte{"key": []byte("value")}
	require.NoError(t, s.Patch(t.Context(), secret, client.MergeFrom(before)))
	assert.Equal(t, "value", string(Peek[*corev1.Secret](s, "a").Data["key"]))
	assert.True(t, apierrors.IsConflict(s.Update(t.Context(), before)))
}
