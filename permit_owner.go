package hull

import (
	"sync"
	"time"

	"github.com/watertight-go/hull/internal/policy/lending"
)

// permitOwner guards a set of permits. It is part of a Compartment, and of each of its stripes.
type permitOwner struct {
	mu           sync.Mutex
	afterUnlock  lending.Wakeups // events and wake-ups
	timeouts     timeoutScheduler
	successCount uint64 // attempts

	// A stripe has only the changes since its last flush.
	streamCount int // attempts between Hold and Release
	counts      Counts
}

// unlock releases o.mu, then runs o.afterUnlock.
func (o *permitOwner) unlock() {
	deferred := o.afterUnlock
	if deferred == nil {
		o.mu.Unlock()
		return
	}
	o.afterUnlock = nil
	o.mu.Unlock()
	for _, f := range deferred {
		f()
	}
}

// issuer is what admitted a permit. It never changes.
type issuer struct {
	compartment   *Compartment
	issuingStripe *stripe // or nil
}

// findStripe returns the stripe that owns p, or nil if its compartment does. Only a nil result holds without a lock.
func (p *Permit) findStripe() *stripe {
	if p.atomicFlags.Load()&adoptedByCompartment != 0 {
		return nil
	}
	return p.issuingStripe
}

func (p *Permit) findOwnerLocked() *permitOwner {
	if s := p.findStripe(); s != nil {
		return &s.permitOwner
	}
	return &p.compartment.permitOwner
}

// lockOwner locks p for a change that a stripe can handle, and returns the stripe if one owns p.
func (p *Permit) lockOwner() *stripe {
	if s := p.findStripe(); s != nil {
		if s.mu.Lock(); p.findStripe() != nil {
			return s
		}
		s.mu.Unlock()
	}
	p.compartment.mu.Lock()
	return nil
}

// lockCompartment locks p for any other change. The policies are then up to date, and the compartment owns p.
func (p *Permit) lockCompartment() {
	p.compartment.lockAndFlush()
	p.adoptLocked()
}

// adoptLocked makes the compartment, which must be locked, the owner of p.
func (p *Permit) adoptLocked() {
	if s := p.findStripe(); s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.handOverLocked(p.compartment.now(), p)
	}
}

// lockToFinish locks p for finishLocked.
func (p *Permit) lockToFinish(now time.Duration, verdict *Verdict, cause cancelCause) {
	if verdict.Outcome == Success && !verdict.Pushback && cause == notCanceled {
		s := p.lockOwner()
		if s == nil || s.canFinishLocked(now, p) {
			return
		}
		s.mu.Unlock()
	}
	p.lockCompartment()
}

// unlock undoes any of the methods above.
func (p *Permit) unlock() {
	if s := p.findStripe(); s != nil {
		s.unlock()
	} else {
		p.compartment.unlock()
	}
}

// unlockAndCancelIf is unlock, and then ends the attempt's context if cancel is set.
func (p *Permit) unlockAndCancelIf(cancel bool) {
	timedOut := p.outcomeState == outcomeTimedOut
	if p.unlock(); cancel {
		p.end(timedOut)
	}
}
