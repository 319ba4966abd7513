package adaptive

import (
	"cmp"
	"math"
	"time"
)

// steadyState is what the state steady remembers between windows.
type steadyState struct {
	pendingBefore       float64 // at the end of the previous window
	previousSuccessRate float64

	// An inflation period is a series of windows with inflated latency.
	surge          windowStats   // the last window, if it may begin an inflation period without being inflated
	inflationStart windowStats   // its first window; zero outside an inflation period
	inflation      inflationMean // of the windows after that
}

const (
	// deadlineFraction of the callers' time is what the calls in flight may take to clear.
	deadlineFraction = 0.5

	// minHeadroomFactor lets the load grow this many times in one latency, however short the deadlines.
	minHeadroomFactor = 2

	// maxHeadroomFactor, or minLongestClearTime seconds if that is more, applies however
	// long the deadlines, since remote callers may leave sooner without saying so.
	maxHeadroomFactor   = 10
	minLongestClearTime = 0.15

	// maxQuickLatency is the seconds up to which a wrong limit is corrected before callers notice.
	maxQuickLatency = 0.1

	// minHeadroomLimit and poissonMargin, in standard deviations, leave room for chance at low concurrency.
	minHeadroomLimit = 3
	poissonMargin    = 3

	// headroomDecayTime is the time constant, in seconds, with which an unused limit falls.
	headroomDecayTime = 3
)

// computeClearTime returns the seconds of work that may be in flight without evidence of an overload.
func (l *Limiter) computeClearTime() float64 {
	longest := max(maxHeadroomFactor*l.baseLatency, minLongestClearTime, minHeadroomFactor*l.recentLatency)
	if l.isQuickColdStart() {
		longest = 0
	}
	return max(min(deadlineFraction*l.allowedTime, longest), minHeadroomFactor*l.baseLatency)
}

// computeHeadroomLimit returns the limit without overload: the calls that the
// dependency can clear in time at a throughput that it has shown.
func (l *Limiter) computeHeadroomLimit(throughput float64) float64 {
	return throughput*l.computeClearTime() + poissonMargin*math.Sqrt(throughput*l.baseLatency) + minHeadroomLimit + l.hungCount
}

const (
	// A full limit doubles after silentLatencies with no success, plus minSilence.
	silentLatencies = 4
	minSilence      = 20 * time.Millisecond

	// coldSilence applies before the first success.
	coldSilence = time.Second
)

// Poll must be called now and then while calls wait for a slot. A queue at the
// dependency would still deliver responses, so if none come, the calls in flight
// are slow or hung, and say nothing against more.
func (l *Limiter) Poll(now time.Duration) {
	silence := coldSilence
	if l.fallback.sampleCount > 0 {
		silence = minSilence + time.Duration(silentLatencies*l.baseLatency*1e9)
	}
	if l.active >= l.enforced && !l.IsOverloaded() && l.state == steady && now-max(l.lastSuccessAt, l.lastGrowthAt) >= silence {
		l.lastGrowthAt = now
		l.setLimit(now, 2*l.limit, Headroom)
	}
}

const (
	// minEntryInflation is a latency of 1.4 times the baseline.
	minEntryInflation = 0.35

	// minExcessDemand is the fraction by which arrivals must exceed completions.
	minExcessDemand = 0.05

	// surgeFactor is how far above the mean of the last rateMemory calls a rate is a surge.
	surgeFactor = 1.3
	rateMemory  = 64

	// maxThroughputGain is the factor past which more concurrency has bought throughput.
	maxThroughputGain = 1.25

	// A latency that has been stable for relearnTime seconds, and relearnLatencies, is the new baseline.
	relearnTime      = 5
	relearnLatencies = 10
)

