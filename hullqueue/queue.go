// Package hullqueue is an in-memory bounded queue with a worker pool. Each kind of message gets
// its own, so that a backlog of one kind cannot starve another.
//
// Every accepted message ends in exactly one way: its handler succeeds, it goes
// to [Config.OnFailure], or [Queue.Shutdown] returns it.
package hullqueue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/internal/consumer"
)

const defaultSize = 1000

var (
	// ErrClosed is returned by Submit once Shutdown has begun. It matches [hull.ErrRefused].
	ErrClosed = fmt.Errorf("%w: the queue is shut down", hull.ErrRefused)

	// ErrPanicked matches the failure of a handler that panicked, whose text has the value and stack.
	ErrPanicked = consumer.ErrPanicked
)

// Config describes one kind of message. Its functions are called concurrently.
type Config[T any] struct {
	// Handle processes a message, under the compartment's timeout. It is required.
	Handle func(context.Context, T) error

	// OnFailure is called with each message whose handler failed, timed out or panicked. It is
	// required, since the queue then drops the message.
	OnFailure func(T, error)

	// Size is how many messages may wait for a worker. The default is 1000.
	Size int

	// Options apply to every call; [hull.Idempotent] allows retries.
	Options []hull.Option
}

// Queue starts messages in FIFO order, as many at once as its compartment has slots. It is safe
// for concurrent use, and must be shut down.
type Queue[T any] struct {
	pool           *consumer.Pool[T]
	size           int
	errFull        error
	cancelHandlers context.CancelFunc
}

// New starts a queue. Give each kind of message a compartment of its own.
func New[T any](c *hull.Compartment, config Config[T]) (*Queue[T], error) {
	switch {
	case c == nil:
		return nil, errors.New("hullqueue: a compartment is required")
	case config.Handle == nil:
		return nil, errors.New("hullqueue: Config.Handle is required")
	case config.OnFailure == nil:
		return nil, errors.New("hullqueue: Config.OnFailure is required, or failed messages would be lost")
	case config.Size < 0:
		return nil, fmt.Errorf("hullqueue: Config.Size is %d, and must not be negative", config.Size)
	}
	ctx, cancel := context.WithCancel(context.Background())
	reportFailure := func(message T, err error) {
		if err != nil {
			config.OnFailure(message, err)
		}
	}
	return &Queue[T]{
		pool: consumer.New(consumer.Config[T]{
			Compartment: c, Options: config.Options, Handle: config.Handle, HandlerCtx: ctx, Done: reportFailure, RetryCtx: ctx,
		}),
		size:           cmp.Or(config.Size, defaultSize),
		errFull:        &hull.RefusedError{Compartment: c.Name(), Reason: hull.ReasonFull, RetryAfter: time.Second},
		cancelHandlers: cancel,
	}, nil
}

// Submit accepts a message, or refuses it at once with an error that matches
// [hull.ErrRefused] if the queue is full or shut down.
func (q *Queue[T]) Submit(message T) error {
	switch err := q.pool.Submit(message, q.size); {
	case err == nil:
		return nil
	case errors.Is(err, consumer.ErrClosed):
		return ErrClosed
	default:
		return q.errFull
	}
}

// Len returns how many messages wait for a worker.
func (q *Queue[T]) Len() int { return q.pool.CountBacklog() }

// Unfinished holds the messages that were not completed when Shutdown's context ended, oldest first.
type Unfinished[T any] struct {
	Unstarted   []T // never reached the handler
	Interrupted []T // had their context cancelled, and may have taken effect
}

// Shutdown refuses new messages and waits until the accepted ones are done. If ctx ends first, it
// cancels the handlers without waiting for them, and returns the unfinished messages with
// ctx.Err(). No message is returned twice.
func (q *Queue[T]) Shutdown(ctx context.Context) (Unfinished[T], error) {
	select {
	case <-q.pool.Close():
	case <-ctx.Done():
	}
	unstarted, interrupted := q.pool.Abort()
	q.cancelHandlers() // after Abort, or a canceled message could go to OnFailure
	if len(unstarted)+len(interrupted) == 0 {
		return Unfinished[T]{}, nil
	}
	return Unfinished[T]{unstarted, interrupted}, ctx.Err()
}
