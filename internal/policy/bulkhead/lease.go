package bulkhead

import "time"

// Lease is a share of a partition's free slots, which its holder takes and frees under a lock of
// its own. The partition reserves them, so its limit holds whatever the holder does between two
// calls of Renew. It is not safe for concurrent use, and its zero value has no slots.
type Lease struct {
	used, reported, granted slotCounts

	otherActive int // calls outside the lease, at the last Renew

	trackedAt      time.Duration
	unreportedArea time.Duration // used.active less reported.active, integrated over time
}

// slotCounts are slots, and those of them that count against an adaptive limit.
type slotCounts struct{ inFlight, active int }

// TryAcquire takes a slot if the lease has one, and returns how many other calls are active in the partition.
func (l *Lease) TryAcquire(now time.Duration) (concurrency int, ok bool) {
	if l.used.inFlight >= l.granted.inFlight || l.used.active >= l.granted.active {
		return 0, false
	}
	l.used.inFlight++
	l.changeActive(now, 1)
	return l.otherActive + l.used.active - 1, true
}

// Exclude is Partition.Exclude for a slot of the lease.
func (l *Lease) Exclude(now time.Duration) { l.changeActive(now, -1) }

// Include undoes Exclude.
func (l *Lease) Include(now time.Duration) { l.changeActive(now, 1) }

// Release frees a slot.
func (l *Lease) Release(now time.Duration, excluded bool) {
	if l.used.inFlight--; !excluded {
		l.changeActive(now, -1)
	}
}

// TrackedAt returns the time of the latest change in active calls, or of the latest Renew.
func (l *Lease) TrackedAt() time.Duration { return l.trackedAt }

func (l *Lease) changeActive(now time.Duration, change int) {
	if now > l.trackedAt {
		l.unreportedArea += (now - l.trackedAt) * time.Duration(l.used.active-l.reported.active)
		l.trackedAt = now
	}
	l.used.active += change
}

// BeginLeasing keeps the partition valid until EndLeasing. No call may queue, and the
// settings must not change, in between.
func (p *Partition) BeginLeasing() { p.addCall("") }

// EndLeasing must follow the Revoke of every lease.
func (p *Partition) EndLeasing() { p.removeCall(&p.tenants.anonymous) }

// CountFreeSlots returns the slots that are neither taken nor leased. It is negative if an
// adaptive limit has fallen below them.
func (p *Partition) CountFreeSlots() int {
	b := p.bulkhead
	freeCount := b.settings.Capacity - b.inFlight - b.reserved
	if b.settings.Adaptive {
		return min(freeCount, p.Limiter.Limit()-p.active-p.reserved)
	}
	return freeCount
}

// Renew counts the calls of l in the partition, and gives l its share of the free slots.
// The shares of holderCount leases converge on half of them.
func (p *Partition) Renew(now time.Duration, l *Lease, holderCount int) {
	p.Revoke(now, l)
	share := max(0, p.CountFreeSlots()/(holderCount+1))
	l.granted = slotCounts{l.used.inFlight + share, l.used.active + share}
	p.bulkhead.reserved += share
	p.reserved += share
	l.otherActive = p.active - l.used.active
}

// Revoke counts the calls of l in the partition, and takes back its other slots. It must have no calls unless it is renewed.
func (p *Partition) Revoke(now time.Duration, l *Lease) {
	b := p.bulkhead
	b.reserved -= l.granted.inFlight - l.reported.inFlight
	p.reserved -= l.granted.active - l.reported.active
	b.inFlight += l.used.inFlight - l.reported.inFlight
	p.callCount += l.used.inFlight - l.reported.inFlight
	l.changeActive(now, 0)
	if p.setActive(now, p.active+l.used.active-l.reported.active); b.settings.Adaptive {
		p.Limiter.CorrectTracking(l.unreportedArea)
	}
	l.reported, l.granted, l.unreportedArea = l.used, l.used, 0
}

// Adopt turns a slot of l into one that TryAcquire has returned.
func (p *Partition) Adopt(now time.Duration, l *Lease, tenant string, excluded bool) *Tenant {
	l.Release(now, excluded)
	l.granted.inFlight--
	p.bulkhead.reserved--
	p.bulkhead.inFlight++
	if !excluded {
		l.granted.active--
		p.reserved--
		p.setActive(now, p.active+1)
	}
	return p.addCall(tenant)
}
