package hull

import (
	"runtime"
	"sync"
	"time"

	"github.com/watertight-go/hull/internal/policy/bulkhead"
	"github.com/watertight-go/hull/internal/policy/circuitbreaker"
)

// A compartment that is busy and healthy spreads its calls over stripes, so that they share no lock.
// Whatever reads the policies' state flushes the stripes first. Whatever may refuse or queue
// a call closes them, which leaves the state that the same calls would have without stripes.

const (
	// Stripes open when busySuccessCount attempts succeed within busyPeriod. Below that rate
	// the mutex is held for under a thousandth of the time.
	busySuccessCount = 64
	busyPeriod       = 32 * time.Millisecond

	// evaluationInterval is how often all stripes are flushed, which bounds the age of an idle one's batch.
	evaluationInterval = 20 * time.Millisecond

	// Stripes close unless each flush of them all is spread over minCallsPerFlush, and over a call for each stripe.
	minCallsPerFlush = 16

	// reopenDelay keeps a compartment near its limit from opening and closing them for every few calls.
	reopenDelay = 100 * time.Millisecond

	maxStripeCount = 64

	// minFreeSlotsPerStripe gives each lease two slots, since leases get half of them.
	minFreeSlotsPerStripe = 4
)

// stripeSet is a compartment's stripes, from their opening until they close.
type stripeSet struct {
	stripes []stripe
	config  *settings
	ticket  circuitbreaker.Ticket // of the closed threshold breaker
	host    uint32                // whose partition the slots are from

	// local has the stripe that each processor used last. Go has no other per-processor storage.
	local sync.Pool

	_ [cacheLineBytes]byte // all processors read the fields above

	// Guarded by the compartment's mutex.
	partition                 *bulkhead.Partition
	spareBatch                successBatch
	replayedAt                time.Duration
	admittedCount, flushCount int // since the last evaluation
	timer                     *time.Timer
}

// openStripesIfBusyLocked is called after every busySuccessCount successes, with the latest.
func (c *Compartment) openStripesIfBusyLocked(now time.Duration, p *Permit) {
	isBusy := now-c.busySince < busyPeriod
	if c.busySince = now; !isBusy || now < c.stripesAllowedAt || c.stripes.Load() != nil || c.failback != nil && c.failback.IsActive(now) {
		return
	}
	partition := p.findPartitionLocked(now)
	stripeCount := min(runtime.GOMAXPROCS(0), maxStripeCount, partition.CountFreeSlots()/minFreeSlotsPerStripe)
	ticket := c.threshold.CurrentTicket()
	if stripeCount < 1 || !c.admitsEveryCallLocked(partition, ticket) {
		return
	}
	set := &stripeSet{stripes: make([]stripe, stripeCount), config: c.config.Load(), ticket: ticket, host: p.readKeys()[circuitbreaker.Host], partition: partition}
	partition.BeginLeasing()
	for index := range set.stripes {
		s := &set.stripes[index]
		s.issuer, s.set, s.index, s.flushedAt, s.timeouts.onTimer = issuer{c, s}, set, index, now, s.handOverDuePermits
		partition.Renew(now, &s.lease, stripeCount)
	}
	set.timer = time.AfterFunc(evaluationInterval, func() { c.evaluateStripes(set) })
	c.stripes.Store(set)
}

// admitsEveryCallLocked reports whether a slot of partition is all that a call needs.
func (c *Compartment) admitsEveryCallLocked(partition *bulkhead.Partition, ticket circuitbreaker.Ticket) bool {
	return c.config.Load().Mode == Enforce && c.rates == nil && c.learnedQuota == nil && c.quota == nil && c.account == nil &&
		c.threshold.IsClosedSince(ticket) && !c.auto.HasOpenScope() && !c.isHalfOverdueLocked() &&
		c.bulkhead.Queued() == 0 && partition.CountFreeSlots() >= 0 && !partition.IsRestricted()
}

func (c *Compartment) closeStripesIfUnhealthyLocked() {
	if set := c.stripes.Load(); set != nil && !c.admitsEveryCallLocked(set.partition, set.ticket) {
		c.closeStripesLocked()
	}
}

// closeStripesLocked reports whether there were any.
func (c *Compartment) closeStripesLocked() bool {
	set := c.stripes.Load()
	if set == nil {
		return false
	}
	now := c.now()
	c.stripes.Store(nil)
	set.timer.Stop()
	for index := range set.stripes {
		set.stripes[index].flush(now, true)
	}
	set.partition.EndLeasing()
	c.stripesAllowedAt = now + reopenDelay
	return true
}

// lockAndFlush locks c, and gives its policies the results that the stripes have buffered.
func (c *Compartment) lockAndFlush() {
	c.mu.Lock()
	if set := c.stripes.Load(); set != nil {
		set.flushCount++
		now := c.now()
		for index := range set.stripes {
			set.stripes[index].flush(now, false)
		}
	}
}

func (c *Compartment) evaluateStripes(set *stripeSet) {
	c.lockAndFlush()
	defer c.unlock()
	switch {
	case c.stripes.Load() != set:
	case set.admittedCount < set.flushCount*max(minCallsPerFlush, len(set.stripes)):
		c.closeStripesLocked()
	default:
		set.admittedCount, set.flushCount = 0, 0
		set.timer.Reset(evaluationInterval)
	}
}

func (set *stripeSet) serves(keys circuitbreaker.Keys) bool {
	return keys[circuitbreaker.Host] == set.host || set.config.Bulkhead.Limit != 0
}

// lockLocalStripe locks the stripe of the current processor. If that is busy the processor
// moves to the next, so two processors do not keep sharing one.
func (set *stripeSet) lockLocalStripe() *stripe {
	s := &set.stripes[0]
	if len(set.stripes) == 1 {
		s.mu.Lock()
		return s
	}
	if last, ok := set.local.Get().(*stripe); ok {
		s = last
	}
	for tryCount := 0; !s.mu.TryLock(); tryCount++ {
		if s = &set.stripes[(s.index+1)%len(set.stripes)]; tryCount == 2*len(set.stripes) {
			s.mu.Lock()
			break
		}
	}
	set.local.Put(s)
	return s
}

// replayLocked gives batch to the policies, and empties it.
func (set *stripeSet) replayLocked(now time.Duration, batch *successBatch) {
	c := set.stripes[0].compartment
	for index := range batch.samples {
		// Stripes are flushed out of order, and a window ignores a sample that is no later than its start.
		set.replayedAt = max(set.replayedAt+1, batch.samples[index].endTime)
		c.recordLimiterSampleLocked(set.replayedAt, set.partition, &batch.samples[index])
	}
	for index := range batch.attempts {
		record := &batch.attempts[index]
		c.recordSuccessesInBreakerLocked(now, set.ticket, record)
		c.recordStatisticsLocked(now, record)
		if set.config.Bulkhead.Limit != 0 {
			set.partition.RecordSuccess(now, record.slotTime)
		}
	}
	clear(batch.attempts) // their labels may be parts of large buffers
	batch.samples, batch.attempts = batch.samples[:0], batch.attempts[:0]
}
