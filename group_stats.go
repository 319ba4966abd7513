package hull

import (
	"cmp"
	"maps"
	"slices"

	"github.com/watertight-go/hull/internal/spi"
)

// maxWorstKeys bounds the keys that a breakdown, and ListBusyKeys, report.
const maxWorstKeys = 64

// KeyStats describes the keys of a [Group]. It is zero for any other compartment.
type KeyStats struct {
	Count int // keys that have a compartment
	Max   int // Keys.Max, or its default
	Open  int // keys whose breaker is open

	Evicted   uint64
	Overflows uint64 // calls whose key did not fit
}

// Stats returns the sums over all keys. Counts include evicted keys, so they never fall. Limit is the
// busiest key's, and Breaker is closed unless it is forced for the whole group.
func (g *Group) Stats() Stats {
	g.mu.Lock()
	defer g.unlock()
	var total Stats
	g.withLocked(g.root, func() { total = g.root.readStatsLocked() })
	total.combine(&g.settledCounts, addition)
	total.Keys = KeyStats{Count: g.members.count(), Max: g.settings.Keys.Max, Evicted: g.evictedCount, Overflows: g.overflowCount}
	busiestCallCount := -1
	g.forEachLocked(&g.active, func(m *member) {
		s := m.compartment.readStatsLocked()
		total.combine(&s.Counts, addition)
		total.InFlight += s.InFlight
		total.Queued += s.Queued
		if m == g.overflow {
			return
		}
		if s.Breaker == BreakerOpen && !g.forced.isForced {
			total.Keys.Open++
		}
		if callCount := s.InFlight + s.Queued; callCount > busiestCallCount {
			busiestCallCount, total.Limit, total.LimitReason, total.LimitMovedAt = callCount, s.Limit, s.LimitReason, s.LimitMovedAt
		}
	})
	// The order of additions varies, and with it their rounding.
	total.CallTime.Seconds = max(total.CallTime.Seconds, g.reportedCounts.CallTime.Seconds)
	total.QueueWait.Seconds = max(total.QueueWait.Seconds, g.reportedCounts.QueueWait.Seconds)
	g.reportedCounts = total.Counts
	return total
}

// sign selects whether combine adds or subtracts.
type sign int8

const (
	addition    sign = 1
	subtraction sign = -1
)

// combine adds other to n, or subtracts it.
func (n *Counts) combine(other *Counts, s sign) {
	factor := uint64(s) // unsigned arithmetic wraps, so this subtracts too
	n.Succeeded += factor * other.Succeeded
	n.Failed += factor * other.Failed
	n.Ignored += factor * other.Ignored
	for reason := range n.Refused {
		n.Refused[reason] += factor * other.Refused[reason]
		n.WouldRefuse[reason] += factor * other.WouldRefuse[reason]
	}
	n.FirstAttempts += factor * other.FirstAttempts
	n.Retries += factor * other.Retries
	n.Hedges += factor * other.Hedges
	n.RetriesDenied += factor * other.RetriesDenied
	n.Timeouts += factor * other.Timeouts
	n.SlotOverflows += factor * other.SlotOverflows
	n.QuotaOverflows += factor * other.QuotaOverflows
	n.CostCharged += factor * other.CostCharged
	n.CostRefunded += factor * other.CostRefunded
	n.RetryOverflows += factor * other.RetryOverflows
	n.FailoversServed += factor * other.FailoversServed
	n.FailoversFailed += factor * other.FailoversFailed
	n.FailoversRefused += factor * other.FailoversRefused
	n.FailoversCanceled += factor * other.FailoversCanceled
	n.FallbacksServed += factor * other.FallbacksServed
	n.FallbacksFailed += factor * other.FallbacksFailed
	n.FallbacksRefused += factor * other.FallbacksRefused
	n.CallTime.combine(&other.CallTime, s)
	n.QueueWait.combine(&other.QueueWait, s)
}

func (h *Histogram) combine(other *Histogram, s sign) {
	h.Count += uint64(s) * other.Count
	h.Seconds += float64(s) * other.Seconds
	for i := range h.buckets {
		h.buckets[i] += uint64(s) * other.buckets[i]
	}
}

