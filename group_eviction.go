package hull

import (
	"time"

	"github.com/watertight-go/hull/internal/policy/circuitbreaker"
	"github.com/watertight-go/hull/internal/spi"
)

// A member is active from its first call until a sweep finds that it has had none for
// sweepInterval, and that it has no state that its calls depend on. It is then idle. Only calls
// make it active again, so sweeps and statistics cost nothing for idle members.

const (
	sweepInterval = time.Second

	// slowSweepInterval applies while the active members only wait for a breaker or a rate limit.
	slowSweepInterval = 10 * time.Second

	// maxEvictionCandidates bounds the active members that a new key examines at Keys.Max.
	maxEvictionCandidates = 64
)

// sweeper is the timer of a group's next sweep.
type sweeper struct {
	timer     *time.Timer
	isArmed   bool
	armedFor  time.Duration
	isStopped bool // the group has left its registry, and the timer must not keep it in memory
}

func (g *Group) scheduleSweepLocked(delay time.Duration) {
	s, at := &g.sweeper, g.root.now()+delay
	if s.isStopped || s.isArmed && s.armedFor <= at {
		return
	}
	s.isArmed, s.armedFor = true, at
	if s.timer == nil {
		s.timer = time.AfterFunc(delay, g.sweep)
	} else {
		s.timer.Reset(delay)
	}
}

// stopSweeps leaves eviction to makeRoomLocked.
func (g *Group) stopSweeps() {
	g.mu.Lock()
	defer g.unlock()
	if g.sweeper.isStopped = true; g.sweeper.timer != nil {
		g.sweeper.timer.Stop()
	}
}

func (g *Group) sweep() {
	g.mu.Lock()
	defer g.unlock()
	g.sweeper.isArmed = false
	now, idleTimeout := g.root.now(), g.settings.Keys.IdleTimeout
	for range g.active.Len() {
		if g.examineOldestLocked(now, false) {
			g.scheduleSweepLocked(sweepInterval)
		}
	}
	if g.active.Len() > 0 {
		g.scheduleSweepLocked(slowSweepInterval)
	}
	for g.idle.Len() > 0 {
		if remaining := g.idle.Front().Value.usedAt + idleTimeout - now; remaining > 0 {
			g.scheduleSweepLocked(max(remaining, sweepInterval))
			return
		}
		g.evictOldestLocked()
	}
}

// makeRoomLocked reports whether one more key fits, if necessary after evictions.
func (g *Group) makeRoomLocked() bool {
	candidateCount := min(g.active.Len(), maxEvictionCandidates)
	for g.members.count() >= g.settings.Keys.Max {
		switch {
		case g.idle.Len() > 0:
			g.evictOldestLocked()
		case candidateCount > 0:
			candidateCount--
			g.examineOldestLocked(g.root.now(), true)
		default:
			return false
		}
	}
	return true
}

func (g *Group) evictOldestLocked() {
	m := g.idle.Front().Value
	g.idle.Remove(&m.node)
	if m == g.overflow {
		g.overflow = nil
		return
	}
	g.members.remove(m)
	g.evictedCount++
}

// pinLocked pins m, and makes it active.
func (g *Group) pinLocked(m *member) *Compartment {
	c := m.compartment
	if g.idle.Remove(&m.node) {
		g.active.PushBack(&m.node)
		g.withLocked(c, func() {
			counts := c.readCountsLocked()
			g.settledCounts.combine(&counts, subtraction)
			if g.breakdown != nil {
				c.breakdown = &spi.Breakdown{}
			}
		})
	}
	m.pinCount.Add(1)
	m.wasUsed.Store(true)
	g.scheduleSweepLocked(sweepInterval)
	return c
}

// examineOldestLocked makes the first active member idle, or else the last active one. It reports whether
// the member is in use. If isRoomNeeded, calls that have ended do not count as use, however recent.
func (g *Group) examineOldestLocked(now time.Duration, isRoomNeeded bool) (isInUse bool) {
	m := g.active.Front().Value
	c, destination := m.compartment, &g.active
	wasUsed := m.wasUsed.Swap(false)
	hasCalls := m.pinCount.Load() > 0
	g.withLocked(c, func() {
		if hasCalls = hasCalls || c.bulkhead.InFlight()+c.observed.inFlight > 0; wasUsed || hasCalls {
			m.usedAt = now
		}
		if isInUse = hasCalls || wasUsed && !isRoomNeeded; isInUse {
			return
		}
		c.compactLocked()
		if !g.hasLastingStateLocked(m, now) {
			counts := c.readCountsLocked()
			g.settledCounts.combine(&counts, addition)
			g.drainBreakdownLocked(m)
			c.breakdown, destination = nil, &g.idle
		}
	})
	g.active.Remove(&m.node)
	destination.PushBack(&m.node)
	return isInUse
}

// hasLastingStateLocked reports whether a new compartment would admit calls that m refuses, or the reverse.
func (g *Group) hasLastingStateLocked(m *member, now time.Duration) bool {
	c := m.compartment
	memberNow, forced := c.now(), c.readForcedStateLocked()
	switch {
	case c.hasRateStateLocked(memberNow), forced != g.forced:
		return true
	case forced.isForced:
		return false
	case c.breakerStateLocked(memberNow) == circuitbreaker.Open:
		return true
	}
	// Only calls close a breaker that admits probes, and a dead key may never get another.
	awaitsProbes := c.threshold.State(memberNow) == circuitbreaker.HalfOpen || c.auto.HasOpenScope()
	return awaitsProbes && now-m.usedAt < g.settings.Keys.IdleTimeout+g.settings.Breaker.OpenFor
}

// compactLocked frees the caches of a compartment that has no calls.
func (c *Compartment) compactLocked() {
	c.closeStripesLocked()
	c.auto.Compact()
	c.bulkhead.Compact()
	c.cachedTimer, c.timeouts.permits = nil, nil
	if !c.timeouts.armed {
		c.timeouts.timer = nil
	}
}
