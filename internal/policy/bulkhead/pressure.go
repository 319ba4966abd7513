package bulkhead

import "time"

// pressure distinguishes an overload from a queue that is merely long.
//
// A burst, or a fixed number of callers who each wait for a response, makes a
// queue that stops growing. It is served in order, and nobody is refused. Under
// overload more keep arriving than are served, and serving in order would make
// everyone late. So the priorityQueue serves its newest first, and drops its oldest.
type pressure struct {
	overloaded bool
	since      time.Duration // the queue began to grow without a pause

	// calls were queued or in flight then. While there are hardly more, the queue
	// grows only because the limit falls. It is zero once waiters have been dropped.
	calls int

	evaluatedAt     time.Duration
	arrived, served int // since the last evaluation
	backlog         int // arrived less served, since the queue was last empty
	firstBacklog    int // at the first evaluation after that

	// Callers who were just dropped may retry at once, which is not growth.
	justDropped bool
}

// minOverloadTime is how long an overload lasts before waiters are dropped for their age.
const minOverloadTime = 5 * time.Second

// minOverloadBacklog is more calls than random arrivals queue at a busy but healthy dependency.
const minOverloadBacklog = 50

// computeDelayThreshold returns the wait from which an adaptive queue counts as long.
func (p *Partition) computeDelayThreshold() time.Duration {
	return max(50*time.Millisecond, 4*p.slotTime.Mean())
}

// abandonmentMemory is for how long a canceled wait shows the deadline of other callers.
const abandonmentMemory = time.Minute

// isNearAbandonment reports whether the oldest of l has waited about as long as a caller who canceled.
func (p *Partition) isNearAbandonment(now time.Duration, l *priorityQueue) bool {
	wait := l.computeOldestWait(now)
	return now < p.abandonedAt+abandonmentMemory && p.abandonedAfter/2 < wait && wait <= 2*p.abandonedAfter
}

// evaluatePressure counts an arrival, and periodically updates l.overloaded.
func (p *Partition) evaluatePressure(now time.Duration, l *priorityQueue) {
	threshold := p.computeDelayThreshold()
	elapsed := now - l.evaluatedAt
	if l.waiters.Len() == 0 && (!l.overloaded || elapsed > 10*threshold) {
		l.pressure = pressure{evaluatedAt: now, arrived: 1}
		return
	}
	l.arrived++
	isDue := elapsed >= threshold/3
	if l.overloaded {
		isDue = elapsed >= threshold && l.arrived >= 50 || elapsed >= 10*threshold
	}
	if !isDue || !p.slotTime.HasSamples() {
		return
	}

	if l.computeOldestWait(now) > 2*p.abandonedAfter { // current callers wait longer than the last that canceled
		p.abandonedAfter = 0
	}
	tooOld := p.isNearAbandonment(now, l)
	excess := l.arrived - l.served
	l.backlog += excess
	calls := p.callCount
	switch {
	case !l.overloaded && l.firstBacklog == 0:
		l.firstBacklog = max(1, l.backlog)
	case !l.overloaded:
		l.overloaded, l.since = tooOld || 2*l.backlog > 3*l.firstBacklog+4 && l.backlog > p.Limit()+minOverloadBacklog, now
		l.calls = calls
	case l.justDropped:
		l.justDropped = false
	case excess <= 1+l.served/50:
		l.overloaded, l.backlog, l.firstBacklog = tooOld, l.waiters.Len(), l.waiters.Len()
		l.since = now
		if l.calls > 0 {
			l.calls = calls
		}
	case now-l.since >= minOverloadTime && calls > l.calls+l.calls/8 && p.mayRefuse():
		l.calls = 0
		for l.computeOldestWait(now) > threshold {
			p.decide(l.waiters.Front().Value, Shed)
			l.justDropped = true
		}
	}
	l.evaluatedAt, l.arrived, l.served = now, 0, 0
}
