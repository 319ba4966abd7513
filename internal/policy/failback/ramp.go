// Package failback returns traffic gradually from a failover to the dependency that has recovered.
package failback

import (
	"slices"
	"time"

	"github.com/watertight-go/hull/internal/policy/circuitbreaker"
)

const (
	// Duration is long enough to reopen connections and refill caches in steps, and short enough
	// that all traffic is back within 3 s of a recovery, which a probe first has to detect.
	Duration = 2 * time.Second

	// initialShare is about the share that the breaker's probes had at 100 calls a second.
	initialShare = 0.1

	// maxScopes bounds the scan that each call makes. Further scopes get their traffic back at once.
	maxScopes = 16
)

// Ramp raises the share of calls that a recovered scope receives, linearly over Duration.
// Its zero value diverts nothing. It is not safe for concurrent use.
type Ramp struct{ scopes []recoveringScope }

type recoveringScope struct {
	keys      circuitbreaker.Keys
	startTime time.Duration
	credit    float64 // calls that it may receive; spaces them evenly, which chance would not
}

// Begin starts the ramp of the scope whose breaker has closed, unless a ramp already covers it.
func (r *Ramp) Begin(now time.Duration, scope circuitbreaker.Keys) {
	if r.find(now, scope) == nil && len(r.scopes) < maxScopes {
		r.scopes = append(r.scopes, recoveringScope{keys: scope, startTime: now})
	}
}

// ShouldDivert reports whether a call with keys should still go to the failover.
func (r *Ramp) ShouldDivert(now time.Duration, keys circuitbreaker.Keys) bool {
	s := r.find(now, keys)
	if s == nil {
		return false
	}
	s.credit += initialShare + (1-initialShare)*float64(now-s.startTime)/float64(Duration)
	if s.credit < 1 {
		return true
	}
	s.credit--
	return false
}

// IsActive drops the ramps that have ended, and reports whether any remains.
func (r *Ramp) IsActive(now time.Duration) bool {
	r.scopes = slices.DeleteFunc(r.scopes, func(s recoveringScope) bool { return now-s.startTime >= Duration })
	return len(r.scopes) > 0
}

// find returns the first active ramp that contains keys, or nil.
func (r *Ramp) find(now time.Duration, keys circuitbreaker.Keys) *recoveringScope {
	if !r.IsActive(now) {
		return nil
	}
	for i := range r.scopes {
		if r.scopes[i].keys.Contains(keys) {
			return &r.scopes[i]
		}
	}
	return nil
}
