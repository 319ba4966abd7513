package hull

import (
	"time"

	"github.com/watertight-go/hull/internal/policy/bulkhead"
)

// stripe admits and finishes the successful attempts of about one processor, without the compartment's
// mutex. It has a lease of slots, and buffers what the policies need to know. An attempt that
// fails, or is due for a check, is handed over to the compartment. stripe_set.go says when stripes are in use.
type stripe struct {
	issuer
	set   *stripeSet
	index int

	permitOwner // its mutex is locked after the compartment's, and guards the rest
	lease       bulkhead.Lease
	batch       successBatch
	flushedAt   time.Duration

	_ [cacheLineBytes]byte // keeps the next stripe off this one's cache lines
}

// cacheLineBytes covers the pair of 64-byte lines that processors fetch together.
const cacheLineBytes = 128

// successBatch holds the results that a stripe has not yet flushed to the policies.
type successBatch struct {
	samples  []limiterSample
	attempts []attemptRecord
}

func (b *successBatch) countRecords() int { return len(b.samples) + len(b.attempts) }

const (
	// A stripe is flushed after flushInterval, a tenth of the adaptive limit's shortest window, or at
	// flushRecordCount, which bounds the delay of the call that does it.
	flushInterval    = time.Millisecond
	flushRecordCount = 128

	// maxRecordCount bounds a batch. Only from there does a call wait for the compartment's mutex.
	maxRecordCount = 4096
)

// tryAdmitToStripe admits a first attempt that no policy would refuse, and reports whether it has.
// It skips Partition.RecordAdmission, which matters only to calls that queue.
func (cs *callState) tryAdmitToStripe(set *stripeSet) bool {
	info := cs.options.Info
	if cs.attemptCount > 0 || cs.now >= cs.deadline || !set.serves(cs.keys) || info != nil && (info.Stream || cs.exceedsQuota()) {
		return false
	}
	permit := cs.newPermit()
	s := set.lockLocalStripe()
	concurrency, ok := s.lease.TryAcquire(cs.now)
	if ok {
		s.counts.FirstAttempts++
		permit.issuer, permit.ticket, permit.startConcurrency = &s.issuer, set.ticket, int32(concurrency)
		s.timeouts.schedule(permit, cs.now)
		cs.permit, cs.attemptCount = permit, 1
	}
	s.mu.Unlock()
	return ok
}

// canFinishLocked reports whether the success of p needs no decision of a policy.
func (s *stripe) canFinishLocked(now time.Duration, p *Permit) bool {
	slowCall := s.set.config.Breaker.SlowCall
	return now < p.checkAt && !p.hasNestedCauseLocked() && (slowCall == 0 || p.computeLatencyLocked(now) < slowCall)
}

// bufferSuccessLocked merges the unsampled successes that follow each other with the same labels.
func (s *stripe) bufferSuccessLocked(now time.Duration, p *Permit, latency time.Duration, isUnsampled bool) {
	if attempts := s.batch.attempts; isUnsampled && len(attempts) > 0 {
		if last := &attempts[len(attempts)-1]; last.isUnsampled && p.hasLabelsOfLocked(last) {
			last.count++
			last.totalLatency += latency
			return
		}
	}
	s.batch.attempts = append(s.batch.attempts, attemptRecord{})
	p.fillRecordLocked(&s.batch.attempts[len(s.batch.attempts)-1], now, isUnsampled)
}

// unlock releases s.mu, and flushes the stripe if that is due and the compartment is not busy.
func (s *stripe) unlock() {
	recordCount := s.batch.countRecords()
	isDue := recordCount >= flushRecordCount || s.lease.TrackedAt()-s.flushedAt >= flushInterval
	if s.permitOwner.unlock(); !isDue {
		return
	}
	c := s.compartment
	if recordCount >= maxRecordCount {
		c.mu.Lock()
	} else if !c.mu.TryLock() {
		return
	}
	defer c.unlock()
	if c.stripes.Load() == s.set {
		s.flush(c.now(), false)
	}
}

// flush gives the policies what the stripe has buffered, and renews its lease. If isLast,
// it hands over every permit and ends the lease instead. The compartment must be locked.
func (s *stripe) flush(now time.Duration, isLast bool) {
	c, set := s.compartment, s.set
	s.mu.Lock()
	if isLast {
		for permits := &s.timeouts.permits; len(*permits) > 0; {
			s.handOverLocked(now, (*permits)[len(*permits)-1])
		}
		s.timeouts.stop()
		set.partition.Revoke(now, &s.lease)
	} else {
		set.partition.Renew(now, &s.lease, len(set.stripes))
	}
	s.batch, set.spareBatch = set.spareBatch, s.batch
	counts := s.counts
	c.streamCount += s.streamCount
	s.counts, s.streamCount, s.flushedAt = Counts{}, 0, now
	s.mu.Unlock()

	c.counts.combine(&counts, addition)
	c.budget.RecordAttempts(now, int(counts.FirstAttempts))
	set.admittedCount += int(counts.FirstAttempts)
	set.replayLocked(now, &set.spareBatch)
}

// handOverLocked makes the compartment the owner of p. Both must be locked.
func (s *stripe) handOverLocked(now time.Duration, p *Permit) {
	if p.atomicFlags.Or(adoptedByCompartment); p.slotState == slotReleased {
		return
	}
	s.timeouts.remove(p)
	s.compartment.timeouts.schedule(p, now)
	p.tenant = s.set.partition.Adopt(now, &s.lease, p.readTenant(), p.flags.has(flagExcludedFromLimit))
	p.markIfKeyIsFailingLocked(now)
}

// handOverDuePermits is called by the stripe's timer. Most times no permit is due, and the compartment stays unlocked.
func (s *stripe) handOverDuePermits() {
	for p := s.findDuePermit(); p != nil; p = s.findDuePermit() {
		s.compartment.mu.Lock()
		p.adoptLocked()
		s.compartment.unlock()
	}
}

// findDuePermit rearms the timer if there is none.
func (s *stripe) findDuePermit() *Permit {
	now := s.compartment.now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := s.timeouts.next(); p != nil && p.checkAt <= now {
		return p
	}
	s.timeouts.rearm(now)
	return nil
}
