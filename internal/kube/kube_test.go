package kube_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/workerkit/workerkit/internal/kube"
)

func TestOnConflictReportsAStepWhoseContextHasEnded(t *testing.T) {
	for _, ended := range []error{context.Canceled, context.DeadlineExceeded} {
		assert.ErrorIs(t, kube.OnConflict(func() error { return fmt.Errorf("writing: %w", ended) }), ended)
	}
}

func TestOnConflictGivesUpAfterTenTries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tries := 0
		err := kube.OnConflict(func() error {
			tries++
			return apierrors.NewConflict(schema.GroupResource{}, "a", nil)
		})
		assert.True(t, apierrors.IsConflict(err))
		assert.Equal(t, 10, tries)
	})
}
