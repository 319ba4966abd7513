package balancer

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/hullhttp"
	"github.com/watertight-go/hull/internal/ctxcancel"
	"github.com/watertight-go/hull/internal/spi"
)

// call is what the attempts of one request share.
type call struct {
	context.Context
	view        *view
	hosts       []*host  // that it may use
	candidates  []*host  // includes all of hosts that were available at its start
	shardBuffer [4]*host // holds a typical shard with no allocation

	checkCap sync.Once
	refused  bool

	mu          sync.Mutex
	tried       []*host
	triedBuffer [2]*host
}

type callKey = spi.HostPoolKey

// FindLastHost implements spi.HostPool.
func (c *call) FindLastHost() (address string, hostCount int) {
	if c == nil { // from BeginFailover
		return "", 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.tried) == 0 {
		return "", 0
	}
	return c.tried[len(c.tried)-1].address, len(c.hosts)
}

func (c *call) Value(key any) any {
	if _, ok := key.(callKey); ok {
		return c
	}
	return c.Context.Value(key)
}

func (c *call) Hooks() *ctxcancel.Set { return ctxcancel.SetOf(c.Context) }

func callOf(ctx context.Context) *call {
	c, _ := ctx.Value(callKey{}).(*call)
	return c
}

// Begin returns the context for a request, which confines it to its tenant's
// shard, and steers each attempt to a host that no earlier one has tried.
func (b *Balancer) Begin(ctx context.Context) context.Context {
	v := b.view.Load()
	if len(v.hosts) == 1 {
		return ctx
	}
	c := &call{Context: ctx, view: v, hosts: v.hosts, candidates: v.available}
	c.tried = c.triedBuffer[:0]
	if tenant := hull.TenantFrom(ctx); v.config.Shard != nil && tenant != "" {
		c.hosts = c.shardBuffer[:0]
		for _, i := range v.config.Shard(tenant) {
			c.hosts = append(c.hosts, v.hostsOf[i]...)
		}
		c.candidates = c.hosts
	}
	return c
}

// RoundTrip sends one attempt of a request to a host.
func (b *Balancer) RoundTrip(request *http.Request) (response *http.Response, err error) {
	ctx := request.Context()
	c := callOf(ctx)
	if c == nil {
		return b.sendAttempt(b.view.Load().hosts[0], request)
	}
	a := &attempt{balancer: b, permit: hull.PermitFrom(ctx), startTime: b.now()}
	a.key.operation, a.key.tenant = spi.PermitOf(a.permit).HashKeys()
	a.host = c.pick(a.startTime)
	// The first attempt decides for all, since a call that has been sent can no longer be refused.
	c.checkCap.Do(func() { c.refused = c.view.isAtHostCap(a.host, b.compartment) })
	if c.refused {
		closeBody(request)
		return nil, spi.PermitOf(a.permit).RefuseAsFull()
	}
	a.begin()
	if isolated := c.view.hasHealthyHost(a.host); isolated && a.host.stuck.Load() {
		spi.PermitOf(a.permit).MarkHostStuck()
	} else if isolated {
		spi.PermitOf(a.permit).MarkHostFault()
	}
	defer func() { a.recordResponse(response) }()
	spi.OnEnd(spi.PermitOf(a.permit), a.finish)
	if response, err = b.sendAttempt(a.host, request); err != nil && hullhttp.Classify(nil, err).Unsent {
		if a.unsent = true; c.hasUntriedHost() {
			spi.PermitOf(a.permit).MarkRedirectable()
		}
	}
	return response, err
}

// isAtHostCap keeps one shard's hosts from holding over half of the compartment's slots.
func (v *view) isAtHostCap(h *host, c *hull.Compartment) bool {
	if v.config.Shard == nil || 2*v.config.ShardSize > len(v.upstreams) {
		return false
	}
	return h.inFlight.Load() >= int64(max(1, spi.CompartmentOf(c).MaxConcurrency()/(2*v.config.ShardSize)))
}

// Classify is [hullhttp.Classify], for a request that may have other hosts to retry on.
func (b *Balancer) Classify(response *http.Response, err error) hull.Verdict {
	if errors.Is(err, ErrDotSegment) {
		return hull.Verdict{Outcome: hull.Ignored}
	}
	verdict := hullhttp.Classify(response, err)
	if err != nil || verdict.Outcome == hull.Success {
		return verdict
	}
	if c := callOf(response.Request.Context()); c != nil && c.hasUntriedHost() {
		// One host's Retry-After or Hull-Exhausted does not apply to the others.
		verdict.Retryable = verdict.Retryable || response.Header[hullhttp.HeaderExhausted] != nil
		verdict.RetryAfter = 0
	}
	return verdict
}

func (c *call) hasUntriedHost() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(c.hosts, func(h *host) bool { return h.passesHealthCheck() && !slices.Contains(c.tried, h) })
}
