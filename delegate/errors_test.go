package delegate_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/workerkit/workerkit/delegate"
)

const (
	quota    = gardencorev1beta1.ErrorInfraQuotaExceeded
	depleted = gardencorev1beta1.ErrorInfraResourcesDepleted
)

func TestCodesSurviveWrappingAndJoining(t *testing.T) {
	cause := errors.New("no more cores")
	err := errors.Join(
		fmt.Errorf("zone a: %w", delegate.WithCodes(cause, quota)),
		delegate.RetryAfter(delegate.WithCodes(errors.New("sold out"), depleted, quota), time.Minute),
	)
	assert.Equal(t, []gardencorev1beta1.ErrorCode{quota, depleted}, delegate.Codes(err))
	assert.ErrorIs(t, err, cause)
	assert.Equal(t, time.Minute, delegate.RetryDelay(err))
}

func TestTheOutermostCoderHasAllCodes(t *testing.T) {
	err := delegate.WithCodes(fmt.Errorf("outer: %w", delegate.WithCodes(errors.New("inner"), quota)), depleted)
	var first interface {
		Codes() []gardencorev1beta1.ErrorCode
	}
	require.ErrorAs(t, err, &first)
	assert.Equal(t, []gardencorev1beta1.ErrorCode{quota, depleted}, first.Codes())
	assert.EqualError(t, err, "outer: inner")
}

func TestNoErrorStaysNoError(t *testing.T) {
	assert.NoError(t, delegate.WithCodes(nil, quota))
	assert.NoError(t, delegate.RetryAfter(nil, time.Second))
	assert.Empty(t, delegate.Codes(nil))
	assert.Zero(t, delegate.RetryDelay(errors.New("plain")))
}
