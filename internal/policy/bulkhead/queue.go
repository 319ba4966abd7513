package bulkhead

import (
	"time"

	"github.com/watertight-go/hull/internal/list"
	"github.com/watertight-go/hull/internal/policy/circuitbreaker"
)

// Priorities is the number of priorities. Zero is the highest.
const Priorities = 3

// Decision is the result of a request for a slot.
type Decision uint8

// The decisions.
const (
	Waiting Decision = iota
	Granted
	Full     // the queue is full
	TimedOut // waited as long as allowed
	TooLate  // could not be served inside its deadline
	Shed     // dropped to relieve an overload
	Flushed  // refused by Flush
)

// Claim is a request for a position in the queue.
type Claim struct {
	Priority int
	Tenant   string
	Request  Request
	Keys     circuitbreaker.Keys // for Flush
	StartBy  time.Duration       // after which the call is not worth starting

	// QueueLimitReached means that the queue must not grow, though it is not full.
	QueueLimitReached bool
}

// Waiter is a call in the queue.
type Waiter struct {
	// Decided is closed once Decision is no longer Waiting.
	Decided  chan struct{}
	Decision Decision
	Tenant   *Tenant // of the slot, once granted

	Keys circuitbreaker.Keys

	since, startBy              time.Duration
	priority                    int
	request                     Request
	inQueue, inFlow, inRequests list.Node[*Waiter]
}

// Enqueue queues a call. It returns a Waiter only with the decision Waiting.
func (p *Partition) Enqueue(now time.Duration, claim Claim) (*Waiter, Decision) {
	if p.queues == nil {
		p.queues = new([Priorities]priorityQueue)
	}
	t, l := p.addCall(claim.Tenant), &p.queues[claim.Priority]
	if p.bulkhead.settings.Adaptive {
		p.evaluatePressure(now, l)
	}
	claim.Request.FollowUp = p.requests.isFollowUp(claim.Request)
	decision := TooLate
	if !p.mayRefuse() || claim.Request.FollowUp && now < claim.StartBy || now+p.estimateWait(p.countAhead(now, claim.Priority, t)) < claim.StartBy {
		decision = p.reservePosition(claim, t)
	}
	if decision != Waiting {
		p.removeCall(t)
		p.bulkhead.stopWaitingIfIdle()
		return nil, decision
	}

	w := &Waiter{Decided: make(chan struct{}), Tenant: t, Keys: claim.Keys, since: now, startBy: claim.StartBy, priority: claim.Priority, request: claim.Request}
	l.add(w)
	p.requests.add(w)
	p.changeQueued(1)
	if p.bulkhead.source != nil {
		p.dispatch(now)
	}
	p.Poll(now)
	return w, Waiting
}

// countAhead estimates how many calls would be served before a new one.
func (p *Partition) countAhead(now time.Duration, priority int, t *Tenant) (n int) {
	for i := range priority {
		n += p.queues[i].waiters.Len()
	}
	if l := &p.queues[priority]; !p.servesNewestFirst(now, l) {
		n += min(l.waiters.Len(), (t.countWaiters(priority)+1)*l.turns.Len())
	}
	return n
}

func (p *Partition) estimateWait(countAhead int) time.Duration {
	return p.slotTime.Mean() / time.Duration(max(1, p.Limit())) * time.Duration(countAhead)
}

// reservePosition returns Waiting if the queue has a position for claim, evicting another waiter if necessary.
func (p *Partition) reservePosition(claim Claim, t *Tenant) Decision {
	refusal := Full
	if p.bulkhead.queued < p.bulkhead.settings.Queue {
		if !claim.QueueLimitReached {
			return Waiting
		}
		refusal = Shed
	}
	for i := Priorities - 1; i > claim.Priority; i-- {
		if l := &p.queues[i]; l.waiters.Len() > 0 {
			p.decide(l.selectEvictionVictim(i, p.tenants.heaviest), Shed)
			return Waiting
		}
	}

	l, heaviest := &p.queues[claim.Priority], p.tenants.heaviest
	isUnderFairShare := p.tenants.isUnderFairShare(t, p.callCount-1)
	switch {
	case isUnderFairShare && heaviest.countWaiters(claim.Priority) > 0, l.overloaded && l.waiters.Len() > 0:
		p.decide(l.selectEvictionVictim(claim.Priority, heaviest), refusal)
		return Waiting
	case isUnderFairShare && p.bulkhead.queued < p.bulkhead.settings.Queue+p.Limit():
		return Waiting // the flooding tenant's calls hold slots, and cannot be evicted
	}
	return refusal
}

// maxSpareFraction is how much of the time that the oldest waiter can spare may
// pass before serving in order would leave every call short of time.
const maxSpareFraction = 0.5

