package hull

import (
	"iter"
	"time"
)

// Stats is a consistent snapshot of a compartment.
type Stats struct {
	InFlight int          // slots taken, open bodies and streams included
	Queued   int          // calls waiting for a slot, or for tokens
	Limit    int          // of the busiest host, where each has an adaptive limit
	Breaker  BreakerState // stays closed while only a host, operation or tenant is refused

	BreakerForced  bool
	BreakerOpenFor time.Duration // until the next probe

	LimitReason  LimitReason // reason the limit last moved
	LimitMovedAt time.Time   // zero if it is fixed

	Lent     int // its slots in use by other compartments
	Borrowed int // theirs in use by it

	Keys KeyStats

	Counts
}

// Counts are totals since the compartment was made. Each call that has ended is
// in exactly one of Succeeded, Failed, Ignored and Refused, by its outcome
// before any failover or fallback.
type Counts struct {
	Succeeded uint64
	Failed    uint64
	Ignored   uint64
	Refused   Refusals

	// WouldRefuse counts the calls that ran only because the mode is Observe.
	WouldRefuse Refusals

	FirstAttempts uint64
	Retries       uint64
	Hedges        uint64
	RetriesDenied uint64 // because the retry budget was empty
	Timeouts      uint64 // attempts that ran out of time

	SlotOverflows  uint64 // attempts that found no slot free
	QuotaOverflows uint64 // attempts not made because of a learned quota
	RetryOverflows uint64 // retries not made because of Retry.Limit

	FailoversServed   uint64
	FailoversFailed   uint64
	FailoversRefused  uint64
	FailoversCanceled uint64 // by the caller, or because the overdue attempt succeeded first

	CostCharged  uint64 // to Config.CostRate, with upward corrections
	CostRefunded uint64 // by Permit.SetCost

	FallbacksServed  uint64
	FallbacksFailed  uint64
	FallbacksRefused uint64

	CallTime  Histogram // from the start of a call that ran to its response
	QueueWait Histogram // of the attempts that queued
}

// Refusals counts refused calls, indexed by [Reason].
type Refusals [reasonCount]uint64

// Total sums all reasons.
func (r Refusals) Total() (total uint64) {
	for _, n := range r {
		total += n
	}
	return total
}

// Stats returns the compartment's state and counts. Those of one key of a [Group] restart after its eviction.
func (c *Compartment) Stats() Stats {
	if c.isGroupRoot() {
		return c.group.Stats()
	}
	c = c.findCurrent()
	c.lockAndFlush()
	defer c.unlock()
	return c.readStatsLocked()
}

func (c *Compartment) readCountsLocked() Counts {
	c.countCachedRefusalsLocked()
	counts := c.counts
	// An attempt that its adapter refuses is subtracted again, but a reported counter must never fall.
	c.reportedFirstAttempts = max(c.reportedFirstAttempts, counts.FirstAttempts)
	counts.FirstAttempts = c.reportedFirstAttempts
	counts.FallbacksServed, counts.FallbacksFailed, counts.FallbacksRefused = c.fallbacks.served.Load(), c.fallbacks.failed.Load(), c.fallbacks.refused.Load()
	return counts
}

func (c *Compartment) readStatsLocked() Stats {
	now := c.now()
	partition := c.bulkhead.FindBusiestPartition()
	s := Stats{
		InFlight: c.bulkhead.InFlight() + c.observed.inFlight,
		Queued:   c.bulkhead.Queued() + c.tokenWaiterCount,
		Limit:    partition.Limit(),
		Breaker:  BreakerState(c.breakerStateLocked(now)),
		Counts:   c.readCountsLocked(),

		BreakerForced:  c.threshold.Forced(),
		BreakerOpenFor: max(c.threshold.Remaining(now), c.auto.Remaining(now)),
		LimitReason:    LimitFixed,
	}
	if c.config.Load().Bulkhead.Limit == 0 {
		reason, at := partition.Limiter.LastMove()
		s.LimitReason, s.LimitMovedAt = LimitReason(reason), c.epoch.Add(at)
	}
	if c.account != nil {
		s.Lent, s.Borrowed = c.account.Balance()
	}
	return s
}

func (n *Counts) addCall(outcome Outcome, elapsed time.Duration) {
	switch outcome {
	case Success:
		n.Succeeded++
	case Failure:
		n.Failed++
	default:
		n.Ignored++
	}
	n.CallTime.add(elapsed)
}

var bucketBounds = [...]time.Duration{
	500 * time.Microsecond, time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond, 100 * time.Millisecond,
	250 * time.Millisecond, 500 * time.Millisecond, time.Second, 2500 * time.Millisecond,
	5 * time.Second, 10 * time.Second, 30 * time.Second, time.Minute,
}

// Histogram counts durations in fixed buckets from 0.5ms to a minute.
type Histogram struct {
	Count   uint64
	Seconds float64 // their sum, which would overflow a Duration within months
	buckets [len(bucketBounds)]uint64
}

// Buckets yields each bound with the number of durations up to and including it.
func (h Histogram) Buckets() iter.Seq2[time.Duration, uint64] {
	return func(yield func(time.Duration, uint64) bool) {
		var total uint64
		for i, bound := range bucketBounds {
			total += h.buckets[i]
			if !yield(bound, total) {
				return
			}
		}
	}
}

func (h *Histogram) add(d time.Duration) {
	h.Count++
	h.Seconds += float64(d) * 1e-9
	for i := range bucketBounds {
		if d <= bucketBounds[i] {
			h.buckets[i]++
			return
		}
	}
}
