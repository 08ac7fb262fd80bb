package lifecycle

import (
	"fmt"
	"strconv"
	"strings"
)

// Origin names the Worker and the snapshot of a replay, for the objects that it creates.
func (v *View) Origin() string {
	return fmt.Sprintf("%s/%d/%s", v.live.UID, v.stamp.Counter, digest(v.State()))
}

// Supersedes returns a test for the origins that are older than the Worker's snapshot. That must
// be the final one of a Migrate: any other may lack a Machine that an earlier replay has created.
func (v *View) Supersedes() func(origin string) bool {
	current := digest(v.State())
	return func(origin string) bool {
		parts := strings.Split(origin, "/")
		if len(parts) != 3 || v.live.Annotations[RecoveryAnnotation] != "" && v.stamp.By != v.live.UID {
			return false
		}
		if v.stamp.Sealed {
			counter, err := strconv.Atoi(parts[1])
			return err == nil && counter < v.stamp.Counter
		}
		// Gardenlet's snapshots have no counter. It creates a Worker for each migration.
		return v.Move == GardenletRestores && current != "" && parts[0] != string(v.live.UID) && parts[2] != current
	}
}
