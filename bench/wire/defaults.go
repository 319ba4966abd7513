package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/watertight-go/hull/bench/internal/fixture"
	"github.com/watertight-go/hull/internal/loadtest/fakeservice"
	"github.com/watertight-go/hull/internal/loadtest/loadgen"
)

// proxyStarter starts a proxy with default settings, or none, for the upstream at an
// http:// or h2c:// URL. It returns the URL to call, which works until t.ctx ends.
type proxyStarter func(t *trial, upstream string) (url string)

var incidentPattern = flag.String("incident", "", "run only the rows of the defaults trial that match this regular expression")

// scenarioResult is a table cell: how many of the requests that count were served.
type scenarioResult struct{ servedCount, totalCount int }

// format rounds down, so that 100% means every request.
func (r scenarioResult) format() string { return fmt.Sprintf("%d%%", 100*r.servedCount/r.totalCount) }

var scenarios = []struct {
	name      string
	run       func(*trial, proxyStarter) scenarioResult
	tolerance int  // additional errors allowed through Hull
	saturates bool // exhausts the CPU or file descriptors, so the proxies run sequentially
}{
	{name: "Overload at 3x: share of capacity served in time", run: runSuddenOverload, saturates: true},
	{name: "One path hangs and fills the worker pool: the other path", run: runHungPath},
	{name: "One path returns 500: the other path", run: runFailingPath},
	{name: "The largest tenant's requests fail: the other tenant", run: runFaultyTenant(respondWithError)},
	{name: "The largest tenant's requests hang: the other tenant", run: runFaultyTenant(hang)},
	{name: "The only upstream is down for 3 s of 10", run: runRestart, tolerance: 25}, // 1 s to recover
	{name: "A burst of 5,000 requests that takes 5 s to serve", run: runBatch, saturates: true},
	{name: "Valid gRPC requests after 200 malformed ones", run: runMalformedGRPC},
	{name: "A 20 s report and a 25 s long poll", run: runSlowRequests},
	{name: "5,000 idle event streams, then a GET", run: runIdleStreams, saturates: true},
}

// compareDefaults prints a Markdown table of the requests served in ordinary incidents, with each proxy and with none.
func compareDefaults(t *trial) {
	proxyStarters := []proxyStarter{startHullProxy, connectDirectly, startNginxProxy, newFailsafeStarter(false), newFailsafeStarter(true)}
	var regressions []string
	fmt.Println("| Incident | Hull | No proxy | nginx | failsafe-go | failsafe-go with a breaker |\n|---|---|---|---|---|---|")
	for _, scenario := range scenarios {
		if !fixture.Must(regexp.MatchString(*incidentPattern, scenario.name)) {
			continue
		}
		results := make([]scenarioResult, len(proxyStarters))
		var runs sync.WaitGroup
		for index, startProxy := range proxyStarters {
			runs.Go(func() {
				ctx, cancel := context.WithCancel(t.ctx)
				run := &trial{Workspace: t.Workspace, ctx: ctx, client: loadgen.NewClient()} // with the same seeds for each proxy
				results[index] = scenario.run(run, startProxy)
				cancel()
				run.client.CloseIdleConnections()
				run.servers.Wait()
			})
			if scenario.saturates {
				runs.Wait()
			}
		}
		runs.Wait()
		cells := []string{scenario.name}
		for _, result := range results {
			cells = append(cells, result.format())
		}
		fmt.Printf("| %s |\n", strings.Join(cells, " | "))
		if hull, direct := results[0], results[1]; hull.servedCount < direct.servedCount-scenario.tolerance {
			regressions = append(regressions, scenario.name)
		}
	}
	t.report(len(regressions) == 0, "rows that are worse through Hull than direct: %q", regressions)
}

func connectDirectly(_ *trial, upstream string) string {
	return strings.Replace(upstream, "h2c", "http", 1)
}

func startNginxProxy(t *trial, upstream string) string {
	if address, isGRPC := strings.CutPrefix(upstream, "h2c://"); isGRPC {
		listen := fixture.FindFreeAddress()
		t.stopAtEnd(t.StartNginx(t.ctx, "", fmt.Sprintf("listen %s http2; location / { grpc_pass %s; }", listen, address)))
		return "http://" + listen
	}
	return t.stopAtEnd(t.StartNginx(t.ctx, "", fmt.Sprintf("location / { proxy_pass %s; proxy_http_version 1.1; proxy_buffering off; }", upstream))).URL
}

