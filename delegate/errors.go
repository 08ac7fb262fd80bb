package delegate

import (
	"errors"
	"slices"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
)

// Errors that any operation on a Worker may return. Test for them with
// [errors.Is].
var (
	// ErrInvalidOutput means that a delegate's result was rejected.
	ErrInvalidOutput = errors.New("invalid delegate output")
	// ErrTimeout means that a wait ran out. The message says what was pending,
	// and a retry goes on from there.
	ErrTimeout = errors.New("timed out")
)

// coder is the method by which Gardener, too, finds error codes.
type coder interface {
	Codes() []gardencorev1beta1.ErrorCode
}

type codedError struct {
	error
	codes []gardencorev1beta1.ErrorCode
}

func (e *codedError) Codes() []gardencorev1beta1.ErrorCode { return e.codes }
func (e *codedError) Unwrap() error                        { return e.error }

// WithCodes adds Gardener error codes to those that err already has. It
// returns nil if err is nil.
func WithCodes(err error, codes ...gardencorev1beta1.ErrorCode) error {
	// Gardener asks only the outermost coder, so that one must know them all.
	all := appendNew(Codes(err), codes)
	if err == nil || len(all) == 0 {
		return err
	}
	return &codedError{error: err, codes: all}
}

// Codes returns the Gardener error codes of err and of all errors that it wraps
// or joins, each code once.
func Codes(err error) []gardencorev1beta1.ErrorCode {
	var codes []gardencorev1beta1.ErrorCode
	if coded, ok := err.(coder); ok {
		codes = appendNew(codes, coded.Codes())
	}
	switch wrapper := err.(type) { //nolint:errorlint // errors.As would stop at the first match.
	case interface{ Unwrap() error }:
		codes = appendNew(codes, Codes(wrapper.Unwrap()))
	case interface{ Unwrap() []error }:
		for _, inner := range wrapper.Unwrap() {
			codes = appendNew(codes, Codes(inner))
		}
	}
	return codes
}

func appendNew(codes, more []gardencorev1beta1.ErrorCode) []gardencorev1beta1.ErrorCode {
	for _, code := range more {
		if !slices.Contains(codes, code) {
			codes = append(codes, code)
		}
	}
	return codes
}

type delayedError struct {
	error
	delay time.Duration
}

func (e *delayedError) Unwrap() error { return e.error }

// RetryAfter asks the controller to try again after delay, in place of its
// usual back-off. It returns nil if err is nil.
func RetryAfter(err error, delay time.Duration) error {
	if err == nil {
		return nil
	}
	return &delayedError{error: err, delay: delay}
}

// RetryDelay returns the delay that [RetryAfter] put on err or on an error that
// it wraps, and 0 if there is none.
func RetryDelay(err error) time.Duration {
	if delayed, ok := errors.AsType[*delayedError](err); ok {
		return max(delayed.delay, 0)
	}
	return 0
}
