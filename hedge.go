package hull

import (
	"time"

	"github.com/watertight-go/hull/internal/policy/circuitbreaker"
	"github.com/watertight-go/hull/internal/spi"
	"github.com/watertight-go/hull/internal/stats"
)

// computeHedgeDelay returns after how long an attempt is hedged, or zero for never.
func (cs *callState) computeHedgeDelay() time.Duration {
	if !cs.options.Has(spi.Hedged) {
		return 0
	}
	return cs.compartment.computeHedgeDelay(&cs.config.Hedge)
}

func (c *Compartment) computeHedgeDelay(hedge *Hedge) time.Duration {
	if hedge.Quantile == 0 {
		return hedge.After
	}
	if delay := c.tailLatency.Load(); delay > 0 {
		return time.Duration(delay)
	}
	c.mu.Lock()
	defer c.unlock()
	if c.tail == nil {
		c.tail = &stats.Quantile{}
	}
	return c.tail.Value()
}

// admitHedge returns nil unless the dependency has headroom: a hedge is extra
// load, and an overloaded dependency is slow for everyone.
func (cs *callState) admitHedge() *Permit {
	c := cs.compartment
	cs.now = c.now()
	c.mu.Lock()
	defer c.unlock()
	breakerClosed := c.breakerStateLocked(cs.now) == circuitbreaker.Closed && c.breakerAllowsRetryLocked(cs.now, cs.keys)
	if cs.now >= cs.deadline || !breakerClosed || !cs.findPartitionLocked().HasHeadroom() || !c.budget.CanRetry(cs.now) {
		return nil
	}
	if cs.checkRatesLocked(false) != nil {
		return nil
	}
	slot := cs.tryAcquireLocked()
	if slot == nil {
		cs.refundCostLocked()
		return nil
	}
	c.budget.RecordRetry(cs.now)
	c.counts.Hedges++
	return cs.newPermitLocked(slot)
}

// cancelLosingAttempt cancels an attempt whose hedge, or whose original, has finished first.
func (p *Permit) cancelLosingAttempt() {
	c := p.compartment
	now := c.now()
	p.lockCompartment()
	if !p.hasOutcome() {
		p.recordOutcomeLocked(now, Ignored)
	}
	p.unlockAndCancelIf(true)
}

// recordTailLatencyLocked adds elapsed to the hedge quantile. An attempt that lost to its hedge counts
// too, or the delay would keep falling.
func (c *Compartment) recordTailLatencyLocked(outcome Outcome, elapsed time.Duration) {
	if fraction := c.config.Load().Hedge.Quantile; fraction > 0 && (outcome == Success || elapsed >= c.tail.Value()) {
		before := c.tail.Value()
		if c.tail.Add(elapsed, fraction); c.tail.Value() != before {
			c.tailLatency.Store(int64(c.tail.Value()))
		}
	}
}
