package spi

import (
	"math"
	"time"

	"github.com/watertight-go/hull/internal/policy/circuitbreaker"
)

// Source is the host and version that served an attempt, if its adapter has set them.
type Source struct{ Host, Version string }

// AttemptCounts counts the attempts of one source, operation, tenant or key.
type AttemptCounts struct {
	Attempts, Failed int
	Refused          int           // calls; only for a tenant or a key
	Time             time.Duration // to their responses, summed
	First            time.Time

	// Timed counts the attempts whose latency is the dependency's: all but the failures that are not timeouts.
	// LogLatency and LogLatencySquares sum their ComputeLogLatency.
	Timed                         int
	LogLatency, LogLatencySquares float64
}

// Breakdown is a compartment's attempts by source, operation and tenant. Each map has
// the first 256 keys to appear, cut to 128 bytes; All has every attempt.
type Breakdown struct {
	All     AttemptCounts
	Sources map[Source]*AttemptCounts
	Tenants map[string]*AttemptCounts
	Keys    map[string]*AttemptCounts // of a group: the 64 worst

	Operations     map[string]*AttemptCounts
	Failures       map[FailureKind]int // attempts
	TimeoutLatency time.Duration       // the longest of the attempts that timed out
	StreamCount    int                 // slots that streams and bodies held when the breakdown was taken
}

// Attempt is the result of one attempt.
type Attempt struct {
	Failed, TimedOut bool
	Latency          time.Duration
}

// logLatencyOffset makes scheduling noise on fast calls negligible.
const logLatencyOffset = 5 * time.Millisecond

// ComputeLogLatency returns log2(latency + 5 ms), in nanoseconds, to within 0.09. It reads
// the exponent and mantissa as one number, since math.Log2 is too slow for every call.
func ComputeLogLatency(latency time.Duration) float64 {
	const mantissaBits, exponentBias = 52, 1023
	return float64(int64(math.Float64bits(float64(latency+logLatencyOffset))))/(1<<mantissaBits) - exponentBias
}

// Add counts an attempt count times.
func (t *AttemptCounts) Add(attempt Attempt, count int) {
	t.Attempts += count
	t.Time += attempt.Latency * time.Duration(count)
	if attempt.Failed {
		if t.Failed += count; !attempt.TimedOut {
			return
		}
	}
	logLatency := ComputeLogLatency(attempt.Latency)
	t.Timed += count
	t.LogLatency += logLatency * float64(count)
	t.LogLatencySquares += logLatency * logLatency * float64(count)
}

// CountTimeouts returns how many of the failed attempts timed out.
func (t *AttemptCounts) CountTimeouts() int { return t.Timed + t.Failed - t.Attempts }

// AddFailures adds count to Failures.
func (b *Breakdown) AddFailures(kind FailureKind, count int) {
	if b.Failures == nil {
		b.Failures = map[FailureKind]int{}
	}
	b.Failures[kind] += count
}

// Merge adds the counts of other.
func (t *AttemptCounts) Merge(other *AttemptCounts) {
	t.Attempts += other.Attempts
	t.Failed += other.Failed
	t.Refused += other.Refused
	t.Time += other.Time
	t.Timed += other.Timed
	t.LogLatency += other.LogLatency
	t.LogLatencySquares += other.LogLatencySquares
}

// KeyState is the current state of one key of a group.
type KeyState struct {
	Key              string
	Breaker          circuitbreaker.State
	InFlight, Queued int
}
