package hull

import (
	"context"
	"errors"
	"time"

	"github.com/watertight-go/hull/internal/policy/circuitbreaker"
	"github.com/watertight-go/hull/internal/policy/failback"
	"github.com/watertight-go/hull/internal/spi"
)

// failoverState is what the retry policy and the queues need to know of a call's failover.
type failoverState uint8

const (
	failoverUnavailable failoverState = iota // there is none, it has failed, or the call must not move
	failoverAvailable
	failoverRacing // it is running beside the attempt, or has won
)

// failoverOutcome is how a call's Failover ended.
type failoverOutcome uint8

const (
	failoverNotRun failoverOutcome = iota
	failoverServed
	failoverFailed
	failoverRefused
	failoverCanceled
)

// mayHaveRun reports whether the other provider may have received the call.
func (o failoverOutcome) mayHaveRun() bool { return o != failoverNotRun && o != failoverRefused }

// failover is the state of a call that has a Failover, which runs at most once.
type failover[T any] struct {
	call        Call[T] // a copy, so that the original stays on the caller's stack
	compartment *Compartment
	traits      spi.Traits
	request     spi.FailoverRequest // nil without an adapter

	hadEffect bool // an attempt ended without Verdict.Unsent
	outcome   failoverOutcome
	race      *failoverRace[T] // nil unless one is armed or has started
}

// attemptOrFailOver is attemptUntilDone for a call with a Failover. It reports whether last is
// the failover's result and needs no fallback.
func (call *Call[T]) attemptOrFailOver(cs *callState, last *result[T]) (served bool) {
	f := &failover[T]{call: *call, compartment: cs.compartment, traits: cs.options.Traits}
	if cs.options.Info != nil {
		f.request = cs.options.Info.Failover
	}
	if cs.cachedRefusal == nil && cs.shouldDivert() && f.divert(cs, last) {
		return f.outcome == failoverServed
	}
	f.updateState(cs)
	defer f.abortRace()
	call.attemptUntilDone(cs, last, f)

	hasFailed := cs.isDependencyFailure(&last.verdict)
	switch {
	case f.race != nil:
		served = f.finishRace(cs, last, hasFailed)
	case hasFailed && cs.failoverState == failoverAvailable && cs.hasTimeLeft():
		served = f.moveOn(cs, last)
	}
	if f.outcome.mayHaveRun() {
		last.err = maskErrRefused(last.err)
	}
	return served
}

// mayRepeat reports whether the call may go to a second provider after the first has received it.
func (f *failover[T]) mayRepeat() bool {
	if f.request != nil {
		return f.request.MayRepeat()
	}
	return f.traits&spi.Idempotent != 0
}

func (f *failover[T]) mayBeDelivered() bool {
	return f.hadEffect && (f.request == nil || f.request.MayBeDelivered())
}

// updateState decides whether the call may move on, given its attempts so far.
func (f *failover[T]) updateState(cs *callState) {
	mayMove := f.mayRepeat() || !f.mayBeDelivered() && (f.request == nil || f.request.MayRedirect())
	if cs.failoverState = failoverUnavailable; mayMove && f.outcome == failoverNotRun {
		cs.failoverState = failoverAvailable
	}
}

// endAttempt is called when an attempt has ended with verdict, before a retry is planned.
func (f *failover[T]) endAttempt(cs *callState, verdict *Verdict) {
	f.hadEffect = f.hadEffect || !verdict.Unsent
	if f.race != nil && f.race.stopTimer() {
		f.race = nil
	}
	switch {
	case f.race == nil:
		f.updateState(cs)
	case f.race.isLost():
		cs.failoverState = failoverUnavailable
	default:
		cs.failoverState = failoverRacing
	}
}

// moveOn runs the failover after the call has failed with last. If that fails too, last stays,
// unless it would tell the caller that nothing was delivered.
func (f *failover[T]) moveOn(cs *callState, last *result[T]) (served bool) {
	cs.now = cs.compartment.now()
	bufferResult(cs, last, 0)
	wasDelivered := cs.attemptCount > 0 && f.mayBeDelivered()
	var next result[T]
	next, f.outcome = f.run(cs.ctx, cs.deadline)
	if f.outcome == failoverRefused || f.outcome == failoverFailed && wasDelivered {
		f.call.discard(&next)
		return false
	}
	f.call.discard(last)
	*last = next
	return f.outcome == failoverServed
}

