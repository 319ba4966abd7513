package hull

import (
	"context"
	"errors"
	"fmt"

	"github.com/watertight-go/hull/internal/spi"
)

// Do runs fn under the protection of c. fn should honour the context it is
// given, which ends at the timeout and when fn returns.
//
// The error is a refusal ([ErrRefused]), a timeout ([context.DeadlineExceeded]),
// the caller's cancellation, or whatever the last attempt returned. A success
// that comes after the timeout is still returned, since its work has been done.
// A panic in fn reaches the caller.
func Do[T any](ctx context.Context, c *Compartment, fn func(context.Context) (T, error), options ...Option) (T, error) {
	call := Call[T]{Attempt: fn}
	return call.do(ctx, c, mergeOptions(options))
}

// Call is the long form of [Do]. Only Attempt is required.
type Call[T any] struct {
	// Attempt makes one attempt. If its result keeps working after it returns, as
	// a response body does, it calls [Permit.Hold] on [PermitFrom] its context;
	// see [Streaming].
	Attempt func(context.Context) (T, error)

	// Classify classifies a result; the default is [Config.Classify]. Timeouts
	// and the caller's cancellation override its Outcome.
	Classify func(T, error) Verdict

	// Failover makes the call on another provider, usually by [Do] on that provider's compartment, to
	// which it passes on options: the call's own, and [Within] its remaining deadline. It runs at most
	// once: when the call is refused, or has failed and is [Idempotent] or was never sent. Its result is
	// classified like an attempt's. If it fails too, the call's own result is returned, unless only the
	// other provider received the call.
	//
	// If an attempt of an Idempotent call without [Streaming] is overdue, Failover runs beside it on
	// another goroutine. The first to succeed cancels the other, and the call waits for both to return.
	Failover func(ctx context.Context, options ...Option) (T, error)

	// Fallback provides the result when the call was refused, failed or got pushback, and Failover
	// has not served it. It is given the call's error, and runs in a compartment of its own, as
	// [Config.Fallback] sets out. If it fails too, the call's own result is returned.
	Fallback func(ctx context.Context, cause error) (T, error)

	// Discard frees a result that nobody will receive. Each result that Attempt or Failover
	// returns is either returned to the caller or discarded, exactly once.
	Discard func(T)
}

// Do runs the call under the protection of c, as the function [Do] describes.
func (call Call[T]) Do(ctx context.Context, c *Compartment, options ...Option) (T, error) {
	return call.do(ctx, c, mergeOptions(options))
}

// result is the result of one attempt, or of a call that made none.
type result[T any] struct {
	value   T
	err     error
	verdict Verdict
	owned   bool // value came from Attempt, and must be returned or discarded
}

func (call *Call[T]) do(ctx context.Context, c *Compartment, options spi.CallOptions) (T, error) {
	if c.group != nil {
		c = c.pin(ctx, options.Info)
		defer c.unpin()
	}
	var cs callState
	cs.bind(ctx, c, options, findMetadata(ctx))
	cs.begin(call.Failover != nil, call.Fallback != nil)

	var last result[T]
	finished, dependencyFailed := false, true
	var endTrace func(Outcome, error)
	if cs.tracer != nil {
		endTrace = cs.traceCall()
	}
	defer func() {
		if !finished { // a panic or runtime.Goexit is passing through
			cs.abort()
			call.discard(&last)
			last.verdict.Outcome = Failure
		}
		if endTrace != nil {
			endTrace(last.verdict.Outcome, last.err)
		}
		if cs.isRetrying || cs.metadata.ingress != nil {
			cs.finish(dependencyFailed)
		}
	}()
	isServedByFailover := false
	if call.Failover == nil {
		call.attemptUntilDone(&cs, &last, nil)
	} else {
		isServedByFailover = call.attemptOrFailOver(&cs, &last)
	}
	dependencyFailed = isServedByFailover || cs.isDependencyFailure(&last.verdict)
	if dependencyFailed && !isServedByFailover && call.Fallback != nil {
		call.runFallback(&cs, &last)
	}
	finished = true
	return last.value, last.err
}

// attemptUntilDone is the one call loop. It leaves the call's result in last. f is nil without a Failover.
func (call *Call[T]) attemptUntilDone(cs *callState, last *result[T], f *failover[T]) {
	for {
		permit, err := cs.admit()
		if err != nil {
			if cs.attemptCount == 0 {
				last.err, last.verdict.Outcome, last.verdict.Pushback = err, Ignored, true
			} else if last.err != nil && errors.Is(err, context.Canceled) {
				last.err = fmt.Errorf("%w after: %w", err, last.err)
			}
			return
		}
		call.discard(last)

		var preempted <-chan struct{}
		if f != nil {
			preempted = f.armRace(cs, permit)
		}
		if delay := cs.computeHedgeDelay(); delay > 0 || cs.options.Has(spi.WalkAway) {
			call.attemptAsync(cs, last, delay, preempted)
		} else {
			call.attempt(permit, last)
		}
		if f != nil {
			f.endAttempt(cs, &last.verdict)
		}

		backoff, retry := cs.finishAttempt(&last.verdict, &last.err, last.owned)
		if !retry {
			return
		}
		bufferResult(cs, last, backoff)
		cs.waitForRetry(backoff)
	}
}

func (call *Call[T]) attempt(permit *Permit, r *result[T]) {
	r.value, r.err = call.Attempt(permit.Context())
	r.owned = true
	if call.Classify == nil && r.err == nil { // spares a plain success the function call
		r.verdict = Verdict{}
	} else {
		call.classify(permit.compartment, r)
	}
}

func (call *Call[T]) classify(c *Compartment, r *result[T]) {
	if call.Classify != nil {
		r.verdict = call.Classify(r.value, r.err)
	} else {
		r.verdict = c.config.Load().classify(r.err)
	}
}

func (call *Call[T]) discard(r *result[T]) {
	if !r.owned {
		return
	}
	value := r.value
	*r = result[T]{}
	if call.Discard != nil {
		call.Discard(value)
	}
}
