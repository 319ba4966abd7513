package balancer_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/hullhttp"
	"github.com/watertight-go/hull/internal/proxy/balancer"
	"github.com/watertight-go/hull/internal/testutil/expect"
)

const ms = time.Millisecond

// hostFunc plays host index. Status 0 refuses the connection.
type hostFunc func(index int, path string) (status int, latency time.Duration)

// fixture is a balancer over simulated hosts, in virtual time.
type fixture struct {
	*balancer.Balancer
	compartment  *hull.Compartment
	transport    http.RoundTripper
	requestCount []atomic.Int64 // by host, without health checks
}

func newConfig(hostCount int) balancer.Config {
	config := balancer.Config{EjectFor: 10 * time.Second, HealthEvery: time.Second, HealthTimeout: time.Second}
	for index := range hostCount {
		config.Upstreams = append(config.Upstreams, &url.URL{Scheme: "http", Host: fmt.Sprint("127.0.0.1:", index)})
	}
	return config
}

func newFixture(t *testing.T, config balancer.Config, serve hostFunc) *fixture {
	c, err := hull.New("search", hull.Config{})
	expect.NoError(t, err)
	f := &fixture{Balancer: balancer.New(c, func(hull.Event) {}), compartment: c, requestCount: make([]atomic.Int64, max(20, len(config.Upstreams)))}
	parseIndex := func(address string) int { return int(netip.MustParseAddrPort(address).Port()) }
	f.CanConnect = func(_ context.Context, address string) bool {
		status, _ := serve(parseIndex(address), "")
		return status != 0
	}
	f.Send = func(address string, request *http.Request) (*http.Response, error) {
		status, latency := serve(parseIndex(address), request.URL.Path)
		if status == 0 {
			return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
		}
		if request.URL.Path != "/health" {
			f.requestCount[parseIndex(address)].Add(1)
		}
		time.Sleep(latency)
		return &http.Response{StatusCode: status, Header: http.Header{}, Body: http.NoBody}, nil
	}
	f.Configure(config)
	t.Cleanup(f.Stop)
	f.transport = hullhttp.Transport(c, f, hullhttp.WithClassifier(f.Classify))
	return f
}

// post sends count requests, interval apart, and returns how many got 200.
func (f *fixture) post(ctx context.Context, count int, interval time.Duration, paths ...string) int {
	var servedCount atomic.Int64
	var callers sync.WaitGroup
	for index := range count {
		callers.Go(func() {
			request, _ := http.NewRequestWithContext(f.Begin(ctx), http.MethodPost, paths[index%len(paths)], nil)
			if response, err := f.transport.RoundTrip(request); err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK {
				servedCount.Add(1)
			}
		})
		time.Sleep(interval)
	}
	callers.Wait()
	return int(servedCount.Load())
}

func TestEjectedHostIsTriedBeforeACallFails(t *testing.T) {
	for _, isFixed := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			var downIndex atomic.Int64
			config := newConfig(2)
			config.EjectForIsFixed = isFixed
			f := newFixture(t, config, func(index int, _ string) (int, time.Duration) {
				if int64(index) == downIndex.Load() {
					return 0, 0
				}
				return http.StatusOK, 5 * ms
			})
			for round := range int64(4) {
				downIndex.Store(round % 2)
				expect.Equal(t, "served", f.post(t.Context(), 200, 10*ms, "/"), 200)
				hosts := f.Stats().Hosts
				expect.Equal(t, "available: the stopped host, the other", fmt.Sprint(hosts[round%2].Available, hosts[1-round%2].Available), "false true")
			}
		})
	}
}

func TestUnreachableHostReturnsOnceItAcceptsConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upAt := time.Now().Add(3 * time.Second)
		f := newFixture(t, newConfig(2), func(index int, _ string) (int, time.Duration) {
			if index == 0 && time.Now().Before(upAt) {
				return 0, 0
			}
			return http.StatusOK, ms
		})
		expect.Equal(t, "served of a burst, which is past the retry budget", f.post(t.Context(), 300, 0, "/"), 300)
		expect.Equal(t, "ejections", f.Stats().Ejections, 1)
		time.Sleep(time.Until(upAt) + 400*ms)
		expect.Equal(t, "available", f.Stats().Hosts[0].Available, true)
	})
}

func TestLargePoolEjectsASlowHostAndProbesAnUnreachableOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var isDown atomic.Bool
		config := newConfig(2048)
		config.ShardSize, config.Shard = 3, func(tenant string) []int { return map[string][]int{"a": {0, 1, 2}, "b": {3, 4, 5}}[tenant] }
		f := newFixture(t, config, func(index int, _ string) (int, time.Duration) {
			if index == 0 {
				return http.StatusOK, 200 * ms
			} else if index == 3 && isDown.Load() {
				return 0, 0
			}
			return http.StatusOK, 5 * ms
		})
		f.post(hull.WithTenant(t.Context(), "a"), 3000, 2*ms, "/")
		expect.Equal(t, "the slow host is available", f.Stats().Hosts[0].Available, false)

		for range 3 { // at different phases of the comparison interval
			isDown.Store(true)
			f.post(hull.WithTenant(t.Context(), "b"), 500, ms, "/")
			expect.Equal(t, "the unreachable host is available", f.Stats().Hosts[3].Available, false)
			isDown.Store(false)
			time.Sleep(250 * ms)
			expect.Equal(t, "the restarted host is available", f.Stats().Hosts[3].Available, true)
			time.Sleep(10 * time.Second)
		}
	})
}

