package consumer

import (
	"context"
	"time"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/internal/spi"
)

// pollInterval is how often free slots are counted. A compartment signals neither a slot released
// by another caller nor the end of its breaker's open period.
const pollInterval = 50 * time.Millisecond

// WaitForFreeSlots blocks until the compartment can admit messages, and returns how many. It
// returns zero once ctx has ended. It must be called from one goroutine, and not mixed with Submit.
func (p *Pool[T]) WaitForFreeSlots(ctx context.Context) int {
	for ctx.Err() == nil {
		p.mu.Lock()
		freeSlots := p.countFreeSlotsLocked()
		p.mu.Unlock()
		if freeSlots > 0 {
			return freeSlots
		}
		select {
		case <-p.messageFinished:
		case <-time.After(pollInterval):
		case <-ctx.Done():
		}
	}
	return 0
}

// countFreeSlotsLocked releases the lock meanwhile, since the compartment may call the user's OnEvent.
func (p *Pool[T]) countFreeSlotsLocked() int {
	if p.refusedCount > 0 {
		return 0
	}
	claimedCount := p.busyCount + p.grantedCount
	p.mu.Unlock()
	freeSlots := spi.CompartmentOf(p.config.Compartment).CountFreeSlots(claimedCount)
	p.mu.Lock()
	return max(0, freeSlots)
}

// mayGrantLocked reports whether a count of the free slots could start a message.
func (p *Pool[T]) mayGrantLocked() bool {
	return p.grantedCount == 0 && p.queue.length > 0 && !p.isPaused && !p.isCounting
}

// grantLocked grants the free slots to queued messages, and pauses the pool if there are too few.
func (p *Pool[T]) grantLocked() {
	// isPaused is set first, so that a message that finishes during the count clears it.
	p.isCounting, p.isPaused = true, true
	freeSlots := p.countFreeSlotsLocked()
	p.isCounting, p.grantedCount = false, min(freeSlots, p.queue.length)
	if p.grantedCount == p.queue.length {
		p.isPaused = false
	} else if p.pollTimer == nil {
		p.pollTimer = time.AfterFunc(pollInterval, p.resume)
	}
}

func (p *Pool[T]) resume() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isPaused, p.pollTimer = false, nil
	p.wakeWorkerLocked()
}

// releaseSlotLocked records that a worker has finished its message.
func (p *Pool[T]) releaseSlotLocked() {
	p.busyCount--
	p.isPaused = false
	select {
	case p.messageFinished <- struct{}{}:
	default:
	}
}

// waitToRetry blocks until the compartment may admit a refused call. It reports false if RetryCtx ends first.
func (p *Pool[T]) waitToRetry(refusal *hull.RefusedError) bool {
	p.addRefused(1)
	defer p.addRefused(-1)
	delay := pollInterval
	if refusal.Reason == hull.ReasonRateLimited {
		delay = refusal.RetryAfter
	}
	for ; ; delay = pollInterval {
		select {
		case <-time.After(delay):
		case <-p.config.RetryCtx.Done():
			return false
		}
		if spi.CompartmentOf(p.config.Compartment).CountFreeSlots(0) > 0 {
			return true
		}
	}
}

func (p *Pool[T]) addRefused(delta int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusedCount += delta
}
