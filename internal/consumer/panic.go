package consumer

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/internal/adapter"
)

// ErrPanicked matches the result of a handler that did not return.
var ErrPanicked = errors.New("hull: the handler panicked")

var errExited = fmt.Errorf("%w: runtime.Goexit", ErrPanicked)

// newRecoveringCall returns a call of handle that converts a panic into a non-retryable failure,
// since a worker has no caller to propagate it to.
func newRecoveringCall(c *hull.Compartment, handle func(context.Context) error) hull.Call[struct{}] {
	return hull.Call[struct{}]{
		Attempt: func(ctx context.Context) (_ struct{}, err error) {
			defer func() {
				if value := recover(); value != nil {
					err = fmt.Errorf("%w: %v\n%s", ErrPanicked, value, debug.Stack())
				}
			}()
			return struct{}{}, handle(ctx)
		},
		Classify: func(_ struct{}, err error) hull.Verdict {
			if err == nil {
				return hull.Verdict{}
			}
			if errors.Is(err, ErrPanicked) {
				return hull.Verdict{Outcome: hull.Failure}
			}
			return adapter.ApplyUserClassifier(c, err, hull.Classify(err))
		},
	}
}
