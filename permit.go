package hull

import (
	"context"
	"io"
	"sync/atomic"
	"time"

	"github.com/watertight-go/hull/internal/policy/bulkhead"
	"github.com/watertight-go/hull/internal/policy/circuitbreaker"
	"github.com/watertight-go/hull/internal/spi"
)

// Permit is one attempt's right to a slot. It is safe for concurrent use.
type Permit struct {
	// An attempt costs one allocation, so this is also the attempt's context
	// and its entry in the timeoutScheduler. It just fits the size class of 112 bytes.
	*issuer
	parent          context.Context
	keys            *callKeys     // nil if the call has no keys and is no ingress
	initialDeadline time.Duration // of the context

	done  chan struct{} // may be read once atomicFlags has doneIsSet
	hooks atomic.Pointer[contextHooks]

	// Guarded by its owner's mutex; see permit_owner.go.
	startTime        time.Duration
	checkAt          time.Duration         // when the timeoutScheduler next checks it
	tenant           *bulkhead.Tenant      // nil if its slot is a stripe's, or it has none in Observe mode
	extension        *permitExtension      // nil for a plain call
	startConcurrency int32                 // other calls that counted against the limit at its start
	heapIndex        int32                 // -1 while not scheduled
	ticket           circuitbreaker.Ticket // of the threshold breaker
	slotState        slotState
	outcomeState     outcomeState
	hostFault        hostFault
	timeoutSource    timeoutSource
	outcome          Outcome // unless outcomePending
	flags            permitFlags

	atomicFlags atomic.Uint32 // a set of the constants below
}

const (
	wasTouched = 1 << iota // since the timeoutScheduler last checked
	idleTimedOut
	hasQuotaTicket       // extension.quota is set
	adoptedByCompartment // from its issuing stripe

	// At most one of these is ever set, so that the context's Deadline never changes.
	deadlineReported // Deadline includes initialDeadline, and the context must end by then
	deadlineOmitted  // Deadline is the parent's

	timeoutRestarted // extension.deadlineExtension is set
	timeoutLifted    // by Hold

	doneIsClaimed // by the goroutine that makes the channel
	doneIsSet
	contextCanceled
	contextExpired
	contextEnded = contextCanceled | contextExpired
)

// permitExtension has the fields that a plain call does not need.
type permitExtension struct {
	twoStep bool // from Acquire: Release replaces the function's return

	queueTime time.Duration // from the call's start to the attempt's

	awaitingCaller    bool
	deadlineExtension time.Duration // by how much receiving the request body has moved the deadline

	hasResponse bool
	untimed     bool          // its latency is not the dependency's
	latency     time.Duration // up to the response
	idleSince   time.Duration
	closer      io.Closer

	cost  *attemptCost  // nil without a CostRate
	quota *attemptQuota // nil without a learned quota

	isRedirectable bool
	failureKind    spi.FailureKind
	refusal        *RefusedError // by its adapter
	source         spi.Source
	onEnd          func(Outcome, time.Duration)

	endsCall bool // the permit's outcome is its call's, still to be counted
	callTime time.Duration
}

// newPermit returns a permit that has no issuer and no slot yet.
func (cs *callState) newPermit() *Permit {
	permit := cs.allocatePermit()
	permit.parent, permit.startTime, permit.heapIndex, permit.slotState = cs.ctx, cs.now, -1, slotRunning
	permit.initialDeadline, permit.timeoutSource = cs.now+cs.timeout, cs.timeoutSource
	if cs.deadline < permit.initialDeadline {
		permit.initialDeadline, permit.timeoutSource = cs.deadline, cs.deadlineSource
	}
	permit.checkAt = computeFirstCheck(cs.now, permit.initialDeadline)
	if cs.now != cs.startTime {
		permit.extension.queueTime = cs.now - cs.startTime
	}
	if cs.options.Has(spi.Streaming) {
		permit.atomicFlags.Store(deadlineOmitted)
	}
	return permit
}

func (cs *callState) newPermitLocked(tenant *bulkhead.Tenant) *Permit {
	c, permit := cs.compartment, cs.newPermit()
	if permit.issuer, permit.tenant = &c.issuer, tenant; tenant != nil {
		permit.startConcurrency = int32(tenant.Partition.Active() - 1)
	}
	if cs.attemptCount > 1 {
		permit.flags |= flagRetry
	}
	if c.rates != nil && cs.config.CostRate.Limit > 0 {
		cs.assignCostLocked(permit)
	}
	if c.learnedQuota != nil {
		cs.admitToLearnedQuotaLocked(permit)
	}
	permit.admitToBreakerLocked(cs.now)
	c.timeouts.schedule(permit, cs.now)
	return permit
}

