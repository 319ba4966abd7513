package hull

import (
	"time"

	"github.com/watertight-go/hull/internal/policy/bulkhead"
	"github.com/watertight-go/hull/internal/policy/ratelimit"
	"github.com/watertight-go/hull/internal/spi"
)

func (view *compartmentSPI) SetQuota(quota spi.Quota) {
	c := (*Compartment)(view)
	c.mu.Lock()
	defer c.unlock()
	c.closeStripesLocked()
	c.quota = &quota
	c.applyLimitsLocked(c.now())
}

// applyLimitsLocked sets the bulkhead and the buckets from the config and the fleet's quota.
func (c *Compartment) applyLimitsLocked(now time.Duration) {
	config := c.config.Load()
	slots := config.Bulkhead
	capacity := max(slots.Limit, slots.Max)
	if s := c.quota; s != nil && slots.Shared {
		capacity = min(max(s.Slots, 0), capacity)
		slots.Queue += max(s.PendingSlots, 0)
	}
	c.configureRatesLocked(now)
	c.configureLendingLocked(slots, capacity)
	c.bulkhead.Configure(now, bulkhead.Settings{
		Capacity: capacity,
		Adaptive: slots.Limit == 0,
		Queue:    slots.Queue,
		MaxWait:  slots.MaxWait,

		WaitWhileProgressing: config.given.Bulkhead.MaxWait == 0 && config.given.Timeout == 0,

		Observing: config.Mode == Observe,
	})
}

// maxDemandTenants bounds RateDemand.Spent.
const maxDemandTenants = 4096

func (view *compartmentSPI) TakeDemand() spi.Demand {
	c := (*Compartment)(view)
	c.mu.Lock()
	defer c.unlock()
	demand := c.demand
	demand.Slots = max(demand.Slots, c.bulkhead.InFlight()+c.bulkhead.Queued())
	c.demand = spi.Demand{}
	return demand
}

// recordTokenDemandLocked counts tokens that a call has requested, for the fleet.
func (c *Compartment) recordTokenDemandLocked(keys ratelimit.Keys, tokens ratelimit.Tokens) {
	if c.quota == nil {
		return
	}
	for kind := range tokens {
		c.demand.Rates[kind].Tokens += int(tokens[kind])
	}
	c.recordSpentTokensLocked(keys, ratelimit.Tokens{}) // so that a refused tenant's bucket is synchronized too
}

func (c *Compartment) recordSpentTokensLocked(keys ratelimit.Keys, tokens ratelimit.Tokens) {
	if c.quota == nil {
		return
	}
	for kind, rate := range c.config.Load().listRates() {
		demand := &c.demand.Rates[kind]
		if _, isKnown := demand.Spent[keys[kind]]; !rate.Shared || rate.Per == PerCompartment || !isKnown && len(demand.Spent) >= maxDemandTenants {
			continue
		}
		if demand.Spent == nil {
			demand.Spent = map[string]int{}
		}
		demand.Spent[keys[kind]] += int(tokens[kind])
	}
}

func (view *compartmentSPI) SetTokenDeficits(kind ratelimit.Kind, deficits map[string]float64) {
	c := (*Compartment)(view)
	c.mu.Lock()
	defer c.unlock()
	if c.rates == nil {
		return
	}
	now := c.now()
	for tenant, tokens := range deficits {
		c.rates.SetDeficit(now, kind, tenant, tokens+float64(c.demand.Rates[kind].Spent[tenant]))
	}
}