func TestFastErrorsAttractNoTraffic(t *testing.T) {
	for _, status := range []int{404, 429, 500, 503} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, newConfig(2), func(index int, _ string) (int, time.Duration) {
				if index == 0 {
					return status, 0
				}
				return http.StatusOK, 60 * ms
			})
			expect.Between(t, fmt.Sprint("served beside ", status), f.post(t.Context(), 2000, 4*ms, "/"), 1850, 2000)
			expect.Equal(t, "the good host is available", f.Stats().Hosts[1].Available, true)
		})
	}
}

func TestFaultOfAPathEjectsNoHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, newConfig(4), func(_ int, path string) (int, time.Duration) {
			switch path {
			case "/broken":
				return http.StatusInternalServerError, ms
			case "/report":
				return http.StatusOK, 5 * time.Second
			}
			return http.StatusOK, ms
		})
		f.post(t.Context(), 100, 10*ms, "/")
		f.post(t.Context(), 40, 10*ms, "/broken")
		expect.Equal(t, "served", f.post(t.Context(), 1000, 20*ms, "/", "/", "/", "/report"), 1000)
		expect.Equal(t, "ejections", f.Stats().Ejections, 0)
		for index := range 4 {
			expect.Between(t, "requests of an equal host", f.requestCount[index].Load(), 190, 380)
		}
	})
}

func TestSlowHostsAreAvoidedUntilTheyRecover(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hasRecovered atomic.Bool
		f := newFixture(t, newConfig(20), func(index int, _ string) (int, time.Duration) {
			if index < 5 && !hasRecovered.Load() {
				return http.StatusOK, 30 * ms
			}
			return http.StatusOK, 10 * ms
		})
		countSlowRequests := func() (count int64) {
			for index := range 5 {
				count += f.requestCount[index].Swap(0)
			}
			return count
		}
		f.post(t.Context(), 10_000, ms, "/")
		expect.Between(t, "requests of the slow hosts", countSlowRequests(), 5, 100)
		hasRecovered.Store(true)
		f.post(t.Context(), 10_000, 4*ms, "/")
		countSlowRequests()
		f.post(t.Context(), 1000, 4*ms, "/")
		expect.Between(t, "requests after recovery", countSlowRequests(), 140, 330)
	})
}

func TestNewHostGetsNoRequestBeforeItsFirstPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var isReady atomic.Bool
		configure := func(hostCount int) balancer.Config {
			config := newConfig(hostCount)
			config.HealthPath = "/health"
			return config
		}
		f := newFixture(t, configure(1), func(index int, path string) (int, time.Duration) {
			if index == 1 && path == "/health" && !isReady.Load() {
				return http.StatusServiceUnavailable, 500 * ms
			}
			return http.StatusOK, ms
		})
		f.post(t.Context(), 10, 10*ms, "/")
		f.Configure(configure(2))
		expect.Equal(t, "served", f.post(t.Context(), 500, 10*ms, "/"), 500)
		expect.Equal(t, "requests before the pass", f.requestCount[1].Load(), 0)
		isReady.Store(true)
		f.post(t.Context(), 500, 10*ms, "/")
		expect.Between(t, "requests after it", f.requestCount[1].Load(), 1, 500)
	})
}

func TestNameUsesTheFamilyThatAcceptsConnections(t *testing.T) {
	for listening, expected := range map[string]string{"127.0.0.1": "127.0.0.1:80", "[::1]": "[::1]:80", "neither": "search.invalid"} {
		synctest.Test(t, func(t *testing.T) {
			c, err := hull.New("search", hull.Config{})
			expect.NoError(t, err)
			b := balancer.New(c, func(hull.Event) {})
			b.LookUp = func(context.Context, string) ([]netip.Addr, error) {
				return []netip.Addr{netip.IPv6Loopback(), netip.MustParseAddr("127.0.0.1")}, nil
			}
			b.CanConnect = func(_ context.Context, address string) bool { return strings.HasPrefix(address, listening) }
			b.Configure(balancer.Config{Upstreams: []*url.URL{{Scheme: "http", Host: "search.invalid"}}})
			defer b.Stop()
			synctest.Wait()
			expect.Equal(t, "address", b.Stats().Hosts[0].Address, expected)
		})
	}
}

func TestCallsRefusedByAShardAreNoAttempts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := newConfig(2)
		config.Shard, config.ShardSize = func(string) []int { return []int{0} }, 1
		f := newFixture(t, config, func(int, string) (int, time.Duration) { return http.StatusOK, 100 * ms })
		expect.NoError(t, f.compartment.Update(hull.Config{Bulkhead: hull.Bulkhead{Limit: 8}}))
		expect.Equal(t, "served", f.post(hull.WithTenant(t.Context(), "acme"), 20, ms, "/"), 4)
		stats := f.compartment.Stats()
		expect.Equal(t, "attempts, refused", fmt.Sprint(stats.FirstAttempts, stats.Refused.Total()), "4 16")
	})
}
