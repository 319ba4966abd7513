package hull

import (
	"math"
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/watertight-go/hull/internal/policy/circuitbreaker"
)

// refusalCache holds the refusals of an open breaker for up to refusalStep, so that
// a flood of calls is refused with no lock and no reading of the clock.
type refusalCache struct {
	table atomic.Pointer[refusalTable] // nil while empty

	// Guarded by the compartment's mutex.
	missCount int // since the table was made; sizes the next
	expiresAt time.Duration
	timer     *time.Timer
}

// refusalTable is direct-mapped. A call whose slot has other keys takes the lock.
type refusalTable struct {
	slots   []atomic.Pointer[refusalEntry] // a power of two
	anyKeys bool                           // every call is refused, so only the tenant selects an entry
}

const (
	// slotsPerMiss keeps most tenants from sharing a slot, up to maxRefusalSlots.
	slotsPerMiss    = 4
	maxRefusalSlots = 8192
)

type refusalEntry struct {
	refusal  *RefusedError
	keys     circuitbreaker.Keys
	tenant   string
	useCount atomic.Int64 // not yet in the compartment's counts; negative once the entry is invalid
}

// findSlot returns the slot of a call, and the keys that its entry has.
func (t *refusalTable) findSlot(keys circuitbreaker.Keys, tenant string) (*atomic.Pointer[refusalEntry], circuitbreaker.Keys) {
	if t.anyKeys && tenant == "" {
		keys = circuitbreaker.Keys{}
	} else if t.anyKeys {
		keys = circuitbreaker.Keys{circuitbreaker.Tenant: keys[circuitbreaker.Tenant]}
	}
	return &t.slots[keys.Fingerprint()&uint32(len(t.slots)-1)], keys
}

// refuse returns the cached refusal of a call and counts it, or returns nil.
func (t *refusalTable) refuse(keys circuitbreaker.Keys, tenant string) *RefusedError {
	slot, keys := t.findSlot(keys, tenant)
	if e := slot.Load(); e != nil && e.keys == keys && e.tenant == tenant && e.useCount.Add(1) > 0 {
		return e.refusal
	}
	return nil
}

// cacheRefusalLocked caches the breaker-open error until RetryAfter changes. It does
// nothing close to the end of remaining, because the expiry timer can fire late.
func (cs *callState) cacheRefusalLocked(remaining time.Duration, anyKeys bool) {
	c := cs.compartment
	cache, margin := &c.cachedRefusal, refusalStep // a late timer delays only a probe
	if anyKeys {
		margin = 10 * refusalStep
	}
	if remaining <= margin || c.config.Load().Mode == Observe {
		return
	}
	table := cache.table.Load()
	if table == nil {
		slotCount := min(1<<bits.Len(uint(slotsPerMiss*cache.missCount)), maxRefusalSlots)
		table = &refusalTable{slots: make([]atomic.Pointer[refusalEntry], slotCount), anyKeys: anyKeys}
		cache.missCount, cache.expiresAt = 0, never
		cache.table.Store(table)
	}
	cache.missCount++
	slot, keys := table.findSlot(cs.keys, cs.metadata.tenant)
	if slot.Load() != nil {
		return
	}
	slot.Store(&refusalEntry{refusal: c.refusals[ReasonBreakerOpen], keys: keys, tenant: cs.metadata.tenant})
	switch lifetime := (remaining-1)%refusalStep + 1; {
	case cs.now+lifetime >= cache.expiresAt:
	case cache.timer == nil:
		cache.expiresAt, cache.timer = cs.now+lifetime, time.AfterFunc(lifetime, c.expireCachedRefusals)
	default:
		cache.expiresAt = cs.now + lifetime
		cache.timer.Reset(lifetime)
	}
}

func (c *Compartment) expireCachedRefusals() {
	c.mu.Lock()
	defer c.unlock()
	c.countCachedRefusalsLocked()
	c.invalidateCachedRefusalsLocked()
}

// countCachedRefusalsLocked brings the counts, and the automatic breaker's view of who calls, up to date.
func (c *Compartment) countCachedRefusalsLocked() {
	c.drainRefusalsLocked(0, c.auto.RecordRefusals)
}

// invalidateCachedRefusalsLocked leaves the automatic breaker alone, since that may be its caller.
func (c *Compartment) invalidateCachedRefusalsLocked() {
	c.drainRefusalsLocked(math.MinInt64, func(circuitbreaker.Keys, int) {})
	c.cachedRefusal.table.Store(nil)
}

// drainRefusalsLocked counts the uses of each entry, passes them to report, and sets its useCount to newUseCount.
func (c *Compartment) drainRefusalsLocked(newUseCount int64, report func(keys circuitbreaker.Keys, count int)) {
	table := c.cachedRefusal.table.Load()
	if table == nil {
		return
	}
	now := c.now()
	for index := range table.slots {
		if e := table.slots[index].Load(); e != nil {
			if count := int(e.useCount.Swap(newUseCount)); count > 0 {
				c.countRefusalsLocked(now, ReasonBreakerOpen, e.tenant, count)
				report(e.keys, count)
			}
		}
	}
}
