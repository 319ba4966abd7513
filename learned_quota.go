package hull

import (
	"hash/maphash"
	"log/slog"
	"math"
	"time"

	"github.com/watertight-go/hull/internal/policy/circuitbreaker"
	"github.com/watertight-go/hull/internal/policy/throttle"
	"github.com/watertight-go/hull/internal/spi"
)

// quotaEventInterval keeps a quota that is met all the time from flooding the timeline.
const quotaEventInterval = time.Minute

// learnedQuota exists only while some calls have recently been throttled.
type learnedQuota struct {
	throttle.Table
	nextEventAt time.Duration
}

// attemptQuota is an attempt as the learned quota knows it.
type attemptQuota struct {
	keys   throttle.Keys
	ticket throttle.Ticket
}

func (c *Compartment) hasLearnedQuotaLocked(now time.Duration) bool {
	if c.learnedQuota != nil && (c.learnedQuota.IsEmpty(now) || c.config.Load().IgnoreQuota) {
		c.learnedQuota = nil
	}
	return c.learnedQuota != nil
}

func (c *Compartment) hashQuotaKeys(keys circuitbreaker.Keys, scope spi.QuotaScope) throttle.Keys {
	identity, path := scope.HashQuotaScope(c.keySeed)
	type scopeKey struct {
		keys     circuitbreaker.Keys
		identity uint64
	}
	return throttle.Keys{Host: keys[circuitbreaker.Host], Scope: uint32(maphash.Comparable(c.keySeed, scopeKey{keys, identity})), Path: uint32(path)}
}

// findQuotaKeysLocked reports false if no learned quota can apply to the call.
func (cs *callState) findQuotaKeysLocked() (throttle.Keys, bool) {
	c, info := cs.compartment, cs.options.Info
	if info == nil || info.QuotaScope == nil || !c.hasLearnedQuotaLocked(cs.now) {
		return throttle.Keys{}, false
	}
	if cs.quotaKeys == (throttle.Keys{}) { // hashing reads every header
		cs.quotaKeys = c.hashQuotaKeys(cs.keys, info.QuotaScope)
	}
	return cs.quotaKeys, true
}

// checkLearnedQuotaLocked refuses a call that the dependency would throttle. If mayQueue is set
// it waits instead, as far as a rate's MaxWait allows, with the lock released meanwhile.
func (cs *callState) checkLearnedQuotaLocked(mayQueue bool) error {
	c := cs.compartment
	for waitUntil := cs.now + cs.config.computeMaxRateWait(); ; {
		keys, applies := cs.findQuotaKeysLocked()
		if !applies {
			return nil
		}
		wait := c.learnedQuota.ComputeWait(cs.now, keys)
		if wait == 0 {
			return nil
		}
		if !mayQueue || cs.now+wait > waitUntil || !cs.mayWaitForTokensLocked(cs.now+wait) {
			c.counts.QuotaOverflows++
			return c.newRefusalLocked(ReasonRateLimited, wait)
		}
		if err := cs.checkPreconditionsLocked(cs.waitForTokensLocked(cs.now+wait, nil)); err != nil {
			return err
		}
	}
}

func (cs *callState) admitToLearnedQuotaLocked(permit *Permit) {
	if keys, applies := cs.findQuotaKeysLocked(); applies {
		permit.extendLocked().quota = &attemptQuota{keys, cs.compartment.learnedQuota.Admit(cs.now, keys)}
		permit.atomicFlags.Or(hasQuotaTicket)
	}
}

func (view *permitSPI) RecordQuotaSignal(signal throttle.Signal, scope spi.QuotaScope) {
	p := (*Permit)(view)
	c := p.compartment
	if signal == (throttle.Signal{}) && p.atomicFlags.Load()&hasQuotaTicket == 0 || p.keys == nil || c.config.Load().IgnoreQuota {
		return
	}
	if pool, isBalanced := p.parent.Value(spi.HostPoolKey{}).(spi.HostPool); isBalanced && signal != (throttle.Signal{}) {
		address, hostCount := pool.FindLastHost()
		signal.PoolHost, signal.PoolSize = uint32(maphash.String(c.keySeed, address)), hostCount
	}
	now := c.now()
	p.lockCompartment()
	defer p.unlock()
	attempt := p.extendLocked().quota
	if attempt == nil {
		attempt = &attemptQuota{keys: c.hashQuotaKeys(p.keys.hashes, scope)}
	}
	if c.learnedQuota == nil {
		c.learnedQuota = &learnedQuota{}
	}
	status := c.learnedQuota.Record(now, attempt.keys, attempt.ticket, signal)
	if status == (throttle.Status{}) || now < c.learnedQuota.nextEventAt {
		return
	}
	c.learnedQuota.nextEventAt = now + quotaEventInterval
	evidence := appendKeyEvidence(nil, nameKeys(p.keys.metadata, p.keys.info))
	if status.Pause > 0 {
		evidence = append(evidence, slog.String("pause", status.Pause.Round(time.Millisecond).String()))
	} else {
		evidence = append(evidence, slog.Float64("per_second", math.Round(1000*status.Rate)/1000))
	}
	c.publishLocked(c.newEvent(EventQuotaLearned, slog.LevelWarn, evidence...))
}
