package hull

import (
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/watertight-go/hull/internal/policy/bulkhead"
	"github.com/watertight-go/hull/internal/policy/circuitbreaker"
	"github.com/watertight-go/hull/internal/spi"
)

// admit passes one attempt through shedding, the breaker, the rate limit and
// the bulkhead. An error ends the call, and has been counted.
func (cs *callState) admit() (*Permit, error) {
	c := cs.compartment
	if cs.cachedRefusal != nil {
		cs.counted = true
		return nil, cs.cachedRefusal
	}
	ctxErr := cs.ctx.Err() // foreign code, so called before locking
	shed := cs.attemptCount == 0 && cs.options.Has(spi.Ingress) && c.registry.shedder.shouldShed(cs.now+c.epochOffset, cs.metadata.priority)

	if set := c.stripes.Load(); set == nil || ctxErr != nil || shed || !cs.tryAdmitToStripe(set) {
		if err := cs.admitToCompartment(ctxErr, shed); err != nil {
			return nil, err
		}
	}
	c.registry.stalls.Watch()
	if info := cs.options.Info; info != nil && info.Local && c.registry.stalls.IsCongested() {
		// Requests that wait for a processor are not yet in any count. Yielding lets them
		// reach the bulkhead, so that the adaptive limit sees their queue and can order it.
		runtime.Gosched()
	}
	if cs.tracer != nil && cs.attemptCount == 1 {
		cs.traceAttempt(cs.permit, StepAttempt)
	} else if cs.tracer != nil {
		cs.traceAttempt(cs.permit, StepRetry)
	}
	return cs.permit, nil
}

// admitToCompartment sets cs.permit, or returns why not. ctxErr is the error of the caller's context.
func (cs *callState) admitToCompartment(ctxErr error, shed bool) error {
	c := cs.compartment
	c.mu.Lock()
	var slot *bulkhead.Tenant
	err := cs.checkAdmissionLocked(ctxErr, shed)
	if err == nil {
		if c.quota != nil {
			c.demand.Slots = max(c.demand.Slots, c.bulkhead.InFlight()+c.bulkhead.Queued()+1)
		}
		if slot = cs.tryAcquireLocked(); slot != nil && (cs.metadata.ingress != nil || cs.options.Info != nil) {
			slot.Partition.RecordAdmission(cs.identifyRequest())
		}
	}
	observed, wouldWait := slot == nil && ctxErr == nil && cs.config.Mode == Observe && !cs.exceedsQuota(), false
	if observed {
		wouldWait, err = cs.observeLocked(err), nil
	} else if slot == nil && err == nil {
		slot, err = cs.queueLocked()
	}
	if err != nil {
		cs.refundCostLocked()
		cs.countUnadmittedLocked(err)
		c.unlock()
		return err
	}

	if cs.attemptCount++; cs.attemptCount == 1 {
		c.counts.FirstAttempts++
		c.budget.RecordAttempt(cs.now)
	} else {
		c.counts.Retries++
	}
	cs.permit = cs.newPermitLocked(slot)
	if wouldWait {
		cs.permit.flags |= flagWouldWait
	}
	c.unlock()
	return nil
}

// tryAcquireLocked returns nil only if no slot is free, in a stripe's lease either.
func (cs *callState) tryAcquireLocked() *bulkhead.Tenant {
	for {
		slot := cs.findPartitionLocked().TryAcquire(cs.now, cs.metadata.tenant)
		if slot != nil || !cs.compartment.closeStripesLocked() {
			return slot
		}
	}
}

// checkAdmissionLocked returns why the attempt may not request a slot.
func (cs *callState) checkAdmissionLocked(ctxErr error, shed bool) error {
	c := cs.compartment
	if cs.exceedsQuota() && ctxErr == nil {
		return c.newRefusalLocked(ReasonFull, 0)
	}
	if shed && ctxErr == nil {
		return c.newRefusalLocked(ReasonShed, 0)
	}
	if err := cs.checkPreconditionsLocked(ctxErr); err != nil || c.rates == nil && c.learnedQuota == nil {
		return err
	}
	return cs.checkRatesLocked(true)
}

