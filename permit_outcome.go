package hull

import (
	"context"
	"errors"
	"time"

	"github.com/watertight-go/hull/internal/spi"
	"github.com/watertight-go/hull/internal/stats"
)

// cancelCause is whether, and how, the caller canceled an attempt.
type cancelCause uint8

const (
	notCanceled cancelCause = iota
	canceledLocally
	disconnected // from across a network, perhaps at a deadline of its own
	deadlineExpired
)

// readCancelCause calls foreign code, so it must be called without the lock.
func (p *Permit) readCancelCause() cancelCause {
	switch err := p.parent.Err(); {
	case err == nil:
		return notCanceled
	case errors.Is(err, context.DeadlineExceeded):
		return deadlineExpired
	case p.findInbound() != nil || findMetadata(p.parent).ingress != nil:
		return disconnected
	default:
		return canceledLocally
	}
}

// attemptEnd describes the end of an attempt's function, of its stream, or of its caller's wait.
type attemptEnd struct {
	returned    bool // the function has
	streamEnded bool
	failed      bool // with an error
	cause       cancelCause
	failureKind spi.FailureKind
}

// finishLocked records the outcome and frees the slot, as far as end allows, and
// corrects verdict to what counts for the call.
func (p *Permit) finishLocked(now time.Duration, verdict *Verdict, end attemptEnd) {
	if verdict.Pushback {
		verdict.Outcome = Ignored
	}
	if end.failed && verdict.Outcome == Success {
		p.flags |= flagApplicationError
	}
	before, after := p.slotState, p.slotState
	if end.returned {
		after = after.afterReturn(end.failed)
	}
	if end.streamEnded {
		after = after.afterStreamEnd()
	}
	p.setSlotStateLocked(after)
	if !p.hasOutcome() && !p.hasResponseLocked() && now >= p.checkAt && now >= p.computeExpiryLocked() {
		p.timeOutLocked(now) // the timeoutScheduler is late
	}
	switch {
	case p.hasOutcome():
	case end.failed && end.cause == deadlineExpired && !p.hasResponseLocked():
		p.timeoutSource = callerDeadline
		p.timeOutLocked(now)
	case end.failed && end.cause == disconnected:
		p.recordTimeoutLocked(now, p.classifyCancellationLocked(now, end.cause))
	case end.failed && end.cause != notCanceled:
		p.recordOutcomeLocked(now, Ignored)
	case after.isStreaming() && verdict.Outcome == Success:
		p.informLimiterOfVerdictLocked(now, verdict)
		return // the stream may yet break off
	default:
		if verdict.Outcome == Failure {
			p.setFailureKindLocked(end.failureKind)
		}
		p.informLimiterOfVerdictLocked(now, verdict)
		p.recordOutcomeLocked(now, verdict.Outcome)
	}
	if end.failed || p.outcomeState != outcomeTimedOut {
		verdict.Outcome = p.outcome
	}
	if after == slotReleased && before != slotReleased {
		p.releaseSlotLocked(now)
	}
}

func (p *Permit) setSlotStateLocked(state slotState) {
	if p.slotState.isStreaming() && !state.isStreaming() {
		p.findOwnerLocked().streamCount--
	}
	p.slotState = state
}

func (p *Permit) hasResponseLocked() bool { return p.extension != nil && p.extension.hasResponse }

func (p *Permit) isAwaitingCallerLocked() bool {
	return p.extension != nil && p.extension.awaitingCaller
}

func (p *Permit) isTimedLocked() bool { return p.extension == nil || !p.extension.untimed }

func (p *Permit) computeLatencyLocked(now time.Duration) time.Duration {
	if p.hasResponseLocked() {
		return p.extension.latency
	}
	return now - p.startTime
}

func (p *Permit) timeOutLocked(now time.Duration) {
	c := p.compartment
	c.counts.Timeouts++
	outcome := Failure
	if !p.timeoutSource.isAttemptTimeout() || p.isAwaitingCallerLocked() {
		outcome = p.classifyCancellationLocked(now, deadlineExpired)
	} else if p.isExplainedByStallLocked(now) {
		outcome = Ignored
	}
	if outcome == Failure {
		c.timingOutUntil = now + c.config.Load().computeVerdictTimeout()
	}
	p.recordTimeoutLocked(now, outcome)
	p.outcomeState = outcomeTimedOut
}

const (
	// A cancellation sooner than this is no evidence against the dependency:
	// it is within scheduling noise, or the time in which people navigate away.
	minAbnormalExpiry     = 10 * time.Millisecond
	minAbnormalDisconnect = 100 * time.Millisecond
)

