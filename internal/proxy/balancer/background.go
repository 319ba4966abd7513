package balancer

import (
	"context"
	"slices"
	"sync"
	"time"
)

// startBackgroundTasks starts only those that have work, since a proxy may have thousands of balancers.
func (b *Balancer) startBackgroundTasks(v *view) {
	ctx, cancel := context.WithCancel(context.Background())
	var tasks sync.WaitGroup
	b.stopBackgroundTasks = func() { cancel(); tasks.Wait() }
	repeat := func(computeInterval func() time.Duration, task func(context.Context)) {
		tasks.Go(func() {
			for ctx.Err() == nil {
				task(ctx)
				select {
				case <-time.After(computeInterval()):
				case <-ctx.Done():
				}
			}
		})
	}
	hasNames := slices.ContainsFunc(v.upstreams, (*upstream).isNamed)
	if hasNames {
		repeat(b.computeResolveInterval, b.resolve)
	}
	if v.config.HealthPath != "" {
		repeat(func() time.Duration { return v.config.HealthEvery }, b.checkHealth)
	} else {
		tasks.Go(func() { // an earlier config's checks may have left some down
			for _, h := range v.hosts {
				b.recordHealthCheck(h, true)
			}
		})
	}
	if hasNames || len(v.hosts) > 1 || slices.ContainsFunc(v.hosts, func(h *host) bool { return h.ejected.Load() }) {
		repeat(b.computeEvaluationInterval, func(ctx context.Context) {
			for _, h := range b.evaluateHosts() {
				tasks.Go(func() { b.probeConnection(ctx, h) })
			}
		})
	}
}

// evaluationInterval is well under the 250 ms from which an attempt may be stuck.
const evaluationInterval = 100 * time.Millisecond

func (b *Balancer) computeEvaluationInterval() time.Duration {
	if len(b.view.Load().hosts) == 1 { // nothing to compare
		return time.Second
	}
	return evaluationInterval
}

// A comparison of all hosts runs once per evaluationInterval for each hostsPerInterval of them, so that its cost per
// second does not grow with their number. In so large a pool, each host gets new samples that much more slowly.
const (
	hostsPerInterval      = 256
	maxComparisonInterval = time.Second
)

func computeComparisonInterval(hostCount int) time.Duration {
	return min(time.Duration((hostCount-1)/hostsPerInterval+1)*evaluationInterval, maxComparisonInterval)
}

// evaluateHosts marks stuck attempts, updates the ejected hosts and, if that is due, compares
// all hosts with each other. It returns the hosts that are due for a connection probe.
func (b *Balancer) evaluateHosts() (dueHosts []*host) {
	v, now := b.view.Load(), b.now()
	b.pollSaturation(v, now)
	for _, h := range v.hosts {
		if h.inFlight.Load() > 0 {
			h.markStuckAttempts(v, now)
		}
	}
	b.mu.Lock()
	defer b.unlock()
	comparesAll := now >= b.nextComparisonAt
	if comparesAll {
		b.reference, b.nextComparisonAt = computeReference(v.hosts), now+computeComparisonInterval(len(v.hosts))
	}
	for _, h := range v.hosts {
		if !comparesAll && !h.ejected.Load() {
			continue
		}
		if b.updateEjectionLocked(v.config, h, now) {
			dueHosts = append(dueHosts, h)
		}
		b.updateWeightLocked(h, now)
	}
	return dueHosts
}
