package machines_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/workerkit/workerkit/internal/machines"
)

func TestOriginOf(t *testing.T) {
	long := func(n int) string { return strings.Repeat("x", n) }
	for name, c := range map[string]struct {
		machine     string
		deployments []string
		want        *machines.Origin
	}{
		"ordinary":                 {"s-cpu-z1-5d8f7-abcde", []string{"s-cpu-z1", "s-cpu-z2"}, &machines.Origin{Deployment: "s-cpu-z1", Hash: "5d8f7"}},
		"an old, long hash":        {"s-cpu-7d9f8b6c5d-abcde", []string{"s-cpu"}, &machines.Origin{Deployment: "s-cpu", Hash: "7d9f8b6c5d"}},
		"the longer of two pools":  {"s-cpu-big-5d8f7-abcde", []string{"s-cpu", "s-cpu-big"}, &machines.Origin{Deployment: "s-cpu-big", Hash: "5d8f7"}},
		"the shorter of two pools": {"s-cpu-5d8f7-abcde", []string{"s-cpu", "s-cpu-5d8f7"}, &machines.Origin{Deployment: "s-cpu", Hash: "5d8f7"}},
		"a longer pool is missing": {"s-cpu-big-5d8f7-abcde", []string{"s-cpu"}, nil},
		"not MCM's":                {"bastion", []string{"s-cpu"}, nil},
		"no name":                  {"", []string{"s-cpu"}, nil},
		"just fits":                {long(51) + "-5d8f7-abcde", []string{long(51)}, &machines.Origin{Deployment: long(51), Hash: "5d8f7"}},
		"cut in the hash":          {long(54) + "-5d8abcde", []string{long(54)}, &machines.Origin{Deployment: long(54), Hash: "5d8", Cut: true}},
		"cut before the hash":      {long(58) + "abcde", []string{long(60)}, &machines.Origin{Deployment: long(60), Cut: true}},
		"cut after a longer pool":  {long(53) + "-big-abcde", []string{long(53), long(53) + "-big"}, &machines.Origin{Deployment: long(53) + "-big", Cut: true}},
		"cut before the zone":      {long(58) + "abcde", []string{long(58) + "-z1", long(58) + "-z2"}, nil},
	} {
		origin, fits := machines.OriginOf(c.machine, c.deployments)
		if assert.Equal(t, c.want != nil, fits, name) && fits {
			assert.Equal(t, *c.want, origin, name)
			assert.True(t, origin.Fits(c.want.Deployment+"-"+c.want.Hash), name)
			assert.Equal(t, c.want.Cut, origin.Fits(c.want.Deployment+"-"+c.want.Hash+"f7"), name)
		}
	}
}
