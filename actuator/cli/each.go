package cli

import (
	"context"
	"fmt"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"golang.org/x/sync/errgroup"

	"github.com/workerkit/workerkit/internal/prose"
)

const (
	workersAtOnce = 8
	// workerTimeout keeps a delegate that waits for its cloud from hiding the other Workers.
	workerTimeout = 2 * time.Minute
)

// subject names the Worker of a report's item, and says why it has no result.
type subject struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Error     string `json:"error,omitempty"`
}

func (s subject) key() string { return s.Namespace + "/" + s.Name }

// item is one Worker's part of a report.
type item[T any] interface {
	*T
	about() *subject
}

func (s *subject) about() *subject { return s }

// examineAll fills one item for each Worker. A Worker's error goes into its item, and the
// returned one counts them.
func examineAll[T any, P item[T]](ctx context.Context, all []*extensionsv1alpha1.Worker, examine func(context.Context, *extensionsv1alpha1.Worker, P) error) ([]T, error) {
	items := make([]T, len(all))
	var running errgroup.Group
	running.SetLimit(workersAtOnce)
	for i, worker := range all {
		running.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, workerTimeout)
			defer cancel()
			result := P(&items[i])
			*result.about() = subject{Namespace: worker.Namespace, Name: worker.Name}
			err := examine(ctx, worker, result)
			if err != nil {
				result.about().Error = err.Error()
			}
			return err
		})
	}
	if running.Wait() == nil {
		return items, nil
	}
	var failed []string
	for i := range items {
		if about := P(&items[i]).about(); about.Error != "" {
			failed = append(failed, about.key())
		}
	}
	if len(all) == 1 {
		return items, fmt.Errorf("%s: %s", failed[0], P(&items[0]).about().Error)
	}
	return items, fmt.Errorf("there is no result for %d of %d Workers: %s", len(failed), len(all), prose.List(failed))
}
