package machines

import (
	"regexp"
	"strings"
)

// MCM names a set <deployment>-<hash>, and the API server names its Machines
// <set>-<five random characters>. To stay within 63 characters, the API server
// cuts the end off "<set>-".
const (
	maxName   = 63
	randomLen = 5
)

var (
	machineName = regexp.MustCompile(`^(.+)-([a-z0-9]+)-[a-z0-9]{5}$`)
	// cutHash is what a name of full length can have left of "<hash>-". MCM's hash has
	// five characters, all of which are hexadecimal digits.
	cutHash    = regexp.MustCompile(`^([0-9a-f]{0,5}|[0-9a-f]{5,}-)$`)
	randomPart = regexp.MustCompile(`^[a-z0-9]{5}$`)
)

// Origin is where MCM has created a Machine.
type Origin struct {
	Deployment string
	// Hash follows the deployment's name in the set's.
	Hash string
	// Cut says that Hash may be only the start of that, or empty.
	Cut bool
}

// OriginOf returns the one of the deployments in which a Machine of that name was
// created. It fails if there is none, and if the name was cut so short that several fit.
func OriginOf(machine string, deployments []string) (Origin, bool) {
	var fitting []Origin
	parts := machineName.FindStringSubmatch(machine)
	for _, deployment := range deployments {
		if len(machine) == maxName {
			if origin, fits := cutOrigin(machine, deployment); fits {
				fitting = append(fitting, origin)
			}
		} else if parts != nil && parts[1] == deployment {
			fitting = append(fitting, Origin{Deployment: deployment, Hash: parts[2]})
		}
	}
	if len(fitting) != 1 {
		return Origin{}, false
	}
	return fitting[0], true
}

func cutOrigin(machine, deployment string) (Origin, bool) {
	start, random := machine[:maxName-randomLen], machine[maxName-randomLen:]
	hash, follows := strings.CutPrefix(start, deployment+"-")
	switch {
	case !randomPart.MatchString(random):
		return Origin{}, false
	case follows:
		whole, complete := strings.CutSuffix(hash, "-")
		return Origin{Deployment: deployment, Hash: whole, Cut: !complete}, cutHash.MatchString(hash)
	default:
		return Origin{Deployment: deployment, Cut: true}, strings.HasPrefix(deployment, start)
	}
}

// Set returns the name of the set, as far as it is known.
func (o Origin) Set() string { return o.Deployment + "-" + o.Hash }

// Fits reports whether the Machine can have been created in the set.
func (o Origin) Fits(set string) bool {
	return set == o.Set() || o.Cut && strings.HasPrefix(set, o.Set())
}
