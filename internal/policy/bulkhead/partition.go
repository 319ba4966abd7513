package bulkhead

import (
	"time"

	"github.com/watertight-go/hull/internal/list"
	"github.com/watertight-go/hull/internal/policy/adaptive"
	"github.com/watertight-go/hull/internal/stats"
)

// Partition is the calls of a Bulkhead that go to one destination.
type Partition struct {
	// Limiter decides an adaptive limit. The Bulkhead's owner gives it the results.
	Limiter adaptive.Limiter

	bulkhead          *Bulkhead
	host              uint32
	inIdle, inBacklog list.Node[*Partition]

	callCount                   int // slots and waiters
	active                      int // slots that count against an adaptive limit
	reserved                    int // as in Bulkhead, of those slots
	queued                      int
	slotTime                    stats.Average
	lastSuccessAt               time.Duration
	abandonedAt, abandonedAfter time.Duration // see RecordAbandonedWait
	requests                    requests
	tenants                     tenants
	queues                      *[Priorities]priorityQueue // nil until a call has to queue
}

func (p *Partition) configure(now time.Duration, b *Bulkhead) {
	p.bulkhead, p.inIdle.Value, p.inBacklog.Value = b, p, p
	p.Limiter.Configure(b.settings.Capacity, b.settings.Observing)
	p.setActive(now, p.active)
}

// Limit returns the number of slots. An adaptive limit does not count excluded ones.
func (p *Partition) Limit() int {
	if p.bulkhead.settings.Adaptive {
		return p.Limiter.Limit()
	}
	return p.bulkhead.settings.Capacity
}

// Active returns the number of slots that count against Limit.
func (p *Partition) Active() int {
	if p.bulkhead.settings.Adaptive {
		return p.active
	}
	return p.bulkhead.inFlight
}

// HasHeadroom reports whether there is spare capacity for an optional call, such as a hedge.
func (p *Partition) HasHeadroom() bool {
	b := p.bulkhead
	return p.queued == 0 && b.inFlight < b.settings.Capacity && (!b.settings.Adaptive || p.Limiter.HasHeadroom())
}

// TryAcquire takes a slot if one is free and nobody is waiting. It returns the
// slot's tenant, or nil.
func (p *Partition) TryAcquire(now time.Duration, tenant string) *Tenant {
	if p.queued > 0 || !p.isBelowLimit() || !p.bulkhead.takeSlot(now) {
		return nil
	}
	t := p.addCall(tenant)
	p.occupy(now)
	return t
}

func (p *Partition) isBelowLimit() bool {
	return !p.bulkhead.settings.Adaptive || p.active+p.reserved < p.Limiter.Limit()
}

func (p *Partition) addCall(tenant string) *Tenant {
	if p.callCount++; p.callCount == 1 && p != &p.bulkhead.primary {
		p.bulkhead.idle.Remove(&p.inIdle)
	}
	t := p.tenants.addCall(tenant)
	if t.Partition != p { // spares most calls a write barrier
		t.Partition = p
	}
	return t
}

func (p *Partition) removeCall(t *Tenant) {
	p.tenants.removeCall(t)
	b := p.bulkhead
	if p.callCount--; p.callCount > 0 || p == &b.primary {
		return
	}
	if b.idle.PushBack(&p.inIdle); b.idle.Len() > maxIdlePartitions {
		delete(b.byHost, b.idle.Front().Value.host)
		b.idle.Remove(b.idle.Front())
	}
}

func (p *Partition) occupy(now time.Duration) {
	p.bulkhead.inFlight++
	p.setActive(now, p.active+1)
}

func (p *Partition) grantNext(now time.Duration) {
	p.occupy(now)
	p.decide(p.next(now), Granted)
}

func (p *Partition) setActive(now time.Duration, active int) {
	p.active = active
	if p.bulkhead.settings.Adaptive {
		p.Limiter.Track(now, active)
	}
}

// Exclude keeps a slot, but takes it out of an adaptive limit.
func (p *Partition) Exclude(now time.Duration) {
	p.setActive(now, p.active-1)
	p.dispatch(now)
}

// Include undoes Exclude. It does not wait, since the call is already in flight.
func (p *Partition) Include(now time.Duration) { p.setActive(now, p.active+1) }

// RecordSuccess records for how long a successful call counted against the limit.
func (p *Partition) RecordSuccess(now, slotTime time.Duration) {
	p.slotTime.Add(slotTime)
	p.lastSuccessAt = now
}

// Release frees a slot.
func (p *Partition) Release(now time.Duration, t *Tenant, excluded bool) {
	b := p.bulkhead
	wasFull := b.inFlight >= b.settings.Capacity
	if b.inFlight--; !excluded {
		p.setActive(now, p.active-1)
	}
	p.removeCall(t)
	if b.source != nil {
		b.source.Return(now)
	}
	if wasFull || b.source != nil { // any partition may have been waiting for this slot
		b.Dispatch(now)
	} else {
		p.dispatch(now)
	}
}

// Poll lets an adaptive limit grow while no call ends, and admits the waiters that then fit.
func (p *Partition) Poll(now time.Duration) {
	if p.bulkhead.settings.Adaptive {
		p.Limiter.Poll(now)
		p.dispatch(now)
	}
}

// IsOverloaded reports whether an adaptive limit has evidence of an overload.
func (p *Partition) IsOverloaded() bool {
	return p.bulkhead.settings.Adaptive && p.Limiter.IsOverloaded()
}

// IsRestricted reports whether an adaptive limit is set to relieve the dependency.
func (p *Partition) IsRestricted() bool {
	return p.bulkhead.settings.Adaptive && p.Limiter.IsRestricting()
}

// mayRefuse reports whether there are grounds to refuse a call that does not fit the limit.
func (p *Partition) mayRefuse() bool {
	b := p.bulkhead
	return !b.settings.Adaptive || b.inFlight >= b.settings.Capacity || p.Limiter.IsOverloaded()
}

func (p *Partition) dispatch(now time.Duration) {
	for p.queued > 0 && p.isBelowLimit() && p.bulkhead.takeSlot(now) {
		p.grantNext(now)
	}
	p.bulkhead.stopWaitingIfIdle()
}