func (l *Limiter) evaluateSteady(now time.Duration, s *windowStats) {
	isGrowing := s.pendingCount-l.pendingBefore > minExcessDemand*s.callCount+2*math.Sqrt(s.callCount) || s.saturated
	l.pendingBefore = s.pendingCount
	// With no successes, only what came before distinguishes a long queue from a hang.
	pendingInHang := l.baselineCallRate * l.allowedTime
	hasSurged := l.isCalibrated && s.pendingCount > surgeFactor*pendingInHang+poissonMargin*math.Sqrt(pendingInHang)
	isInflated := s.inflation > minEntryInflation+s.inflationError || s.successCount == 0 && (hasSurged || l.isInflated() || !l.isCalibrated && l.recentInflation > minEntryInflation)
	isLate := l.isLate(s)
	// A limiter that starts during an overload takes the queue for the baseline, or sees no success at all.
	isMostlyLate := s.lateFraction > maxBaselineLateFraction && (!l.isCalibrated || l.isBaselineSuspect) && (l.fallback.sampleCount > 0 || s.pendingCount < surgeFactor*s.throughput()*s.latency+poissonMargin*math.Sqrt(s.pendingCount))
	// With hardly more than one call at a time, and no more calls than before, the work is slower and not queued.
	mayBeQueued := s.concurrency >= minQueuedConcurrency || !l.isCalibrated || l.isBaselineSuspect || hasSurged || s.lateFraction > maxUnqueuedLateFraction
	if isLate && mayBeQueued && (hasSurged || !l.isHang(s)) && (isMostlyLate || isInflated || s.inflation > max(minEntryInflation-s.inflationError, minEntryInflation/2)) {
		if hasSurged { // more calls than before explain it, so the limit gets time to work
			l.noSuccessTime = -surgeHangTime
		}
		l.enterOverloaded(now, s, Timeouts)
		return
	}
	if !isInflated {
		// A surge that is served at the usual latency shows the throughput without a queue.
		if l.inflationStart, l.inflation, l.surge = (windowStats{}), (inflationMean{}), (windowStats{}); isGrowing && l.isCalibrated && s.throughput() > surgeFactor*l.baselineCallRate {
			l.surge = *s
		}
	} else if !l.isHang(s) && l.extendInflation(s) {
		l.enterOverloaded(now, s, Overload)
		return
	}
	isUncertain := isGrowing || isLate || s.successCount == 0 || s.inflation > minEntryInflation/2+2*s.inflationError
	l.baselineFrozen = isUncertain && l.isCalibrated
	if !isUncertain {
		weight := min(1, s.callCount/min(l.fallback.sampleCount, baselineMemory/2))
		l.variance += weight * (s.variance - l.variance)
		l.baselineCallRate += min(1, s.callCount/min(rateMemory, l.fallback.sampleCount)) * (s.throughput() + l.hungCount/l.allowedTime - l.baselineCallRate)
		l.baselineLateFraction += weight * (s.lateFraction - l.baselineLateFraction)
		if s.inflation < targetError+s.inflationError && l.fallback.sampleCount > min(4*s.concurrency+minBaselineSamples, baselineMemory-1) {
			l.isCalibrated = true
			l.isBaselineSuspect = l.isBaselineSuspect || l.isLatencyNearDeadline()
		}
	}
	if s.successCount > 0 {
		l.previousSuccessRate, l.firstLatency = s.successRate(), cmp.Or(l.firstLatency, s.latency)
		decayed := l.limit * math.Exp(-s.duration/max(headroomDecayTime, l.baseLatency))
		if s.saturated && !isLate { // no state may be absorbing, so this tests more concurrency
			decayed = l.limit * math.Pow(minUrgentConcurrencyGain, min(1, s.duration/s.latency))
		}
		l.setLimit(now, max(l.computeHeadroomLimit(s.successRate()), decayed), Headroom)
	}
}

const (
	// maxBaselineLateFraction is the fraction of late calls that is never taken for usual without a test.
	maxBaselineLateFraction = 0.3

	// Below minQueuedConcurrency, even a limit of one sheds little. Past maxUnqueuedLateFraction, it has little to lose.
	minQueuedConcurrency    = 3
	maxUnqueuedLateFraction = 0.5

	// A queue drains within hangLatencies, and at least minHangTime seconds, once the limit has been cut.
	hangLatencies = 10
	minHangTime   = 2

	// surgeHangTime is the further seconds allowed after a surge, which leaves abandoned calls to drain.
	surgeHangTime = 10
)

