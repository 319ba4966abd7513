package hull

import (
	"strings"
	"time"

	"github.com/watertight-go/hull/internal/spi"
)

const (
	maxBreakdownKeys = 256
	maxLabelBytes    = 128
)

func (view *compartmentSPI) TakeBreakdown() spi.Breakdown {
	c := (*Compartment)(view)
	if c.isGroupRoot() {
		return c.group.takeBreakdown()
	}
	next := &spi.Breakdown{}
	c.lockAndFlush()
	defer c.unlock()
	c.countCachedRefusalsLocked()
	taken := c.breakdown
	c.lastSource = sourceCache{}
	if c.breakdown = next; taken == nil {
		return spi.Breakdown{}
	}
	taken.StreamCount = c.streamCount
	return *taken
}

// SetHost records the attempt's destination, for the incident timeline.
func (p *Permit) SetHost(host string) {
	p.lockOwner()
	defer p.unlock()
	p.extendLocked().source.Host = truncateLabel(host)
}

// SetVersion records the version of the dependency that responded, for the incident timeline.
func (p *Permit) SetVersion(version string) {
	p.lockOwner()
	defer p.unlock()
	p.extendLocked().source.Version = truncateLabel(version)
}

func truncateLabel(label string) string { return label[:min(len(label), maxLabelBytes)] }

func (view *permitSPI) SetFailureKind(kind spi.FailureKind) {
	p := (*Permit)(view)
	p.lockOwner()
	defer p.unlock()
	p.setFailureKindLocked(kind)
}

// setFailureKindLocked keeps the first kind that is known.
func (p *Permit) setFailureKindLocked(kind spi.FailureKind) {
	if kind != spi.FailureOther && p.extendLocked().failureKind == spi.FailureOther {
		p.extension.failureKind = kind
	}
}

func (c *Compartment) recordBreakdownLocked(now time.Duration, record *attemptRecord, latency time.Duration) {
	b, attempt := c.breakdown, spi.Attempt{Failed: record.outcome == Failure, Latency: latency}
	if attempt.Failed {
		if attempt.TimedOut = record.failureKind == spi.FailureTimeout; attempt.TimedOut {
			b.TimeoutLatency = max(b.TimeoutLatency, latency)
		}
		b.AddFailures(record.failureKind, record.count)
	}
	b.All.Add(attempt, record.count)
	if record.source != (spi.Source{}) {
		c.findSourceCountsLocked(now, record.source).Add(attempt, record.count)
	}
	if record.tenant != "" {
		c.findTenantCountsLocked(now, record.tenant).Add(attempt, record.count)
	}
	if operation := truncateLabel(record.operation); operation != "" {
		findOrAddCounts(&b.Operations, operation, func() string { return strings.Clone(operation) }, c, now).Add(attempt, record.count)
	}
}

// sourceCache caches the last lookup in Breakdown.Sources, since most attempts have the same source.
type sourceCache struct {
	source spi.Source
	counts *spi.AttemptCounts // nil in a new breakdown
}

func (c *Compartment) findSourceCountsLocked(now time.Duration, source spi.Source) *spi.AttemptCounts {
	if c.lastSource.counts == nil || c.lastSource.source != source {
		own := func() spi.Source {
			return spi.Source{Host: strings.Clone(source.Host), Version: strings.Clone(source.Version)}
		}
		c.lastSource = sourceCache{source, findOrAddCounts(&c.breakdown.Sources, source, own, c, now)}
	}
	return c.lastSource.counts
}

func (c *Compartment) findTenantCountsLocked(now time.Duration, tenant string) *spi.AttemptCounts {
	tenant = truncateLabel(tenant)
	return findOrAddCounts(&c.breakdown.Tenants, tenant, func() string { return strings.Clone(tenant) }, c, now)
}

// findOrAddCounts copies a new key, which may be a substring of a large buffer.
func findOrAddCounts[K comparable](countsByKey *map[K]*spi.AttemptCounts, key K, copyKey func() K, c *Compartment, now time.Duration) *spi.AttemptCounts {
	if t := (*countsByKey)[key]; t != nil {
		return t
	}
	if len(*countsByKey) >= maxBreakdownKeys {
		return &c.overflowCounts
	}
	if *countsByKey == nil {
		*countsByKey = map[K]*spi.AttemptCounts{}
	}
	t := &spi.AttemptCounts{First: c.epoch.Add(now)}
	(*countsByKey)[copyKey()] = t
	return t
}