// classifyCancellationLocked classifies an attempt that was canceled before its timeout.
// It is a failure only if it had already run far past its operation's usual latency:
// callers with short deadlines must not open the breaker, and a hang must.
func (p *Permit) classifyCancellationLocked(now time.Duration, cause cancelCause) Outcome {
	if p.hasResponseLocked() || p.isAwaitingCallerLocked() {
		return Ignored
	}
	c, floor := p.compartment, minAbnormalExpiry
	if cause == disconnected {
		floor = minAbnormalDisconnect
	}
	baseline, _ := c.lookUpLatencyLocked(p.readKeys())
	if now-p.startTime >= c.computeAbnormalLatencyLocked(baseline, floor) && !p.isExplainedByStallLocked(now) {
		return Failure
	}
	return Ignored
}

// isExplainedByStallLocked reports whether it may be this process, and not the dependency, that made the attempt late.
func (p *Permit) isExplainedByStallLocked(now time.Duration) bool {
	c := p.compartment
	return c.registry.stalls.Explains(c.epochOffset+p.startTime, c.epochOffset+now)
}

// computeAbnormalLatencyLocked returns the latency from which an attempt is far past usual.
func (c *Compartment) computeAbnormalLatencyLocked(baseline *stats.Average, floor time.Duration) time.Duration {
	config := c.config.Load()
	allowed := config.Timeout
	if config.Deadline > 0 {
		allowed = min(allowed, config.Deadline)
	}
	switch {
	case baseline.HasSamples():
		// The caller may be a Hull with the same timeout, which it passes on a little short.
		return min(max(3*baseline.Mean()+4*baseline.Deviation(), floor), allowed*9/10)
	case config.autoBreaker: // for which one success outweighs any number of failures
		return min(allowed/2, minOverdueAge)
	}
	return min(allowed, config.computeVerdictTimeout()) / 2
}

// recordOutcomeLocked gives the attempt its one outcome.
func (p *Permit) recordOutcomeLocked(now time.Duration, outcome Outcome) {
	owner, latency := p.findOwnerLocked(), p.computeLatencyLocked(now)
	p.outcomeState, p.outcome = outcomeRecorded, outcome
	if p.slotState == slotRunning { // a stream stays scheduled, and releaseSlotLocked removes any other
		owner.timeouts.remove(p)
	}
	if s := p.extension; s != nil && s.endsCall {
		owner.counts.addCall(outcome, s.callTime)
	}
	isUnsampled := owner.isUnsampledLocked(latency)
	if outcome == Success {
		owner.successCount++
	}
	if s := p.findStripe(); s != nil {
		s.bufferSuccessLocked(now, p, latency, isUnsampled)
	} else {
		p.recordInPoliciesLocked(now, latency, isUnsampled)
	}
}

func (p *Permit) recordInPoliciesLocked(now, latency time.Duration, isUnsampled bool) {
	c := p.compartment
	var record attemptRecord
	p.fillRecordLocked(&record, now, isUnsampled)
	p.recordInBreakerLocked(now, p.outcome, latency)
	c.recordStatisticsLocked(now, &record)
	if p.outcome == Success && c.successCount%busySuccessCount == 0 {
		c.openStripesIfBusyLocked(now, p)
	}
}

// countCallLocked counts the call that ends with this attempt, or has that done
// when a held stream gets its outcome.
func (p *Permit) countCallLocked(outcome Outcome, elapsed time.Duration) {
	if p.slotState.isStreaming() && !p.hasOutcome() {
		p.extension.endsCall, p.extension.callTime = true, elapsed
		return
	}
	p.findOwnerLocked().counts.addCall(outcome, elapsed)
}

func (p *Permit) releaseSlotLocked(now time.Duration) {
	c, owner := p.compartment, p.findOwnerLocked()
	owner.timeouts.remove(p)
	if s := p.extension; s != nil && s.onEnd != nil {
		outcome, latency := p.outcome, p.computeLatencyLocked(now)
		owner.afterUnlock = append(owner.afterUnlock, func() { s.onEnd(outcome, latency) })
	}
	if s := p.findStripe(); s != nil {
		s.lease.Release(now, p.flags.has(flagExcludedFromLimit))
		return
	}
	if p.flags.has(flagOverdue) {
		c.overdueCount--
	}
	if p.tenant == nil {
		c.observed.remove(p)
		return
	}
	partition := p.tenant.Partition
	if p.outcome == Success && !p.flags.has(flagLimiterInformed) && c.config.Load().Bulkhead.Limit != 0 {
		partition.RecordSuccess(now, now-p.startTime)
	}
	partition.Release(now, p.tenant, p.flags.has(flagExcludedFromLimit))
}