// isHang reports whether no call has succeeded for longer than a queue explains. A lower limit would only delay recovery.
func (l *Limiter) isHang(s *windowStats) bool {
	return l.noSuccessTime > max(minHangTime, hangLatencies*s.latency)
}

func (l *Limiter) isLatencyNearDeadline() bool { return l.baseLatency > deadlineFraction*l.allowedTime }

const (
	// Concurrency must have grown by minConcurrencyGain for its effect to show, and throughput must fall
	// short by throughputMargin standard errors. Once latency is past urgentFraction of the callers' time, less will do.
	minConcurrencyGain       = 2.0
	throughputMargin         = 1.5
	urgentFraction           = 0.3
	minUrgentConcurrencyGain = 1.3
	urgentThroughputMargin   = 0.4

	// At a queue, latency follows concurrency and throughput does not. Their elasticities are 1 and 0; this divides them.
	elasticityThreshold = 0.5

	// A mix of quick and slow calls raises the variance of inflation by more than
	// mixVariance plus the usual one. A queue delays the quick calls too, and does not.
	mixVariance = 0.5
)

// showsQueue reports whether more concurrency since an earlier window has bought latency and no throughput.
func (l *Limiter) showsQueue(earlier, s *windowStats) bool {
	minGain, margin := minConcurrencyGain, throughputMargin
	if l.isUrgent(s.latency) {
		minGain, margin = minUrgentConcurrencyGain, urgentThroughputMargin
	}
	gain := math.Log(s.concurrency / earlier.concurrency)
	if l.isQuickColdStart() && s.saturated { // the first burst is still working its way through, and hides that concurrency is too high
		gain = max(gain, s.logLatency-earlier.logLatency)
	}
	throughputGain := math.Log(s.throughput()/earlier.throughput()) + margin*math.Sqrt(1/s.callCount+1/earlier.callCount)
	return gain > math.Log(minGain) && throughputGain < elasticityThreshold*gain && s.variance < 2*l.variance+mixVariance &&
		(s.successCount == 0 || s.logLatency-earlier.logLatency > elasticityThreshold*gain)
}

// isUrgent reports whether calls of a latency, in seconds, would soon miss their deadlines if it
// went on growing. At a cold start with quick calls, waiting costs more than a wrong limit does.
func (l *Limiter) isUrgent(latency float64) bool {
	return latency > urgentFraction*l.allowedTime || l.isQuickColdStart()
}

func (l *Limiter) isQuickColdStart() bool {
	return !l.isCalibrated && l.generation == 0 && cmp.Or(l.firstLatency, l.baseLatency) < maxQuickLatency/2
}

// extendInflation records an inflated window, and reports whether the inflation period shows an
// overload: pending calls have piled up, and have only raised latency.
func (l *Limiter) extendInflation(s *windowStats) bool {
	first := &l.inflationStart
	if first.callCount == 0 {
		*first = l.surge
	}
	if first.callCount == 0 || s.throughput() > maxThroughputGain*first.throughput()*(1+1/math.Sqrt(s.callCount)) {
		l.inflationStart, l.inflation = *s, inflationMean{}
		return false
	}
	l.inflation.add(s)
	hasBacklogGrown := s.saturated || s.pendingCount-first.pendingCount > minExcessDemand*l.inflation.callCount+2*math.Sqrt(l.inflation.callCount)
	if hasBacklogGrown && l.showsQueue(first, s) {
		return true
	}
	if l.inflation.duration > max(relearnTime, relearnLatencies*s.latency) && !hasBacklogGrown && l.inflation.successCount > 0 {
		l.shiftBaseline(s, l.inflation.mean())
		l.baseLatency, l.variance = s.latency, max(l.variance, s.variance)
		l.inflationStart = windowStats{}
	}
	return false
}