func startHullProxy(t *trial, upstream string) string {
	return t.stopAtEnd(t.startHullWithUpstreams([]string{upstream}, "")).URL
}

func (t *trial) stopAtEnd(server *fixture.Server) *fixture.Server {
	t.servers.Go(func() {
		<-t.ctx.Done()
		server.Stop()
	})
	return server
}

func (t *trial) serveBehind(startProxy proxyStarter, handler http.HandlerFunc) (url string) {
	return startProxy(t, fixture.Must(fakeservice.Listen(t.ctx, handler)))
}

func respondWithError(w http.ResponseWriter, _ *http.Request) {
	w.WriteHeader(http.StatusInternalServerError)
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func countServed(samples loadgen.Samples) scenarioResult {
	return scenarioResult{len(samples.With(http.StatusOK)), len(samples)}
}

// warmupDuration is the healthy traffic before a fault, from which a limiter learns the usual latency.
const warmupDuration = 3 * time.Second

func runSuddenOverload(t *trial, startProxy proxyStarter) scenarioResult {
	const capacity, seconds = 1000, 8 // of twentyWorkers, per second
	_, upstream := t.startService(twentyWorkers)
	url := startProxy(t, upstream)
	t.startTraffic(traffic{url: url, rate: capacity / 2, duration: warmupDuration, deadline: deadline})()
	samples := t.startTraffic(traffic{url: url, rate: 3 * capacity, duration: seconds * time.Second, deadline: deadline})()
	return scenarioResult{len(samples.With(http.StatusOK)), capacity * seconds}
}

// runHungPath has two paths that share a pool of workers. A hung request holds its worker until its caller disconnects.
func runHungPath(t *trial, startProxy proxyStarter) scenarioResult {
	const workerCount, rate = 50, 25
	workers := make(chan struct{}, workerCount)
	var isHung atomic.Bool
	url := t.serveBehind(startProxy, func(w http.ResponseWriter, r *http.Request) {
		select {
		case workers <- struct{}{}:
			defer func() { <-workers }()
		case <-r.Context().Done():
			return
		}
		if time.Sleep(10 * ms); r.URL.Path == "/report" && isHung.Load() {
			hang(w, r)
		}
	})
	time.AfterFunc(warmupDuration, func() { isHung.Store(true) })
	end := warmupDuration + faultDuration
	t.startTraffic(traffic{url: url + "/report", rate: rate, duration: end, deadline: 5 * time.Second}) // ends with t.ctx
	return countServed(t.startTraffic(traffic{url: url + "/checkout", rate: rate, duration: end, deadline: time.Second})().Between(warmupDuration, end))
}

func runRestart(t *trial, startProxy proxyStarter) scenarioResult {
	const stopAt, restartAt, end = 2 * time.Second, 5 * time.Second, 10 * time.Second
	address, service := fixture.FindFreeAddress(), fakeservice.New(fakeservice.Behaviour{Latency: 5 * ms}, 1)
	url := startProxy(t, "http://"+address)
	untilStop, cancel := context.WithTimeout(t.ctx, stopAt)
	defer cancel()
	go fakeservice.Serve(untilStop, fixture.Must(net.Listen("tcp", address)), service)
	time.AfterFunc(restartAt, func() { fakeservice.Serve(t.ctx, fixture.Must(net.Listen("tcp", address)), service) })
	return countServed(t.startTraffic(traffic{url: url, rate: 25, duration: end})())
}

// faultDuration gives a breaker several times the failures that it needs to open.
const faultDuration = 20 * time.Second

func runFailingPath(t *trial, startProxy proxyStarter) scenarioResult {
	url := t.serveBehind(startProxy, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/broken" {
			respondWithError(w, r)
		}
	})
	defer t.startTraffic(traffic{url: url + "/broken", rate: 15, duration: faultDuration})()
	return countServed(t.startTraffic(traffic{url: url + "/healthy", rate: 10, duration: faultDuration})())
}