// divert runs the failover before any attempt, and reports whether that has ended the call.
func (f *failover[T]) divert(cs *callState, last *result[T]) (ended bool) {
	c := cs.compartment
	*last, f.outcome = f.run(cs.ctx, cs.deadline)
	cs.now = c.now()
	if f.outcome == failoverRefused || f.outcome == failoverFailed && f.mayRepeat() && cs.hasTimeLeft() {
		f.call.discard(last)
		*last = result[T]{}
		return false
	}
	c.mu.Lock()
	defer c.unlock()
	cs.countUnadmittedLocked(c.newRefusalLocked(ReasonBreakerOpen, 0))
	return true
}

// inheritedTraits are the options of a call that hold for its failover too.
const inheritedTraits = spi.Idempotent | spi.Hedged | spi.WalkAway | spi.Streaming | spi.Ingress

// run calls Failover and counts its outcome. deadline is on the compartment's clock, or never.
func (f *failover[T]) run(ctx context.Context, deadline time.Duration) (r result[T], outcome failoverOutcome) {
	c, options := f.compartment, spi.CallOptions{Traits: f.traits & inheritedTraits}
	if deadline < never {
		options.Traits, options.Within = options.Traits|spi.Within, deadline-c.now()
	}
	outcome = failoverFailed // if it panics
	defer func() { c.recordFailover(outcome) }()

	r.value, r.err = f.call.Failover(ctx, Option(spi.NewOption(options)))
	if errors.Is(r.err, ErrRefused) {
		return r, failoverRefused
	}
	r.owned = true
	switch f.call.classify(c, &r); {
	case r.err != nil && errors.Is(ctx.Err(), context.Canceled):
		r.verdict = Verdict{Outcome: Ignored}
		return r, failoverCanceled
	case r.verdict.Outcome == Success && !r.verdict.Pushback:
		return r, failoverServed
	}
	return r, failoverFailed
}

func (c *Compartment) recordFailover(outcome failoverOutcome) {
	c.mu.Lock()
	defer c.unlock()
	switch outcome {
	case failoverServed:
		if c.counts.FailoversServed++; c.failback == nil {
			c.failback = &failback.Ramp{}
		}
	case failoverFailed:
		c.counts.FailoversFailed++
		c.failback = nil // no call is diverted from a recovered dependency to one that fails
	case failoverRefused:
		c.counts.FailoversRefused++
	default:
		c.counts.FailoversCanceled++
	}
}

// beginFailbackLocked is called when the breaker of scope has closed.
func (c *Compartment) beginFailbackLocked(scope circuitbreaker.Keys) {
	if c.failback != nil {
		c.failback.Begin(c.now(), scope)
	}
}

func (cs *callState) shouldDivert() bool {
	c := cs.compartment
	if c.stripes.Load() != nil { // they stay closed during a failback
		return false
	}
	c.mu.Lock()
	defer c.unlock()
	return c.failback != nil && cs.config.Mode != Observe && c.failback.ShouldDivert(cs.now, cs.keys)
}

func (cs *callState) hasTimeLeft() bool {
	return cs.ctx.Err() == nil && cs.compartment.now() < cs.deadline
}

// computeWaitDeadline returns until when the call may wait in a queue or back off. A call that
// can fail over leaves half of its time for that.
func (cs *callState) computeWaitDeadline() time.Duration {
	if cs.failoverState != failoverAvailable || cs.deadline >= never {
		return cs.deadline
	}
	return cs.deadline - (cs.deadline-cs.deadlineExtension-cs.startTime)/2
}

// prefersFailover reports whether the call should move on instead of being retried after delay.
func (cs *callState) prefersFailover(delay time.Duration) bool {
	return cs.failoverState == failoverAvailable && (delay > cs.config.Retry.MaxBackoff || cs.now+delay > cs.computeWaitDeadline())
}
