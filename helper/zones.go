package helper

import (
	"math"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"
)

// DistributeOverZones returns one zone's share of size. The shares differ by
// at most one, and the first zones get the larger. With no zones, the pool is
// one group that gets it all.
func DistributeOverZones(zoneIndex, size, zoneCount int32) int32 {
	if zoneCount <= 0 {
		return size
	}
	if zoneIndex < size%zoneCount {
		return size/zoneCount + 1
	}
	return size / zoneCount
}

// DistributePositiveIntOrPercent returns one zone's share of a surge or an
// unavailability. total is the pool's maximum for the former, and its minimum
// for the latter.
//
// A count is shared out like machines. A percentage is weighted by the zone's
// share of total, and rounded up. A string that is no percentage is returned as
// it is, and the actuator rejects it by name.
func DistributePositiveIntOrPercent(zoneIndex int32, v intstr.IntOrString, zoneCount, total int32) intstr.IntOrString {
	if v.Type == intstr.Int {
		return intstr.FromInt32(DistributeOverZones(zoneIndex, v.IntVal, zoneCount))
	}
	digits, isPercent := strings.CutSuffix(v.StrVal, "%")
	percent, err := strconv.Atoi(digits)
	if !isPercent || err != nil {
		return v
	}
	if zoneCount > 0 && total%zoneCount != 0 {
		// The order of these operations fixes the rounding, which must be Gardener's.
		mean := float64(total) / float64(zoneCount)
		weight := 100 / mean * float64(DistributeOverZones(zoneIndex, total, zoneCount))
		percent = int(math.Ceil(weight * float64(percent) / 100))
	}
	return intstr.FromString(strconv.Itoa(percent) + "%")
}