func (p *Partition) servesNewestFirst(now time.Duration, l *priorityQueue) bool {
	if l.overloaded || l.waiters.Len() == 0 {
		return l.overloaded
	}
	oldest := l.waiters.Front().Value
	isShortOfTime := float64(now-oldest.since) > maxSpareFraction*float64(oldest.startBy-oldest.since)
	// This cannot wait for evaluatePressure: each call that is canceled just after its start frees a slot, and leaves its work behind.
	return (isShortOfTime || p.isNearAbandonment(now, l)) && p.IsOverloaded()
}

// next picks the waiter to serve.
func (p *Partition) next(now time.Duration) *Waiter {
	for i := range p.queues {
		if l := &p.queues[i]; l.waiters.Len() > 0 {
			return p.requests.assignTurn(l.next(p.servesNewestFirst(now, l)))
		}
	}
	return nil
}

const (
	// overLimitFraction of the time that a waiter can spare passes before it is
	// admitted over an adaptive limit for which there is no evidence.
	overLimitFraction = 0.6

	// minPollInterval is when a waiter first polls an adaptive limit; the interval then doubles.
	minPollInterval = time.Second
)

// Check decides w if that is due, and otherwise returns when to call it again.
func (p *Partition) Check(now time.Duration, w *Waiter) (next time.Duration) {
	expiry := p.computeExpiry(w)
	next = expiry
	if p.bulkhead.settings.Adaptive {
		p.Poll(now)
		overLimitAt := w.since + time.Duration(overLimitFraction*float64(expiry-w.since))
		if w.Decision == Waiting && now >= overLimitAt && !p.mayRefuse() && p.bulkhead.takeSlot(now) {
			p.occupy(now)
			p.decide(w, Granted)
		}
		if now < overLimitAt {
			next = min(overLimitAt, now+max(minPollInterval, now-w.since))
		}
	}
	if now >= expiry {
		p.Expire(now, w)
	}
	return next
}

func (p *Partition) computeExpiry(w *Waiter) time.Duration {
	from := w.since
	if p.bulkhead.settings.WaitWhileProgressing {
		from = max(from, p.lastSuccessAt)
	}
	return min(w.startBy, from+p.bulkhead.settings.MaxWait)
}

// Expire ends the wait of w, unless it has been decided.
func (p *Partition) Expire(now time.Duration, w *Waiter) {
	if w.Decision != Waiting {
		return
	}
	decision := TooLate
	if p.computeExpiry(w) < w.startBy {
		decision = TimedOut
	}
	if waited := now - w.since; waited > p.computeDelayThreshold() || p.IsOverloaded() && now < w.startBy {
		p.RecordAbandonedWait(now, waited)
	}
	p.decide(w, decision)
	p.bulkhead.stopWaitingIfIdle()
}

// RecordAbandonedWait records that a caller canceled after a long wait in the queue,
// or soon after it. That shows the deadline of callers who state none.
func (p *Partition) RecordAbandonedWait(now, waited time.Duration) {
	p.abandonedAt, p.abandonedAfter = now, waited
}

// RecordAdmission records that a call of request has got a slot.
func (p *Partition) RecordAdmission(request Request) {
	if request.Sender != 0 {
		p.requests.recordAdmission(request)
	}
}

func (p *Partition) decide(w *Waiter, d Decision) {
	p.queues[w.priority].remove(w)
	p.requests.remove(w)
	p.changeQueued(-1)
	if d == Granted {
		p.RecordAdmission(w.request)
	} else {
		p.removeCall(w.Tenant)
	}
	w.Decision = d
	close(w.Decided)
}

func (p *Partition) changeQueued(change int) {
	b := p.bulkhead
	b.OnQueued(b.queued, b.queued+change)
	b.queued += change
	p.queued += change
	if p.Limiter.TrackQueue(p.queued); p.queued == 0 {
		b.backlog.Remove(&p.inBacklog)
	} else if p.queued == change {
		b.backlog.PushBack(&p.inBacklog)
	}
}

// Predict returns the decision that Enqueue would reach if the given number of calls were
// waiting, and changes nothing.
func (p *Partition) Predict(now time.Duration, claim Claim, waiting int) Decision {
	p.bulkhead.stopWaitingIfIdle()
	switch wait := p.estimateWait(waiting); {
	case waiting >= p.bulkhead.settings.Queue:
		return Full
	case !p.mayRefuse():
		return Waiting
	case now+wait >= claim.StartBy:
		return TooLate
	case wait >= p.bulkhead.settings.MaxWait:
		return TimedOut
	case p.bulkhead.settings.Adaptive && wait > p.computeDelayThreshold():
		return Shed
	}
	return Waiting
}
