package hull

import "time"

// inbound is what an ingress attempt knows of the calls nested in it. Their failures, and their
// time, belong to their own compartments.
type inbound struct {
	metadata callMetadata // for the nested calls
	request  ingressRequest

	// Guarded as its permit is.
	nested       int
	nestedFailed bool
	nestedSince  time.Duration
	nestedTime   time.Duration
}

func (p *Permit) enterNested() {
	c, in := p.compartment, p.keys.inbound
	now := c.now()
	p.lockOwner()
	defer p.unlock()
	if in.nested++; in.nested == 1 {
		in.nestedSince = now
		p.updateExclusionLocked(now)
	}
}

func (p *Permit) exitNested(destinationBit uint64, failed bool) {
	c, in := p.compartment, p.keys.inbound
	if !failed {
		in.request.servedBy.Or(destinationBit)
	}
	now := c.now()
	p.lockOwner()
	defer p.unlock()
	in.nestedFailed = in.nestedFailed || failed
	if in.nested--; in.nested == 0 {
		if !p.hasResponseLocked() {
			in.nestedTime += now - in.nestedSince
		}
		p.updateExclusionLocked(now)
	}
}

// hasNestedCauseLocked reports whether a dependency, not the attempt's own work, decided its outcome.
func (p *Permit) hasNestedCauseLocked() bool {
	in := p.findInbound()
	return in != nil && (in.nested > 0 || in.nestedFailed)
}
