package hull

import (
	"context"

	"github.com/watertight-go/hull/internal/policy/circuitbreaker"
	"github.com/watertight-go/hull/internal/process/resource"
	"github.com/watertight-go/hull/internal/spi"
)

func init() {
	spi.CompartmentOf = func(c interface{ Name() string }) spi.Compartment { return (*compartmentSPI)(c.(*Compartment)) }
	spi.PermitOf = func(p interface{ Touch() }) spi.Permit { return (*permitSPI)(p.(*Permit)) }
	spi.ViewRegistry = func(r spi.Registry) spi.Registry { return registrySPI{r.(*Registry)} }
	spi.TagCall = func(ctx context.Context, compartment interface{ Name() string }, host string) spi.RequestTag {
		outer, c := findMetadata(ctx).ingress, compartment.(*Compartment)
		if outer == nil {
			return spi.RequestTag{}
		}
		return outer.keys.inbound.request.tagCall(c, c.hashKeys(circuitbreaker.ScopeName{circuitbreaker.Host: host}))
	}
}

// compartmentSPI implements spi.Compartment without adding to the public API.
type compartmentSPI Compartment

func (s *compartmentSPI) BufferAccount() *resource.Account { return s.buffers }

func (s *compartmentSPI) LimitByDescriptors(descriptorsPerCall int) {
	c := (*Compartment)(s).findSettingsOwner()
	c.mu.Lock()
	defer c.unlock()
	if descriptorsPerCall > c.descriptorsPerCall {
		c.descriptorsPerCall = descriptorsPerCall
		c.configureLocked(c.config.Load().given)
	}
}

// coldStartLimit is the number of free slots before the first success under an adaptive limit,
// which a consumer's backlog would otherwise fill at once.
const coldStartLimit = 16

func (s *compartmentSPI) CountFreeSlots(claimedCount int) int {
	c := (*Compartment)(s)
	if c.member != nil {
		c = c.pin(context.Background(), nil)
		defer c.unpin()
	}
	c.lockAndFlush()
	defer c.unlock()
	now, config, partition := c.now(), c.config.Load(), c.bulkhead.FindBusiestPartition()
	limit := partition.Limit()
	if config.Bulkhead.Limit == 0 && c.counts.Succeeded == 0 && !c.isGroupRoot() { // a root counts no calls
		limit = min(limit, coldStartLimit)
	}
	excludedCount := c.bulkhead.InFlight() - partition.Active()
	freeSlots := min(limit+excludedCount, c.bulkhead.Capacity()) - max(claimedCount, c.bulkhead.InFlight()+c.observed.inFlight)
	switch state := c.threshold.State(now); {
	case config.Mode == Observe:
	case state == circuitbreaker.Open, c.auto.Remaining(now) > 0:
		return 0
	case state == circuitbreaker.HalfOpen && claimedCount > 0:
		return 0 // a finished probe still counts, so wait for the whole round
	case state == circuitbreaker.HalfOpen:
		return min(freeSlots, config.Breaker.Probes)
	case c.auto.State(now) == circuitbreaker.Open:
		return min(freeSlots, 1)
	}
	return freeSlots
}

func (s *compartmentSPI) WouldRefuse(ctx context.Context, info *spi.CallInfo) bool {
	c := (*Compartment)(s)
	if c.group != nil {
		c = c.pin(ctx, info)
		defer c.unpin()
	}
	if c.stripes.Load() != nil {
		return false
	}
	var cs callState
	cs.bind(ctx, c, spi.CallOptions{Info: info}, findMetadata(ctx))
	cs.keys = c.hashKeys(nameKeys(cs.metadata, info))
	c.mu.Lock()
	defer c.unlock()
	cs.now = c.now()
	switch {
	case cs.config.Mode == Observe:
		return false
	case cs.checkBreakerLocked() != nil:
		return true
	case c.rates == nil:
		return false
	}
	claim := cs.newRateClaimLocked()
	return c.rates.WouldRefuse(cs.now, &claim)
}

func (s *compartmentSPI) RepeatsAttempts() (retries, hedges bool) {
	config := s.loadSettings()
	return config.Retry.Attempts > 1, config.Hedge != Hedge{}
}

func (s *compartmentSPI) loadSettings() *settings {
	return (*Compartment)(s).findSettingsOwner().config.Load()
}

func (s *compartmentSPI) HasCostRate() bool { return s.loadSettings().CostRate.Limit > 0 }

// permitSPI implements spi.Permit.
type permitSPI Permit

func (s *permitSPI) HashKeys() (operation, tenant uint32) {
	keys := (*Permit)(s).readKeys()
	return keys[circuitbreaker.Operation], keys[circuitbreaker.Tenant]
}

func (s *permitSPI) MarkRedirectable() {
	p := (*Permit)(s)
	p.lockOwner()
	defer p.unlock()
	p.extendLocked().isRedirectable = true
}

func (s *permitSPI) MarkApplicationError() {
	p := (*Permit)(s)
	p.lockOwner()
	defer p.unlock()
	p.flags |= flagApplicationError
}

// registrySPI implements spi.Events.
type registrySPI struct{ *Registry }

func (view registrySPI) Publish(e Event) { view.publish(e) }

func (view registrySPI) Subscribe(f func(Event)) (cancel func()) {
	view.subscribers.Store(&f, nil)
	return func() { view.subscribers.Delete(&f) }
}

func (s *compartmentSPI) HasRatePerIP() bool { return s.loadSettings().hasRatePerIP() }