// allocatePermit allocates together the parts that the attempt will need.
func (cs *callState) allocatePermit() *Permit {
	switch {
	case cs.options.Has(spi.Ingress):
		whole := &struct {
			permit    Permit
			inbound   inbound
			extension permitExtension
			keys      callKeys
		}{inbound: inbound{metadata: *cs.metadata}}
		permit := &whole.permit
		whole.inbound.request.begin(cs.metadata.ingress, cs.options.Info)
		whole.keys = callKeys{cs.keys, cs.metadata, cs.options.Info, &whole.inbound}
		permit.extension, permit.keys, whole.inbound.metadata.ingress = &whole.extension, &whole.keys, permit
		return permit
	case cs.options.Has(spi.Streaming) || cs.now != cs.startTime:
		whole := &struct {
			permit    Permit
			extension permitExtension
			keys      callKeys
		}{keys: callKeys{cs.keys, cs.metadata, cs.options.Info, nil}}
		if whole.permit.extension = &whole.extension; cs.keys != (circuitbreaker.Keys{}) {
			whole.permit.keys = &whole.keys
		}
		return &whole.permit
	case cs.keys != circuitbreaker.Keys{}:
		whole := &struct {
			permit Permit
			keys   callKeys
		}{keys: callKeys{cs.keys, cs.metadata, cs.options.Info, nil}}
		whole.permit.keys = &whole.keys
		return &whole.permit
	}
	return new(Permit)
}

func (p *Permit) readKeys() circuitbreaker.Keys {
	if p.keys == nil {
		return circuitbreaker.Keys{}
	}
	return p.keys.hashes
}

func (p *Permit) readTenant() string {
	if p.keys == nil {
		return ""
	}
	return p.keys.metadata.tenant
}

// findInbound returns nil without the Ingress option.
func (p *Permit) findInbound() *inbound {
	if p.keys == nil {
		return nil
	}
	return p.keys.inbound
}

func (p *Permit) readQueueTimeLocked() time.Duration {
	if p.extension == nil {
		return 0
	}
	return p.extension.queueTime
}

func (p *Permit) readDeadlineExtensionLocked() time.Duration {
	if p.extension == nil {
		return 0
	}
	return p.extension.deadlineExtension
}

func (p *Permit) extendLocked() *permitExtension {
	if p.extension == nil {
		p.extension = &permitExtension{}
	}
	return p.extension
}

// Acquire is the first of two steps, for work that does not fit in a function:
// it waits for a slot as [Do] would, and [Permit.Release] frees it. The
// timeout runs until then, or until [Permit.Hold]. Nothing is retried.
func (c *Compartment) Acquire(ctx context.Context, options ...Option) (*Permit, error) {
	merged := mergeOptions(options)
	if c.group != nil {
		c = c.pin(ctx, merged.Info)
		defer c.unpin()
	}
	var cs callState
	cs.bind(ctx, c, merged, findMetadata(ctx))
	cs.options.Traits |= spi.Streaming
	cs.begin(false, false)
	permit, err := cs.admit()
	if err != nil {
		cs.finish(true)
		return nil, err
	}
	permit.lockOwner()
	defer permit.unlock()
	s := permit.extendLocked()
	s.twoStep, s.callTime = true, cs.now-cs.startTime
	return permit, nil
}

// Context returns the context for the work. It ends with the caller's, at the
// timeout, and on release. See [Streaming] for its Deadline.
func (p *Permit) Context() context.Context { return (*attemptContext)(p) }

// Hold reports that the dependency has responded, and that a body or stream
// follows. The timeout and deadline stop, and the slot and context last until
// Release. If [Permit.Touch] is not called for the idle timeout, the context
// ends and stream, unless nil, is closed.
//
// The permit should come from Acquire or from a call with the [Streaming] option.
// Otherwise a Deadline that its context has already reported still ends the stream.
//
// Hold returns false, and holds nothing, if the attempt has already ended or been held.
func (p *Permit) Hold(stream io.Closer) bool {
	c := p.compartment
	now := c.now()
	isStriped := p.lockOwner() != nil
	defer p.unlock()
	if p.hasOutcome() || !p.slotState.isRunning() || p.hasResponseLocked() {
		return false
	}
	s := p.extendLocked()
	s.hasResponse, s.latency, s.idleSince, s.closer = true, now-p.startTime, now, stream
	s.awaitingCaller = false
	p.slotState = slotRunningAndStreaming
	p.findOwnerLocked().streamCount++
	p.updateExclusionLocked(now)
	p.atomicFlags.Or(timeoutLifted)
	p.fixDeadlineMode(deadlineOmitted)
	p.checkAt = min(now+c.computeIdleCheckInterval(), p.readReportedDeadline())
	if !isStriped && c.threshold.IsProbe(p.ticket) {
		p.checkAt = min(p.checkAt, p.startTime+c.config.Load().computeVerdictTimeout())
	} else if p.flags.has(flagProbe) {
		p.checkAt = min(p.checkAt, now+minOverdueAge)
	}
	p.scheduleCheckLocked(now)
	return true
}

