package kube

import (
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/prose"
)

// maxNote is the length above which the API server refuses an event.
const maxNote = 1024

// Emit records an event, unless the recorder is nil. note is not a format.
func Emit(to events.EventRecorder, about client.Object, eventType, reason, action, note string) {
	if to != nil {
		to.Eventf(about, nil, eventType, reason, action, "%s", prose.Plain(note, maxNote))
	}
}
