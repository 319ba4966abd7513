package adaptive

import (
	"math"
	"time"
)

// Reason is why the limit last moved.
type Reason uint8

// The reasons.
const (
	Learning Reason = iota
	Headroom
	Overload
	Probing
	Slower
	Timeouts
	Pushback
)

// Result is how a call ended.
type Result uint8

// The results.
const (
	Succeeded Result = iota
	Late             // ran out of time
	Rejected         // pushback, or a failure
)

// Sample describes a call that has ended.
type Sample struct {
	Result      Result
	Latency     time.Duration
	Allowed     time.Duration // from the call's start, queueing included, to its deadline or timeout
	Concurrency int           // other calls that were active when it started
	Baseline    *Baseline     // of its operation
}

type state uint8

const (
	steady state = iota
	overloaded
)

const (
	// initialLimit applies until there is a throughput to go by.
	initialLimit = 512

	// A first success within maxQuickLatency replaces it by quickLimitFactor times
	// the active calls, and at least minQuickLimit, in case the overload is already there.
	quickLimitFactor = 1.1
	minQuickLimit    = 16
)

// Limiter is not safe for concurrent use.
type Limiter struct {
	maxLimit float64
	passive  bool

	state    state
	limit    float64
	enforced int // limit, under rejection.limit, rounded
	reason   Reason
	movedAt  time.Duration

	active, queued int
	trackedAt      time.Duration
	window         window
	settledAt      time.Duration // calls that started earlier belong to a previous limit
	unsettledCount int

	// What calls are compared with.
	fallback             Baseline // for operations that have none yet
	baselineOffset       float64  // added to all baselines
	baselineFrozen       bool
	isCalibrated         bool    // the baselines come from a time at which the dependency kept up
	generation           uint32  // of the baselines; samples of an earlier one hardly count
	firstLatency         float64 // mean seconds of the first window of this generation
	isBaselineSuspect    bool    // it was measured under load, so it may include the queue of other limiters
	variance             float64 // of one call's inflation with no queueing
	baseLatency          float64 // mean seconds with no queueing
	baselineCallRate     float64 // calls a second with no queueing
	baselineLateFraction float64 // fraction of calls that are late with no queueing

	allowedTime      float64 // mean seconds
	recentInflation  float64 // of the last few successes
	recentLatency    float64 // likewise, in seconds
	unknownFraction  float64 // of successes whose operation has no baseline
	lastInflation    float64 // of the last window
	recentSuccesses  float64 // decays with the time constant rateTime
	lastSuccessAt    time.Duration
	lastSuccessStart time.Duration
	noSuccessTime    float64 // seconds of windows in a row in which every call was late
	lastHungAt       time.Duration
	hungCount        float64 // mean number of active calls that turned out to be hung
	lastGrowthAt     time.Duration

	steadyState
	*overloadState // nil until the first overload
	rejection      rejectionCap
}

// Configure must be called before use. A passive limiter's limit is not enforced, so it does not probe.
func (l *Limiter) Configure(maxLimit int, passive bool) {
	if l.maxLimit == 0 {
		l.limit, l.variance = initialLimit, initialVariance
		l.baseLatency, l.allowedTime = minLatency.Seconds(), minLatency.Seconds()
	}
	l.maxLimit, l.passive = float64(maxLimit), passive
	l.setLimit(l.movedAt, l.limit, l.reason)
}

// initialVariance is that of a log-normal sigma of 0.7.
const initialVariance = 0.5

// minLatency keeps ratios of latencies finite.
const minLatency = time.Microsecond

// Limit returns how many calls may await a response at once.
func (l *Limiter) Limit() int { return l.enforced }

// IsOverloaded reports whether there is evidence that more calls would not be
// served. Without it, a call should be admitted over the limit rather than refused.
func (l *Limiter) IsOverloaded() bool {
	return l.IsRestricting() ||
		(l.isCalibrated || l.baseLatency < maxQuickLatency) && (l.isInflated() || l.inflationStart.callCount > 0) && l.isUrgent(l.recentLatency)
}

// IsRestricting reports whether the limit is set to relieve the dependency, and not just to bound a surge.
func (l *Limiter) IsRestricting() bool { return l.state != steady || l.rejection.limit > 0 }

func (l *Limiter) isInflated() bool {
	return l.recentInflation > minEntryInflation+math.Sqrt(l.variance/recentSamples) && l.state == steady && l.fallback.sampleCount >= minBaselineSamples
}

