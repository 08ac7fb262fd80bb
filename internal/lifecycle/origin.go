package lifecycle

import (
	"fmt"
	"strconv"
	"strings"
)

// Origin names a replay, on the objects that it creates.
type Origin struct {
	worker string
	// counter and digest are those of its snapshot, which may have neither.
	counter int
	digest  string
}

// Origin returns that of a replay that begins now.
func (v *View) Origin() Origin {
	return Origin{worker: string(v.live.UID), counter: v.stamp.Counter, digest: digest(v.State())}
}

func (o Origin) String() string { return fmt.Sprintf("%s/%d/%s", o.worker, o.counter, o.digest) }

// ParseOrigin is false for an object that no replay has created.
func ParseOrigin(text string) (Origin, bool) {
	parts := strings.Split(text, "/")
	if len(parts) != 3 {
		return Origin{}, false
	}
	counter, err := strconv.Atoi(parts[1])
	return Origin{worker: parts[0], counter: counter, digest: parts[2]}, err == nil
}

// IsOfAnotherWorker reports whether an earlier Worker of this name has made the replay.
func (v *View) IsOfAnotherWorker(o Origin) bool { return o.worker != string(v.live.UID) }

// SealIsNewerThan reports whether the snapshot is the final one of a Migrate that came after the replay.
func (v *View) SealIsNewerThan(o Origin) bool {
	fromBackup := v.live.Annotations[RecoveryAnnotation] != "" && v.stamp.By != v.live.UID
	return v.stamp.Sealed && !fromBackup && o.counter > 0 && o.counter < v.stamp.Counter
}

// GardenletHasReplaced reports whether gardenlet restores another snapshot than the replay had.
// Its snapshots have no counter, so that does not prove which is newer.
func (v *View) GardenletHasReplaced(o, current Origin) bool {
	return v.Move == GardenletRestores && v.live.Annotations[RecoveryAnnotation] == "" && v.IsOfAnotherWorker(o) &&
		current.counter == 0 && current.digest != "" && current.digest != o.digest
}
