package hull

import (
	"fmt"
	"hash/maphash"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/watertight-go/hull/internal/lru"
	"github.com/watertight-go/hull/internal/policy/bulkhead"
	"github.com/watertight-go/hull/internal/policy/circuitbreaker"
	"github.com/watertight-go/hull/internal/policy/failback"
	"github.com/watertight-go/hull/internal/policy/lending"
	"github.com/watertight-go/hull/internal/policy/retry"
	"github.com/watertight-go/hull/internal/process/resource"
	"github.com/watertight-go/hull/internal/spi"
	"github.com/watertight-go/hull/internal/stats"
)

// Compartment holds the policies of one dependency. Make one per dependency, keep it for the
// life of the program, and pass it to [Do]. It is safe for concurrent use, runs
// no goroutine while idle, and needs no closing.
type Compartment struct {
	name             string
	registry         *Registry
	buffers          *resource.Account // nil for a fallback's compartment
	epoch            time.Time         // all instants are durations since this
	epochOffset      time.Duration     // the epoch, on the registry's clock
	isFallback       bool
	keySeed          maphash.Seed
	senderID         uint32 // in the tags of its calls; random, so that no other sender can guess it
	destinationIndex uint32 // random; see ingressRequest.servedBy
	config           atomic.Pointer[settings]
	fallback         atomic.Pointer[Compartment]
	stripes          atomic.Pointer[stripeSet] // nil unless it is busy and healthy; changed under mu
	tailLatency      atomic.Int64              // tail.Value
	issuer           issuer                    // of the permits that no stripe admits
	group            *Group                    // nil outside a group
	member           *member                   // nil for a group's root, which passes all its calls to members
	cachedRefusal    refusalCache

	_ [cacheLineBytes / 2]byte // all processors read the fields above

	fallbacks fallbackCounts

	// One mutex guards all policies, so they can never disagree.
	permitOwner
	bulkhead              bulkhead.Bulkhead
	threshold             circuitbreaker.Threshold
	auto                  circuitbreaker.Auto
	budget                retry.Budget
	baseline              stats.Average   // of successful attempts
	tail                  *stats.Quantile // nil until a call is hedged at one
	retryingCount         int             // calls
	reportedFirstAttempts uint64
	refusals              [reasonCount]*RefusedError // the latest of each reason
	rates                 *rateLimits                // nil until a rate limit is set
	learnedQuota          *learnedQuota
	tokenWaiterCount      int
	account               *lending.Account // nil until it lends or borrows
	failback              *failback.Ramp   // nil unless the latest failover that ran has served its call

	unnamedOperation   operationStats
	operations         lru.Cache[uint32, operationStats]
	overdueCount       int // attempts that hold a slot
	descriptorsPerCall int

	recordingPermit *Permit // whose result auto is recording
	scopeOpened     bool    // by that result

	breakdown      *spi.Breakdown // nil before the first TakeBreakdown
	lastSource     sourceCache
	overflowCounts spi.AttemptCounts // receives the counts past maxBreakdownKeys

	quota           *spi.Quota // nil outside a fleet
	demand          spi.Demand
	breakerEvidence []slog.Attr // for a change that comes from outside

	cachedTimer    *time.Timer // reused by the next waiter
	timingOutUntil time.Duration
	observed       observed

	busySince, stripesAllowedAt time.Duration // see openStripesIfBusyLocked
}

// New returns a compartment with a registry of its own; [Registry.New] makes one that
// shares lending, shedding and metrics with others. The error lists every problem of the
// config, each as a [*ConfigError].
func New(name string, config Config) (*Compartment, error) {
	registry, err := NewRegistry(RegistryConfig{})
	if err != nil {
		return nil, err
	}
	return registry.New(name, config)
}

func newCompartment(r *Registry, name string, config *settings) *Compartment {
	c := &Compartment{name: name, registry: r, epoch: time.Now(), keySeed: maphash.MakeSeed()}
	c.senderID, c.destinationIndex = rand.Uint32()|1, rand.Uint32()
	c.epochOffset = c.epoch.Sub(r.shedder.epoch)
	c.issuer.compartment, c.timeouts.onTimer = c, c.checkPermits
	c.bulkhead.OnQueued = r.shedder.recordQueueChange
	c.threshold.OnChange = c.onThresholdChangeLocked
	c.auto.Environment = (*breakerEnvironment)(c)
	c.applySettingsLocked(config) // it is not yet shared
	return c
}

// Name returns the name given to [New].
func (c *Compartment) Name() string { return c.name }

// Config returns the settings as they were given, so that it can be changed and passed to Update.
func (c *Compartment) Config() Config { return c.findSettingsOwner().config.Load().given }

// EffectiveConfig returns the settings with the defaults filled in, for display. A
// zero Deadline is none, and a zero Breaker the automatic one. Passing the result
// to Update would turn each default into an explicit setting.
func (c *Compartment) EffectiveConfig() Config { return c.findSettingsOwner().config.Load().Config }

func (view *compartmentSPI) MaxConcurrency() int {
	c := (*Compartment)(view)
	config := c.findSettingsOwner().config.Load()
	b := &config.Bulkhead
	if c.isGroupRoot() {
		return max(b.Limit, b.Max, config.processMax)
	}
	return max(b.Limit, b.Max) + b.Borrow
}

// Update replaces the settings, or changes nothing and returns every problem.
// All state is kept: an open breaker stays open, the budget does not refill,
// and calls in flight keep their slots and their deadlines. The compartment of
// one key of a [Group] has no settings of its own, and returns an error.
func (c *Compartment) Update(config Config) error {
	var groupProblems error
	if c.member != nil {
		return fmt.Errorf("hull: compartment %q: all keys of a group have the same settings; use Group.Update", c.name)
	} else if c.group != nil {
		groupProblems = config.validateForGroup()
	}
	if err := validateNamed(c.name, config, groupProblems); err != nil {
		return err
	}
	c.configure(config)
	return nil
}

func (c *Compartment) configure(given Config) {
	c.mu.Lock()
	defer c.unlock()
	c.configureLocked(given)
}

func (c *Compartment) configureLocked(given Config) {
	c.applySettingsLocked(newSettings(given, c.descriptorsPerCall))
	if c.group != nil {
		c.afterUnlock = append(c.afterUnlock, c.group.applySettings)
	}
}

func (c *Compartment) applySettingsLocked(config *settings) {
	c.closeStripesLocked()
	c.config.Store(config)
	c.invalidateCachedRefusalsLocked()
	now := c.now()
	c.configureBreakerLocked(now, config)
	c.budget.Configure(config.Retry.Budget)
	c.applyLimitsLocked(now)
	if fallback := c.fallback.Load(); fallback != nil {
		fallback.configure(config.Fallback.config())
	}
}

// now reads only the monotonic clock, at half the cost of time.Now.
func (c *Compartment) now() time.Duration { return time.Since(c.epoch) }

// unlock releases c.mu, then runs c.afterUnlock.
func (c *Compartment) unlock() {
	c.closeStripesIfUnhealthyLocked()
	c.permitOwner.unlock()
}
