package circuitbreaker

import (
	"math"
	"time"
)

const (
	// A run of minFailures has a chance of 0.5% even if nine calls in ten fail.
	// Refusing relieves little at rates near the probes' own, so the requirement
	// grows by failuresPerSecond, twice that rate, up to maxFailures.
	minFailures       = 50
	failuresPerSecond = 20
	maxFailures       = 100

	// After a run has ended in a success, the next must be runFactor times as long,
	// since the scope fails only in part. Each further success divides that by
	// runDecay. Less than one success in maxToleratedRun is practically none.
	runFactor       = 10
	runDecay        = 2
	maxToleratedRun = 1000

	// probeInterval gives a dead dependency at most 10 calls a second.
	probeInterval = 100 * time.Millisecond

	// The interval doubles with every probesPerDoubling pending probes. So it stays
	// under a twentieth of a hang's duration, and ten minutes of hang hold about 130 probes.
	probesPerDoubling = 16

	// maxEvidenceAge is how long past its due time a probe may wait for a call.
	// With probeInterval it is under the second within which errors must end.
	maxEvidenceAge = 750 * time.Millisecond

	// minSlowProbe keeps scheduling noise from making a failing probe look slow.
	minSlowProbe = 250 * time.Millisecond
)

// scope is the state of the calls that share some keys.
type scope struct {
	run
	toleratedRun int // requirement left by earlier runs
	values       [dimensionCount]failedValues
	usedAt       time.Duration
	name         ScopeName // set while it is open
}

// run is what a success resets.
type run struct {
	failureCount, overdueCount int
	beganAt                    time.Duration
	firstStart, lastStart      time.Duration // of the failed calls
	windowEnd                  time.Duration // lastStart when the run first became long enough
	recountAt                  int           // failureCount + overdueCount at which to count pending calls again

	open       bool
	openedAt   time.Duration
	allKeys    bool // it was opened on outside evidence, which implicates every key
	unverified bool // admits all calls until the next failure

	lastProbeAt    time.Duration
	probeRequested bool
	pendingProbes  int
	failureLatency time.Duration // the longest among recent probes
	timedProbe     time.Duration // start of one pending probe, if hasTimedProbe
	hasTimedProbe  bool
}

func (s *scope) requiredFailures(now time.Duration) int {
	byRate := minFailures + int(failuresPerSecond*(now-s.beganAt).Seconds())
	return max(min(byRate, maxFailures), s.toleratedRun)
}

// addEvidence records a failed or overdue call.
func (s *scope) addEvidence(now time.Duration, call *Call, result Result) {
	if s.failureCount+s.overdueCount == 0 {
		s.beganAt, s.firstStart = now, call.StartTime
	}
	switch {
	case result == Overdue:
		s.overdueCount++
	case call.Overdue && s.overdueCount > 0:
		s.overdueCount--
		s.failureCount++
	case !call.Retry: // a retry repeats what its first attempt showed
		s.failureCount++
	}
	s.lastStart, s.unverified, s.usedAt = max(s.lastStart, call.StartTime), false, now
	if latency := now - call.StartTime; !s.open {
		s.failureLatency = latency
	} else if !call.Overdue {
		s.failureLatency = max(latency, s.failureLatency-s.failureLatency/8)
	}
	s.countValues(call.Keys, 1)
}

func (s *scope) countValues(keys Keys, count int) {
	for dimension, hash := range keys {
		s.values[dimension].add(hash, count)
	}
}

// endProbe records that a call admitted while the scope was open has ended or become overdue.
func (s *scope) endProbe(call *Call, result Result) {
	if !s.open || call.StartTime < s.openedAt {
		return
	}
	if s.hasTimedProbe && call.StartTime == s.timedProbe {
		s.hasTimedProbe = false
	}
	if call.Probe && result != Overdue && s.pendingProbes > 0 {
		s.pendingProbes--
	}
}

// recordSuccess ends the run, and reports whether the scope still has state.
func (s *scope) recordSuccess() bool {
	s.toleratedRun = max(s.toleratedRun/runDecay, min(runFactor*s.failureCount, maxToleratedRun))
	s.resetRun()
	return s.toleratedRun > minFailures
}

func (s *scope) resetRun() {
	s.run, s.name = run{}, ScopeName{}
	for dimension := range s.values {
		s.values[dimension].reset()
	}
}

func (s *scope) interval() time.Duration {
	if s.pendingProbes == 0 {
		return probeInterval
	}
	return time.Duration(float64(probeInterval) * math.Exp2(float64(s.pendingProbes)/probesPerDoubling))
}

// isDoubtful reports whether the scope is open on evidence that may no longer hold.
func (s *scope) isDoubtful(now time.Duration) bool {
	return s.unverified || now-s.lastProbeAt > s.interval()+maxEvidenceAge ||
		s.hasTimedProbe && now-s.timedProbe > max(2*s.failureLatency, minSlowProbe)
}

// checkCall reports whether the open scope's evidence applies to a call, and if so how long until it may probe.
func (s *scope) checkCall(now time.Duration, keys Keys) (applies bool, wait time.Duration) {
	if s.isDoubtful(now) {
		s.unverified, s.lastProbeAt = true, now
		return false, 0
	}
	applies, dominantCount := s.classify(keys)
	if !applies || s.probeRequested {
		return applies, 0
	}
	// A dominant value leaves probes for the others, which may recover first.
	return true, max(0, s.lastProbeAt+time.Duration(1+dominantCount)*s.interval()-now)
}

// classify reports whether the run implicates all of keys, and how many of them are dominant.
func (s *scope) classify(keys Keys) (implicated bool, dominantCount int) {
	for dimension, hash := range keys {
		isImplicated, isDominant := s.values[dimension].classify(hash)
		if !isImplicated && !s.allKeys {
			return false, 0
		}
		if isDominant {
			dominantCount++
		}
	}
	return true, dominantCount
}

func (s *scope) startProbe(now time.Duration) {
	s.lastProbeAt, s.probeRequested = now, false
	s.pendingProbes++
	if !s.hasTimedProbe {
		s.timedProbe, s.hasTimedProbe = now, true
	}
}
