package hull

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"
	"sync"

	"github.com/watertight-go/hull/internal/list"
	"github.com/watertight-go/hull/internal/spi"
)

// maxKeyBytes bounds the memory of a key. A longer one is replaced by its prefix and its digest.
const maxKeyBytes = 256

// Group has a compartment for each key, such as a host, a customer or a shard. They have
// the same settings, and each has its own limits, queue, breaker and retry budget. Idle ones are
// evicted, as [Config.Keys] sets out. A Group is safe for concurrent use, and needs no closing.
type Group struct {
	root    *Compartment // holds the settings, and represents the group in its registry
	members memberIndex  // changed only under mu

	mu           sync.Mutex         // locked before a member's
	settings     *settings          // of every member
	overflow     *member            // or nil; for the keys that do not fit
	active, idle list.List[*member] // every member is in one; only idle ones may be evicted
	forced       forcedState
	sweeper      sweeper

	settledCounts  Counts // of idle and evicted members
	reportedCounts Counts
	evictedCount   uint64
	overflowCount  uint64
	breakdown      *spi.Breakdown // nil before the first TakeBreakdown

	afterUnlock []func() // members' events and wake-ups
}

// NewGroup adds a group. The name must be unused by compartments and groups. Limits
// apply to each key, so config cannot lend, borrow or be shared by a fleet.
func (r *Registry) NewGroup(name string, config Config) (*Group, error) {
	if err := validateNamed(name, config, config.validateForGroup()); err != nil {
		return nil, err
	}
	root := newCompartment(r, name, newSettings(config, 0))
	root.group = &Group{root: root, settings: root.config.Load()}
	if err := r.add(root); err != nil {
		return nil, err
	}
	return root.group, nil
}

// GetGroup returns the group of that name, or nil.
func (r *Registry) GetGroup(name string) *Group {
	if c := r.Get(name); c != nil {
		return c.group
	}
	return nil
}

// Get returns the compartment of key, which may be any string. The result may be kept: after
// an eviction it passes its calls to the key's next compartment, so a limit is never doubled.
// Its Name is the group's.
func (g *Group) Get(key string) *Compartment {
	key = shortenKey(key)
	if c := g.members.find(key); c != nil {
		return c
	}
	g.mu.Lock()
	defer g.unlock()
	m := g.findOrAddMemberLocked(key)
	if m == nil { // each of its calls checks again whether the key fits
		m = g.newMemberLocked(key)
	}
	return m.compartment
}

// Compartment returns the whole group as one compartment, for an adapter. Each call goes to the
// compartment of its key; see [Keys.From]. ForceBreaker and Update apply to all keys. It is
// also what [Registry.Get] and [Registry.Compartments] return for the group.
func (g *Group) Compartment() *Compartment { return g.root }

// Name returns the name given to [Registry.NewGroup].
func (g *Group) Name() string { return g.root.name }

// Config returns the settings as they were given.
func (g *Group) Config() Config { return g.root.Config() }

// Update replaces the settings of every key, and keeps their state, as [Compartment.Update] does.
func (g *Group) Update(config Config) error { return g.root.Update(config) }

// shortenKey returns more than maxKeyBytes for a long key, so that no short one can equal it.
func shortenKey(key string) string {
	if len(key) <= maxKeyBytes {
		return key
	}
	return digestKey(key)
}

// digestKey is separate so that shortenKey is inlined.
func digestKey(key string) string {
	return fmt.Sprintf("%s…%x", key[:maxKeyBytes-2*sha256.Size], sha256.Sum256([]byte(key)))
}

// selectKey returns the key of a call that was made on the whole group.
func (g *Group) selectKey(metadata *callMetadata, info *spi.CallInfo) string {
	switch from := g.root.config.Load().Keys.From; {
	case from == KeyFromTenant:
		return shortenKey(metadata.tenant)
	case from == KeyFromHost && info != nil:
		return shortenKey(cmp.Or(strings.ToLower(info.Host), metadata.key))
	}
	return shortenKey(metadata.key)
}

// findOrAddMemberLocked returns nil if key is new and does not fit.
func (g *Group) findOrAddMemberLocked(key string) *member {
	if c := g.members.find(key); c != nil {
		return c.member
	}
	if !g.makeRoomLocked() {
		return nil
	}
	return g.addMemberLocked(key)
}

func (g *Group) addMemberLocked(key string) *member {
	m := g.newMemberLocked(key)
	g.members.add(m)
	g.idle.PushBack(&m.node)
	g.scheduleSweepLocked(g.settings.Keys.IdleTimeout)
	return m
}

// applySettings gives every member the root's settings.
func (g *Group) applySettings() {
	g.mu.Lock()
	defer g.unlock()
	g.settings = g.root.config.Load()
	g.forEachMemberLocked(func(m *member) { m.compartment.applySettingsLocked(g.selectSettingsLocked(m)) })
	g.scheduleSweepLocked(sweepInterval)
}

// applyForcedState gives every member the forced state of the root's breaker, or releases it.
func (g *Group) applyForcedState() {
	g.mu.Lock()
	defer g.unlock()
	g.withLocked(g.root, func() { g.forced = g.root.readForcedStateLocked() })
	g.forEachMemberLocked(func(m *member) { m.compartment.setForcedStateLocked(g.forced) })
}

// requestProbes skips idle members, whose breakers are closed.
func (g *Group) requestProbes() {
	g.mu.Lock()
	defer g.unlock()
	g.forEachLocked(&g.active, func(m *member) { m.compartment.requestProbeLocked() })
}

func (g *Group) forEachMemberLocked(visit func(*member)) {
	g.forEachLocked(&g.active, visit)
	g.forEachLocked(&g.idle, visit)
}

// forEachLocked visits each of members with its compartment locked.
func (g *Group) forEachLocked(members *list.List[*member], visit func(*member)) {
	for node := range members.All() {
		g.withLocked(node.Value.compartment, func() { visit(node.Value) })
	}
}

// withLocked runs f with c locked, and postpones c's events until the group is unlocked too.
func (g *Group) withLocked(c *Compartment, f func()) {
	c.lockAndFlush()
	defer c.mu.Unlock()
	f()
	c.closeStripesIfUnhealthyLocked()
	g.afterUnlock, c.afterUnlock = append(g.afterUnlock, c.afterUnlock...), nil
}

// unlock releases g.mu, then runs g.afterUnlock.
func (g *Group) unlock() {
	deferred := g.afterUnlock
	g.afterUnlock = nil
	g.mu.Unlock()
	for _, f := range deferred {
		f()
	}
}
