package circuitbreaker

import (
	"time"

	"github.com/watertight-go/hull/internal/lru"
)

const (
	// maxScopes bounds memory. The least recently used scope is evicted.
	maxScopes = 4096

	// scopeIdleTime is how long a scope with no calls keeps its state.
	scopeIdleTime = 2 * time.Minute

	// recentSuccess is how long a local success outweighs other replicas' evidence.
	recentSuccess = time.Second
)

// Result is how a call ended.
type Result uint8

// The results. Each admitted call gets one of the first three, possibly after Overdue.
const (
	Succeeded Result = iota
	Failed
	Ignored
	Overdue
)

// Call describes an admitted call.
type Call struct {
	Keys      Keys
	StartTime time.Duration
	Probe     bool // the result of Admit
	Retry     bool
	Overdue   bool // it was recorded as Overdue earlier
}

// ScopeName has the text of a scope's keys. It is empty for the compartment's scope.
type ScopeName [dimensionCount]string

// Environment is what an Auto needs from its owner.
type Environment interface {
	// CountPending returns how many calls in the scope, started from first to last, have no result yet.
	CountPending(scope Keys, first, last time.Duration) int

	// HasBacklog reports whether so many calls are pending that overdue ones justify refusals.
	HasBacklog() bool

	// NameKeys returns the text of the keys of the call that is being recorded.
	NameKeys() ScopeName

	// OnScopeChange is called when a scope has opened or closed, and the length of its failure run.
	OnScopeChange(name ScopeName, open bool, failureCount, overdueCount int)
}

// Auto is the default breaker, which the package comment describes. It is not safe for concurrent use.
type Auto struct {
	Environment Environment

	compartment   scope
	keyed         lru.Cache[Keys, scope]
	openCount     int // scopes, the compartment's included
	succeeded     successSet
	lastSuccessAt time.Duration
	hasSucceeded  bool
}

// HasOpenScope reports whether any call might be refused.
func (a *Auto) HasOpenScope() bool { return a.openCount > 0 }

// State returns the state of the compartment's scope.
func (a *Auto) State(now time.Duration) State {
	switch s := &a.compartment; {
	case !s.open:
		return Closed
	case s.isDoubtful(now):
		return HalfOpen
	}
	return Open
}

// Remaining returns the time until the compartment's scope may probe.
func (a *Auto) Remaining(now time.Duration) time.Duration {
	if s := &a.compartment; a.State(now) == Open && !s.probeRequested {
		return max(0, s.lastProbeAt+s.interval()-now)
	}
	return 0
}

// forEachScope visits the existing scopes of a call.
func (a *Auto) forEachScope(keys Keys, visit func(id Keys, s *scope)) {
	visit(Keys{}, &a.compartment)
	if a.keyed.Len() == 0 {
		return
	}
	ids, count := keys.keyedScopes()
	for _, id := range ids[:count] {
		if s := a.keyed.Get(id); s != nil {
			visit(id, s)
		}
	}
}

// Check reports whether a call would be a probe. If wait is positive, the call must be refused for that long.
func (a *Auto) Check(now time.Duration, keys Keys) (probe bool, wait time.Duration) {
	if a.openCount == 0 || a.succeeded.contains(keys) {
		return false, 0
	}
	a.forEachScope(keys, func(_ Keys, s *scope) {
		if !s.open {
			return
		}
		s.usedAt = now
		if applies, scopeWait := s.checkCall(now, keys); applies {
			probe, wait = true, max(wait, scopeWait)
			s.countValues(keys, 1)
		}
	})
	return probe, wait
}

// RecordRefusals records calls that were refused on the strength of an earlier Check.
func (a *Auto) RecordRefusals(keys Keys, count int) {
	a.forEachScope(keys, func(_ Keys, s *scope) {
		if implicated, _ := s.classify(keys); implicated && s.open {
			s.countValues(keys, count)
		}
	})
}

// Admit records the start of a call, and reports whether it is a probe.
func (a *Auto) Admit(now time.Duration, keys Keys) (probe bool) {
	if probe, wait := a.Check(now, keys); !probe || wait > 0 {
		return false
	}
	a.forEachScope(keys, func(_ Keys, s *scope) {
		if s.open {
			s.startProbe(now)
		}
	})
	return true
}