func (g *Group) takeBreakdown() spi.Breakdown {
	g.mu.Lock()
	defer g.unlock()
	if g.breakdown == nil {
		g.breakdown = &spi.Breakdown{}
	}
	g.forEachLocked(&g.active, g.drainBreakdownLocked)
	taken := *g.breakdown
	*g.breakdown = spi.Breakdown{}
	keepWorstKeys(taken.Keys)
	return taken
}

// drainBreakdownLocked moves what m has recorded to the group's breakdown.
func (g *Group) drainBreakdownLocked(m *member) {
	c, total := m.compartment, g.breakdown
	c.countCachedRefusalsLocked()
	refusedCount := c.counts.Refused.Total() - m.reportedRefusals
	if m.reportedRefusals += refusedCount; total == nil {
		return
	}
	if c.breakdown == nil { // it was active before the first TakeBreakdown
		c.breakdown = &spi.Breakdown{}
		return
	}
	own := *c.breakdown
	*c.breakdown, c.lastSource = spi.Breakdown{}, sourceCache{}
	total.All.Merge(&own.All)
	total.TimeoutLatency = max(total.TimeoutLatency, own.TimeoutLatency)
	total.StreamCount += c.streamCount
	if own.All.Refused = int(refusedCount); own.All.Attempts+own.All.Refused == 0 {
		return
	}
	mergeBreakdownCounts(&total.Sources, own.Sources)
	mergeBreakdownCounts(&total.Tenants, own.Tenants)
	mergeBreakdownCounts(&total.Operations, own.Operations)
	for kind, count := range own.Failures {
		total.AddFailures(kind, count)
	}
	if len(total.Keys) >= maxBreakdownKeys {
		keepWorstKeys(total.Keys)
	}
	mergeBreakdownCounts(&total.Keys, map[string]*spi.AttemptCounts{m.key: new(own.All)})
}

// mergeBreakdownCounts takes ownership of the values of from.
func mergeBreakdownCounts[K comparable](to *map[K]*spi.AttemptCounts, from map[K]*spi.AttemptCounts) {
	for key, counts := range from {
		switch existing := (*to)[key]; {
		case existing != nil:
			existing.Merge(counts)
		case *to == nil:
			*to = map[K]*spi.AttemptCounts{key: counts}
		case len(*to) < maxBreakdownKeys:
			(*to)[key] = counts
		}
	}
}

// keepWorstKeys keeps the keys with the most failures and refusals, and then those that held slots longest.
func keepWorstKeys(countsByKey map[string]*spi.AttemptCounts) {
	worstFirst := slices.SortedFunc(maps.Keys(countsByKey), func(a, b string) int {
		first, second := countsByKey[a], countsByKey[b]
		return cmp.Or(second.Failed+second.Refused-first.Failed-first.Refused, cmp.Compare(second.Time, first.Time))
	})
	for _, key := range worstFirst[min(len(worstFirst), maxWorstKeys):] {
		delete(countsByKey, key)
	}
}

func (view *compartmentSPI) ListBusyKeys() (keys []spi.KeyState) {
	if !(*Compartment)(view).isGroupRoot() {
		return nil
	}
	g := view.group
	g.mu.Lock()
	g.forEachLocked(&g.active, func(m *member) {
		c := m.compartment
		state := spi.KeyState{Key: m.key, Breaker: c.breakerStateLocked(c.now()), InFlight: c.bulkhead.InFlight() + c.observed.inFlight, Queued: c.bulkhead.Queued()}
		if state != (spi.KeyState{Key: m.key}) {
			keys = append(keys, state)
		}
	})
	g.unlock()
	slices.SortFunc(keys, func(a, b spi.KeyState) int {
		return cmp.Or(cmp.Compare(b.Breaker, a.Breaker), b.Queued-a.Queued, b.InFlight-a.InFlight, cmp.Compare(a.Key, b.Key))
	})
	return keys[:min(len(keys), maxWorstKeys)]
}
