package hull

import (
	"container/heap"
	"io"
	"time"
)

// timeoutScheduler times all attempts of a permitOwner with one timer, which a
// stream of quick calls sets about once a second. It counts a timeout when it
// expires, whether or not the function checks its context.
type timeoutScheduler struct {
	permits  permitHeap
	onTimer  func()
	timer    *time.Timer
	armed    bool
	armedFor time.Duration
}

// computeExpiryLocked returns when an attempt with no response times out.
func (p *Permit) computeExpiryLocked() time.Duration {
	if p.isAwaitingCallerLocked() {
		return p.checkAt
	}
	return p.initialDeadline + p.readDeadlineExtensionLocked()
}

func computeFirstCheck(now, expiry time.Duration) time.Duration {
	return min(expiry, now+minOverdueAge)
}

func (p *Permit) scheduleCheckLocked(now time.Duration) {
	p.findOwnerLocked().timeouts.schedule(p, now)
}

// schedule adds p, or applies its new checkAt.
func (s *timeoutScheduler) schedule(p *Permit, now time.Duration) {
	if p.heapIndex < 0 {
		s.permits.Push(p)
	}
	if len(s.permits) > 1 {
		heap.Fix(&s.permits, int(p.heapIndex))
	}
	if !s.armed || p.checkAt < s.armedFor {
		s.arm(p.checkAt, now)
	}
}

// next returns the permit to be checked first, or nil.
func (s *timeoutScheduler) next() *Permit {
	if len(s.permits) == 0 {
		return nil
	}
	return s.permits[0]
}

func (s *timeoutScheduler) remove(p *Permit) {
	if i := int(p.heapIndex); i >= 0 && i == len(s.permits)-1 {
		s.permits.Pop()
	} else if i >= 0 {
		heap.Remove(&s.permits, i)
	}
}

func (s *timeoutScheduler) arm(at, now time.Duration) {
	s.armed, s.armedFor = true, at
	if s.timer == nil {
		s.timer = time.AfterFunc(at-now, s.onTimer)
	} else {
		s.timer.Reset(at - now)
	}
}

// rearm must be called by onTimer, once no permit is due.
func (s *timeoutScheduler) rearm(now time.Duration) {
	if s.armed = false; len(s.permits) > 0 {
		s.arm(s.permits[0].checkAt, now)
	}
}

func (s *timeoutScheduler) stop() {
	if s.armed = false; s.timer != nil {
		s.timer.Stop()
	}
}

func (c *Compartment) checkPermits() {
	var expired []*Permit
	var idle []io.Closer
	s := &c.timeouts

	c.lockAndFlush()
	now := c.now()
	for p := s.next(); p != nil && p.checkAt <= now; p = s.next() {
		if p.checkLocked(now) {
			heap.Fix(&s.permits, int(p.heapIndex))
			continue
		}
		if p.hasResponseLocked() || p.isAwaitingCallerLocked() {
			p.atomicFlags.Or(idleTimedOut)
			if p.extension.closer != nil {
				idle = append(idle, p.extension.closer)
			}
		}
		s.remove(p)
		expired = append(expired, p)
	}
	s.rearm(now)
	c.unlock()

	for _, p := range expired {
		p.end(true)
	}
	for _, stream := range idle {
		go stream.Close() //nolint:errcheck // there is no caller to report to; one slow Close must not delay the next
	}
}

// checkLocked reports whether the attempt may go on, and if so sets checkAt.
func (p *Permit) checkLocked(now time.Duration) bool {
	if p.hasResponseLocked() {
		return p.checkStreamLocked(now)
	}
	expiry := p.computeExpiryLocked()
	switch {
	case now >= expiry:
		p.timeOutLocked(now)
		return false
	case p.flags.has(flagOverdue):
		p.checkAt = expiry
	default:
		p.checkAt = min(expiry, p.checkOverdueLocked(now))
	}
	return true
}

// computeIdleCheckInterval is by how much an idle timeout may run over. Checking at
// intervals spares every read and write a reading of the clock.
func (c *Compartment) computeIdleCheckInterval() time.Duration {
	return max(c.config.Load().IdleTimeout/8, time.Millisecond)
}

// checkStreamLocked is checkLocked for a held stream.
func (p *Permit) checkStreamLocked(now time.Duration) bool {
	c, s := p.compartment, p.extension
	switch { // a breaker cannot wait for the end of a long stream
	case p.hasOutcome() || !p.slotState.isStreaming():
	case c.threshold.IsProbe(p.ticket):
		p.recordOutcomeLocked(now, Success)
	case p.flags.has(flagProbe):
		p.flags &^= flagProbe
		c.auto.RecordSuccess(now, p.readKeys())
	}
	if p.atomicFlags.And(^uint32(wasTouched))&wasTouched != 0 {
		s.idleSince = now
	}
	p.checkAt = min(now+c.computeIdleCheckInterval(), p.readReportedDeadline())
	return now < p.checkAt && now-s.idleSince < c.config.Load().IdleTimeout
}

// permitHeap has the permit with the earliest checkAt on top.
type permitHeap []*Permit

func (h permitHeap) Len() int           { return len(h) }
func (h permitHeap) Less(i, j int) bool { return h[i].checkAt < h[j].checkAt }

func (h permitHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].heapIndex, h[j].heapIndex = int32(i), int32(j)
}

func (h *permitHeap) Push(x any) {
	p := x.(*Permit)
	p.heapIndex = int32(len(*h))
	*h = append(*h, p)
}

func (h *permitHeap) Pop() any {
	last := len(*h) - 1
	p := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	p.heapIndex = -1
	return p
}
