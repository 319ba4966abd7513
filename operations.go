package hull

import (
	"cmp"
	"hash/maphash"
	"time"

	"github.com/watertight-go/hull/internal/policy/adaptive"
	"github.com/watertight-go/hull/internal/policy/circuitbreaker"
	"github.com/watertight-go/hull/internal/spi"
	"github.com/watertight-go/hull/internal/stats"
)

// callKeys are the hashes of a call's keys, and their sources, which name them in events.
type callKeys struct {
	hashes   circuitbreaker.Keys
	metadata *callMetadata
	info     *spi.CallInfo // or nil
	inbound  *inbound      // only with the Ingress option
}

// nameKeys returns the host, operation and tenant of a call.
func nameKeys(metadata *callMetadata, info *spi.CallInfo) circuitbreaker.ScopeName {
	if info == nil {
		return circuitbreaker.ScopeName{circuitbreaker.Operation: metadata.operation, circuitbreaker.Tenant: metadata.tenant}
	}
	return circuitbreaker.ScopeName{
		circuitbreaker.Host:      info.Host,
		circuitbreaker.Operation: cmp.Or(metadata.operation, info.Operation),
		circuitbreaker.Tenant:    cmp.Or(metadata.tenant, info.Peer),
	}
}

// hashKeys makes the cost of a key's state independent of its length. The seed
// is random, so that no caller can choose a key that collides with another's.
func (c *Compartment) hashKeys(names circuitbreaker.ScopeName) (keys circuitbreaker.Keys) {
	for dimension, name := range names {
		if name != "" {
			keys[dimension] = uint32(maphash.String(c.keySeed, name))
		}
	}
	if keys[circuitbreaker.Operation] != 0 {
		keys[circuitbreaker.Operation] += keys[circuitbreaker.Host]
	}
	return keys
}

// maxOperations bounds the operations whose latency is known. The least recently used is evicted.
const maxOperations = 2048

// operationStats is what is known of one operation on one host.
type operationStats struct {
	latency         stats.Average // of successful attempts
	baseline        adaptive.Baseline
	errorBaseline   adaptive.Baseline // of application errors, which skip most of the work
	reportedOverdue bool              // before it had a success
}

func operationID(keys circuitbreaker.Keys) uint32 {
	return cmp.Or(keys[circuitbreaker.Operation], keys[circuitbreaker.Host])
}

// findOrAddOperationLocked returns the statistics of a call's operation, and creates them if there are none.
func (c *Compartment) findOrAddOperationLocked(keys circuitbreaker.Keys) *operationStats {
	id := operationID(keys)
	if id == 0 {
		return &c.unnamedOperation
	}
	if stats := c.operations.Get(id); stats != nil {
		return stats
	}
	return c.operations.Add(id, maxOperations)
}

// lookUpLatencyLocked returns the usual latency of a call's operation. If that
// has had no success, it returns the compartment's, and false.
func (c *Compartment) lookUpLatencyLocked(keys circuitbreaker.Keys) (baseline *stats.Average, isOwn bool) {
	stats := &c.unnamedOperation
	if id := operationID(keys); id != 0 {
		stats = c.operations.Get(id)
	}
	if stats == nil || !stats.latency.HasSamples() {
		return &c.baseline, false
	}
	return &stats.latency, true
}

const (
	// A success within negligibleLatency holds no slot to speak of, and its latency is mostly
	// noise. So after the first minSampledCount, only one in sampleInterval feeds the statistics.
	negligibleLatency = 25 * time.Microsecond
	minSampledCount   = 64
	sampleInterval    = 16
)

// isUnsampledLocked reports whether the statistics may skip a success. It gives the same result until that is counted.
func (o *permitOwner) isUnsampledLocked(latency time.Duration) bool {
	return latency < negligibleLatency && o.successCount > minSampledCount && o.successCount%sampleInterval != 0
}

func (c *Compartment) recordLatencyLocked(keys circuitbreaker.Keys, sample time.Duration) {
	c.baseline.Add(sample)
	c.findOrAddOperationLocked(keys).latency.Add(sample)
}
