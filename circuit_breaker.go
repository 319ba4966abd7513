package hull

import (
	"log/slog"
	"strings"
	"time"

	"github.com/watertight-go/hull/internal/policy/bulkhead"
	"github.com/watertight-go/hull/internal/policy/circuitbreaker"
)

// A compartment has both breakers. Under the automatic one, the threshold breaker
// is off and only holds a forced state.

// BreakerState is the state of a compartment's breaker.
type BreakerState uint8

// The states, in rising order of severity.
const (
	BreakerClosed BreakerState = iota
	BreakerHalfOpen
	BreakerOpen
)

func (s BreakerState) String() string { return nameOf(s, "closed", "half-open", "open") }

// ForceBreaker holds the breaker open, or closed, until [Compartment.ReleaseBreaker].
// It works on a breaker that is off too, and outlasts an Update.
func (c *Compartment) ForceBreaker(open bool) {
	forced := forcedState{isForced: true, state: circuitbreaker.Closed}
	if open {
		forced.state = circuitbreaker.Open
	}
	c.changeForcedState(forced)
}

// ReleaseBreaker ends a ForceBreaker. The breaker starts afresh, closed.
func (c *Compartment) ReleaseBreaker() { c.changeForcedState(forcedState{}) }

// forcedState is the state, if any, in which ForceBreaker holds a breaker.
type forcedState struct {
	isForced bool
	state    circuitbreaker.State
}

func (c *Compartment) changeForcedState(forced forcedState) {
	if c.member != nil {
		c = c.pinKey()
		defer c.unpin()
	}
	c.mu.Lock()
	defer c.unlock()
	if c.isGroupRoot() {
		c.afterUnlock = append(c.afterUnlock, c.group.applyForcedState)
	}
	wasForced := c.threshold.Forced()
	if c.setForcedStateLocked(forced); forced.isForced {
		c.publishLocked(c.newEvent(EventBreakerForced, slog.LevelWarn, slog.String("state", BreakerState(forced.state).String())))
	} else if wasForced {
		c.publishLocked(c.newEvent(EventBreakerReleased, slog.LevelInfo))
	}
}

func (c *Compartment) setForcedStateLocked(forced forcedState) {
	c.invalidateCachedRefusalsLocked()
	if !forced.isForced {
		c.threshold.Release(c.now())
		return
	}
	c.auto.Reset()
	if c.threshold.Force(c.now(), forced.state); forced.state == circuitbreaker.Open {
		c.flushQueueLocked()
	}
}

func (c *Compartment) readForcedStateLocked() forcedState {
	if !c.threshold.Forced() {
		return forcedState{}
	}
	return forcedState{isForced: true, state: c.threshold.State(c.now())}
}

// ProbeBreaker makes the automatic breaker admit the next call that it would have
// refused. Call it on outside evidence of recovery, such as a passing health check.
// A threshold breaker keeps its OpenFor.
func (c *Compartment) ProbeBreaker() {
	if c.isGroupRoot() {
		c.group.requestProbes()
		return
	}
	c = c.findCurrent()
	c.mu.Lock()
	defer c.unlock()
	c.requestProbeLocked()
}

func (c *Compartment) requestProbeLocked() {
	if c.auto.HasOpenScope() {
		c.invalidateCachedRefusalsLocked()
		c.auto.RequestProbe()
	}
}

func (view *compartmentSPI) OpenBreaker(remaining time.Duration, evidence ...slog.Attr) bool {
	c := (*Compartment)(view)
	if c.group != nil { // the evidence names no key
		return false
	}
	c.lockAndFlush()
	defer c.unlock()
	c.breakerEvidence = evidence
	defer func() { c.breakerEvidence = nil }()
	if c.usesAutoBreakerLocked() {
		return remaining > 0 && c.auto.Trip(c.now())
	}
	return c.threshold.Trip(c.now(), remaining)
}

func (c *Compartment) usesAutoBreakerLocked() bool {
	return c.config.Load().autoBreaker && !c.threshold.Forced()
}

