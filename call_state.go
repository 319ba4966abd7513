package hull

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/watertight-go/hull/internal/policy/circuitbreaker"
	"github.com/watertight-go/hull/internal/policy/throttle"
	"github.com/watertight-go/hull/internal/spi"
)

// callState is the part of a call in flight that does not depend on its result
// type. It lives on the caller's stack.
type callState struct {
	ctx           context.Context
	compartment   *Compartment
	config        *settings
	options       spi.CallOptions
	metadata      *callMetadata
	keys          circuitbreaker.Keys
	quotaKeys     throttle.Keys // zero until a learned quota needs them
	tracer        Tracer        // or nil
	cachedRefusal *RefusedError // set if the call is refused, and counted, before it has begun

	startTime, now    time.Duration
	timeout           time.Duration // of each attempt
	timeoutSource     timeoutSource
	deadline          time.Duration
	deadlineSource    timeoutSource
	ctxDeadline       time.Duration // less the fallback's reserve
	deadlineExtension time.Duration // spent receiving the caller's request body

	attemptCount int
	chargedCost  int // for an attempt that has no permit yet
	totalBackoff time.Duration
	isRetrying   bool    // counted in the compartment's
	permit       *Permit // of the attempt not yet finished
	outcome      Outcome // of the last finished attempt
	timedOut     bool    // the last finished attempt ran out of time
	counted      bool    // in Counts, or left to the permit to count

	failoverState failoverState
}

const never = time.Duration(1 << 62)

// bind is separate from begin so that it is inlined. Its writes then provably go
// to the stack, and need no write barrier.
func (cs *callState) bind(ctx context.Context, c *Compartment, options spi.CallOptions, metadata *callMetadata) {
	cs.ctx, cs.compartment, cs.options, cs.metadata = ctx, c, options, metadata
	cs.config, cs.tracer = c.config.Load(), c.registry.config.Load().Tracer
}

func (cs *callState) begin(hasFailover, hasFallback bool) {
	c := cs.compartment
	if cs.metadata.ingress != nil {
		cs.metadata.ingress.enterNested()
	}
	if cs.metadata != &noMetadata || cs.options.Info != nil {
		cs.keys = c.hashKeys(nameKeys(cs.metadata, cs.options.Info))
	}
	if table := c.cachedRefusal.table.Load(); table != nil && cs.ctx.Err() == nil {
		if cs.cachedRefusal = table.refuse(cs.keys, cs.metadata.tenant); cs.cachedRefusal != nil && !hasFailover && !hasFallback {
			return // only those need the time
		}
	}
	cs.startTime = c.now()
	cs.now = cs.startTime
	var reserve time.Duration
	if hasFallback {
		reserve = cs.config.Fallback.Timeout
	}
	cs.computeDeadlines(reserve)
}

// computeDeadlines sets the attempt timeout and the call's deadline. reserve is
// held back for a fallback from any deadline of the caller's.
func (cs *callState) computeDeadlines(reserve time.Duration) {
	timeout, deadline := cs.config.given.Timeout, cs.config.Deadline
	info := cs.options.Info
	if info != nil && info.Route != (spi.RouteTimeouts{}) {
		timeout = cmp.Or(info.Route.Timeout, timeout)
		deadline = cmp.Or(info.Route.Deadline, cs.config.given.Deadline, cs.config.computeDefaultDeadline(timeout))
	}
	cs.deadline, cs.deadlineSource, cs.ctxDeadline = never, configuredDeadline, never
	if deadline > 0 {
		cs.deadline = cs.startTime + deadline
	}
	hasCallerDeadline := cs.options.Has(spi.Within)
	if hasCallerDeadline {
		cs.shortenDeadline(cs.options.Within, reserve)
	}
	if at, ok := cs.readContextDeadline(); ok {
		cs.ctxDeadline = cs.shortenDeadline(cs.compartment.computeTimeUntil(at, cs.startTime), reserve)
		hasCallerDeadline = hasCallerDeadline || info == nil || !info.HasHeaderTimeout
	}
	if info != nil && info.HasHeaderTimeout {
		cs.shortenDeadline(info.HeaderTimeout, reserve)
	}
	switch {
	case timeout > 0:
		cs.timeout, cs.timeoutSource = timeout, configuredTimeout
	case hasCallerDeadline:
		cs.timeout, cs.timeoutSource = never/2, unsetTimeout
	default:
		cs.timeout, cs.timeoutSource = cs.config.Timeout, unsetTimeout
	}
}

// readContextDeadline skips the search for a permit outside an ingress request.
func (cs *callState) readContextDeadline() (time.Time, bool) {
	if cs.metadata.ingress == nil {
		return cs.ctx.Deadline()
	}
	return ResponseDeadline(cs.ctx)
}