// IsAtFloor reports whether calls have lately been late or queued even at a limit of one, as happens when many limiters share few workers.
func (l *Limiter) IsAtFloor() bool {
	return l.state == overloaded && l.enforced == 1 && (l.meanLate > l.baselineLateFraction+floorLateMargin || l.lastInflation > l.computeTargetInflation()+minEntryInflation)
}

// floorLateMargin is above the lateness that starting calls from a queue adds by itself.
const floorLateMargin = 0.1

// HasHeadroom reports whether the dependency has spare capacity.
func (l *Limiter) HasHeadroom() bool {
	return !l.IsRestricting() && 4*l.active < 3*l.enforced && l.lastInflation <= math.Ln2
}

// LastMove returns why and when the limit last changed.
func (l *Limiter) LastMove() (Reason, time.Duration) { return l.reason, l.movedAt }

// Track must be called with each change in the number of calls that await a response.
func (l *Limiter) Track(now time.Duration, active int) {
	if from := max(l.trackedAt, l.window.opensAt); now > from && l.active > 0 {
		seconds := float64(now-from) * 1e-9
		l.window.concurrencyArea += seconds * float64(l.active)
		if l.active >= l.enforced {
			l.window.saturatedTime += seconds
		}
	} else if l.active == 0 {
		l.lastGrowthAt = now
	}
	l.trackedAt, l.active = max(l.trackedAt, now), active
}

// CorrectTracking adds the call time that Track has missed, because it learned of some calls only at intervals.
func (l *Limiter) CorrectTracking(callTime time.Duration) {
	l.window.concurrencyArea += callTime.Seconds()
}

// TrackQueue must be called with each change in the number of calls that wait for a slot.
func (l *Limiter) TrackQueue(queued int) { l.queued = queued }

const (
	// recentSamples is about how many successes recentInflation reflects.
	recentSamples = 8

	// minWindowCalls and minWindowTime keep the arithmetic off the path of very quick calls.
	minWindowCalls = 4
	minWindowTime  = 10 * time.Millisecond
	checkInterval  = time.Millisecond
)

// Record records a call that has ended.
func (l *Limiter) Record(now time.Duration, sample *Sample) {
	if sample.Result == Rejected || sample.Result == Succeeded && l.rejection.isActive() {
		l.recordRejection(now, sample)
	}
	seconds, w := float64(max(sample.Latency, minLatency))*1e-9, &l.window
	if w.opensAt == never {
		l.awaitNewLimit(now, sample)
	}
	isCurrent := now > w.opensAt && now-sample.Latency >= l.settledAt
	switch {
	case sample.Result == Succeeded:
		inflation := l.recordSuccess(now, sample, seconds)
		if !isCurrent {
			return
		}
		w.successCount++
		w.inflationSum += inflation
		w.baselineSum += l.fallback.logMean + l.baselineOffset
		w.inflationSquares += inflation * inflation
	case sample.Result == Rejected || !isCurrent || !l.isInformativeLate(sample):
		return
	case l.isHung(now, sample):
		l.lastHungAt = now
		w.hungTime += seconds
		return
	default:
		w.lateCount++
	}
	w.latencySum += seconds
	if w.successCount+w.lateCount >= minWindowCalls && now-w.opensAt >= minWindowTime && now >= w.nextCheck {
		w.nextCheck = now + checkInterval
		l.evaluateWindow(now)
	}
}

func (l *Limiter) recordRejection(now time.Duration, sample *Sample) {
	before := l.rejection.limit
	if sample.Result == Rejected {
		l.rejection.recordRejection(sample.Concurrency)
	} else {
		l.rejection.recordSuccess(sample.Concurrency, l.limit)
	}
	if l.passive {
		l.rejection.limit = 0
	}
	if after := l.rejection.limit; after > 0 && (before == 0 || after < before) {
		l.setLimit(now, l.limit, Pushback)
	} else if after != before {
		l.setLimit(now, l.limit, Headroom)
	}
}

func (l *Limiter) selectBaseline(sample *Sample) *Baseline {
	if sample.Baseline.sampleCount >= minBaselineSamples {
		return sample.Baseline
	}
	return &l.fallback
}

// minLateInflation leaves out the calls whose deadline was too short for a healthy dependency.
const minLateInflation = 0.5

