// Package bulkhead counts the slots of a compartment, and queues the calls
// that find none free.
//
// A slot that is released goes directly to a waiter, so a new call cannot overtake the queue.
// Priorities are served strictly, and tenants of one priority in turn.
//
// An adaptive bulkhead has a Partition, with a limit and a queue, for each
// destination host. Settings.Capacity and Settings.Queue bound them together.
package bulkhead

import (
	"time"

	"github.com/watertight-go/hull/internal/list"
)

// Settings must be complete and valid.
type Settings struct {
	Capacity int
	Adaptive bool
	Queue    int
	MaxWait  time.Duration

	// WaitWhileProgressing makes MaxWait count from the partition's last success, if that is later than a waiter's arrival.
	WaitWhileProgressing bool

	Observing bool
}

// Source replaces Settings.Capacity where slots are shared with other bulkheads.
type Source interface {
	Take(now time.Duration) bool
	Return(now time.Duration)

	// StopWaiting reports that no call waits for the slot that Take last denied.
	StopWaiting()
}

// maxIdlePartitions bounds the hosts that keep their limit while they have no
// calls. The slots and the queue bound the others.
const maxIdlePartitions = 1024

// Bulkhead is not safe for concurrent use.
type Bulkhead struct {
	// OnQueued is called with each change in the length of the queue.
	OnQueued func(from, to int)

	settings Settings
	source   Source // nil unless set
	denied   bool   // by the source, since the last StopWaiting

	inFlight int
	reserved int // for leases, beyond the calls that they have reported
	queued   int

	primary   Partition // of calls with no host, and of the first host to be called
	byHost    map[uint32]*Partition
	idle      list.List[*Partition] // those of byHost with no calls, least recently used first
	backlog   list.List[*Partition] // those with waiters, in the order they are served
	hasCalled bool
}

// Configure must be called before use. Calls keep their slots and their queue positions.
func (b *Bulkhead) Configure(now time.Duration, s Settings) {
	b.settings = s
	b.primary.configure(now, b)
	for _, p := range b.byHost {
		p.configure(now, b)
	}
	b.Dispatch(now)
}

// SetSource takes a source that already counts the slots in flight.
func (b *Bulkhead) SetSource(source Source) { b.source = source }

// InFlight returns the number of slots taken.
func (b *Bulkhead) InFlight() int { return b.inFlight }

// Queued returns the number of waiters.
func (b *Bulkhead) Queued() int { return b.queued }

// Capacity returns Settings.Capacity.
func (b *Bulkhead) Capacity() int { return b.settings.Capacity }

// Partition returns the partition for the hash of a host. The result is valid
// while it has a call, or until the next call of this method.
func (b *Bulkhead) Partition(now time.Duration, host uint32) *Partition {
	if !b.hasCalled {
		b.primary.host, b.hasCalled = host, true
	}
	if host == b.primary.host || host == 0 || !b.settings.Adaptive {
		return &b.primary
	}
	if p := b.byHost[host]; p != nil {
		return p
	}
	return b.addPartition(now, host)
}

func (b *Bulkhead) addPartition(now time.Duration, host uint32) (p *Partition) {
	if b.idle.Len() < maxIdlePartitions {
		p = new(Partition)
	} else {
		p = b.idle.Front().Value
		b.idle.Remove(&p.inIdle)
		delete(b.byHost, p.host)
	}
	*p = Partition{host: host}
	p.configure(now, b)
	if b.byHost == nil {
		b.byHost = map[uint32]*Partition{}
	}
	b.byHost[host] = p
	b.idle.PushBack(&p.inIdle)
	return p
}

// Compact frees what the primary partition keeps for its next calls. It must have none.
func (b *Bulkhead) Compact() {
	b.primary.requests, b.primary.tenants, b.primary.queues = requests{}, tenants{}, nil
}

// FindBusiestPartition returns the partition with the most calls, which represents all in statistics.
func (b *Bulkhead) FindBusiestPartition() *Partition {
	busiest := &b.primary
	for _, p := range b.byHost {
		if p.callCount > busiest.callCount {
			busiest = p
		}
	}
	return busiest
}

func (b *Bulkhead) takeSlot(now time.Duration) bool {
	if b.source == nil {
		return b.inFlight+b.reserved < b.settings.Capacity
	}
	found := b.source.Take(now)
	b.denied = b.denied || !found
	return found
}

// Dispatch hands the free slots to waiters, of each partition in turn.
func (b *Bulkhead) Dispatch(now time.Duration) {
	for blockedCount := 0; blockedCount < b.backlog.Len(); {
		p := b.backlog.Front().Value
		if p.isBelowLimit() && !b.takeSlot(now) {
			break
		}
		b.backlog.Remove(&p.inBacklog)
		b.backlog.PushBack(&p.inBacklog)
		if blockedCount++; p.isBelowLimit() {
			p.grantNext(now)
			blockedCount = 0
		}
	}
	b.stopWaitingIfIdle()
}

// Flush refuses every waiter that matches.
func (b *Bulkhead) Flush(matches func(*Waiter) bool) {
	var flushed []*Waiter
	for partition := range b.backlog.All() {
		for i := range partition.Value.queues {
			for node := range partition.Value.queues[i].waiters.All() {
				if matches(node.Value) {
					flushed = append(flushed, node.Value)
				}
			}
		}
	}
	for _, w := range flushed {
		w.Tenant.Partition.decide(w, Flushed)
	}
	b.stopWaitingIfIdle()
}

func (b *Bulkhead) stopWaitingIfIdle() {
	if b.denied && b.queued == 0 {
		b.denied = false
		b.source.StopWaiting()
	}
}