// shortenDeadline applies a deadline of the caller's, less reserve, which takes at most half.
func (cs *callState) shortenDeadline(remaining, reserve time.Duration) (deadline time.Duration) {
	remaining = min(max(remaining, 0), never/4)
	deadline = cs.startTime + remaining - min(reserve, remaining/2)
	if deadline < cs.deadline {
		cs.deadline, cs.deadlineSource = deadline, callerDeadline
	}
	return deadline
}

func (c *Compartment) computeTimeUntil(at time.Time, now time.Duration) time.Duration {
	if at == at.Round(0) { //nolint:staticcheck // == sees what Equal does not: no monotonic reading
		return time.Until(at) // the wall clock may have been stepped since the epoch
	}
	return at.Sub(c.epoch) - now
}

// finishAttempt ends the current attempt, corrects its verdict and error for
// timeouts and cancellation, and decides on a retry. If the function has not
// returned, it keeps its slot.
func (cs *callState) finishAttempt(verdict *Verdict, err *error, returned bool) (backoff time.Duration, retry bool) {
	c, permit := cs.compartment, cs.permit
	cs.permit = nil
	cs.now = c.now()
	end := attemptEnd{failed: *err != nil, returned: returned}
	if end.failed {
		end.cause, end.failureKind = permit.readCancelCause(), spi.ClassifyFailure(*err)
	}

	permit.lockToFinish(cs.now, verdict, end.cause)
	permit.finishLocked(cs.now, verdict, end)
	cs.outcome, cs.timedOut = verdict.Outcome, permit.outcomeState == outcomeTimedOut && end.failed
	if s := permit.extension; s != nil && s.refusal != nil && cs.attemptCount == 1 {
		*verdict, *err, cs.attemptCount = Verdict{Outcome: Ignored, Pushback: true}, s.refusal, 0
		cs.countUnadmittedLocked(s.refusal)
		c.counts.FirstAttempts--
		c.budget.UndoAttempt(cs.now)
		permit.unlockAndCancelIf(true)
		return 0, false
	} else if s != nil {
		cs.extendDeadline(s.deadlineExtension)
	}
	streaming, source := permit.slotState.isStreaming(), permit.timeoutSource
	// A call that has outlasted the default timeout may just be long, and would be cut again.
	mayRetry := verdict.Outcome != Success && end.cause == notCanceled && (!cs.timedOut || source != unsetTimeout)
	if mayRetry && (!streaming || cs.canBufferResult()) {
		backoff, retry = cs.planRetryLocked(verdict, permit.extension != nil && permit.extension.isRedirectable)
	}
	if !retry {
		cs.counted = true
		permit.countCallLocked(verdict.Outcome, cs.now-cs.startTime)
	}
	permit.unlockAndCancelIf(!streaming)

	if end.failed {
		*err = maskErrRefused(*err)
		// The caller's own deadline needs no explanation, and callers compare its error with ==.
		if cs.timedOut && (source != callerDeadline || !errors.Is(*err, context.DeadlineExceeded)) {
			*err = cs.newTimeoutError(source, *err)
		}
	}
	return backoff, retry
}

func (cs *callState) newTimeoutError(source timeoutSource, cause error) error {
	duration := cs.timeout
	if source == configuredDeadline {
		duration = cs.deadline - cs.deadlineExtension - cs.startTime
	}
	return &timeoutError{cs.compartment.name, source, duration, cause}
}

func (cs *callState) extendDeadline(extension time.Duration) {
	cs.deadlineExtension += extension
	if cs.deadline += extension; cs.deadline > cs.ctxDeadline {
		cs.deadline, cs.deadlineSource = cs.ctxDeadline, callerDeadline
	}
}

// abort ends a call whose function panicked.
func (cs *callState) abort() {
	if cs.permit != nil {
		cs.permit.releaseAbandoned()
	}
	if c := cs.compartment; !cs.counted {
		c.mu.Lock()
		c.counts.addCall(Failure, c.now()-cs.startTime)
		c.unlock()
	}
}

// finish removes the call from the compartment's retry count and from its ingress attempt.
func (cs *callState) finish(dependencyFailed bool) {
	if c := cs.compartment; cs.isRetrying {
		c.mu.Lock()
		c.retryingCount--
		c.unlock()
	}
	if outer := cs.metadata.ingress; outer != nil {
		outer.exitNested(cs.compartment.computeDestinationBit(cs.keys), dependencyFailed)
	}
}

// isDependencyFailure reports whether the dependency failed to serve a call that ended with verdict.
func (cs *callState) isDependencyFailure(verdict *Verdict) bool {
	return verdict.Outcome == Failure || verdict.Pushback || cs.timedOut
}
