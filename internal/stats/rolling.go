// Package stats has moving averages, quantiles and rolling counters, each in constant memory.
package stats

import "time"

const buckets = 20

// RollingCounter sums what was added during the last period. Events expire in steps of a twentieth
// of the period. It is not safe for concurrent use.
type RollingCounter struct {
	step    time.Duration
	stepEnd time.Duration
	current int
	counts  [buckets]int
	sum     int
}

// SetPeriod must be called before use. What has been counted is kept.
func (c *RollingCounter) SetPeriod(period time.Duration) {
	step := max(period/buckets, 1)
	c.stepEnd += step - c.step
	c.step = step
}

// Add counts one event.
func (c *RollingCounter) Add(now time.Duration) { c.Change(now, 1) }

// Subtract undoes a recent Add.
func (c *RollingCounter) Subtract(now time.Duration) { c.Change(now, -1) }

// Change counts by events, or undoes them if it is negative.
func (c *RollingCounter) Change(now time.Duration, by int) {
	if now >= c.stepEnd {
		c.advance(now)
	}
	c.counts[c.current] += by
	c.sum += by
}

// Sum returns the number of events in the period that ends now.
func (c *RollingCounter) Sum(now time.Duration) int {
	if now >= c.stepEnd {
		c.advance(now)
	}
	return c.sum
}

// Reset discards every event.
func (c *RollingCounter) Reset() { c.counts, c.sum = [buckets]int{}, 0 }

func (c *RollingCounter) advance(now time.Duration) {
	steps := (now-c.stepEnd)/c.step + 1
	c.stepEnd += steps * c.step
	for range min(steps, buckets) {
		c.current = (c.current + 1) % buckets
		c.sum -= c.counts[c.current]
		c.counts[c.current] = 0
	}
}
