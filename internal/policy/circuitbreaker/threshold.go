package circuitbreaker

import "time"

// State is closed, half-open or open.
type State uint8

// The states, in rising order of severity.
const (
	Closed State = iota
	HalfOpen
	Open
)

// Settings must be complete and valid. A zero SlowCall means no call is slow.
type Settings struct {
	Off         bool
	Window      int
	Period      time.Duration
	MinCalls    int
	FailureRate float64
	SlowCall    time.Duration
	SlowRate    float64
	OpenFor     time.Duration
	Probes      int
}

// Ticket ties a call to the state that admitted it.
type Ticket uint32

// Threshold counts recent calls while closed, and opens when too many failed or
// were slow. After OpenFor it is half-open: a few probes pass, and the same
// thresholds, applied to them, close it or open it again. Every state has a
// generation of its own, so a call counts only in the state that admitted it.
// It is not safe for concurrent use.
type Threshold struct {
	// OnChange is called with each new state and the calls that led to it.
	OnChange func(State, Counts)

	settings           Settings
	state              State
	forced             bool
	generation         Ticket
	openedAt           time.Duration
	admittedProbeCount int // admitted in this half-open state, ended or not
	probes             Counts
	byCount            countWindow
	byTime             *timeWindow // nil until there is a Period
}

// Configure must be called before use. An open breaker stays open, unless it
// is turned off.
func (b *Threshold) Configure(now time.Duration, s Settings) {
	b.settings = s
	b.byCount.resize(s.Window)
	if b.byTime == nil && s.Period > 0 {
		b.byTime = &timeWindow{}
	}
	if b.byTime != nil {
		b.byTime.resize(s.Period)
	}
	switch {
	case b.forced:
	case s.Off && b.state != Closed:
		b.setState(now, Closed, Counts{})
	case b.state == HalfOpen:
		b.evaluateProbes(now) // the new Probes may be fewer than have ended
	}
}

// Trip opens a closed breaker for at most OpenFor, and reports whether it did.
func (b *Threshold) Trip(now, remaining time.Duration) bool {
	if b.settings.Off || b.forced || b.state != Closed || remaining <= 0 {
		return false
	}
	b.setState(now-max(0, b.settings.OpenFor-remaining), Open, Counts{})
	return true
}

// Force holds a state until Release. Neither calls OnChange.
func (b *Threshold) Force(now time.Duration, state State) {
	b.forced = true
	b.reset(now, state)
}

// Release closes a forced breaker, and reports whether it was one.
func (b *Threshold) Release(now time.Duration) bool {
	if !b.forced {
		return false
	}
	b.forced = false
	b.reset(now, Closed)
	return true
}

// Forced reports whether the state is being held.
func (b *Threshold) Forced() bool { return b.forced }

// State returns the state as of now.
func (b *Threshold) State(now time.Duration) State {
	if b.state == Open && !b.forced && b.Remaining(now) == 0 {
		b.setState(now, HalfOpen, Counts{})
	}
	return b.state
}

// Remaining returns how long the breaker stays open.
func (b *Threshold) Remaining(now time.Duration) time.Duration {
	if b.state != Open || b.forced {
		return 0
	}
	return max(0, b.openedAt+b.settings.OpenFor-now)
}

// Allows reports whether a call may be admitted now.
func (b *Threshold) Allows(now time.Duration) bool {
	return b.state == Closed || b.State(now) == HalfOpen && b.admittedProbeCount < b.settings.Probes
}

// Admit records the start of a call. Its ticket must go to exactly one of Record and
// RecordIgnored, and counts for nothing if the breaker does not allow the call.
func (b *Threshold) Admit(now time.Duration) Ticket {
	if !b.Allows(now) {
		return b.generation - 1
	}
	if b.state == HalfOpen {
		b.admittedProbeCount++
	}
	return b.generation
}

// CurrentTicket returns what Admit would while the breaker is closed.
func (b *Threshold) CurrentTicket() Ticket { return b.generation }

// IsClosedSince reports whether the breaker is closed, and has been since it issued t.
func (b *Threshold) IsClosedSince(t Ticket) bool { return b.state == Closed && t == b.generation }

// IsProbe reports whether the breaker is waiting for this call's verdict.
func (b *Threshold) IsProbe(t Ticket) bool { return b.state == HalfOpen && t == b.generation }

// RecordIgnored ends a call that says nothing about the dependency.
func (b *Threshold) RecordIgnored(t Ticket) {
	if b.IsProbe(t) {
		b.admittedProbeCount--
	}
}

// Record ends a call with its verdict.
func (b *Threshold) Record(now time.Duration, t Ticket, failed bool, latency time.Duration) {
	s := &b.settings
	if s.Off || b.forced || t != b.generation {
		return
	}
	m := callRecord{failed: failed, slow: s.SlowCall > 0 && latency >= s.SlowCall}
	if b.state == HalfOpen {
		b.probes.add(m, 1)
		b.evaluateProbes(now)
		return
	}
	var counts Counts
	if s.Period > 0 {
		counts = b.byTime.add(now, m)
	} else {
		counts = b.byCount.add(m)
	}
	if counts.Calls >= s.MinCalls && b.exceedsThreshold(counts, counts.Calls) {
		b.setState(now, Open, counts)
	}
}

// evaluateProbes reopens as soon as the remaining probes cannot keep the rates under their thresholds.
func (b *Threshold) evaluateProbes(now time.Duration) {
	switch {
	case b.exceedsThreshold(b.probes, max(b.settings.Probes, b.probes.Calls)):
		b.setState(now, Open, b.probes)
	case b.probes.Calls >= b.settings.Probes:
		b.setState(now, Closed, b.probes)
	}
}

func (b *Threshold) exceedsThreshold(t Counts, total int) bool {
	s := &b.settings
	return t.Failed > 0 && float64(t.Failed)/float64(total) >= s.FailureRate ||
		t.Slow > 0 && s.SlowCall > 0 && float64(t.Slow)/float64(total) >= s.SlowRate
}

func (b *Threshold) setState(now time.Duration, state State, evidence Counts) {
	b.reset(now, state)
	b.OnChange(state, evidence)
}

func (b *Threshold) reset(now time.Duration, state State) {
	b.state = state
	b.generation++
	b.openedAt = now
	b.admittedProbeCount, b.probes = 0, Counts{}
	b.byCount.reset()
	if b.byTime != nil {
		b.byTime.reset()
	}
}
