package hull

import "time"

// These methods are for adapters that spread a compartment's attempts over several hosts.

func (view *permitSPI) OnEnd(f func(Outcome, time.Duration)) {
	p := (*Permit)(view)
	p.lockOwner()
	defer p.unlock()
	s := p.extendLocked()
	if earlier := s.onEnd; earlier != nil {
		s.onEnd = func(outcome Outcome, latency time.Duration) { f(outcome, latency); earlier(outcome, latency) }
	} else {
		s.onEnd = f
	}
}

func (view *permitSPI) MarkHostFault() {
	p := (*Permit)(view)
	p.lockOwner()
	defer p.unlock()
	p.hostFault = max(p.hostFault, hostFaultIsolated)
}

func (view *permitSPI) MarkHostStuck() {
	p := (*Permit)(view)
	c := p.compartment
	now := c.now()
	p.lockCompartment()
	defer p.unlock()
	p.hostFault = hostFaultStuck
	p.updateExclusionLocked(now)
}

func (view *permitSPI) RefuseAsFull() error {
	p := (*Permit)(view)
	c := p.compartment
	now := c.now()
	p.lockCompartment()
	defer p.unlock()
	refusal := c.newRefusalLocked(ReasonFull, 0)
	if !p.hasOutcome() {
		p.extendLocked().refusal = c.refusals[ReasonFull]
		p.recordOutcomeLocked(now, Ignored)
	}
	return refusal
}
