//go:build linux

package soak

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/watertight-go/hull/internal/loadtest/loadgen"
	"github.com/watertight-go/hull/internal/testutil/expect"
	"github.com/watertight-go/hull/internal/testutil/redistest"
)

var (
	duration = flag.Duration("soak", 8*time.Second, "duration of the fault injection")
	seed     = flag.Uint64("seed", 1, "seed of the fault injection")
)

// compartments receive requests from clients. "backup" receives only those that fail over from "primary".
var compartments = []string{"fixed", "auto", "shared", "primary", "metered", "keyed"}

const tenantCount = 20

// limits are the most slots that a compartment may have in use.
var limits = map[string]int{"fixed": 6, "auto": 24, "shared": 10, "primary": 3, "backup": 4, "metered": 8, "keyed": 2 * 12}

// config takes the access log switch, the Redis address, and the upstreams of each of compartments and of "backup".
// Request buffering, learned quotas and the history are on by default.
const config = `
tenant_header: X-Tenant
trusted: 127.0.0.1
access_log: %v
fleet: {redis: "redis://%s"}
history: {max_bytes: 1MiB}
x-common: &common {timeout: 300ms, idle_timeout: 2s, breaker: {open_for: 200ms}, ejection: {for: 200ms}, retry: {backoff: 5ms, methods: PUT}}
compartments:
  fixed: {<<: *common, upstreams: [%s], bulkhead: {limit: 6, queue: 6}}
  auto: {<<: *common, upstreams: [%s], bulkhead: {max: 24}, hedge: 15ms, stale: {for: 1m, max_bytes: 1MiB}, shard: {size: 2}}
  shared: {<<: *common, upstreams: [%s], bulkhead: {limit: 10, queue: 10, shared: true}, rate: {limit: 20/s, per: tenant, shared: true}}
  primary: {<<: *common, upstreams: [%s], bulkhead: {limit: 3}, breaker: auto, failover: backup}
  metered:
    <<: *common
    upstreams: [%s]
    breaker: auto
    third_party: true
    bulkhead: {limit: 8, queue: 8}
    rate: {limit: 10/s, burst: 2, per: ip, max_wait: 50ms}
    cost_rate: {limit: 400/s, burst: 40, max_wait: 50ms}
    cost_headers: {request: X-Estimated-Cost, response: X-Cost}
  keyed: {<<: *common, upstreams: [%s], per: tenant, keys: {max: 12, idle_timeout: 1s}, bulkhead: {limit: 2, queue: 2}}
  backup: {<<: *common, upstreams: [%s], bulkhead: {limit: 4, queue: 2}, breaker: auto}
routes:
  - {path: /fixed, to: fixed}
  - {path: /fixed, to: fixed, headers: {X-Tenant: "0"}, priority: critical}
  - {path: /fixed, to: fixed, source: 198.51.100.0/30, priority: background}
  - {path: /auto, to: auto}
  - {path: /shared, to: shared}
  - {path: /primary, to: primary}
  - {path: /metered, to: metered}
  - {path: /keyed, to: keyed}
`

// soakRun is a proxy with config, and the servers and clients around it.
type soakRun struct {
	redis        *redistest.Server
	process      *proxyProcess
	clients      *clients
	formatConfig func(accessLog bool) string
}

func startSoakRun(t *testing.T) soakRun {
	redis, u := redistest.Start(t, ""), &upstreams{deliveries: map[uint64][]*delivery{}}
	fixed, auto, shared := u.start(t, "http", 2), u.start(t, "http", 4), u.start(t, "h2c", 1)+", "+u.start(t, "http", 1)
	primary, metered, keyed, backup := u.start(t, "http", 1), u.start(t, "http", 1), u.start(t, "http", 2), u.start(t, "h2c", 1)+backupBasePath
	formatConfig := func(accessLog bool) string {
		return fmt.Sprintf(config, accessLog, redis.Address, fixed, auto, shared, primary, metered, keyed, backup)
	}
	process := startProxy(t, formatConfig(false), 2048)
	c := &clients{t: t, address: process.Listen, transport: loadgen.NewClient(), upstreams: u, countsByCompartment: map[string]*clientCounts{}}
	for _, name := range compartments {
		c.countsByCompartment[name] = &clientCounts{}
	}
	return soakRun{redis, process, c, formatConfig}
}

func TestSoak(t *testing.T) {
	run := startSoakRun(t)
	redis, process, c := run.redis, run.process, run.clients
	connected := func() bool { return process.scrapeMetrics().sumSeries("hull_fleet_connected") == 1 }
	expect.WaitUntil(t, "the proxy has joined its fleet", connected)
	before := process.scrapeMetrics()

	end := time.Now().Add(*duration)
	waitForCallers := c.startCallers(end)
	for random := rand.New(rand.NewPCG(*seed, 0)); time.Now().Before(end) && !t.Failed(); time.Sleep(250 * time.Millisecond) {
		switch event := random.IntN(16); {
		case event == 0:
			redis.Stop()
		case event == 1:
			_ = redis.Signal(syscall.SIGSTOP)
		case event < 4:
			redis.Restart()
		case event < 10:
			process.writeConfig(run.formatConfig(event%2 == 0) + map[int]string{4: "unknown_key: 1"}[event])
			expect.NoError(t, process.Process.Signal(syscall.SIGHUP))
		}
		now := process.scrapeMetrics()
		for name, limit := range limits {
			expect.Between(t, "slots in use of "+name, now.sumSeries(`hull_in_flight{compartment="`+name), 0, limit)
		}
	}
	waitForCallers()
	redis.Restart()
	expect.WaitUntil(t, "the proxy has joined its fleet again", connected)
	expect.WaitUntil(t, "nothing is in flight", func() bool {
		m := process.scrapeMetrics()
		return m.sumSeries("hull_in_flight")+m.sumSeries("hull_queued")+m.sumSeries("hull_buffering_requests")+m.sumSeries("hull_buffered_bytes") == 0
	})

	checkCounts(t, c, process.scrapeMetrics())
	checkFeaturesWereUsed(t, process.scrapeMetrics())
	c.transport.CloseIdleConnections()
	for _, server := range c.upstreams.servers {
		server.CloseClientConnections()
	}
	checkNothingLeaked(t, process, before)
}