func (l *Limiter) isInformativeLate(sample *Sample) bool {
	baseline, threshold := l.selectBaseline(sample), minLateInflation
	if (!l.isCalibrated || l.isBaselineSuspect) && 2*sample.Allowed.Seconds() >= l.allowedTime {
		threshold = 0
	}
	return baseline.sampleCount == 0 || computeLogLatency(sample.Latency)-baseline.logMean-min(l.baselineOffset, 0) >= threshold
}

// minHungInflation is how far, beyond the usual spread, a late call must be from the recent successes.
const minHungInflation = 1.1

// isHung reports whether a late call cannot have been waiting in a queue, since
// later calls have succeeded in a small fraction of its time.
func (l *Limiter) isHung(now time.Duration, sample *Sample) bool {
	inflation := computeLogLatency(sample.Latency) - l.selectBaseline(sample).logMean - l.baselineOffset
	isOvertaken := l.lastSuccessStart > now-sample.Latency || l.lastHungAt > 0 && now-l.lastHungAt < sample.Latency
	return isOvertaken && l.fallback.sampleCount > 0 && inflation-max(0, l.recentInflation) > minHungInflation+math.Sqrt(l.variance)/2 && !l.isInflated()
}

// recordSuccess updates the baselines and the headroom limit, and returns the call's inflation.
func (l *Limiter) recordSuccess(now time.Duration, sample *Sample, seconds float64) (inflation float64) {
	logLatency := computeLogLatency(sample.Latency) - l.baselineOffset
	if l.fallback.sampleCount == 0 {
		l.baseLatency, l.allowedTime, l.lastSuccessAt = seconds, sample.Allowed.Seconds(), now
		l.hungCount = 0
		if seconds < maxQuickLatency && l.state == steady {
			l.setLimit(now, max(minQuickLimit, quickLimitFactor*float64(l.active)), Learning)
		}
		l.window = window{opensAt: now}
		l.pendingBefore = float64(l.active + l.queued)
	} else if sample.Baseline.sampleCount < minBaselineSamples && l.unknownFraction < maxUnknownFraction && l.isCalibrated {
		inflation = l.recentInflation // one new operation may have any latency
	} else {
		inflation = logLatency - l.selectBaseline(sample).logMean
	}
	l.updateBaselines(sample, logLatency, seconds)
	l.recentInflation += (inflation - l.recentInflation) * (2.0 / recentSamples)
	l.recentLatency += (seconds - l.recentLatency) * (2.0 / recentSamples)
	l.allowedTime += (float64(sample.Allowed)*1e-9 - l.allowedTime) * (1.0 / recentSamples)

	rateTime := l.computeRateTime()
	l.recentSuccesses = l.recentSuccesses*rateTime/(rateTime+float64(now-l.lastSuccessAt)*1e-9) + 1
	l.lastSuccessAt, l.lastSuccessStart = now, now-sample.Latency
	if l.state == steady && 2*l.active >= l.enforced {
		l.setLimit(now, max(l.limit, l.computeHeadroomLimit(max(0, l.recentSuccesses-1)/rateTime)), Headroom)
	}
	return inflation
}

// maxUnknownFraction is from where operations are so many that they are compared with the fallback.
const maxUnknownFraction = 0.3

func (l *Limiter) updateBaselines(sample *Sample, logLatency, seconds float64) {
	own, memory := sample.Baseline, max(baselineMemory, minBaselineTime*l.baselineCallRate)
	own.renew(l.generation)
	l.fallback.renew(l.generation)
	if l.unknownFraction -= l.unknownFraction / baselineMemory; own.sampleCount == 0 {
		l.unknownFraction += 1 / min(baselineMemory, l.fallback.sampleCount+1)
	}
	switch isNew := own.sampleCount < min(baselineMemory, l.fallback.sampleCount/2); {
	case !l.baselineFrozen:
		l.fallback.add(logLatency, memory)
		own.add(logLatency, memory)
		l.baseLatency += (seconds - l.baseLatency) / l.fallback.sampleCount
	case isNew && l.state == steady: // its first samples are its quickest
		own.add(logLatency, memory)
	case own.sampleCount < 4*minBaselineSamples:
		own.add(logLatency-l.lastInflation, memory)
	}
}

// computeRateTime returns the seconds over which recentSuccesses averages.
func (l *Limiter) computeRateTime() float64 {
	return max(l.baseLatency/2, l.computeClearTime()/slotsPerSuccess)
}

// slotsPerSuccess is the most that one success adds to the headroom limit.
const slotsPerSuccess = 4