func runFaultyTenant(fault http.HandlerFunc) func(*trial, proxyStarter) scenarioResult {
	return func(t *trial, startProxy proxyStarter) scenarioResult {
		url := t.serveBehind(startProxy, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("X-Tenant") == "0" {
				fault(w, r)
			}
		})
		t.startTraffic(traffic{url: url, rate: 65, duration: faultDuration, header: newTenantHeader(0)}) // ends with t.ctx
		return countServed(t.startTraffic(traffic{url: url, rate: 35, duration: faultDuration, deadline: 2 * time.Second, header: newTenantHeader(1)})())
	}
}

func runMalformedGRPC(t *trial, startProxy proxyStarter) scenarioResult {
	server, listener := grpc.NewServer(), fixture.Must(net.Listen("tcp", "127.0.0.1:0"))
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	url := startProxy(t, "h2c://"+listener.Addr().String()) + grpc_health_v1.Health_Check_FullMethodName
	t.client.Protocols = new(http.Protocols)
	t.client.Protocols.SetUnencryptedHTTP2(true)
	send := func(message string) (succeeded bool) {
		request := fixture.Must(http.NewRequestWithContext(t.ctx, http.MethodPost, url, strings.NewReader(message)))
		request.Header = http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}}
		response := fixture.Must(t.client.RoundTrip(request))
		defer response.Body.Close() //nolint:errcheck // only read from
		_, _ = io.Copy(io.Discard, response.Body)
		return response.Trailer.Get("Grpc-Status") == "0"
	}
	const malformed, empty = "\x00\x00\x00\x00\x02\xff\xff", "\x00\x00\x00\x00\x00"
	for range 200 {
		send(malformed)
	}
	samples := make(loadgen.Samples, 100)
	for index := range samples {
		if send(empty) {
			samples[index].Status = http.StatusOK
		}
	}
	return countServed(samples)
}

func runSlowRequests(t *trial, startProxy proxyStarter) scenarioResult {
	latencies := map[string]time.Duration{"/report": 20 * time.Second, "/poll": 25 * time.Second}
	var runCount atomic.Int64
	url := t.serveBehind(startProxy, func(_ http.ResponseWriter, r *http.Request) {
		if latency, isSlow := latencies[r.URL.Path]; isSlow {
			runCount.Add(1)
			loadgen.WaitUntil(r.Context(), time.Now().Add(latency))
		}
	})
	t.startTraffic(traffic{url: url, rate: 100, duration: time.Second})() // sets the baseline latency
	report, poll := t.startBurst(url+"/report", 1), t.startBurst(url+"/poll", 1)
	result := countServed(loadgen.Merge(report(), poll()))
	result.totalCount = max(result.totalCount, int(runCount.Load())) // a repeated run counts as a failed request
	return result
}

func (t *trial) startBurst(url string, requestCount int) (wait func() loadgen.Samples) {
	return loadgen.Stream{Rate: loadgen.ConstantRate(0), Burst: requestCount, Send: loadgen.Get(t.client, url, nil)}.Start(t.ctx)
}

func runIdleStreams(t *trial, startProxy proxyStarter) scenarioResult {
	const streamCount = 5000
	url := t.serveBehind(startProxy, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/events" {
			w.Header().Set("Content-Type", "text/event-stream")
			_ = http.NewResponseController(w).Flush()
			hang(w, r)
		}
	})
	openCount := 0
	for ; openCount < streamCount; openCount++ {
		request := fixture.Must(http.NewRequestWithContext(t.ctx, http.MethodGet, url+"/events", nil))
		request.Header.Set("Accept", "text/event-stream")
		response, err := t.client.RoundTrip(request) //nolint:bodyclose // t.ctx closes it
		if err != nil || response.StatusCode != http.StatusOK {
			break
		}
	}
	return scenarioResult{openCount + countServed(t.startBurst(url, 1)()).servedCount, streamCount + 1}
}

func runBatch(t *trial, startProxy proxyStarter) scenarioResult {
	_, upstream := t.startService(fakeservice.Behaviour{Workers: 50, Latency: 50 * ms})
	return countServed(t.startBurst(startProxy(t, upstream), 5000)())
}
