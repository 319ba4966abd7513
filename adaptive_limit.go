package hull

import (
	"time"

	"github.com/watertight-go/hull/internal/policy/adaptive"
	"github.com/watertight-go/hull/internal/policy/bulkhead"
	"github.com/watertight-go/hull/internal/policy/circuitbreaker"
	"github.com/watertight-go/hull/internal/spi"
)

// LimitReason is why a limit is what it is.
type LimitReason uint8

// The reasons, of which all but the last are those of an adaptive limit.
const (
	LimitLearning LimitReason = iota // too few calls have been seen
	LimitHeadroom                    // the dependency has spare capacity
	LimitOverload                    // calls were queueing at the dependency
	LimitProbing                     // an experiment, to see whether latency follows
	LimitSlower                      // the dependency is slower, but not overloaded
	LimitTimeouts                    // calls were running out of time
	LimitPushback                    // the dependency was rejecting calls
	LimitFixed
)

func (r LimitReason) String() string {
	return nameOf(r, "learning", "headroom", "overload", "probing", "slower", "timeouts", "pushback", "fixed")
}

// updateExclusionLocked keeps an attempt in an adaptive limit only while the
// dependency is working towards its response.
func (p *Permit) updateExclusionLocked(now time.Duration) {
	in := p.findInbound()
	excluded := p.hostFault == hostFaultStuck || p.flags.has(flagOverdue|flagFailingKey) ||
		p.hasResponseLocked() || p.isAwaitingCallerLocked() || in != nil && in.nested > 0
	s := p.findStripe()
	if excluded == p.flags.has(flagExcludedFromLimit) || p.slotState == slotReleased || p.tenant == nil && s == nil {
		return
	}
	switch p.flags ^= flagExcludedFromLimit; {
	case s != nil && excluded:
		s.lease.Exclude(now)
	case s != nil:
		s.lease.Include(now)
	case excluded:
		p.tenant.Partition.Exclude(now)
	default:
		p.tenant.Partition.Include(now)
	}
}

// informLimiterLocked gives an adaptive limit the attempt's result, once.
func (p *Permit) informLimiterLocked(now time.Duration, result adaptive.Result) {
	c := p.compartment
	if p.flags.has(flagLimiterInformed) || c.config.Load().Bulkhead.Limit != 0 || p.hasNestedCauseLocked() || p.hostFault == hostFaultStuck {
		return
	}
	p.flags |= flagLimiterInformed
	isolated := p.hostFault == hostFaultIsolated && result == adaptive.Rejected || p.flags.has(flagFailingKey)
	if isolated && result != adaptive.Succeeded || result == adaptive.Succeeded && !p.isTimedLocked() {
		return
	}
	latency := p.computeLatencyLocked(now)
	if in := p.findInbound(); in != nil {
		latency = max(0, latency-in.nestedTime)
	}
	allowed := p.readQueueTimeLocked() + p.initialDeadline + p.readDeadlineExtensionLocked() - p.startTime
	sample := limiterSample{
		Sample:  adaptive.Sample{Result: result, Latency: latency, Allowed: allowed, Concurrency: int(p.startConcurrency)},
		endTime: now, keys: p.readKeys(), isApplicationError: p.flags.has(flagApplicationError),
	}
	if s := p.findStripe(); s != nil {
		s.batch.samples = append(s.batch.samples, sample)
	} else {
		c.recordLimiterSampleLocked(now, p.findPartitionLocked(now), &sample)
	}
}

// limiterSample is a sample whose Baseline is yet to be looked up.
type limiterSample struct {
	adaptive.Sample
	endTime            time.Duration
	keys               circuitbreaker.Keys
	isApplicationError bool
}

func (c *Compartment) recordLimiterSampleLocked(now time.Duration, partition *bulkhead.Partition, sample *limiterSample) {
	if sample.Result == adaptive.Succeeded {
		partition.RecordSuccess(now, sample.Latency)
	}
	operation := c.findOrAddOperationLocked(sample.keys)
	if sample.Baseline = &operation.baseline; sample.isApplicationError {
		sample.Baseline = &operation.errorBaseline
	}
	partition.Limiter.Record(now, &sample.Sample)
}

func (p *Permit) findPartitionLocked(now time.Duration) *bulkhead.Partition {
	if p.tenant != nil {
		return p.tenant.Partition
	}
	return p.compartment.bulkhead.Partition(now, p.readKeys()[circuitbreaker.Host])
}

// informLimiterOfVerdictLocked is informLimiterLocked for an attempt that ended by itself.
func (p *Permit) informLimiterOfVerdictLocked(now time.Duration, verdict *Verdict) {
	switch {
	case verdict.Pushback, verdict.Outcome == Failure:
		p.informLimiterLocked(now, adaptive.Rejected)
	case verdict.Outcome == Success && !p.findOwnerLocked().isUnsampledLocked(p.computeLatencyLocked(now)):
		p.informLimiterLocked(now, adaptive.Succeeded)
	}
}

// recordTimeoutLocked records the outcome of an attempt that ran out of time, its own or its caller's.
func (p *Permit) recordTimeoutLocked(now time.Duration, outcome Outcome) {
	queueTime, runTime := p.readQueueTimeLocked(), now-p.startTime
	// If it waited longer than it ran, it was the queue that made it late.
	if outcome == Failure && p.hostFault == hostFaultNone || !p.flags.has(flagExcludedFromLimit) && runTime > queueTime {
		p.informLimiterLocked(now, adaptive.Late)
	}
	if p.tenant != nil && !p.flags.has(flagRetry) && queueTime > runTime {
		p.tenant.Partition.RecordAbandonedWait(now, queueTime)
	}
	p.setFailureKindLocked(spi.FailureTimeout)
	p.recordOutcomeLocked(now, outcome)
}
