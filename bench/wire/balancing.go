package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/watertight-go/hull/bench/internal/fixture"
	"github.com/watertight-go/hull/internal/loadtest/fakeservice"
	"github.com/watertight-go/hull/internal/loadtest/loadgen"
)

// startBalancers returns the URLs of nginx, with its default round robin and retry, and of Hull.
func (t *trial) startBalancers(upstreamURLs []string) (nginxURL, hullURL string) {
	servers := strings.ReplaceAll(strings.Join(upstreamURLs, "; ")+";", "http://", "server ")
	nginx := t.StartNginx(t.ctx, "upstream hosts { "+servers+" keepalive 64; }", `location / { proxy_pass http://hosts; proxy_http_version 1.1; proxy_set_header Connection ""; }`)
	return t.stopAtEnd(nginx).URL, t.stopAtEnd(t.startHullWithUpstreams(upstreamURLs, "")).URL
}

// serveWithRollingRestart serves handler at each address, and restarts one at a time until t.ctx ends. One is always up.
func (t *trial) serveWithRollingRestart(addresses []string, handler http.Handler) {
	const downTime, gapTime = 2 * time.Second, 500 * ms
	servers := make([]*http.Server, len(addresses))
	start := func(index int) {
		servers[index] = &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
		go servers[index].Serve(fixture.Must(net.Listen("tcp", addresses[index]))) //nolint:errcheck // returns when it is stopped
	}
	for index := range servers {
		start(index)
	}
	t.servers.Go(func() {
		for restartCount := 0; loadgen.WaitUntil(t.ctx, time.Now().Add(gapTime)); restartCount++ {
			_ = servers[restartCount%len(servers)].Shutdown(t.ctx)
			loadgen.WaitUntil(t.ctx, time.Now().Add(downTime))
			start(restartCount % len(servers))
		}
		for _, server := range servers {
			_ = server.Close()
		}
	})
}

func runRollingRestart(t *trial) {
	const rate, duration = 50, 20 * time.Second
	var deliveredIDs sync.Map
	addresses := []string{fixture.FindFreeAddress(), fixture.FindFreeAddress()}
	nginxURL, hullURL := t.startBalancers([]string{"http://" + addresses[0], "http://" + addresses[1]})
	t.serveWithRollingRestart(addresses, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		deliveredIDs.Store(r.URL.RawQuery, true)
		time.Sleep(5 * ms)
	}))
	var lastID atomic.Int64
	var runs sync.WaitGroup
	for name, url := range map[string]string{"nginx": nginxURL, "Hull": hullURL} {
		waitForGets := t.startTraffic(traffic{url: url, rate: rate, duration: duration})
		runs.Go(func() {
			var undeliveredCount atomic.Int64
			posts := loadgen.Stream{Rate: loadgen.ConstantRate(rate), Duration: duration, Send: func(ctx context.Context) int {
				id := strconv.FormatInt(lastID.Add(1), 10)
				status, _ := loadgen.Fetch(t.client, fixture.Must(http.NewRequestWithContext(ctx, http.MethodPost, url+"?"+id, strings.NewReader("order"))))
				if _, delivered := deliveredIDs.Load(id); !delivered {
					undeliveredCount.Add(1)
				}
				return status
			}}.Run(t.ctx)
			gets := waitForGets()
			t.report(name != "Hull" || gets.Fraction(http.StatusOK) >= 0.99 && undeliveredCount.Load() == 0,
				"%s: GETs %s; POSTs %s, %d never delivered", name, formatServed(gets), formatServed(posts), undeliveredCount.Load())
		})
	}
	runs.Wait()
}

func runSlowHosts(t *trial) {
	const hostCount, slowCount = 20, 5
	for _, sigma := range []float64{0, 0.3} {
		var urls []string
		for index := range hostCount {
			behaviour := fakeservice.Behaviour{Latency: 20 * ms, Sigma: sigma}
			if index < slowCount {
				behaviour.Latency *= 3
			}
			_, url := t.startService(behaviour)
			urls = append(urls, url)
		}
		nginxURL, hullURL := t.startBalancers(urls)
		waitForNginx := t.startTraffic(traffic{url: nginxURL, rate: 500, duration: 20 * time.Second})
		hull := t.startTraffic(traffic{url: hullURL, rate: 500, duration: 20 * time.Second})()
		hullP99, nginxP99 := hull.Quantile(0.99), waitForNginx().Quantile(0.99)
		t.report(hull.Fraction(http.StatusOK) == 1 && 2*hullP99 <= nginxP99, "sigma %v: p99 %v from cold, and %v with nginx's round robin: %.2fx",
			sigma, hullP99, nginxP99, float64(hullP99)/float64(nginxP99))
	}
}

func formatServed(samples loadgen.Samples) string {
	return fmt.Sprintf("%d of %d served", len(samples.With(http.StatusOK)), len(samples))
}