// configureBreakerLocked keeps an open breaker open, also when the other kind replaces it.
func (c *Compartment) configureBreakerLocked(now time.Duration, config *settings) {
	thresholdWasOpen, autoWasOpen := !c.threshold.Forced() && c.threshold.State(now) != circuitbreaker.Closed, c.auto.State(now) != circuitbreaker.Closed
	thresholds := circuitbreaker.Settings(config.Breaker)
	thresholds.Off = thresholds.Off || config.autoBreaker
	c.threshold.Configure(now, thresholds)
	if config.autoBreaker {
		if thresholdWasOpen {
			c.auto.Trip(now)
		}
		return
	}
	c.auto.Reset()
	if autoWasOpen && !c.threshold.Trip(now, thresholds.OpenFor) {
		c.publishLocked(c.newEvent(EventBreakerClosed, slog.LevelInfo))
	}
}

// breakerStateLocked leaves out the breakers of single hosts, operations and tenants.
func (c *Compartment) breakerStateLocked(now time.Duration) circuitbreaker.State {
	return max(c.threshold.State(now), c.auto.State(now))
}

// checkBreakerLocked returns the breaker's refusal of the call, or nil.
func (cs *callState) checkBreakerLocked() error {
	c, now, keys := cs.compartment, cs.now, cs.keys
	if !c.threshold.Allows(now) {
		remaining := c.threshold.Remaining(now)
		refusal := c.newRefusalLocked(ReasonBreakerOpen, remaining)
		cs.cacheRefusalLocked(remaining, true)
		return refusal
	}
	if c.overdueCount > 0 && c.isHalfOverdueLocked() && c.auto.IsFailing(keys) { // the other half is for the other keys
		return c.newRefusalLocked(ReasonBreakerOpen, 0)
	}
	if !c.auto.HasOpenScope() {
		return nil
	}
	_, wait := c.auto.Check(now, keys)
	if wait == 0 {
		return nil
	}
	refusal := c.newRefusalLocked(ReasonBreakerOpen, wait)
	cs.cacheRefusalLocked(wait, false)
	return refusal
}

// breakerAllowsRetryLocked keeps retries from taking the automatic breaker's probes.
func (c *Compartment) breakerAllowsRetryLocked(now time.Duration, keys circuitbreaker.Keys) bool {
	isProbe, _ := c.auto.Check(now, keys)
	return !isProbe && c.threshold.Allows(now)
}

func (p *Permit) admitToBreakerLocked(now time.Duration) {
	c := p.compartment
	p.ticket = c.threshold.Admit(now)
	if c.auto.HasOpenScope() && c.auto.Admit(now, p.readKeys()) {
		p.flags |= flagProbe
	}
	p.markIfKeyIsFailingLocked(now)
}

func (p *Permit) markIfKeyIsFailingLocked(now time.Duration) {
	if p.readKeys() != (circuitbreaker.Keys{}) && p.compartment.auto.IsFailing(p.readKeys()) {
		p.flags |= flagFailingKey
		p.updateExclusionLocked(now)
	}
}

func (p *Permit) recordInBreakerLocked(now time.Duration, outcome Outcome, latency time.Duration) {
	c := p.compartment
	isEvidence := outcome == Success || outcome == Failure && p.hostFault == hostFaultNone
	if c.usesAutoBreakerLocked() {
		switch {
		case outcome == Success:
			c.auto.RecordSuccess(now, p.readKeys())
		case isEvidence && !p.hasNestedCauseLocked():
			p.recordInAutoBreakerLocked(now, circuitbreaker.Failed)
		default:
			p.recordInAutoBreakerLocked(now, circuitbreaker.Ignored)
		}
		return
	}
	slowCall := c.config.Load().Breaker.SlowCall
	slowedByStall := slowCall > 0 && latency >= slowCall && outcome == Success && p.isExplainedByStallLocked(p.startTime+latency)
	if !isEvidence || slowedByStall || p.hasNestedCauseLocked() {
		c.threshold.RecordIgnored(p.ticket)
	} else {
		c.threshold.Record(now, p.ticket, outcome == Failure, latency)
	}
}

// recordSuccessesInBreakerLocked is recordInBreakerLocked for successes that a stripe has finished.
func (c *Compartment) recordSuccessesInBreakerLocked(now time.Duration, ticket circuitbreaker.Ticket, record *attemptRecord) {
	if c.usesAutoBreakerLocked() {
		c.auto.RecordSuccess(now, record.keys)
		return
	}
	latency := record.computeLatency()
	for range record.count {
		c.threshold.Record(now, ticket, false, latency)
	}
}

