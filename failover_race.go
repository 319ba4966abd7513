package hull

import (
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/watertight-go/hull/internal/spi"
)

// minRaceDelay is longer than one TCP retransmission. It is below minOverdueAge because a remote
// caller often has a deadline of a second or less that it does not send.
const minRaceDelay = 250 * time.Millisecond

// failoverRace runs a call's Failover beside an attempt that seems to hang. The attempt is canceled
// only once the failover has served the call, so a call that is merely slow loses nothing.
type failoverRace[T any] struct {
	failover      *failover[T]
	ctx           context.Context // the caller's
	permit        *Permit
	halfRemaining time.Duration // of the call's time, at the attempt's start
	deadline      time.Duration
	won           chan struct{} // closed when the failover has served the call before the attempt ended

	mu           sync.Mutex
	timer        *time.Timer
	attemptEnded bool
	cancel       context.CancelFunc // nil until the failover starts
	done         chan struct{}      // likewise; closed when the fields below are set

	result  result[T]
	outcome failoverOutcome
	rethrow func() // repeats the panic or Goexit of a Failover that did not return
}

// armRace starts the timer for the attempt of permit, and returns a channel that is closed if that must end.
func (f *failover[T]) armRace(cs *callState, permit *Permit) (preempted <-chan struct{}) {
	if cs.failoverState != failoverAvailable || !f.mayRace() {
		return nil
	}
	r := &failoverRace[T]{failover: f, ctx: cs.ctx, permit: permit, halfRemaining: (cs.deadline - cs.now) / 2, deadline: cs.deadline, won: make(chan struct{})}
	r.mu.Lock()
	defer r.mu.Unlock()
	f.race, r.timer = r, time.AfterFunc(min(minRaceDelay, r.halfRemaining), r.run) // computeDelay needs the lock, and is no less
	return r.won
}

func (f *failover[T]) mayRace() bool {
	if f.request != nil {
		return f.request.MayRace()
	}
	// Only an adapter can report the end of a stream, when the failover's context must be released.
	return f.mayRepeat() && f.traits&spi.Streaming == 0
}

// computeDelay returns the age at which the attempt is overdue. A short deadline lowers
// the minimum, so that the failover has half of the remaining time.
func (r *failoverRace[T]) computeDelay() time.Duration {
	c := r.failover.compartment
	c.mu.Lock()
	defer c.unlock()
	baseline, _ := c.lookUpLatencyLocked(r.permit.readKeys())
	if !baseline.HasSamples() {
		return min(maxVerdictTimeout, r.halfRemaining)
	}
	return max(computeOverdueAge(baseline), min(minRaceDelay, r.halfRemaining))
}

// run is called by the timer, on a goroutine of its own.
func (r *failoverRace[T]) run() {
	ctx, deadline := r.start()
	if ctx == nil {
		return
	}
	defer close(r.done)
	defer func() {
		if value := recover(); value != nil {
			r.rethrow = r.failover.compartment.reportPanic(value)
		}
		if r.rethrow != nil || r.outcome == failoverServed {
			r.preemptAttempt()
		}
	}()
	r.rethrow = runtime.Goexit
	r.result, r.outcome = r.failover.run(ctx, deadline)
	if r.outcome != failoverServed {
		r.failover.call.discard(&r.result)
	}
	r.rethrow = nil
}

// start returns the failover's context and deadline, or nil if it must not start now.
func (r *failoverRace[T]) start() (ctx context.Context, deadline time.Duration) {
	age, deadlineExtension := r.permit.readAge()
	deadline = min(r.deadline+deadlineExtension, never)
	delay := r.computeDelay()
	mayStart := r.failover.mayRepeat() && r.ctx.Err() == nil && r.failover.compartment.now() < deadline
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.attemptEnded:
	case age < delay:
		r.timer.Reset(delay - age)
	case mayStart:
		r.done = make(chan struct{})
		ctx, r.cancel = context.WithCancel(r.ctx)
	}
	return ctx, deadline
}

func (r *failoverRace[T]) preemptAttempt() {
	r.mu.Lock()
	wins := !r.attemptEnded
	if wins {
		close(r.won)
	}
	r.mu.Unlock()
	if wins {
		r.permit.cancelOverdueAttempt()
	}
}

// stopTimer records that the attempt has ended, and reports whether the failover had not started.
func (r *failoverRace[T]) stopTimer() (wasIdle bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.attemptEnded = true
	r.timer.Stop()
	return r.done == nil
}

// isLost reports whether the failover has ended without serving the call.
func (r *failoverRace[T]) isLost() bool {
	return isClosed(r.done) && r.outcome != failoverServed && r.rethrow == nil
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// finishRace waits for a failover that has started, and replaces last if the call needs its result.
func (f *failover[T]) finishRace(cs *callState, last *result[T], attemptFailed bool) (served bool) {
	r := f.race
	isNeeded := attemptFailed || isClosed(r.won)
	if isNeeded {
		bufferResult(cs, last, 0)
	} else {
		r.cancel()
	}
	<-r.done
	if f.outcome = r.outcome; r.rethrow != nil {
		r.rethrow()
	}
	if !isNeeded || r.outcome != failoverServed {
		return false
	}
	f.call.discard(last)
	*last, f.race = r.result, nil
	if f.request != nil {
		f.request.CancelAfterResult(r.cancel)
	} else {
		r.cancel()
	}
	return true
}

// abortRace cancels a failover whose result has not been taken, and discards that.
func (f *failover[T]) abortRace() {
	if r := f.race; r != nil && !r.stopTimer() {
		r.cancel()
		<-r.done
		f.call.discard(&r.result)
	}
}

// readAge returns for how long the dependency has had the attempt, which excludes waiting for the
// caller's request body, and by how much that wait has moved the deadline.
func (p *Permit) readAge() (age, deadlineExtension time.Duration) {
	c := p.compartment
	p.lockOwner()
	defer p.unlock()
	if deadlineExtension = p.readDeadlineExtensionLocked(); p.isAwaitingCallerLocked() {
		return 0, deadlineExtension
	}
	return c.now() - p.startTime, deadlineExtension
}

// cancelOverdueAttempt cancels an attempt that has lost to the failover. Unlike the loser of a
// hedge it is a failure, so that a hang opens the breaker.
func (p *Permit) cancelOverdueAttempt() {
	c := p.compartment
	now := c.now()
	p.lockCompartment()
	if !p.hasOutcome() && !p.isExplainedByStallLocked(now) {
		p.recordOutcomeLocked(now, Failure)
	}
	c.unlock()
	p.cancelLosingAttempt()
}