// checkRatesLocked applies the learned quota and the rate limits. If mayQueue is set, it may release the lock to wait.
func (cs *callState) checkRatesLocked(mayQueue bool) error {
	if err := cs.checkLearnedQuotaLocked(mayQueue); err != nil || cs.compartment.rates == nil {
		return err
	}
	return cs.takeTokensLocked(mayQueue)
}

func (cs *callState) exceedsQuota() bool {
	info := cs.options.Info
	return info != nil && (info.Quota == spi.QuotaExceeded || info.Quota == spi.QuotaLow && info.Stream)
}

// checkPreconditionsLocked returns why the attempt cannot start, even with a slot.
func (cs *callState) checkPreconditionsLocked(ctxErr error) error {
	c := cs.compartment
	switch {
	case ctxErr != nil && !errors.Is(ctxErr, context.DeadlineExceeded):
		return ctxErr
	case ctxErr != nil || cs.now >= cs.deadline:
		return c.newRefusalLocked(ReasonDeadline, 0)
	case cs.options.Info != nil && cs.options.Info.Stream && c.isStreamLimitReachedLocked():
		return c.newRefusalLocked(ReasonFull, 0)
	}
	return cs.checkBreakerLocked()
}

// requestReserve is the fraction of the default Bulkhead.Max that streams cannot take from requests.
const requestReserve = 0.125

func (c *Compartment) isStreamLimitReachedLocked() bool {
	given := &c.config.Load().given.Bulkhead
	return given.Limit == 0 && given.Max == 0 && float64(c.streamCount) >= (1-requestReserve)*float64(c.bulkhead.Capacity())
}

func (cs *callState) findPartitionLocked() *bulkhead.Partition {
	return cs.compartment.bulkhead.Partition(cs.now, cs.keys[circuitbreaker.Host])
}

func (cs *callState) newClaimLocked() bulkhead.Claim {
	c := cs.compartment
	request := cs.identifyRequest()
	// The default threshold for shedding does not shorten an explicit queue.
	mayShed := cs.config.given.Bulkhead.Queue == 0 || c.registry.config.Load().Shed.Queue > 0
	return bulkhead.Claim{
		Priority:          int(Critical - cs.metadata.priority),
		Tenant:            cs.metadata.tenant,
		Keys:              cs.keys,
		Request:           request,
		StartBy:           min(cs.deadline-cs.computeNeededTimeLocked(request), cs.computeWaitDeadline()),
		QueueLimitReached: mayShed && c.registry.shedder.isQueueLimitReached(c.bulkhead.Queued(), cs.metadata.priority),
	}
}

// The most that a queued call must have left to start, as a fraction of the time it had on arrival.
const (
	neededFraction          = 0.5
	neededFractionPreferred = 0.25 // no other call is a better use of the slot
	neededFractionAtFloor   = 0.9  // an idle slot is the only way left to relieve the dependency
)

// computeNeededTimeLocked returns the time that a queued call must have left. One
// that starts too close to its deadline takes a slot, and is wasted.
func (cs *callState) computeNeededTimeLocked(request bulkhead.Request) time.Duration {
	baseline, isOwn := cs.compartment.lookUpLatencyLocked(cs.keys)
	remaining := float64(cs.deadline - cs.now)
	needed := min(baseline.Mean()+2*baseline.Deviation(), time.Duration(neededFraction*remaining))
	switch {
	case cs.metadata.priority == Critical || request.FollowUp:
		return min(baseline.Mean(), time.Duration(neededFractionPreferred*remaining))
	case cs.findPartitionLocked().Limiter.IsAtFloor():
		return min(2*baseline.Mean()+2*baseline.Deviation(), time.Duration(neededFractionAtFloor*remaining))
	case cs.config.Bulkhead.Limit == 0: // under overload, old calls get only slots that would be idle
		return min(needed, time.Duration(neededFractionPreferred*remaining))
	case isOwn:
		return max(needed, baseline.Mean())
	}
	return needed
}

var reasonByDecision = [...]Reason{
	bulkhead.Full:     ReasonFull,
	bulkhead.TimedOut: ReasonQueueTimeout,
	bulkhead.TooLate:  ReasonDeadline,
	bulkhead.Shed:     ReasonShed,
	bulkhead.Flushed:  ReasonBreakerOpen,
}

