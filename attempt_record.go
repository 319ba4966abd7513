package hull

import (
	"time"

	"github.com/watertight-go/hull/internal/policy/circuitbreaker"
	"github.com/watertight-go/hull/internal/spi"
)

// attemptRecord is what the statistics need of an attempt that has its outcome. It
// outlives the permit in a stripe's batch, where it may stand for several.
type attemptRecord struct {
	keys        circuitbreaker.Keys
	outcome     Outcome
	failureKind spi.FailureKind
	isTimed     bool
	isUnsampled bool
	isPlain     bool // its permit had no keys and no extension

	count        int
	totalLatency time.Duration
	slotTime     time.Duration

	source            spi.Source
	tenant, operation string
}

func (r *attemptRecord) computeLatency() time.Duration {
	if r.count == 1 { // spares most attempts a division
		return r.totalLatency
	}
	return r.totalLatency / time.Duration(r.count)
}

// fillRecordLocked fills in record, which must be zero.
func (p *Permit) fillRecordLocked(record *attemptRecord, now time.Duration, isUnsampled bool) {
	record.outcome, record.isTimed, record.isUnsampled = p.outcome, p.isTimedLocked(), isUnsampled
	record.count, record.totalLatency, record.slotTime = 1, p.computeLatencyLocked(now), now-p.startTime
	record.isPlain = p.keys == nil && p.extension == nil
	if s := p.extension; s != nil {
		record.source, record.failureKind = s.source, s.failureKind
	}
	if keys := p.keys; keys != nil {
		record.keys, record.tenant, record.operation = keys.hashes, keys.metadata.tenant, nameKeys(keys.metadata, keys.info)[circuitbreaker.Operation]
	}
}

// hasLabelsOfLocked reports whether a success of p differs from record only in its latency.
func (p *Permit) hasLabelsOfLocked(record *attemptRecord) bool {
	s := p.extension
	if s == nil && p.keys == nil {
		return record.isPlain
	} else if s == nil {
		s = &permitExtension{}
	}
	return record.keys == p.readKeys() && record.isTimed != s.untimed && record.source == s.source
}

func (c *Compartment) recordStatisticsLocked(now time.Duration, record *attemptRecord) {
	latency := record.computeLatency()
	if record.outcome == Success && record.isTimed && !record.isUnsampled {
		c.recordLatencyLocked(record.keys, latency)
	}
	if c.breakdown != nil {
		c.recordBreakdownLocked(now, record, latency)
	}
	if c.tail != nil && record.isTimed {
		for range record.count {
			c.recordTailLatencyLocked(record.outcome, latency)
		}
	}
}
