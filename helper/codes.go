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
	patterns = maps.Clone(patterns)
	codes := slices.Sorted(maps.Keys(patterns))
	return func(err error) []gardencorev1beta1.ErrorCode {
		if err == nil {
			return nil
		}
		message := err.Error()
		return kube.Filter(codes, func(code gardencorev1beta1.ErrorCode) bool {
			return patterns[code] != nil && patterns[code].MatchString(message)
		})
	}
}