func (view *permitSPI) ExcludeLatency() {
	p := (*Permit)(view)
	p.lockOwner()
	defer p.unlock()
	p.extendLocked().untimed = true
}

// Touch resets the idle timeout. Call it after each read or write on a held body or stream.
func (p *Permit) Touch() {
	if p.atomicFlags.Load()&wasTouched == 0 {
		p.atomicFlags.Or(wasTouched)
	}
}

func (view *permitSPI) IdleTimedOut() bool {
	return view.atomicFlags.Load()&idleTimedOut != 0
}

func (view *permitSPI) PauseTimeout(requestBody io.Closer) {
	(*Permit)(view).setAwaitingCaller(true, requestBody)
}

func (view *permitSPI) RestartTimeout() {
	(*Permit)(view).setAwaitingCaller(false, nil)
}

func (p *Permit) setAwaitingCaller(awaiting bool, requestBody io.Closer) {
	p.Touch()
	c := p.compartment
	now := c.now()
	p.lockOwner()
	defer p.unlock()
	s := p.extendLocked()
	if p.hasOutcome() || s.hasResponse {
		return
	}
	s.awaitingCaller, s.closer = awaiting, requestBody
	p.updateExclusionLocked(now)
	if awaiting {
		p.checkAt = now + c.config.Load().IdleTimeout
		p.scheduleCheckLocked(now)
		return
	}
	elapsed := now - p.startTime
	s.deadlineExtension += elapsed
	p.startTime = now
	p.atomicFlags.Or(timeoutRestarted)
	p.checkAt = computeFirstCheck(now, p.computeExpiryLocked())
	p.scheduleCheckLocked(now)
}

// Release ends the work with its error, if any, and frees the slot. Releasing
// twice is harmless.
func (p *Permit) Release(err error) { p.release(p.compartment.config.Load().classify(err), err) }

// ReleaseAs is Release with a verdict of one's own.
func (p *Permit) ReleaseAs(verdict Verdict) { p.release(verdict, nil) }

func (p *Permit) release(verdict Verdict, err error) {
	c := p.compartment
	now := c.now()
	end := attemptEnd{failed: verdict.Outcome != Success}
	if end.failed {
		end.cause, end.failureKind = p.readCancelCause(), spi.ClassifyFailure(err)
	}

	p.lockToFinish(now, &verdict, end.cause)
	end.returned = p.extension != nil && p.extension.twoStep && p.slotState.isRunning()
	switch {
	case end.returned:
		end.streamEnded = true
		p.finishLocked(now, &verdict, end)
		p.countCallLocked(verdict.Outcome, p.extension.callTime+p.computeLatencyLocked(now))
	case p.slotState == slotRunningAndStreaming && !end.failed: // the function's classifier gives the verdict
		p.setSlotStateLocked(slotRunning)
	case p.slotState.isStreaming():
		end.streamEnded = true
		p.finishLocked(now, &verdict, end)
	}
	p.unlockAndCancelIf(p.slotState == slotReleased)
	if end.returned {
		if outer := findMetadata(p.parent).ingress; outer != nil {
			outer.exitNested(c.computeDestinationBit(p.readKeys()), end.failed)
		}
	}
}

// releaseAbandoned frees the slot of a function whose result nobody takes.
func (p *Permit) releaseAbandoned() { p.finishDiscarded(Verdict{Outcome: Failure}, true) }

// finishDiscarded finishes an attempt that does not end its call.
func (p *Permit) finishDiscarded(verdict Verdict, failed bool) {
	end := attemptEnd{failed: failed, returned: true, cause: p.readCancelCause()}
	now := p.compartment.now()
	p.lockCompartment()
	p.finishLocked(now, &verdict, end)
	p.unlockAndCancelIf(p.slotState == slotReleased)
}
