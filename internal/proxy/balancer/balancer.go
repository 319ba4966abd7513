package balancer

import (
	"context"
	"crypto/tls"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/internal/transport/connpool"
)

// Config must be complete and valid.
type Config struct {
	Upstreams   []*url.URL
	Connections int // zero for no cap

	// The Host header is HostHeader, if that is set. Otherwise it is the upstream's with
	// ReplacesClientHost or https, and else the client's.
	HostHeader         string
	ReplacesClientHost bool

	TLS       *tls.Config
	TLSDigest [32]byte // connections are kept only while this stays the same

	HealthPath                 string // empty for no checks
	HealthEvery, HealthTimeout time.Duration

	EjectionOff     bool
	EjectFor        time.Duration
	EjectForIsFixed bool // a host returns early only as the last resort

	// Shard, if set, returns a tenant's upstreams by index; about ShardSize of them.
	Shard     func(tenant string) []int
	ShardSize int

	// OnAttempt, if set, is called before each attempt is sent. onResponse gets nil after an error.
	OnAttempt func(ctx context.Context, address string) (onResponse func(*http.Response))
}

// Balancer is a RoundTripper for the attempts of one compartment. It is safe for concurrent use.
type Balancer struct {
	// The network, which a simulation may replace before Configure.
	LookUp     func(ctx context.Context, name string) ([]netip.Addr, error)
	CanConnect func(ctx context.Context, address string) bool
	Send       func(address string, request *http.Request) (*http.Response, error) // nil for the upstream's own client

	compartment         *hull.Compartment
	publish             func(hull.Event)
	epoch               time.Time
	connections         connpool.Cap
	ejections           atomic.Uint64
	view                atomic.Pointer[view]
	stopBackgroundTasks func()

	mu               sync.Mutex // held to change the view, the fields below and the hosts' statistics
	peers            peerTable
	reference        reference
	nextComparisonAt time.Duration
	saturation       saturation
	pendingEvents    []hull.Event // published by unlock
}

// view is the hosts at one moment. It never changes.
type view struct {
	config    *Config
	upstreams []*upstream
	hostsOf   [][]*host // by upstream
	hosts     []*host
	available []*host // or all, if none is
}

// New returns a balancer that must be configured before use, and stopped after.
func New(c *hull.Compartment, publish func(hull.Event)) *Balancer {
	b := &Balancer{
		LookUp: func(ctx context.Context, name string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", name)
		},
		CanConnect:          canConnect,
		compartment:         c,
		publish:             publish,
		epoch:               time.Now(),
		stopBackgroundTasks: func() {},
	}
	b.connections.EvictIdle = b.evictIdle
	b.view.Store(&view{config: &Config{}})
	return b
}

func (b *Balancer) now() time.Duration { return time.Since(b.epoch) }

func (b *Balancer) reportLocked(kind hull.EventKind, level slog.Level, h *host, evidence ...slog.Attr) {
	evidence = append([]slog.Attr{slog.String("host", h.address)}, evidence...)
	b.pendingEvents = append(b.pendingEvents, hull.Event{Compartment: b.compartment.Name(), Kind: kind, Level: level, Evidence: evidence})
}

// unlock releases mu, and then publishes the events reported under it.
func (b *Balancer) unlock() {
	events := b.pendingEvents
	b.pendingEvents = nil
	b.mu.Unlock()
	for _, event := range events {
		b.publish(event)
	}
}

// Configure keeps what is known of the upstreams that stay. It must not be
// called from two goroutines at once.
func (b *Balancer) Configure(config Config) {
	b.stopBackgroundTasks()
	if b.replaceConfig(config) {
		b.compartment.ProbeBreaker()
	}
}

func (b *Balancer) replaceConfig(config Config) (upstreamsChanged bool) {
	b.mu.Lock()
	defer b.unlock()
	old := b.view.Load()
	kept := map[string]*upstream{}
	for _, u := range old.upstreams {
		kept[u.url.String()] = u
	}
	var upstreams []*upstream
	for _, address := range config.Upstreams {
		if u := kept[address.String()]; u != nil && config.TLSDigest == old.config.TLSDigest {
			upstreams = append(upstreams, u)
			delete(kept, address.String())
		} else {
			upstreams = append(upstreams, b.newUpstream(address, &config))
		}
	}
	b.nextComparisonAt = 0
	b.connections.Limit.Store(int64(config.Connections))
	b.publishLocked(&config, upstreams)
	for _, dropped := range kept {
		dropped.client.Close()
	}
	b.startBackgroundTasks(b.view.Load())
	return !slices.Equal(upstreams, old.upstreams)
}

// Stop ends the balancer's goroutines and idle connections. Requests in flight continue.
func (b *Balancer) Stop() {
	b.stopBackgroundTasks()
	for _, u := range b.view.Load().upstreams {
		u.client.Close()
	}
}

func (b *Balancer) evictIdle(includeHTTP2 bool) {
	for _, u := range b.view.Load().upstreams {
		if u.client.EvictIdle(includeHTTP2) {
			return
		}
	}
}

func (b *Balancer) republishLocked() {
	v := b.view.Load()
	b.publishLocked(v.config, v.upstreams)
}

func (b *Balancer) publishLocked(config *Config, upstreams []*upstream) {
	v := &view{config: config, upstreams: upstreams}
	for _, u := range upstreams {
		v.hostsOf = append(v.hostsOf, u.hosts)
		v.hosts = append(v.hosts, u.hosts...)
	}
	v.available = slices.DeleteFunc(slices.Clone(v.hosts), func(h *host) bool { return !h.isAvailable() })
	if len(v.available) == 0 {
		v.available = v.hosts
	}
	b.view.Store(v)
}

// maxSampledHosts bounds each scan of the hosts on a request's path.
const maxSampledHosts = 32

// hasHealthyHost reports whether a sample of the hosts has a healthy one besides except.
func (v *view) hasHealthyHost(except *host) bool {
	start := rand.N(len(v.available))
	for i := range min(len(v.available), maxSampledHosts) {
		if h := v.available[(start+i)%len(v.available)]; h != except && h.healthy.Load() {
			return true
		}
	}
	return false
}

// HostStats describes one host.
type HostStats struct {
	Upstream, Address string
	Available         bool
	InFlight          int
}

// Stats describes a balancer.
type Stats struct {
	Hosts               []HostStats
	Ejections           uint64
	Connections         int
	ConnectionOverflows uint64
}

// Stats returns the state of the hosts and connections.
func (b *Balancer) Stats() Stats {
	s := Stats{Ejections: b.ejections.Load(), Connections: int(b.connections.Open.Load()), ConnectionOverflows: b.connections.Overflows.Load()}
	for _, h := range b.view.Load().hosts {
		s.Hosts = append(s.Hosts, HostStats{h.upstream.url.String(), h.address, h.isAvailable(), int(h.inFlight.Load())})
	}
	return s
}
