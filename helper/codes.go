package helper

import (
	"maps"
	"regexp"
	"slices"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"

	"github.com/workerkit/workerkit/internal/kube"
)

// ClassifyByMessage returns a classifier for the actuator that gives an error
// the code of every pattern that its message matches. MCM passes a cloud's
// errors on as text only, so their codes can be found in no other way.
func ClassifyByMessage(patterns map[gardencorev1beta1.ErrorCode]*regexp.Regexp) func(error) []gardencorev1beta1.ErrorCode {
	matchers := map[gardencorev1beta1.ErrorCode]func(string) bool{}
	for code, pattern := range patterns {
		if pattern != nil {
			matchers[code] = pattern.MatchString
		}
	}
	return ClassifyByFunc(matchers)
}

// ClassifyByFunc is [ClassifyByMessage] for functions that test a message. It
// takes the map that Gardener's providers call KnownCodes.
func ClassifyByFunc(matchers map[gardencorev1beta1.ErrorCode]func(string) bool) func(error) []gardencorev1beta1.ErrorCode {
	matchers = maps.Clone(matchers)
	codes := slices.Sorted(maps.Keys(matchers))
	return func(err error) []gardencorev1beta1.ErrorCode {
		if err == nil {
			return nil
		}
		message := err.Error()
		return kube.Filter(codes, func(code gardencorev1beta1.ErrorCode) bool {
			return matchers[code] != nil && matchers[code](message)
		})
	}
}