func checkCounts(t *testing.T, c *clients, m metrics) {
	c.checkNoPostWasDuplicated()
	for name, counts := range c.countsByCompartment {
		calls := func(outcome string) int {
			return m.sumSeries(fmt.Sprintf(`hull_calls_total{compartment=%q,outcome="%s`, name, outcome))
		}
		// An upload that ends while it is being buffered never becomes a call.
		expect.Between(t, "calls to "+name, calls(""), counts.sent-counts.truncated, counts.sent)
		maxRefusals := counts.refused + counts.disconnected
		if name == "primary" { // hull_calls_total has the outcome before the failover
			maxRefusals += m.sumSeries(`hull_failovers_total{compartment="primary"`)
		}
		expect.Between(t, "successes of "+name, calls("success"), max(1, counts.served), counts.served+counts.disconnected)
		expect.Between(t, "refusals of "+name, calls("refused"), counts.refused, maxRefusals)
		expect.Between(t, "peak concurrency of "+name, counts.computePeakConcurrency(), 1, limits[name])
		t.Logf("%s: %d sent, %d served, %d refused, %d disconnected; peak concurrency %d", name, counts.sent, counts.served, counts.refused, counts.disconnected, counts.computePeakConcurrency())
	}
	served := c.backupCounts.served
	maxServed := served + c.countsByCompartment["primary"].disconnected
	expect.Between(t, "failovers served", m.sumSeries(`hull_failovers_total{compartment="primary",result="served"`), max(1, served), maxServed)
	expect.Between(t, "peak concurrency of backup", c.backupCounts.computePeakConcurrency(), 1, limits["backup"])
	t.Logf("%d POSTs, %d served by the failover, %d reloads", len(c.postIDs), served, m.sumSeries("hull_reloads_total"))
}

// checkFeaturesWereUsed fails if the traffic no longer reaches a feature that the config enables.
func checkFeaturesWereUsed(t *testing.T, m metrics) {
	for _, series := range []string{
		`hull_cost_total{compartment="metered",kind="charged"`,
		`hull_cost_total{compartment="metered",kind="refunded"`,
		`hull_refused_total{compartment="metered",reason="rate-limited"`,
		`hull_overflow_total{cap="quota",compartment="metered"`,
	} {
		expect.Between(t, series, m.sumSeries(series), 1, math.MaxInt)
	}
}

// maxHeapGrowthPerCompartment allows for a full timeline and the garbage collector's headroom.
const maxHeapGrowthPerCompartment = 3 << 20

func checkNothingLeaked(t *testing.T, process *proxyProcess, before metrics) {
	for name, tolerance := range map[string]int{"go_goroutines": 2, "process_open_fds": 2, "go_memstats_next_gc_bytes": len(limits) * maxHeapGrowthPerCompartment} {
		var now int
		defer func() { t.Logf("%s went from %d to %d", name, before.sumSeries(name), now) }()
		expect.WaitUntil(t, name+" returns to its initial value", func() bool {
			time.Sleep(20 * time.Millisecond)
			now = process.scrapeMetrics().sumSeries(name)
			return now <= before.sumSeries(name)+tolerance
		})
	}
}

func TestProxyRecoversFromDescriptorExhaustionWithoutUpstreamFailures(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Connection", "close") }))
	defer upstream.Close()
	process := startProxy(t, "compartments: {only: {upstreams: ["+upstream.URL+"], retry: off}}", 1024)
	// The proxy evicts connections to stay within the limit that it read at startup, so only a later, lower one causes EMFILE.
	expect.NoError(t, unix.Prlimit(process.Process.Pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 48, Max: 48}, nil))
	client := loadgen.NewClient()
	defer client.CloseIdleConnections()
	get := loadgen.Get(client, "http://"+process.Listen, nil)
	expect.Equal(t, "initial status", get(t.Context()), http.StatusOK)

	var idleConns []net.Conn
	for range 100 {
		conn, err := net.Dial("tcp", process.Listen)
		expect.NoError(t, err)
		idleConns = append(idleConns, conn)
	}
	failures := 0
	expect.WaitUntil(t, "requests have failed at the descriptor limit", func() bool {
		if get(t.Context()) != http.StatusOK {
			failures++
		}
		return failures > 120
	})
	for _, conn := range idleConns {
		expect.NoError(t, conn.Close())
	}
	expect.WaitUntil(t, "a request succeeds again", func() bool { return get(t.Context()) == http.StatusOK })
	expect.Equal(t, "upstream failures", process.scrapeMetrics().sumSeries(`hull_calls_total{compartment="only",outcome="failure"`), 0)
}
