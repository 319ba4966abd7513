package retry

import (
	"time"

	"github.com/watertight-go/hull/internal/stats"
)

const (
	period        = 10 * time.Second
	floorBurst    = 10
	floorInterval = time.Second
)

// Budget bounds the load that retries and hedges add, which comes exactly when a dependency can
// least take it. They may amount to a fraction of recent first attempts, plus a small floor
// that lets an idle service retry at all. It is not safe for concurrent use.
type Budget struct {
	fraction      float64
	firstAttempts stats.RollingCounter
	extraAttempts *stats.RollingCounter // nil until one is requested
	floorFullAt   time.Duration
}

// Configure must be called before use. It refills nothing.
func (b *Budget) Configure(fraction float64) {
	b.fraction = fraction
	b.firstAttempts.SetPeriod(period)
}

// RecordAttempt counts a first attempt.
func (b *Budget) RecordAttempt(now time.Duration) { b.firstAttempts.Add(now) }

// RecordAttempts counts several.
func (b *Budget) RecordAttempts(now time.Duration, count int) { b.firstAttempts.Change(now, count) }

// UndoAttempt undoes RecordAttempt, for a first attempt that was not sent after all.
func (b *Budget) UndoAttempt(now time.Duration) { b.firstAttempts.Subtract(now) }

// CanRetry reports whether one extra attempt is within the budget.
func (b *Budget) CanRetry(now time.Duration) bool {
	return b.isWithinFraction(now) || b.floorFullAt-now <= (floorBurst-1)*floorInterval
}

// RecordRetry counts an extra attempt that CanRetry has just allowed.
func (b *Budget) RecordRetry(now time.Duration) {
	if b.isWithinFraction(now) {
		b.extraAttempts.Add(now)
	} else {
		b.floorFullAt = max(b.floorFullAt, now) + floorInterval
	}
}

func (b *Budget) isWithinFraction(now time.Duration) bool {
	if b.extraAttempts == nil {
		b.extraAttempts = &stats.RollingCounter{}
		b.extraAttempts.SetPeriod(period)
	}
	return float64(b.extraAttempts.Sum(now)+1) <= b.fraction*float64(b.firstAttempts.Sum(now))
}