// evaluateWindow ends the window if it supports a decision.
func (l *Limiter) evaluateWindow(now time.Duration) {
	l.Track(now, l.active)
	stats := l.window.summarize(now, l.variance)
	stats.pendingCount = float64(l.active + l.queued)
	if !l.isWindowComplete(&stats) {
		return
	}
	limitBefore := l.limit
	l.hungCount = max(l.hungCount*math.Exp(-stats.duration/max(headroomDecayTime, l.allowedTime)), l.window.hungTime/max(stats.duration, l.allowedTime))
	if stats.successCount > 0 {
		l.noSuccessTime = min(0, l.noSuccessTime+stats.duration)
	} else {
		l.noSuccessTime += stats.duration
	}
	switch l.state {
	case steady:
		l.evaluateSteady(now, &stats)
	default:
		l.evaluateOverloaded(now, &stats)
	}
	if stats.successCount > 0 {
		l.lastInflation = stats.inflation
	}
	l.window = window{opensAt: now}
	if l.state != steady && math.Abs(math.Log(l.limit/limitBefore)) > settleThreshold {
		l.window.opensAt, l.settledAt, l.unsettledCount = never, never, 0
	}
}

// settleThreshold is the change of the limit, as a logarithm, after which the
// next window waits for the new limit to take effect.
const settleThreshold = 0.2

const never = time.Duration(math.MaxInt64)

// awaitNewLimit handles a call that ended while no window was open. After a change of
// the limit, the excess calls must end, and then one round of those started since.
func (l *Limiter) awaitNewLimit(now time.Duration, sample *Sample) {
	switch {
	case l.settledAt == never && l.active <= l.enforced+1:
		l.settledAt = now
	case now-sample.Latency >= l.settledAt:
		if l.unsettledCount++; sample.Result == Late || float64(l.unsettledCount) >= settleFraction*float64(min(l.active, l.enforced)) {
			l.window.opensAt = now
		}
	}
}

// settleFraction of a round suffices, since the slowest calls take many times the mean.
const settleFraction = 0.5

const (
	// targetError is the standard error of inflation at which a window is complete.
	targetError = 0.08

	// significance is how many standard errors make a difference real.
	significance = 2.5

	// A window that stays imprecise ends after maxWindowLatencies, and at least maxWindowTime seconds.
	maxWindowLatencies = 4
	maxWindowTime      = 1.0

	// Before the first success, a window must show that no call outlives the late ones.
	coldLateLatencies = 3
	coldLateCalls     = 30
)

func (l *Limiter) isWindowComplete(s *windowStats) bool {
	if l.fallback.sampleCount == 0 && l.state == steady {
		return s.duration >= coldLateLatencies*s.latency && s.callCount >= coldLateCalls
	}
	if l.isLate(s) {
		return s.duration >= s.latency/2
	}
	expected := 0.0
	if l.state != steady {
		expected = l.computeTargetInflation()
	}
	isSignificant := math.Abs(s.inflation-expected) > significance*s.inflationError+targetError
	if l.state == steady && isSignificant && s.inflation > 0 && s.saturated {
		return s.duration >= l.baseLatency/2
	}
	if l.state == steady && isSignificant && s.inflation > minEntryInflation && s.successCount >= 4*minWindowCalls {
		return s.duration >= max(l.baseLatency, s.latency/2)
	}
	return s.duration >= max(s.latency, l.baseLatency*l.variance) && (s.inflationError <= targetError || isSignificant && s.successCount >= 2*minWindowCalls ||
		s.duration >= max(maxWindowTime, maxWindowLatencies*s.latency))
}

// lateMargin is by how much the fraction of late calls may exceed the usual one.
const lateMargin = 0.04

// isLate reports whether significantly more calls are late than usual.
func (l *Limiter) isLate(s *windowStats) bool {
	tolerated := l.baselineLateFraction + lateMargin
	return s.lateFraction > tolerated+significance*math.Sqrt(tolerated*max(0, 1-tolerated)/s.callCount) && s.lateFraction*s.callCount >= minWindowCalls
}

func (l *Limiter) setLimit(now time.Duration, limit float64, reason Reason) {
	l.limit = min(max(limit, 1), l.maxLimit)
	enforced := l.limit
	if l.rejection.limit > 0 {
		enforced = min(enforced, l.rejection.limit)
	}
	if rounded := max(1, int(enforced+0.5)); rounded != l.enforced {
		l.enforced, l.reason, l.movedAt = rounded, reason, now
	}
}