func (p *Permit) recordInAutoBreakerLocked(now time.Duration, result circuitbreaker.Result) {
	c := p.compartment
	c.recordingPermit, c.scopeOpened = p, false
	c.auto.Record(now, &circuitbreaker.Call{
		Keys: p.readKeys(), StartTime: p.startTime,
		Probe: p.flags.has(flagProbe), Retry: p.flags.has(flagRetry), Overdue: p.flags.has(flagOverdueRecorded),
	}, result)
	if c.recordingPermit = nil; c.scopeOpened {
		c.bulkhead.Flush(func(w *bulkhead.Waiter) bool {
			_, wait := c.auto.Check(now, w.Keys)
			return wait > 0
		})
	}
}

func (c *Compartment) flushQueueLocked() {
	c.bulkhead.Flush(func(*bulkhead.Waiter) bool { return true })
}

func (c *Compartment) onThresholdChangeLocked(state circuitbreaker.State, counts circuitbreaker.Counts) {
	c.invalidateCachedRefusalsLocked()
	kind, level := EventBreakerClosed, slog.LevelInfo
	switch state {
	case circuitbreaker.Open:
		kind, level = EventBreakerOpened, slog.LevelWarn
		c.flushQueueLocked()
	case circuitbreaker.HalfOpen:
		kind = EventBreakerHalfOpen
	default:
		c.beginFailbackLocked(circuitbreaker.Keys{})
	}
	evidence := c.breakerEvidence
	if counts.Calls > 0 {
		evidence = []slog.Attr{slog.Int("calls", counts.Calls), slog.Int("failed", counts.Failed), slog.Int("slow", counts.Slow)}
	}
	c.publishLocked(c.newEvent(kind, level, evidence...))
}

// breakerEnvironment is a locked compartment as its automatic breaker sees it.
type breakerEnvironment Compartment

func (e *breakerEnvironment) CountPending(scope circuitbreaker.Keys, first, last time.Duration) int {
	count := e.countPendingLocked(scope, first, last)
	if set := e.stripes.Load(); set != nil {
		for index := range set.stripes {
			s := &set.stripes[index]
			s.mu.Lock()
			count += s.countPendingLocked(scope, first, last)
			s.mu.Unlock()
		}
	}
	return count
}

func (o *permitOwner) countPendingLocked(scope circuitbreaker.Keys, first, last time.Duration) (count int) {
	for _, p := range o.timeouts.permits {
		if first <= p.startTime && p.startTime <= last && scope.Contains(p.readKeys()) && !p.hasOutcome() && !p.flags.has(flagOverdue) {
			count++
		}
	}
	return count
}

func (e *breakerEnvironment) HasBacklog() bool {
	pendingCount := e.bulkhead.InFlight() + e.bulkhead.Queued() + e.observed.inFlight - e.streamCount
	return pendingCount >= backlogSize || (*Compartment)(e).isHalfOverdueLocked()
}

func (e *breakerEnvironment) NameKeys() circuitbreaker.ScopeName {
	keys := e.recordingPermit.keys
	name := nameKeys(keys.metadata, keys.info)
	for dimension, text := range name {
		name[dimension] = strings.Clone(truncateLabel(text))
	}
	return name
}

func (e *breakerEnvironment) OnScopeChange(name circuitbreaker.ScopeName, open bool, failureCount, overdueCount int) {
	c := (*Compartment)(e)
	c.invalidateCachedRefusalsLocked()
	c.scopeOpened = c.scopeOpened || open
	evidence, opened, closed := appendKeyEvidence(c.breakerEvidence, name), EventBreakerOpened, EventBreakerClosed
	if name != (circuitbreaker.ScopeName{}) {
		opened, closed = EventKeyBreakerOpened, EventKeyBreakerClosed
	}
	if c.breakerEvidence == nil {
		evidence = append(evidence, slog.Int("calls", failureCount+overdueCount), slog.Int("failed", failureCount), slog.Int("slow", overdueCount))
	}
	if open {
		c.publishLocked(c.newEvent(opened, slog.LevelWarn, evidence...))
	} else {
		c.beginFailbackLocked(c.hashKeys(name))
		c.publishLocked(c.newEvent(closed, slog.LevelInfo, evidence...))
	}
}

func appendKeyEvidence(evidence []slog.Attr, name circuitbreaker.ScopeName) []slog.Attr {
	for dimension, key := range [...]string{circuitbreaker.Host: "host", circuitbreaker.Operation: "operation", circuitbreaker.Tenant: "tenant"} {
		if name[dimension] != "" {
			evidence = append(evidence, slog.String(key, strings.Clone(truncateLabel(name[dimension]))))
		}
	}
	return evidence
}
