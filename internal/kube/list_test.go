package kube_test

import (
	"cmp"
	"context"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/testing/scenario"
)

// pager serves n secrets as an API server, or a cache, would.
type pager struct {
	client.Reader
	n               int
	cached, expires bool
	requests        int
}

func (p *pager) List(_ context.Context, list client.ObjectList, opts ...client.ListOption) error {
	o := new(client.ListOptions).ApplyOptions(opts)
	p.requests++
	if p.expires && o.Continue != "" {
		return apierrors.NewResourceExpired("too old")
	}
	from, _ := strconv.Atoi(o.Continue)
	to := min(p.n, from+cmp.Or(int(o.Limit), p.n))
	for i := from; i < to; i++ {
		list.(*corev1.SecretList).Items = append(list.(*corev1.SecretList).Items, corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(i)}})
	}
	if p.cached {
		list.SetContinue("none")
		return nil
	}
	list.SetResourceVersion("7")
	if to < p.n {
		list.SetContinue(strconv.Itoa(to))
	}
	return nil
}

func TestListReturnsEveryObjectOnce(t *testing.T) {
	for why, c := range map[string]struct {
		pager
		want int
	}{
		"three pages":                 {pager{n: 1200}, 3},
		"an expired token":            {pager{n: 1200, expires: true}, 3},
		"a cache that cuts the list":  {pager{n: 1200, cached: true}, 2},
		"a cache with a shorter list": {pager{n: 20, cached: true}, 1},
	} {
		got, err := kube.List[*corev1.Secret](t.Context(), &c.pager, &corev1.SecretList{})
		require.NoError(t, err, why)
		assert.Len(t, got, c.n, why)
		assert.Len(t, kube.ByName(got), c.n, why)
		assert.Equal(t, c.want, c.requests, why)
	}
}

func TestListReadsAWholeCacheOfControllerRuntime(t *testing.T) {
	seed := actuatortest.NewSeed()
	const secrets = 501
	for i := range secrets {
		require.NoError(t, seed.Client().Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: strconv.Itoa(i)}}))
	}
	mgr, err := seed.NewManager()
	require.NoError(t, err)
	scenario.Start(t, mgr)
	require.True(t, mgr.GetCache().WaitForCacheSync(t.Context()))

	got, err := kube.List[*corev1.Secret](t.Context(), mgr.GetCache(), &corev1.SecretList{})
	require.NoError(t, err)
	assert.Len(t, kube.ByName(got), secrets)
}