// RecordSuccess is Record for the result Succeeded.
func (a *Auto) RecordSuccess(now time.Duration, keys Keys) {
	a.lastSuccessAt, a.hasSucceeded = now, true
	a.succeeded.add(keys)
	if s := &a.compartment; a.keyed.Len() == 0 && !s.open && s.toleratedRun+s.values[Host].totalCount == 0 {
		return
	}
	a.forEachScope(keys, func(id Keys, s *scope) {
		a.close(s)
		if s.usedAt = now; !s.recordSuccess() {
			s.toleratedRun = 0
			a.keyed.Remove(id)
		}
	})
	if _, oldest := a.keyed.Oldest(); oldest != nil && now-oldest.usedAt > scopeIdleTime {
		a.evictOldest()
	}
}

// Record records the result of an admitted call.
func (a *Auto) Record(now time.Duration, call *Call, result Result) {
	switch result {
	case Succeeded:
		a.RecordSuccess(now, call.Keys)
	case Ignored:
		if a.openCount > 0 {
			a.forEachScope(call.Keys, func(_ Keys, s *scope) { s.endProbe(call, result) })
		}
	default:
		a.succeeded.remove(call.Keys)
		a.createScopes(call.Keys)
		a.forEachScope(call.Keys, func(id Keys, s *scope) {
			s.endProbe(call, result)
			if s.addEvidence(now, call, result); !s.open && a.shouldOpen(now, id, s) {
				a.open(now, id, s)
			}
		})
	}
}

// IsFailing reports whether a call's own host, operation or tenant is failing while other calls succeed.
func (a *Auto) IsFailing(keys Keys) (failing bool) {
	if a.keyed.Len() == 0 || !a.hasSucceeded || a.succeeded.contains(keys) {
		return false
	}
	a.forEachScope(keys, func(_ Keys, s *scope) {
		failing = failing || s.failureCount+s.overdueCount >= minValueFailures && a.lastSuccessAt > s.beganAt
	})
	return failing
}

func (a *Auto) createScopes(keys Keys) {
	ids, count := keys.keyedScopes()
	for _, id := range ids[:count] {
		if a.keyed.Get(id) != nil {
			continue
		}
		if a.keyed.Len() == maxScopes {
			_, oldest := a.keyed.Oldest()
			a.close(oldest)
		}
		a.keyed.Add(id, maxScopes)
	}
}

func (a *Auto) evictOldest() {
	id, oldest := a.keyed.Oldest()
	a.close(oldest)
	a.keyed.Remove(id)
}

func (a *Auto) shouldOpen(now time.Duration, id Keys, s *scope) bool {
	count := s.failureCount
	if s.overdueCount > 0 && a.Environment.HasBacklog() {
		count += s.overdueCount
	}
	if count < max(s.requiredFailures(now), s.recountAt) {
		return false
	}
	if s.recountAt == 0 {
		s.windowEnd = s.lastStart
	}
	// Counting scans the calls in flight, so it waits until enough of them may have failed.
	pendingCount := a.Environment.CountPending(id, s.firstStart, s.windowEnd)
	s.recountAt = count + min(1+pendingCount/2, 1+count/4)
	return pendingCount == 0
}

func (a *Auto) open(now time.Duration, id Keys, s *scope) {
	s.open, s.openedAt, s.lastProbeAt = true, now, now
	a.openCount++
	if id != (Keys{}) {
		s.name = a.Environment.NameKeys()
		for dimension, hash := range id {
			if hash == 0 {
				s.name[dimension] = ""
			}
		}
	}
	a.Environment.OnScopeChange(s.name, true, s.failureCount, s.overdueCount)
}

func (a *Auto) close(s *scope) {
	if s.open {
		s.open = false
		a.openCount--
		a.Environment.OnScopeChange(s.name, false, s.failureCount, s.overdueCount)
	}
}

// Trip opens the compartment's scope on outside evidence, unless a call has
// recently succeeded here. It reports whether it did.
func (a *Auto) Trip(now time.Duration) bool {
	s := &a.compartment
	if s.open || a.hasSucceeded && now-a.lastSuccessAt < recentSuccess {
		return false
	}
	s.allKeys, a.succeeded = true, successSet{}
	a.open(now, Keys{}, s)
	return true
}

// RequestProbe makes the next call of each open scope a probe.
func (a *Auto) RequestProbe() {
	a.compartment.probeRequested = a.compartment.open
	for _, s := range a.keyed.All() {
		s.probeRequested = s.open
	}
}

// Reset closes every scope and discards all evidence. The Environment is not notified.
func (a *Auto) Reset() { *a = Auto{Environment: a.Environment} }

// Compact frees the set of keys that have succeeded, unless an open scope depends on it.
func (a *Auto) Compact() {
	if a.openCount == 0 {
		a.succeeded = successSet{}
	}
}
