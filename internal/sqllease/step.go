package sqllease

import (
	"context"
	"sync"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/internal/adapter"
	"github.com/watertight-go/hull/internal/process/stack"
	"github.com/watertight-go/hull/internal/spi"
)

// Step is one round trip to the database. Its result may continue to use the context.
type Step[T any, C Conn] func(context.Context, *Lease[C]) (T, error)

// Effect is whether a failed step may have changed the database.
type Effect uint8

// The effects.
const (
	MayWrite Effect = iota
	NoWrite
)

type idempotentKey struct{}

// WithIdempotent lets Acquire retry a step that may have written.
func WithIdempotent(ctx context.Context) context.Context {
	return context.WithValue(ctx, idempotentKey{}, true)
}

func selectRetryOption(ctx context.Context) hull.Option {
	if ctx.Value(idempotentKey{}) != nil {
		return hull.Idempotent()
	}
	return hull.Option{}
}

// Acquire runs step as a call through the compartment, on a connection of source. The text of
// statement names the operation. The lease is nil after an error, and must otherwise be released.
func Acquire[T any, C Conn](ctx context.Context, source *Source[C], statement string, effect Effect, step Step[T, C]) (T, *Lease[C], error) {
	first := &firstStep[T, C]{source: source, step: step, effect: effect, info: spi.CallInfo{Operation: source.operations.getName(statement)}}
	call := hull.Call[stepResult[T, C]]{Attempt: first.runAttempt, Classify: first.classify, Discard: stepResult[T, C].discard}
	// With WalkAway the caller returns at once, while the slot is held until the cancelled query stops.
	result, err := call.Do(ctx, source.Compartment, hull.WalkAway(), hull.Streaming(), selectRetryOption(ctx), adapter.WithInfo(&first.info))
	if err != nil {
		first.inDriver.Lock() // wait until the driver has stopped using the caller's arguments
		defer first.inDriver.Unlock()
	}
	return result.value, result.lease, hideBadConn(err)
}

// firstStep is the state of the step that acquires a lease, shared by its attempts.
type firstStep[T any, C Conn] struct {
	source   *Source[C]
	step     Step[T, C]
	effect   Effect
	info     spi.CallInfo
	inDriver sync.Mutex
}

type stepResult[T any, C Conn] struct {
	value         T
	lease         *Lease[C] // nil after an error
	connectFailed bool
}

func (a stepResult[T, C]) discard() {
	if a.lease != nil {
		_ = a.lease.Close()
	}
}

func (f *firstStep[T, C]) runAttempt(ctx context.Context) (stepResult[T, C], error) {
	stack.Grow() // WalkAway runs each attempt on a new goroutine
	l, err := newLease(ctx, f.source)
	if err != nil {
		return stepResult[T, C]{connectFailed: true}, err
	}
	value, err := f.execute(ctx, l)
	if err == nil && l.Permit.Hold(l) {
		return stepResult[T, C]{value: value, lease: l}, nil
	}
	l.detectStandby(err)
	timedOut := err == nil
	waitForQueryStop(l.returnConn(timedOut))
	if timedOut {
		<-ctx.Done()
		err = ctx.Err()
	}
	return stepResult[T, C]{}, err
}

func (f *firstStep[T, C]) execute(ctx context.Context, l *Lease[C]) (value T, err error) {
	f.inDriver.Lock()
	defer f.inDriver.Unlock()
	if err := ctx.Err(); err != nil {
		return value, err
	}
	returned := false
	defer func() {
		if !returned { // a panic, such as in an argument's Value method
			go l.returnConn(true)
		}
	}()
	value, err = f.step(ctx, l)
	returned = true
	return value, err
}

func (f *firstStep[T, C]) classify(a stepResult[T, C], err error) hull.Verdict {
	verdict := f.source.Classify(err)
	if a.connectFailed {
		verdict.Outcome = hull.Failure
	}
	if (a.connectFailed || f.effect == NoWrite) && verdict.Retryable {
		verdict.Unsent = true
	}
	return verdict
}