// queueLocked waits for a slot, with the lock released meanwhile.
func (cs *callState) queueLocked() (*bulkhead.Tenant, error) {
	c := cs.compartment
	c.counts.SlotOverflows++
	partition := cs.findPartitionLocked()
	waiter, decision := partition.Enqueue(cs.now, cs.newClaimLocked())
	if decision != bulkhead.Waiting {
		return nil, c.newRefusalLocked(reasonByDecision[decision], 0)
	}

	queuedAt := cs.now
	ctxErr := cs.awaitDecisionLocked(partition, waiter)
	partition.Expire(cs.now, waiter)
	c.counts.QueueWait.add(cs.now - queuedAt)
	err := cs.checkPreconditionsLocked(ctxErr)
	switch {
	case waiter.Decision == bulkhead.Granted && err == nil:
		return waiter.Tenant, nil
	case waiter.Decision == bulkhead.Granted:
		partition.Release(cs.now, waiter.Tenant, false)
	case err == nil:
		err = c.newRefusalLocked(reasonByDecision[waiter.Decision], 0)
	}
	return nil, err
}

// awaitDecisionLocked releases the lock until waiter is decided or expires, or the
// caller's context ends. It returns that context's error.
func (cs *callState) awaitDecisionLocked(partition *bulkhead.Partition, waiter *bulkhead.Waiter) (ctxErr error) {
	var endTrace func(Outcome, error)
	for ctxErr == nil && waiter.Decision == bulkhead.Waiting {
		if checkAt := partition.Check(cs.now, waiter); waiter.Decision == bulkhead.Waiting {
			ctxErr = cs.waitLocked(checkAt, waiter.Decided, &endTrace)
		}
	}
	cs.compartment.endWaitTraceLocked(endTrace)
	return ctxErr
}

// waitLocked releases the lock until the time until, or until done is closed or the caller's context
// ends. It returns that context's error. It begins a traced wait unless *endTrace is set.
func (cs *callState) waitLocked(until time.Duration, done <-chan struct{}, endTrace *func(Outcome, error)) (ctxErr error) {
	c := cs.compartment
	timer := c.cachedTimer
	c.cachedTimer = nil
	c.unlock()
	if cs.tracer != nil && *endTrace == nil {
		_, *endTrace = cs.tracer(cs.ctx, c.name, StepWait)
	}
	if timer == nil {
		timer = time.NewTimer(until - cs.now)
	} else {
		timer.Reset(until - cs.now)
	}
	select {
	case <-done:
	case <-timer.C:
	case <-cs.ctx.Done():
	}
	timer.Stop()
	ctxErr, cs.now = cs.ctx.Err(), c.now()
	c.mu.Lock()
	c.cachedTimer = timer
	return ctxErr
}

func (c *Compartment) endWaitTraceLocked(endTrace func(Outcome, error)) {
	if endTrace != nil {
		c.afterUnlock = append(c.afterUnlock, func() { endTrace(Success, nil) })
	}
}

const refusalStep = 10 * time.Millisecond

// newRefusalLocked returns the error for a refusal that will last for wait, or
// for an unknown time if that is zero. The wait is rounded up, so that a flood of refusals shares a few values.
func (c *Compartment) newRefusalLocked(reason Reason, wait time.Duration) error {
	if wait == 0 {
		wait = time.Second
	}
	wait = (wait + refusalStep - 1) / refusalStep * refusalStep
	if latest := c.refusals[reason]; latest == nil || latest.RetryAfter != wait {
		c.refusals[reason] = &RefusedError{Compartment: c.name, Reason: reason, RetryAfter: wait}
	}
	return c.refusals[reason]
}

func (cs *callState) countUnadmittedLocked(err error) {
	counts := &cs.compartment.counts
	cs.counted = true
	refusal, refused := errors.AsType[*RefusedError](err)
	switch {
	case cs.attemptCount > 0:
		counts.addCall(cs.outcome, cs.now-cs.startTime)
	case refused:
		cs.compartment.countRefusalsLocked(cs.now, refusal.Reason, cs.metadata.tenant, 1)
	default:
		counts.Ignored++
	}
}

func (c *Compartment) countRefusalsLocked(now time.Duration, reason Reason, tenant string, count int) {
	if c.counts.Refused[reason] += uint64(count); c.breakdown != nil && tenant != "" {
		c.findTenantCountsLocked(now, tenant).Refused += count
	}
}
